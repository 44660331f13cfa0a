//! Sums are exact, so neither the order of the numbers nor a large common offset costs precision.

use library::{Failure, Result, Value, json, tool};
use num_bigint::BigInt;
use num_rational::BigRational;

use crate::numeral::{Decimal, Numeral, power_of_ten, to_json};

const MAX_COUNT: usize = 100_000;

/// Extra decimal places for the square root: more than an `f64` can show.
const ROOT_PLACES: usize = 30;

/// Summarises a list of numbers: count, sum, mean, median, minimum, maximum and the sample
/// standard deviation (divided by n - 1, so null for a single number).
#[tool(pure)]
pub fn statistics_summary(#[schemars(with = "Vec<f64>")] numbers: Vec<Numeral>) -> Result<Value> {
    let count = numbers.len();
    if !(1..=MAX_COUNT).contains(&count) {
        return Err(Failure::bad_input(format!("Give from 1 to {MAX_COUNT} numbers.")));
    }
    let decimals: Vec<Decimal> = numbers.iter().map(Numeral::decimal).collect::<Result<_>>()?;
    let places = decimals.iter().map(|decimal| decimal.places).max().unwrap_or(0);
    let mut values: Vec<BigInt> = decimals.iter().map(|each| each.in_units_of(places)).collect();
    values.sort_unstable();

    let unscale = |value: &BigInt, divisor: BigInt| {
        to_json(&BigRational::new(value.clone(), divisor * power_of_ten(places)))
    };
    let sum: BigInt = values.iter().sum();
    let middles = &values[(count - 1) / 2] + &values[count / 2];
    let stdev = match count {
        1 => Value::Null,
        _ => unscale(&scaled_deviation(&values, &sum), power_of_ten(ROOT_PLACES))?,
    };
    Ok(json!({
        "count": count,
        "sum": unscale(&sum, 1.into())?,
        "mean": unscale(&sum, count.into())?,
        "median": unscale(&middles, 2.into())?,
        "min": unscale(&values[0], 1.into())?,
        "max": unscale(&values[count - 1], 1.into())?,
        "stdev": stdev,
    }))
}

/// The sample deviation of two or more values, times `10^ROOT_PLACES`.
fn scaled_deviation(values: &[BigInt], sum: &BigInt) -> BigInt {
    let count = values.len();
    let squares: BigInt = values.iter().map(|value| value * value).sum();
    let spread = (squares * count - sum * sum) * power_of_ten(2 * ROOT_PLACES);
    (spread / count / (count - 1)).sqrt()
}
