use std::f64::consts;

use library::{Failure, Result};
use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};

use super::number::Number::{self, Approximate, Exact};
use super::number::{MAX_BITS, MAX_FRACTION_BITS, division_by_zero, log2};
use crate::limits::MAX_DIGITS;
use crate::numeral::too_long;

/// A modular power takes cubic time.
const MAX_MODULAR_BITS: u64 = 8192;

pub fn constant(name: &str) -> Result<Number> {
    match name {
        "pi" | "π" => Ok(Approximate(consts::PI)),
        "tau" | "τ" => Ok(Approximate(consts::TAU)),
        "e" => Ok(Approximate(consts::E)),
        _ => Err(Failure::bad_input(format!(
            "`{name}` is not a constant; those are pi, tau and e. A function needs parentheses, \
             as in sqrt(2), and there are no variables or units."
        ))),
    }
}

pub fn call(name: &str, arguments: &[Number]) -> Result<Number> {
    let float = |function: fn(f64) -> f64, x: &Number| Number::approximate(function(x.float()?));
    match (name, arguments) {
        ("sqrt", [x]) => x.power(&Exact(BigRational::new(1.into(), 2.into()))),
        ("cbrt", [x]) => cube_root(x),
        ("abs", [x]) => Ok(if x.sign().is_lt() { x.clone().negate() } else { x.clone() }),
        ("floor", [x]) => to_whole(x, BigRational::floor),
        ("ceil", [x]) => to_whole(x, BigRational::ceil),
        ("trunc", [x]) => to_whole(x, BigRational::trunc),
        ("round", [x]) => to_whole(x, nearest),
        ("round", [x, places]) => round(x, places),
        ("exp", [x]) => Number::nonzero(x.float()?.exp()),
        ("ln", [x]) => logarithm(x),
        ("log10", [x]) => logarithm(x)?.divide(&Approximate(consts::LN_10)),
        ("log2", [x]) => logarithm(x)?.divide(&Approximate(consts::LN_2)),
        ("log", [x, base]) => logarithm(x)?.divide(&logarithm(base)?),
        ("log", [_]) => Err(Failure::bad_input(
            "log(x) is the natural logarithm to some and base 10 to others. \
             Write ln(x), log10(x) or log(x, base).",
        )),
        ("sin", [x]) => circular(f64::sin, x),
        ("cos", [x]) => circular(f64::cos, x),
        ("tan", [x]) => tangent(x),
        ("asin" | "arcsin", [x]) => float(f64::asin, x),
        ("acos" | "arccos", [x]) => float(f64::acos, x),
        ("atan" | "arctan", [x]) => float(f64::atan, x),
        ("atan2", [y, x]) => Number::approximate(y.float()?.atan2(x.float()?)),
        ("sinh", [x]) => float(f64::sinh, x),
        ("cosh", [x]) => float(f64::cosh, x),
        ("tanh", [x]) => float(f64::tanh, x),
        ("radians", [x]) => float(f64::to_radians, x),
        ("degrees", [x]) => float(f64::to_degrees, x),
        ("hypot", [x, y]) => call("sqrt", &[x.multiply(x)?.add(&y.multiply(y)?)?]),
        ("min" | "max" | "gcd" | "lcm", [a, b]) => combine(name, a, b),
        ("factorial", [n]) => factorial(n),
        ("perm", [n, k]) => Number::whole(permutations(natural(n)?, natural(k)?)?),
        ("comb", [n, k]) => combinations(natural(n)?, natural(k)?),
        ("mod", [x, y]) => x.remainder(y),
        ("pow", [x, y]) => x.power(y),
        ("pow", [x, y, modulus]) => modular_power(integer(x)?, natural(y)?, integer(modulus)?),
        _ => Err(Failure::bad_input(format!(
            "There is no function `{name}` of {} argument(s). The tool's description lists them.",
            arguments.len()
        ))),
    }
}

/// Whether a function takes any number of arguments, two at a time.
pub fn folds(name: &str) -> bool {
    matches!(name, "min" | "max" | "gcd" | "lcm")
}

pub fn needs_several_arguments(name: &str) -> bool {
    folds(name) || matches!(name, "atan2" | "hypot" | "perm" | "comb" | "mod" | "pow")
}

pub fn has_optional_argument(name: &str) -> bool {
    matches!(name, "round" | "log")
}

fn combine(name: &str, a: &Number, b: &Number) -> Result<Number> {
    if let "min" | "max" = name {
        let a_is_less = a.add(&b.clone().negate())?.sign().is_lt();
        return Ok(if a_is_less == (name == "min") { a.clone() } else { b.clone() });
    }
    let (a, b) = (integer(a)?, integer(b)?);
    if a.bits().max(b.bits()) > MAX_FRACTION_BITS {
        return Err(too_many_bits(name, MAX_FRACTION_BITS));
    }
    Number::whole(if name == "gcd" { a.gcd(b) } else { a.lcm(b) })
}

