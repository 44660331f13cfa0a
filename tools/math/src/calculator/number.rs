//! Arithmetic that stays exact as long as it can, and knows when it has not.

use std::cmp::Ordering;

use library::{Failure, Result};
use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{One, Pow, Signed, ToPrimitive, Zero};

use self::Number::{Approximate, Exact};
use crate::limits::MAX_DIGITS;
use crate::numeral::{out_of_range, to_float, too_long};

/// `MAX_DIGITS` in binary.
pub const MAX_BITS: u64 = 332_193;

/// Reducing a fraction takes quadratic time, so one longer than this becomes approximate.
pub const MAX_FRACTION_BITS: u64 = 1 << 15;

/// From here on, 15 significant digits no longer reach a number's units.
const MAX_RESOLVED: f64 = 1e15;

const MAX_EXACT_ROOT: u32 = 64;

#[derive(Clone)]
pub enum Number {
    Exact(BigRational),
    /// Zero or a normal `f64`.
    Approximate(f64),
}

impl Number {
    pub fn whole(value: BigInt) -> Result<Self> {
        if value.bits() > MAX_BITS { Err(too_long(MAX_DIGITS)) } else { Ok(Exact(value.into())) }
    }

    pub fn approximate(value: f64) -> Result<Self> {
        if value.is_nan() {
            return Err(Failure::bad_input(
                "The result is not a real number. Check the arguments of roots, powers and \
                 inverse functions.",
            ));
        }
        if value.is_normal() || value == 0.0 { Ok(Approximate(value)) } else { Err(out_of_range()) }
    }

    /// For a result that is zero only through underflow.
    pub fn nonzero(value: f64) -> Result<Self> {
        if value == 0.0 { Err(out_of_range()) } else { Self::approximate(value) }
    }

    pub fn float(&self) -> Result<f64> {
        match self {
            Exact(value) => to_float(value),
            Approximate(value) => Ok(*value),
        }
    }

    /// The value as an `f64` whose units still mean something, as remainders and angles need.
    pub fn resolved_float(&self) -> Result<f64> {
        Some(self.float()?).filter(|value| value.abs() < MAX_RESOLVED).ok_or_else(|| {
            Failure::bad_input(
                "This step needs the last digits of a number, and floating point loses them \
                 from 1e15 on. Use smaller numbers, or only exact operations before it.",
            )
        })
    }

    /// The exact value, or the one that an approximation stands at.
    pub fn ratio(&self) -> BigRational {
        match self {
            Exact(value) => value.clone(),
            Approximate(value) => BigRational::from_float(*value).unwrap_or_default(),
        }
    }

    pub fn as_integer(&self) -> Option<&BigInt> {
        match self {
            Exact(value) if value.is_integer() => Some(value.numer()),
            _ => None,
        }
    }

    pub fn sign(&self) -> Ordering {
        self.ratio().numer().cmp(&BigInt::ZERO)
    }

    pub fn negate(self) -> Self {
        match self {
            Exact(value) => Exact(-value),
            Approximate(value) => Approximate(-value),
        }
    }

    pub fn add(&self, other: &Self) -> Result<Self> {
        match (self, other) {
            (Exact(a), Exact(b)) => {
                fraction(a.numer() * b.denom() + b.numer() * a.denom(), a.denom() * b.denom())
            }
            _ => Self::approximate(self.float()? + other.float()?),
        }
    }

    pub fn multiply(&self, other: &Self) -> Result<Self> {
        match (self, other) {
            (Exact(a), Exact(b)) => fraction(a.numer() * b.numer(), a.denom() * b.denom()),
            _ if self.sign().is_eq() || other.sign().is_eq() => Ok(Approximate(0.0)),
            _ => Self::nonzero(self.float()? * other.float()?),
        }
    }

