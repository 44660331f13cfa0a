//! Text out of Chromium's messages.

use library::Value;

/// A text field of a CDP message, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Text from a page, on one line and of bounded length.
pub fn excerpt(text: &str, characters: usize) -> String {
    let start: String = text.chars().take(characters).collect();
    let ellipsis = if start.len() < text.len() { "…" } else { "" };
    start.split_whitespace().collect::<Vec<_>>().join(" ") + ellipsis
}
