use library::{Failure, Result, tool};
use num_rational::BigRational;
use num_traits::ToPrimitive;

use crate::calculator::decimal_text;
use crate::numeral::{Numeral, power_of_ten};

/// Picks a random number from min to max, both included. Whole bounds give a whole number;
/// otherwise it has as many decimal places as the finer bound. Not for secrets.
#[tool(reads)]
pub fn random_number(
    #[schemars(with = "f64")] min: Numeral,
    #[schemars(with = "f64")] max: Numeral,
) -> Result<String> {
    let (low, high) = (min.decimal()?, max.decimal()?);
    let places = low.places.max(high.places);
    let (low, high) = (low.in_units_of(places), high.in_units_of(places));
    if low > high {
        return Err(Failure::bad_input("`min` is above `max`. Swap them."));
    }
    let Some(width) = (high - &low).to_u128() else {
        return Err(Failure::bad_input("The range holds over 2^128 numbers. Narrow it."));
    };
    let pick = low + fastrand::u128(0..=width);
    Ok(decimal_text(&BigRational::new(pick, power_of_ten(places))))
}
