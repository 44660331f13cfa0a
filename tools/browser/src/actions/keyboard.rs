//! Types text and presses keys.

use library::json;

use super::input;
use super::waiting::settled;
use crate::error::{Error, Result};
use crate::page::Element;
use crate::session::Browser;

/// Each key takes two round trips.
const MAX_KEYSTROKES: usize = 500;

const ALT: u8 = 1;
const CONTROL: u8 = 2;
const META: u8 = 4;
const SHIFT: u8 = 8;

/// Names as in `KeyboardEvent.key`, with their Windows key codes, which pages see as `keyCode`.
const NAMED_KEYS: [(&str, u32); 14] = [
    ("Enter", 13),
    ("Tab", 9),
    ("Escape", 27),
    ("Backspace", 8),
    ("Delete", 46),
    ("Insert", 45),
    ("ArrowLeft", 37),
    ("ArrowUp", 38),
    ("ArrowRight", 39),
    ("ArrowDown", 40),
    ("PageUp", 33),
    ("PageDown", 34),
    ("End", 35),
    ("Home", 36),
];

#[derive(Default)]
struct Key {
    name: String,
    code: String,
    key_code: u32,
    text: String,
    modifiers: u8,
}

impl Key {
    /// Reads a key with its modifiers, such as `Control+Shift+ArrowLeft`.
    fn parse(chord: &str) -> Result<Self> {
        let unknown = || {
            let names = NAMED_KEYS.map(|(name, _)| name).join(", ");
            Error::bad_input(format!(
                "`{chord:.80}` is no key. Give one character, F1 to F12, Space, or one of {names}; \
                 each may follow Control+, Shift+, Alt+ or Meta+."
            ))
        };
        let (mut modifiers, mut rest) = (0, chord);
        while let Some((modifier, after)) = rest.split_once('+').filter(|_| rest != "+") {
            modifiers |= match modifier.to_lowercase().as_str() {
                "alt" | "option" => ALT,
                "control" | "ctrl" => CONTROL,
                "meta" | "cmd" | "command" => META,
                "shift" => SHIFT,
                _ => return Err(unknown()),
            };
            rest = after;
        }
        let mut key = match rest.parse::<char>() {
            Ok(letter) if modifiers & SHIFT != 0 => Self::character(letter.to_ascii_uppercase()),
            Ok(letter) => Self::character(letter),
            Err(_) => Self::named(rest).ok_or_else(unknown)?,
        };
        if modifiers & !SHIFT != 0 {
            key.text.clear();
        }
        Ok(Self { modifiers, ..key })
    }

    fn named(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("space") {
            return Some(Self::character(' '));
        }
        let function_keys = (1..=12).map(|number| (format!("F{number}"), 111 + number));
        let named = NAMED_KEYS.map(|(name, key_code)| (name.to_owned(), key_code));
        let mut keys = named.into_iter().chain(function_keys);
        let (name, key_code) = keys.find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        let text = if name == "Enter" { "\r" } else { "" }.to_owned();
        Some(Self { code: name.clone(), name, key_code, text, modifiers: 0 })
    }

    fn character(letter: char) -> Self {
        let upper = letter.to_ascii_uppercase();
        let (code, key_code) = match upper {
            'A'..='Z' => (format!("Key{upper}"), upper.into()),
            '0'..='9' => (format!("Digit{upper}"), upper.into()),
            ' ' => ("Space".to_owned(), upper.into()),
            '\n' => return Self::named("Enter").unwrap_or_default(),
            _ => (String::new(), 0),
        };
        Self { name: letter.into(), code, key_code, text: letter.into(), modifiers: 0 }
    }

    fn strike(&self, browser: &mut Browser) -> Result<()> {
        let tab = browser.state.current_tab;
        let mut event = json!({
            "type": "keyDown",
            "key": self.name,
            "code": self.code,
            "windowsVirtualKeyCode": self.key_code,
            "text": self.text,
            "modifiers": self.modifiers,
        });
        input(browser, "Input.dispatchKeyEvent", event.clone())?;
        if browser.state.current_tab != tab {
            return Ok(());
        }
        event["type"] = "keyUp".into();
        input(browser, "Input.dispatchKeyEvent", event)
    }
}

pub fn press(browser: &mut Browser, element: Option<&Element>, chord: &str) -> Result<()> {
    let key = Key::parse(chord)?;
    settled(browser, |browser| {
        if let Some(element) = element {
            element.run::<()>(browser, "focus", ())?;
        }
        key.strike(browser)
    })
}

/// Replaces the text of a field. With none given, types key by key wherever the focus is.
pub fn type_text(
    browser: &mut Browser,
    field: Option<&Element>,
    text: &str,
    submit: bool,
) -> Result<()> {
    if field.is_none() && !(1..=MAX_KEYSTROKES).contains(&text.chars().count()) {
        return Err(Error::bad_input(format!(
            "Without `ref`, `type` takes a `text` of 1 to {MAX_KEYSTROKES} characters."
        )));
    }
    settled(browser, |browser| {
        match field {
            Some(field) => fill(browser, field, text)?,
            None => text.chars().try_for_each(|letter| Key::character(letter).strike(browser))?,
        }
        if submit { Key::parse("Enter")?.strike(browser) } else { Ok(()) }
    })
}

fn fill(browser: &mut Browser, field: &Element, text: &str) -> Result<()> {
    let needs_typing: bool = field.run(browser, "beginTyping", text)?;
    match text {
        _ if !needs_typing => Ok(()),
        "" => Key::parse("Delete")?.strike(browser),
        _ => input(browser, "Input.insertText", json!({"text": text})),
    }
}
