//! Reads `uv.lock`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use toml_edit::{DocumentMut, Item, TableLike};

use super::manifest::{OWN_GROUP, split};
use crate::layout::closure;

#[derive(Default, Deserialize)]
#[serde(default)]
struct LockFile {
    package: Vec<Locked>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Locked {
    name: String,
    version: String,
    source: BTreeMap<String, String>,
    dependencies: Vec<Needed>,
    optional_dependencies: BTreeMap<String, Vec<Needed>>,
    dev_dependencies: BTreeMap<String, Vec<Needed>>,
}

#[derive(Deserialize)]
struct Needed {
    name: String,
}

impl Locked {
    fn is_the_pack(&self) -> bool {
        ["virtual", "editable"]
            .iter()
            .any(|kind| self.source.get(*kind).is_some_and(|at| at == "."))
    }

    fn needs(&self) -> impl Iterator<Item = &str> {
        let groups = self.optional_dependencies.values().chain(self.dev_dependencies.values());
        self.dependencies.iter().chain(groups.flatten()).map(|needed| needed.name.as_str())
    }
}

/// The packages that the pack reaches without the `asked` ones.
pub fn packages(lock: &str, asked: &[&str]) -> BTreeSet<String> {
    let all = toml::from_str::<LockFile>(lock).unwrap_or_default().package;
    let asked: Vec<String> = asked.iter().map(|name| split(name).0).collect();
    let own = all.iter().filter(|locked| locked.is_the_pack()).map(|own| own.name.as_str());
    let reached = closure(own, |name| {
        let needed = all.iter().filter(|locked| locked.name == *name).flat_map(Locked::needs);
        needed.filter(|needed| !asked.iter().any(|name| name == needed)).collect()
    });
    let foreign =
        all.iter().filter(|locked| !locked.is_the_pack() && reached.contains(&&*locked.name));
    foreign.map(|locked| format!("{} {}", locked.name, locked.version)).collect()
}

/// What the pack's own manifest would lock, if this has the group that only a stand-in has.
pub fn without_own_group(lock: &str) -> Option<String> {
    let mut document: DocumentMut = lock.parse().ok()?;
    let all = document.get_mut("package")?.as_array_of_tables_mut()?;
    let pack =
        all.iter_mut().find_map(|it| leave_own_group(it, "dev-dependencies").map(|()| it))?;
    let metadata = pack.get_mut("metadata")?.as_table_mut()?;
    leave_own_group(metadata, "requires-dev");
    metadata.set_implicit(true);
    let own = pack.get("name")?.as_str()?.to_owned();

    let needed = packages(&document.to_string(), &[]);
    document["package"].as_array_of_tables_mut()?.retain(|package| {
        let text = |key| package.get(key).and_then(Item::as_str).unwrap_or_default();
        text("name") == own || needed.contains(&format!("{} {}", text("name"), text("version")))
    });
    Some(document.to_string())
}

fn leave_own_group(table: &mut dyn TableLike, key: &str) -> Option<()> {
    let groups = table.get_mut(key)?.as_table_like_mut()?;
    groups.remove(OWN_GROUP)?;
    if groups.is_empty() {
        table.remove(key);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_asked_package_covers_what_only_it_brings_in() {
        let lock = r#"package = [
            {name = "pack", source.virtual = ".", dependencies = [{name = "new-one"}, {name = "mcp"}], dev-dependencies.dev = [{name = "pytest"}]},
            {name = "new-one", version = "1", dependencies = [{name = "below"}, {name = "rich"}]},
            {name = "mcp", version = "2", optional-dependencies.cli = [{name = "rich"}]},
            {name = "below", version = "3"}, {name = "rich", version = "4"}, {name = "pytest", version = "5"},
        ]"#;
        assert_eq!(Vec::from_iter(packages(lock, &["New_One"])), ["mcp 2", "pytest 5", "rich 4"]);
    }
}
