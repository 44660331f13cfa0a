//! A fix's commit message. Each piece of other people's text is one printable line behind a
//! label, so none can pose as a trailer.

use serde::de::DeserializeOwned;
use toolmend_runtime::case::Case;
use toolmend_runtime::text::{markdown_code, one_line};
use toolmend_store::{Item, ItemId, Kind};

use crate::gate::{Receipt, Request};

pub fn branch(item: &Item) -> String {
    format!("fix/{}", item.slug())
}

pub fn for_fix(item: &Item, approach: &str, receipt: &Receipt) -> String {
    let verb = match item.kind {
        Kind::Bug => "Fix",
        Kind::Feature => "Add",
        Kind::Improvement => "Improve",
    };
    let mut lines =
        vec![format!("{verb} {}: {}", item.id, inert(&one_line(&item.title, 60))), String::new()];
    let approach = ("Approach", one_line(approach, 400));
    let body = [approach].into_iter().chain(receipt.lines()).filter(|(_, text)| !text.is_empty());
    lines.extend(body.map(|(label, text)| format!("{label}: {}", inert(&text))));

    lines.extend([
        String::new(),
        format!("Feedback: {} {}", item.id, item.uuid),
        format!("Feedback-Type: {}", item.kind),
    ]);
    if let Some(call) = &receipt.unchecked_call {
        lines.push(format!("Feedback-Call: {}", ascii_json(call)));
    }
    if !receipt.request.is_empty() {
        lines.push(format!("Feedback-Request: {}", ascii_json(&receipt.request)));
    }
    lines.join("\n") + "\n"
}

pub fn for_revert(item: &Item, commit: git2::Oid, reason: &str) -> String {
    format!(
        "Roll back {}\n\nThis reverts commit {commit}.\nReason: {}\n",
        item.id,
        inert(&one_line(reason, 300))
    )
}

/// Forges act on `@name`, `#12` and links in a commit message, except inside a code span.
fn inert(text: &str) -> String {
    if text.contains(['@', '#', '<', '[']) || text.contains("://") {
        markdown_code(text)
    } else {
        text.to_owned()
    }
}

fn ascii_json(value: &impl serde::Serialize) -> String {
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some(plain @ ' '..='~') if !matches!(plain, '@' | '#' | '<') => plain.to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    serde_json::json!(value).to_string().encode_utf16().map(escape).collect()
}

/// What a commit message says of the items that it fixes.
pub struct Trailers<'a>(pub &'a str);

impl Trailers<'_> {
    /// `git merge --squash` indents the messages that it gathers.
    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.trim().strip_prefix(key)?.strip_prefix(": "))
    }

    fn json<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.values(key).find_map(|value| serde_json::from_str(value).ok())
    }

    /// Each id with its UUID.
    pub fn items(&self) -> Vec<(ItemId, &str)> {
        let words =
            self.values("Feedback").map(|value| value.split_once(' ').unwrap_or((value, "")));
        words.filter_map(|(id, uuid)| Some((id.parse().ok()?, uuid.trim()))).collect()
    }

    pub fn kind(&self) -> Kind {
        self.values("Feedback-Type").find_map(|kind| kind.parse().ok()).unwrap_or(Kind::Bug)
    }

    pub fn call(&self) -> Option<Case> {
        self.json("Feedback-Call")
    }

    pub fn request(&self) -> Request {
        self.json("Feedback-Request").unwrap_or_default()
    }
}
