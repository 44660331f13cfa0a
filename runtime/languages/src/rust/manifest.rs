//! What a fix may do to the files that steer cargo. A build script, a proc macro or cargo's
//! configuration would run with the build's rights.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use toml::{Table, Value};
use toolmend_core::request::Request;
use toolmend_core::tree::{Tree, is_within};

use crate::layout::ROOM_MARK;

const DEPENDENCY_TABLES: [&str; 2] = ["dependencies", "dev-dependencies"];
const PACKAGE_KEYS: [&str; 7] =
    ["name", "version", "edition", "description", "license", "publish", "rust-version"];

pub fn forbids_path(path: &str) -> Option<&'static str> {
    // Lower case, because some file systems ignore it.
    let lower = path.to_lowercase();
    let parts: Vec<&str> = lower.split('/').collect();
    let name = parts[parts.len() - 1];
    if parts.contains(&".cargo") || name.starts_with("rust-toolchain") || name == "cargo.lock" {
        Some("configures cargo or the toolchain")
    } else if name == "build.rs" && !parts.contains(&"src") {
        Some("is a build script")
    } else if name == "cargo.toml" && !path.ends_with("/Cargo.toml") {
        Some("has a name that the build would not see as it is")
    } else {
        None
    }
}

pub fn forbids_change(base: &Tree, fix: &Tree, asked: &Request) -> Option<(String, String)> {
    let run_at_build_time = build_time_sources(base);
    base.changed_paths(fix).into_iter().find_map(|path| {
        let why = if run_at_build_time.iter().any(|source| is_within(&path, source)) {
            "is part of a proc macro or build script".to_owned()
        } else if path.ends_with("/Cargo.toml") {
            check(&path, base, fix, asked).err()?
        } else {
            return None;
        };
        Some((path, why))
    })
}

/// The tree with these crates in `[workspace.dependencies]`.
pub fn declare(mut tree: Tree, dependencies: &BTreeMap<String, String>) -> Result<Tree> {
    let mut root: toml_edit::DocumentMut = tree.text("Cargo.toml").unwrap_or_default().parse()?;
    let declared = root["workspace"]["dependencies"].or_insert(toml_edit::table());
    ensure!(declared.is_table_like(), "[workspace.dependencies] is not a table");
    for (name, version) in dependencies {
        declared[name].or_insert(toml_edit::value(version));
    }
    tree.write("Cargo.toml", root.to_string());
    Ok(tree)
}

/// Cargo refuses a workspace if `members = ["tools/*"]` meets a folder that is no crate.
pub fn exclude(tree: &mut Tree, folders: &[String]) {
    let edited = || {
        let text = tree.text("Cargo.toml")?;
        let mut root: toml_edit::DocumentMut = text.parse().ok()?;
        let mut new = toml_edit::Array::new();
        new.decor_mut().set_suffix(ROOM_MARK);
        let entry = root.get_mut("workspace")?.as_table_mut()?.entry("exclude");
        let excluded = entry.or_insert(toml_edit::value(new)).as_array_mut()?;
        let is_new = |folder: &&String| excluded.iter().all(|known| known.as_str() != Some(folder));
        let missing: Vec<_> = folders.iter().filter(is_new).collect();
        missing.iter().for_each(|folder| excluded.push(*folder));
        (!missing.is_empty()).then(|| root.to_string())
    };
    if let Some(text) = edited() {
        tree.write("Cargo.toml", text);
    }
}

fn read(tree: &Tree, path: &str) -> Option<Table> {
    tree.text(path)?.parse().ok()
}

fn manifests(tree: &Tree) -> impl Iterator<Item = (&str, Table)> {
    tree.files
        .keys()
        .filter_map(|path| Some((path.strip_suffix("/Cargo.toml")?, read(tree, path)?)))
}

fn lookup<'a>(manifest: &'a Table, table: &str, key: &str) -> Option<&'a Value> {
    manifest.get(table)?.get(key)
}