    pub fn divide(&self, other: &Self) -> Result<Self> {
        match (self, other) {
            _ if other.sign().is_eq() => Err(division_by_zero()),
            (Exact(a), Exact(b)) => fraction(a.numer() * b.denom(), a.denom() * b.numer()),
            _ if self.sign().is_eq() => Ok(Approximate(0.0)),
            _ => Self::nonzero(self.float()? / other.float()?),
        }
    }

    pub fn floor_divide(&self, other: &Self) -> Result<Self> {
        match (self, other) {
            _ if other.sign().is_eq() => Err(division_by_zero()),
            (Exact(a), Exact(b)) => {
                Self::whole((a.numer() * b.denom()).div_floor(&(a.denom() * b.numer())))
            }
            _ => Self::approximate(self.divide(other)?.resolved_float()?.floor()),
        }
    }

    pub fn remainder(&self, other: &Self) -> Result<Self> {
        self.add(&self.floor_divide(other)?.multiply(other)?.negate())
    }

    pub fn power(&self, exponent: &Self) -> Result<Self> {
        if self.sign().is_eq() {
            return match exponent.sign() {
                Ordering::Less => Err(division_by_zero()),
                Ordering::Equal => Self::whole(BigInt::one()),
                Ordering::Greater => Ok(self.clone()),
            };
        }
        if let (Exact(base), Exact(exponent)) = (self, exponent)
            && let Some(root) = exact_root(base, exponent.denom())
        {
            return whole_power(&root, exponent.numer());
        }
        Self::nonzero(self.float()?.powf(exponent.float()?))
    }
}

fn fraction(numerator: BigInt, denominator: BigInt) -> Result<Number> {
    let (quotient, remainder) = numerator.div_rem(&denominator);
    if remainder.is_zero() {
        Number::whole(quotient)
    } else if numerator.bits().max(denominator.bits()) <= MAX_FRACTION_BITS {
        Ok(Exact(BigRational::new(numerator, denominator)))
    } else {
        Ok(Approximate(to_float(&BigRational::new_raw(numerator, denominator))?))
    }
}

fn exact_root(value: &BigRational, degree: &BigInt) -> Option<BigRational> {
    if degree.is_one() {
        return Some(value.clone());
    }
    let degree =
        degree.to_u32().filter(|&degree| degree <= MAX_EXACT_ROOT && value.is_positive())?;
    let root =
        |part: &BigInt| Some(part.nth_root(degree)).filter(|root| Pow::pow(root, degree) == *part);
    Some(BigRational::new_raw(root(value.numer())?, root(value.denom())?))
}

fn whole_power(base: &BigRational, exponent: &BigInt) -> Result<Number> {
    let base = if exponent.is_negative() { base.recip() } else { base.clone() };
    let exponent = exponent.magnitude();
    let times = exponent.to_f64().unwrap_or(f64::INFINITY);
    let bits = log2(base.numer()).max(log2(base.denom())) * times;
    if bits > MAX_BITS as f64 && base.is_integer() {
        return Err(too_long(MAX_DIGITS));
    }
    if bits > MAX_FRACTION_BITS as f64 && !base.is_integer() {
        // By way of the distance from 1, whose digits a base such as 1 + 1/10^12 would lose.
        let logarithm = match to_float(&(base.abs() - BigInt::one()))? {
            distance @ -0.5..0.5 => distance.ln_1p(),
            _ => to_float(&base.abs())?.ln(),
        };
        let sign = if base.is_negative() && exponent.is_odd() { -1.0 } else { 1.0 };
        return Number::nonzero(sign * (logarithm * times).exp());
    }
    let raise = |part: &BigInt| Pow::pow(part, exponent);
    Ok(Exact(BigRational::new_raw(raise(base.numer()), raise(base.denom()))))
}

/// The binary logarithm of a magnitude, even of one that no `f64` can hold.
pub fn log2(value: &BigInt) -> f64 {
    let dropped = value.bits().saturating_sub(64);
    (value.magnitude() >> dropped).to_f64().unwrap_or_default().log2() + dropped as f64
}

pub fn division_by_zero() -> Failure {
    Failure::bad_input("Division by zero has no result. Check the divisor.")
}
