//! Numbers as callers type them, read without passing through floating point.

use library::{Failure, Result, Value};
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Pow, ToPrimitive, Zero};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::limits::MAX_DIGITS;

/// Bounds the arithmetic on a measurement, and covers every `f64`.
const MAX_MEASUREMENT_DIGITS: usize = 400;

/// An argument that arrives as a JSON string or number, kept as written.
#[derive(JsonSchema)]
#[schemars(inline, description = "")]
pub struct Numeral(pub String);

impl<'de> Deserialize<'de> for Numeral {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string())),
            _ => Err(D::Error::custom("expected a number, bare or in a string")),
        }
    }
}

impl Numeral {
    pub fn decimal(&self) -> Result<Decimal> {
        Decimal::parse(&self.0, MAX_MEASUREMENT_DIGITS)
    }

    pub fn integer(&self) -> Result<BigInt> {
        let Decimal { digits, places } = Decimal::parse(&self.0, MAX_DIGITS)?;
        let text = &self.0;
        if places > 0 {
            return Err(Failure::bad_input(format!("`{text}` is not a whole number. Give one.")));
        }
        // This is how a long JSON number looks once some parser on the way has rounded it.
        if digits.bits() > 53 && text.contains(['.', 'e', 'E']) {
            return Err(Failure::bad_input(format!(
                "`{text}` may have lost digits on its way here. Send every digit, in a string."
            )));
        }
        Ok(digits)
    }
}

/// `digits / 10^places`, with as few places as will do.
pub struct Decimal {
    digits: BigInt,
    pub places: usize,
}

impl Decimal {
    /// Reads `-1,234.5e3` and the like, unless it has over `max_digits` when written out.
    pub fn parse(text: &str, max_digits: usize) -> Result<Self> {
        let plain = text.trim().replace('−', "-");
        let (mantissa, exponent) = plain.split_once(['e', 'E']).unwrap_or((&plain, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let written = without_separators(whole) + fraction;
        let exponent = exponent.parse::<i32>().ok().filter(|_| is_digits(&written));
        let exponent = exponent.ok_or_else(|| not_a_number(text))?;

        let significant = written.trim_end_matches('0');
        if significant.is_empty() {
            return Ok(Self { digits: BigInt::zero(), places: 0 });
        }
        let trailing_zeros = written.len() - significant.len();
        let shift = i64::from(exponent) + trailing_zeros as i64 - fraction.len() as i64;
        let (zeros, places) = (shift.max(0) as usize, (-shift).max(0) as usize);
        if (significant.len() + zeros).max(places) > max_digits {
            return Err(too_long(max_digits));
        }
        let digits = significant.parse::<BigInt>().map_err(|_| not_a_number(text))?;
        let sign = if mantissa.starts_with('-') { -1 } else { 1 };
        Ok(Self { digits: digits * sign * power_of_ten(zeros), places })
    }

    /// The number as a count of `10^-places`, where `places` is at least its own.
    pub fn in_units_of(&self, places: usize) -> BigInt {
        &self.digits * power_of_ten(places - self.places)
    }

    pub fn ratio(self) -> BigRational {
        match self.places {
            0 => self.digits.into(),
            places => BigRational::new(self.digits, power_of_ten(places)),
        }
    }
}

/// Drops separators that group thousands. Any other is left, to be refused.
fn without_separators(whole: &str) -> String {
    let mut groups = whole.split([',', '_', ' ', '\'', '\u{a0}', '\u{2009}', '\u{202f}']);
    let first = groups.next().unwrap_or_default();
    let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
    if leads && groups.clone().all(|group| group.len() == 3) {
        std::iter::once(first).chain(groups).collect()
    } else {
        whole.to_owned()
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn not_a_number(text: &str) -> Failure {
    let start: String = text.chars().take(40).collect();
    Failure::bad_input(format!(
        "`{start}` is not a number. Write one like -1234.5 or 1,234.5 or 1.2e3: \
         the decimal mark is a point, and commas only group thousands."
    ))
}

pub fn too_long(max_digits: usize) -> Failure {
    Failure::bad_input(format!(
        "A number would pass the limit of {max_digits} digits. Use smaller numbers."
    ))
}

pub fn power_of_ten(exponent: usize) -> BigInt {
    Pow::pow(BigInt::from(10), exponent)
}

/// The nearest `f64`, unless that would be infinite or lose its precision near zero.
pub fn to_float(value: &BigRational) -> Result<f64> {
    value.to_f64().filter(|float| float.is_normal() || value.is_zero()).ok_or_else(out_of_range)
}

pub fn out_of_range() -> Failure {
    Failure::bad_input(
        "A value is outside the range of floating point, about 1e-308 to 1e308. \
         Scale the numbers, or work with their logarithms.",
    )
}

/// A JSON number: exact for an integer of 64 bits, else the nearest `f64`.
pub fn to_json(value: &BigRational) -> Result<Value> {
    match value.numer().to_i64() {
        Some(integer) if value.is_integer() => Ok(integer.into()),
        _ => Ok(to_float(value)?.into()),
    }
}
