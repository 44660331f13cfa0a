//! Decodes a page as a browser would: by byte order mark, header, markup, and last by guess.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

const DECLARATION_BYTES: usize = 2048;
const SAMPLE_BYTES: usize = 64 << 10;

/// The text, unless the bytes are not text at all.
pub fn decode(bytes: &[u8], content_type: &str) -> Option<String> {
    let declared = label_after("charset=", content_type).or_else(|| declared_in_markup(bytes));
    // `decode` lets a byte order mark overrule the encoding.
    let (text, ..) = declared.unwrap_or_else(|| guess(bytes)).decode(bytes);
    let is_binary = text.chars().take(DECLARATION_BYTES).any(|letter| letter == '\0');
    (!is_binary).then(|| text.into_owned())
}

fn declared_in_markup(bytes: &[u8]) -> Option<&'static Encoding> {
    let start =
        String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]).to_lowercase();
    let mut tags = start.trim_start().strip_prefix('<')?.split('<');
    let declared = tags.find_map(|tag| match tag.split_once(char::is_whitespace)? {
        ("meta", attributes) => label_after("charset=", attributes),
        ("?xml", attributes) => label_after("encoding=", attributes),
        _ => None,
    });
    // Markup that was readable as ASCII is not UTF-16, whatever it says.
    declared.map(Encoding::output_encoding)
}

fn label_after(marker: &str, text: &str) -> Option<&'static Encoding> {
    let text = text.to_lowercase();
    let rest = text.split_once(marker)?.1.trim_start_matches(['"', '\'', ' ']);
    Encoding::for_label(rest.split(['"', '\'', ';', ' ', '/', '>']).next()?.as_bytes())
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let sample = &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == bytes.len());
    detector.guess(None, Utf8Detection::Allow)
}
