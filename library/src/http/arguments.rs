//! Checks that web tools make on their arguments before they spend a request.

use url::Url;

use super::settings::is_web;
use crate::{Failure, Result};

pub(super) const MAX_URL_BYTES: usize = 8192;

/// The argument `name`, on one line and trimmed. It must have 1 to `max` characters.
pub fn phrase(name: &str, text: &str, max: usize) -> Result<String> {
    let phrase = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match phrase.chars().count() {
        0 => Err(Failure::bad_input(format!("`{name}` is empty."))),
        length if length > max => Err(Failure::bad_input(format!(
            "`{name}` has {length} characters, and the limit is {max}. Shorten it."
        ))),
        _ => Ok(phrase),
    }
}

/// Checks that the argument `name` is from 1 to `max`.
pub fn count(name: &str, value: usize, max: usize) -> Result<()> {
    if (1..=max).contains(&value) {
        return Ok(());
    }
    Err(Failure::bad_input(format!("`{name}` must be from 1 to {max}, not {value}.")))
}

pub fn coordinates(latitude: f64, longitude: f64) -> Result<()> {
    if latitude.abs() <= 90.0 && longitude.abs() <= 180.0 {
        return Ok(());
    }
    Err(Failure::bad_input(
        "Latitude runs from -90 to 90 and longitude from -180 to 180. Are the two swapped?",
    ))
}

/// A name without case, accents, spaces or punctuation, for comparing spellings.
pub fn folded(name: &str) -> String {
    let mut letters = deunicode::deunicode(name).to_ascii_lowercase();
    letters.retain(|letter| letter.is_ascii_alphanumeric());
    letters
}

/// An http or https URL. Without a scheme, https is meant.
pub fn url(text: &str) -> Result<Url> {
    let text = text.trim();
    if text.len() > MAX_URL_BYTES {
        return Err(Failure::bad_input(format!("A URL may have {MAX_URL_BYTES} bytes at most.")));
    }
    let parsed =
        if has_scheme(text) { Url::parse(text) } else { Url::parse(&format!("https://{text}")) };
    match parsed {
        Ok(url) if is_web(&url) => Ok(url),
        Ok(url) => Err(Failure::bad_input(format!(
            "Only http and https URLs can be fetched, not `{}:`.",
            url.scheme()
        ))),
        Err(error) => Err(Failure::bad_input(format!("`{text}` is not a URL: {error}."))),
    }
}

/// In `example.com:8080`, what precedes the colon is a host.
fn has_scheme(text: &str) -> bool {
    text.split_once(':').is_some_and(|(scheme, rest)| {
        scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-".contains(letter))
            && !rest.starts_with(|first: char| first.is_ascii_digit())
    })
}