/// Proc-macro crates, build scripts under other names, and the local crates that those use.
fn build_time_sources(tree: &Tree) -> Vec<String> {
    let mut sources = Vec::new();
    let mut used_at_build_time = Vec::new();
    for (folder, manifest) in manifests(tree) {
        let is_macro =
            ["proc-macro", "proc_macro"].iter().any(|key| lookup(&manifest, "lib", key).is_some());
        if is_macro {
            sources.push(folder.to_owned());
        }
        if let Some(script) = lookup(&manifest, "package", "build").and_then(Value::as_str) {
            sources.push(format!("{folder}/{}", script.trim_start_matches("./")));
        }
        let used = manifest.get(if is_macro { "dependencies" } else { "build-dependencies" });
        used_at_build_time.extend(
            used.and_then(Value::as_table).into_iter().flat_map(|table| table.keys().cloned()),
        );
    }
    let is_used = |manifest: &Table| {
        let name = lookup(manifest, "package", "name").and_then(Value::as_str);
        used_at_build_time.iter().any(|used| Some(&**used) == name)
    };
    sources.extend(
        manifests(tree)
            .filter(|(_, manifest)| is_used(manifest))
            .map(|(folder, _)| folder.to_owned()),
    );
    sources
}

fn check(path: &str, base: &Tree, candidate: &Tree, request: &Request) -> Result<(), String> {
    let mut new = read(candidate, path).ok_or("is removed, or is not valid TOML")?;
    let mut old = read(base, path);
    for section in DEPENDENCY_TABLES {
        let before = old.as_mut().and_then(|old| old.remove(section));
        let after = new.remove(section).unwrap_or_else(|| Table::new().into());
        for (name, entry) in after.as_table().ok_or("has dependencies that are not a table")? {
            let unchanged = before.as_ref().and_then(|before| before.get(name)) == Some(entry);
            if !unchanged && !is_declared(base, request, name, entry) {
                return Err(format!(
                    "depends on {name} in a way that the workspace does not declare. \
                     Use `{name}.workspace = true`, and ask for a new crate in the submission"
                ));
            }
        }
    }
    match old {
        Some(old) if old == new => Ok(()),
        Some(_) => Err("changes more than its dependencies".into()),
        None => check_new_pack(path, &new),
    }
}

fn is_declared(base: &Tree, request: &Request, name: &str, entry: &Value) -> bool {
    let inherits = entry.get("workspace") == Some(&Value::Boolean(true))
        && entry
            .as_table()
            .is_some_and(|keys| keys.keys().all(|key| key == "workspace" || key == "features"));
    if inherits {
        let root = read(base, "Cargo.toml").unwrap_or_default();
        let declared = lookup(&root, "workspace", "dependencies").and_then(|table| table.get(name));
        return declared.is_some() || request.dependencies.contains_key(name);
    }
    let mut packs = manifests(base).filter(|(folder, _)| folder.starts_with("tools/"));
    packs.any(|(_, other)| {
        DEPENDENCY_TABLES.iter().any(|section| lookup(&other, section, name) == Some(entry))
    })
}

fn check_new_pack(path: &str, manifest: &Table) -> Result<(), String> {
    if !path.starts_with("tools/") || path.split('/').count() != 3 {
        return Err("makes a crate that is not a pack directly under tools/".into());
    }
    let package = manifest.get("package").and_then(Value::as_table).ok_or("has no [package]")?;
    let mut sections = manifest.keys().filter(|key| !matches!(key.as_str(), "package" | "lints"));
    match sections.next().or(package.keys().find(|key| !PACKAGE_KEYS.contains(&key.as_str()))) {
        Some(key) => Err(format!("sets `{key}`, which a new pack may not")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Language, Rust, Unit};

    #[test]
    fn excluding_other_packs_changes_no_key() {
        let manifest = "[workspace]\nmembers = [\"tools/*\"]\n\n[workspace.package]\n";
        let mut tree = Tree::from_iter([("Cargo.toml", manifest)]);
        let keys = |tree: &Tree| {
            (Rust.layout_key(tree, ""), Unit::default().key(tree, Rust.conventions()))
        };
        let before = keys(&tree);
        exclude(&mut tree, &["tools/a".into()]);
        exclude(&mut tree, &["tools/a".into(), "tools/b".into()]);
        let excluded = read(&tree, "Cargo.toml").unwrap()["workspace"]["exclude"].to_string();
        assert_eq!((&*excluded, keys(&tree)), (r#"["tools/a", "tools/b"]"#, before));
    }
}
