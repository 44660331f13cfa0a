use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE};
use library::{Failure, Result, tool};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Everything but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Percent-encodes text for use as one part of a URL (RFC 3986). A space becomes %20.
#[tool(pure)]
pub fn url_encode(text: String) -> Result<String> {
    Ok(utf8_percent_encode(&text, ESCAPED).to_string())
}

/// Decodes percent-encoded text (RFC 3986). A plus sign stays a plus sign.
#[tool(pure)]
pub fn url_decode(text: String) -> Result<String> {
    check_escapes(&text)?;
    into_text(percent_decode_str(&text).collect())
}

/// Encodes text, as UTF-8, in Base64 with padding.
#[tool(pure)]
pub fn base64_encode(
    text: String,
    /// Use - and _ in place of + and /.
    #[default]
    url_safe: bool,
) -> Result<String> {
    let engine = if url_safe { URL_SAFE } else { STANDARD };
    Ok(engine.encode(text))
}

/// Decodes Base64 to text. Takes either alphabet, line breaks and missing padding.
#[tool(pure)]
pub fn base64_decode(text: String) -> Result<String> {
    let joined: String = text.split_whitespace().collect();
    let standard = joined.trim_end_matches('=').replace('-', "+").replace('_', "/");
    into_text(STANDARD_NO_PAD.decode(standard).map_err(not_base64)?)
}

fn not_base64(error: base64::DecodeError) -> Failure {
    Failure::bad_input(format!("This is not Base64, or it is cut short: {error}"))
}

fn check_escapes(text: &str) -> Result<()> {
    for (at, _) in text.match_indices('%') {
        let digits = text.as_bytes().get(at + 1..at + 3);
        if !digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)) {
            return Err(Failure::bad_input(format!(
                "The % at byte {at} is not followed by two hex digits. Write a percent sign as %25."
            )));
        }
    }
    Ok(())
}

fn into_text(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let bytes = error.as_bytes();
        let start = hex::encode(&bytes[..bytes.len().min(32)]);
        Failure::bad_input(format!(
            "The decoded data is not UTF-8 text. It has {} bytes and begins, in hex, {start}.",
            bytes.len()
        ))
    })
}
