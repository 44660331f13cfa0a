use deunicode::deunicode;
use library::{Result, Value, json, tool};
use unicode_segmentation::UnicodeSegmentation;

/// Counts the words, characters and lines of a text. Words are separated by white space.
/// Characters are counted as a reader sees them, so an emoji or an accented letter is one.
#[tool(pure)]
pub fn count_words(text: String) -> Result<Value> {
    let words = text.split_whitespace().count();
    let characters = text.graphemes(true).count();
    let lines = text.lines().count();
    Ok(json!({"words": words, "characters": characters, "lines": lines}))
}

/// Turns a title into a URL slug: lower-case ASCII words joined by hyphens.
/// Accents and other scripts are transliterated.
#[tool(pure)]
pub fn slugify(text: String) -> Result<String> {
    let plain = deunicode(&text).to_lowercase().replace('\'', "");
    let pieces = plain.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = pieces.filter(|word| !word.is_empty()).collect();
    Ok(words.join("-"))
}
