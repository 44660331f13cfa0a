use library::{Failure, Result, tool};
use num_bigint::BigUint;

use crate::limits::MAX_DIGITS;
use crate::numeral::{Numeral, too_long};

/// Rewrites a whole number of any size from one base in another, such as hexadecimal to
/// binary. Bases run from 2 to 36, and the answer is in lower case without a prefix.
#[tool(pure)]
pub fn base_convert(
    /// The digits, in a string. A sign and a matching 0x, 0o or 0b prefix are allowed.
    number: Numeral,
    from_base: u32,
    to_base: u32,
) -> Result<String> {
    if let Some(base) = [from_base, to_base].iter().find(|base| !(2..=36).contains(*base)) {
        return Err(Failure::bad_input(format!("There is no base {base} here. Use 2 to 36.")));
    }
    if from_base == 10 {
        return Ok(number.integer()?.to_str_radix(to_base));
    }
    let text = number.0.trim().to_ascii_lowercase();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let magnitude = parse_digits(digits, from_base)?;
    let sign = if text.starts_with('-') && magnitude != BigUint::ZERO { "-" } else { "" };
    Ok(format!("{sign}{}", magnitude.to_str_radix(to_base)))
}

/// Reads lower-case digits, which underscores or spaces may group.
pub fn parse_digits(text: &str, base: u32) -> Result<BigUint> {
    let prefix = match base {
        2 => "0b",
        8 => "0o",
        16 => "0x",
        _ => "",
    };
    let digits = text.strip_prefix(prefix).unwrap_or(text).replace(['_', ' '], "");
    if digits.len() > MAX_DIGITS {
        return Err(too_long(MAX_DIGITS));
    }
    if let Some(stray) = digits.chars().find(|digit| !digit.is_digit(base)) {
        return Err(Failure::bad_input(format!(
            "`{stray}` is not a digit in base {base}. Give a whole number, and check its base."
        )));
    }
    BigUint::parse_bytes(digits.as_bytes(), base)
        .ok_or_else(|| Failure::bad_input("The number has no digits. Give at least one."))
}
