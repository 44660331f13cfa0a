//! A fix's commit message. Each piece of other people's text is one printable line behind a
//! label, so none can pose as a trailer.

use toolmend_core::ItemKind;
use toolmend_core::history::{PROVED_IN, ROLLBACK_SUBJECT};
use toolmend_core::item::Item;
use toolmend_core::receipt::Receipt;
use toolmend_core::text::{markdown_code, one_line};

pub fn for_fix(item: &Item, approach: &str, receipt: &Receipt) -> String {
    let verb = match item.kind {
        ItemKind::Bug => "Fix",
        ItemKind::Feature => "Add",
        ItemKind::Improvement => "Improve",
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
    if receipt.proved_in_workspace {
        lines.push(format!("{PROVED_IN}: workspace"));
    }
    if !receipt.request.is_empty() {
        lines.push(format!("Feedback-Request: {}", ascii_json(&receipt.request)));
    }
    lines.join("\n") + "\n"
}

pub fn for_revert(item: &Item, commit: git2::Oid, reason: &str) -> String {
    format!(
        "{ROLLBACK_SUBJECT}{}\n\nThis reverts commit {commit}.\nReason: {}\n",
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
