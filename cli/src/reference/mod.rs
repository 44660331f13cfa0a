//! The references in `docs/` that are written from the code. `UPDATE_DOCS=1` rewrites them.

mod commands;
mod settings;

use std::fs;
use std::path::Path;

const UPDATE: &str = "UPDATE_DOCS=1 cargo test -p toolmend --lib reference";

#[track_caller]
fn check(name: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name);
    let generated = format!("{generated}\n");
    if std::env::var_os("UPDATE_DOCS").is_some_and(|value| value == "1") {
        fs::write(&path, &generated).unwrap();
    }
    let is_current = fs::read_to_string(path).is_ok_and(|written| written == generated);
    assert!(is_current, "docs/{name} differs from the code. Run `{UPDATE}`");
}

/// A title, a note on where the page comes from, and the blocks that are not empty.
fn page(title: &str, source: &str, blocks: Vec<String>) -> String {
    let head = format!("# {title}\n\n<!-- Written from {source} by `{UPDATE}`. -->");
    let blocks = blocks.into_iter().filter(|block| !block.is_empty());
    [head].into_iter().chain(blocks).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn the_command_reference_is_current() {
    check("commands.md", &page("Commands", "cli/src/arguments.rs", commands::blocks()));
}

#[test]
fn the_settings_reference_is_current() {
    check("settings.md", &page("Settings", "runtime/src/settings/mod.rs", settings::blocks()));
}

#[test]
fn the_settings_schema_is_current() {
    check("settings.schema.json", &format!("{:#}", settings::schema()));
}