fn integer(number: &Number) -> Result<&BigInt> {
    number.as_integer().ok_or_else(|| {
        Failure::bad_input("An argument must be an exact whole number. Apply round() to it first.")
    })
}

fn natural(number: &Number) -> Result<&BigInt> {
    Some(integer(number)?)
        .filter(|value| !value.is_negative())
        .ok_or_else(|| Failure::bad_input("An argument is negative where it must be 0 or more."))
}

fn cube_root(x: &Number) -> Result<Number> {
    if x.sign().is_lt() {
        return Ok(cube_root(&x.clone().negate())?.negate());
    }
    match x.power(&Exact(BigRational::new(1.into(), 3.into())))? {
        Approximate(_) => Number::approximate(x.float()?.cbrt()),
        exact => Ok(exact),
    }
}

fn to_whole(x: &Number, rounding: fn(&BigRational) -> BigRational) -> Result<Number> {
    let value = match x {
        Exact(value) => value.clone(),
        // Forgive the last bits, so that floor(log10(1000)) is 3.
        Approximate(_) => {
            let value = x.resolved_float()?;
            let noise = (4.0 * f64::EPSILON * value.abs()).min(1e-3);
            let half_step = (value * 2.0).round() / 2.0;
            Approximate(if (value - half_step).abs() <= noise { half_step } else { value }).ratio()
        }
    };
    Ok(Exact(rounding(&value)))
}

/// Halves go away from zero.
fn nearest(value: &BigRational) -> BigRational {
    let half = value.denom() * value.numer().signum();
    BigRational::from_integer((value.numer() * 2 + half) / (value.denom() * 2))
}

fn round(x: &Number, places: &Number) -> Result<Number> {
    let scale = Number::whole(10.into())?.power(&Number::whole(integer(places)?.clone())?)?;
    to_whole(&x.multiply(&scale)?, nearest)?.divide(&scale)
}

fn logarithm(x: &Number) -> Result<Number> {
    if !x.sign().is_gt() {
        return Err(Failure::bad_input("A logarithm needs a number above zero. Check it."));
    }
    Number::approximate(match x.float() {
        Ok(0.5..1.5) => x.add(&Number::whole((-1).into())?)?.float()?.ln_1p(),
        Ok(value) => value.ln(),
        Err(_) => (log2(x.ratio().numer()) - log2(x.ratio().denom())) * consts::LN_2,
    })
}

/// A result within the angle's own rounding error is zero, as sin(pi) should be.
fn circular(function: fn(f64) -> f64, angle: &Number) -> Result<Number> {
    let angle = angle.resolved_float()?;
    let value = function(angle);
    let noise = (angle.abs() * f64::EPSILON).min(1e-9);
    Number::approximate(if value.abs() < noise { 0.0 } else { value })
}

fn tangent(angle: &Number) -> Result<Number> {
    if circular(f64::cos, angle)?.sign().is_eq() {
        return Err(Failure::bad_input("tan has no value at odd multiples of pi/2."));
    }
    circular(f64::tan, angle)
}

pub fn factorial(n: &Number) -> Result<Number> {
    Number::whole(permutations(natural(n)?, natural(n)?)?)
}

/// The product of the `k` whole numbers from `n` downwards.
fn permutations(n: &BigInt, k: &BigInt) -> Result<BigInt> {
    if k > n {
        return Ok(BigInt::zero());
    }
    (0..k.to_u64().unwrap_or(u64::MAX)).try_fold(BigInt::one(), |product, taken| {
        if product.bits() > MAX_BITS {
            Err(too_long(MAX_DIGITS))
        } else {
            Ok(product * (n - taken))
        }
    })
}

fn combinations(n: &BigInt, k: &BigInt) -> Result<Number> {
    if k > n {
        return Number::whole(BigInt::zero());
    }
    let k = k.min(&(n - k)).clone();
    Number::whole(permutations(n, &k)? / permutations(&k, &k)?)
}

fn modular_power(base: &BigInt, exponent: &BigInt, modulus: &BigInt) -> Result<Number> {
    if modulus.is_zero() {
        return Err(division_by_zero());
    }
    if exponent.bits().max(modulus.bits()) > MAX_MODULAR_BITS {
        return Err(too_many_bits("pow with a modulus", MAX_MODULAR_BITS));
    }
    Number::whole(base.modpow(exponent, modulus))
}

fn too_many_bits(function: &str, limit: u64) -> Failure {
    Failure::bad_input(format!("{function} takes numbers up to 2^{limit}. Use smaller ones."))
}
