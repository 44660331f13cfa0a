//! Tools that count, search, encode and compare text.

mod diff;
mod encoding;
mod hash;
mod json;
mod pattern;
mod words;

use std::process::ExitCode;

use library::{Failure, Pack, Result};

/// The most text that a tool here takes or makes.
const MAX_BYTES: usize = 16 << 20;

fn check_size(text: &str) -> Result<()> {
    if text.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(Failure::bad_input(format!(
            "The text or its result is over the limit of {limit} MB. Work on it in parts."
        )));
    }
    Ok(())
}

fn pack() -> Pack {
    library::pack![
        words::count_words,
        pattern::regex_match,
        pattern::regex_replace,
        encoding::url_encode,
        encoding::url_decode,
        encoding::base64_encode,
        encoding::base64_decode,
        hash::hash_text,
        json::json_format,
        words::slugify,
        diff::diff_text,
    ]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
