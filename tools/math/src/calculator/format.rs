//! Results as decimal text. A rounded result never looks like an exact long integer.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, Zero};

use crate::numeral::power_of_ten;

/// A decimal that ends within this many digits after its point and leading zeros is given whole.
const EXACT_PLACES: usize = 100;
/// Any other is rounded to this many.
const ROUNDED_PLACES: usize = 20;
/// With more zeros than this after the point, a number is easier to read with an exponent.
const MAX_LEADING_ZEROS: usize = 20;

pub fn decimal_text(value: &BigRational) -> String {
    if value.is_integer() {
        return value.numer().to_string();
    }
    let (numerator, denominator) = (value.numer().abs(), value.denom());
    let zeros = leading_zeros(&numerator, denominator);
    let ends = (&numerator * power_of_ten(zeros + EXACT_PLACES) % denominator).is_zero();
    let places = zeros + if ends { EXACT_PLACES } else { ROUNDED_PLACES };
    let rounded: BigInt = (numerator * power_of_ten(places) * 2 + denominator) / (denominator * 2);
    let digits = rounded.to_string();

    let (digits, point, exponent) = if zeros > MAX_LEADING_ZEROS {
        let exponent = format!("e-{}", places + 1 - digits.len());
        (digits, 1, exponent)
    } else {
        let padded = "0".repeat((places + 1).saturating_sub(digits.len())) + &digits;
        let point = padded.len() - places;
        (padded, point, String::new())
    };
    let sign = if value.is_negative() { "-" } else { "" };
    let text = format!("{sign}{}.{}", &digits[..point], &digits[point..]);
    // A rounded number keeps its trailing zeros, which show that it is not the shorter one.
    let text = if ends { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    format!("{text}{exponent}")
}

/// How many zeros stand between the decimal point and a fraction's first other digit.
fn leading_zeros(numerator: &BigInt, denominator: &BigInt) -> usize {
    if numerator >= denominator {
        return 0;
    }
    let reciprocal: BigInt = (denominator - 1) / numerator;
    reciprocal.to_string().len() - 1
}

/// The 15 significant digits that an `f64` can be trusted with.
pub fn float_text(value: f64) -> String {
    let rounded = format!("{value:.14e}").parse().unwrap_or(value);
    match rounded.abs() {
        0.0 => "0".to_owned(),
        1e-7..1e15 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}
