//! The files of a new, working pack.

use anyhow::{Result, ensure};

use crate::tree::Tree;

const TEMPLATES: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("../templates/Cargo.toml.in")),
    ("src/main.rs", include_str!("../templates/main.rs.in")),
    ("cases/ordinary.jsonl", include_str!("../templates/ordinary.jsonl.in")),
];

/// Adds a pack to a tree, and returns the new paths.
pub fn add_pack(tree: &mut Tree, name: &str) -> Result<Vec<String>> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(allowed)
            && name.len() <= 32,
        "{name:?} cannot name a pack. Use up to 32 lower-case letters, digits, - and _, \
         starting with a letter"
    );
    let folder = format!("tools/{name}");
    ensure!(tree.under(&folder).next().is_none(), "{folder} exists already. Choose another name");
    ensure!(
        tree.text("library/Cargo.toml").is_some(),
        "a new pack is built on library/, which this toolbox lacks. `toolmend init` makes one with it"
    );
    let write = |(file, template): (&str, &str)| {
        let path = format!("{folder}/{file}");
        let content = template.replace("{{name}}", name);
        tree.write(&path, content.replace("{{identifier}}", &name.replace('-', "_")));
        path
    };
    Ok(TEMPLATES.map(write).to_vec())
}
