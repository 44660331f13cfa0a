//! Tools that count, search, encode and compare text.

mod diff;
mod encoding;
mod hash;
mod json;
mod limits;
mod pattern;
mod words;

use std::process::ExitCode;

use library::Pack;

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
