//! These tools must stay `reads`: the answers of a `pure` tool are written to the journal.

use library::{Failure, Result, tool};
use uuid::Uuid;

const LENGTHS: std::ops::RangeInclusive<usize> = 4..=1024;

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const DIGITS: &str = "0123456789";
/// No quotes, backslash or dollar sign, which break when pasted into a quoted string.
const SYMBOLS: &str = "#%&*+-.:=?@^_~";

/// Makes a new UUID.
#[tool(reads)]
pub fn generate_uuid(
    /// 4 is wholly random; 7 starts with the time, so later ones sort later.
    #[default(4)]
    version: u32,
) -> Result<String> {
    match version {
        4 => Ok(Uuid::new_v4().to_string()),
        7 => Ok(Uuid::now_v7().to_string()),
        _ => Err(Failure::bad_input(format!(
            "Version {version} is not offered. Use 4 (random) or 7 (ordered by time)."
        ))),
    }
}

/// Makes a password with the system's secure random generator. It has at least one lower-case
/// letter, capital, digit and symbol.
#[tool(reads)]
pub fn generate_password(
    /// From 4 to 1024 characters.
    #[default(20)]
    length: usize,
    /// False gives letters and digits only.
    #[default(true)]
    symbols: bool,
) -> Result<String> {
    if !LENGTHS.contains(&length) {
        let (shortest, longest) = LENGTHS.into_inner();
        return Err(Failure::bad_input(format!("Use a length from {shortest} to {longest}.")));
    }
    let classes: &[&str] =
        if symbols { &[LOWER, UPPER, DIGITS, SYMBOLS] } else { &[LOWER, UPPER, DIGITS] };
    let alphabet = classes.concat();
    // Drawing afresh keeps every acceptable password equally likely; patching one would not.
    loop {
        let password: String =
            (0..length).map(|_| secure_pick(&alphabet)).collect::<Result<_>>()?;
        if classes.iter().all(|class| password.contains(|c| class.contains(c))) {
            return Ok(password);
        }
    }
}

/// Discards a draw past the alphabet's end, since wrapping it would favour the start.
fn secure_pick(alphabet: &str) -> Result<char> {
    loop {
        let draw = getrandom::u32().map_err(|error| {
            Failure::upstream(format!("The system's random generator failed: {error}."))
        })?;
        if let Some(&byte) =
            alphabet.as_bytes().get(draw as usize % alphabet.len().next_power_of_two())
        {
            return Ok(byte.into());
        }
    }
}
