//! What in the root `Cargo.toml` can change a pack, so that any other edit rebuilds nothing.

use toml::{Table, Value};
use toolmend_core::tree::File;

use crate::Unit;
use crate::layout::closure;

/// Packs are built with `pack`, and tested with profiles that inherit from it or from `dev`.
const UNUSED_PROFILES: [&str; 3] = ["release", "dist", "bench"];

/// Only for a manifest that asks for it. An older toolbox keeps the keys of its releases.
pub fn of(manifest: &File, unit: &Unit) -> Option<Vec<u8>> {
    let mut manifest: Table = toml::from_slice(&manifest.bytes).ok()?;
    let workspace = manifest.get_mut("workspace")?.as_table_mut()?;
    workspace
        .remove("metadata")?
        .get("toolmend")?
        .get("narrow-keys")?
        .as_bool()
        .filter(|on| *on)?;

    workspace.retain(|key, _| !["members", "default-members", "exclude"].contains(&key));
    if let Some(Value::Table(dependencies)) = workspace.get_mut("dependencies") {
        dependencies.retain(|name, entry| {
            let name = entry.get("package").and_then(Value::as_str).unwrap_or(name);
            unit.locked.iter().any(|locked| locked.split(' ').next() == Some(name))
        });
    }
    if let Some(Value::Table(profiles)) = manifest.get_mut("profile") {
        let parent =
            |name: &String| profiles.get(name)?.get("inherits")?.as_str().map(String::from);
        let used = profiles.keys().filter(|name| !UNUSED_PROFILES.contains(&name.as_str()));
        let used = closure(used.cloned(), |name| Vec::from_iter(parent(name)));
        profiles.retain(|name, _| used.iter().any(|it| it == name));
    }
    Some(manifest.to_string().into())
}

#[cfg(test)]
mod tests {
    use toolmend_core::tree::Tree;

    use crate::{Language, Rust, Unit};

    const MANIFEST: &str = r#"
        [workspace]
        members = ["tools/*"]
        [workspace.metadata.toolmend]
        narrow-keys = true
        [workspace.dependencies]
        used = "1"
        renamed = { package = "below", version = "2" }
        other = "3"
        [profile.pack]
        inherits = "dev"
        opt-level = 4
        [profile.release]
        opt-level = 5
    "#;

    fn key(manifest: &str) -> String {
        let mut tree = Tree::default();
        tree.write("Cargo.toml", manifest);
        let unit =
            Unit { locked: vec!["used 1.0 ".into(), "below 2.0 ".into()], ..Unit::default() };
        unit.key(&tree, Rust.conventions())
    }

    #[test]
    fn only_an_edit_that_can_change_a_pack_changes_its_key() {
        for (old, new, changes) in [
            ("[workspace]", "# A comment\n[workspace]", false),
            ("\n", "\r\n", false),
            ("\"tools/*\"", "\"tools/*\", \"cli\"", false),
            ("\"3\"", "\"9\"", false),
            ("= 5", "= 9", false),
            ("\"1\"", "{ version = \"1\", features = [\"more\"] }", true),
            ("\"2\"", "\"9\"", true),
            ("= 4", "= 9", true),
            ("[profile.pack]", "[patch.crates-io]\nused.path = \"x\"\n[profile.pack]", true),
        ] {
            assert_eq!(key(&MANIFEST.replace(old, new)) != key(MANIFEST), changes, "{new}");
        }
        let inheriting =
            MANIFEST.replace("\"dev\"", "\"dist\"") + "[profile.dist]\ninherits = 'release'";
        assert_ne!(key(&inheriting.replace("= 5", "= 9")), key(&inheriting));
        let older = MANIFEST.replace("narrow-keys = true", "");
        assert_ne!(key(&format!("# A comment\n{older}")), key(&older));
    }
}
