//! Reads `Cargo.lock`.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::layout::closure;

#[derive(Default, Deserialize)]
pub struct LockFile {
    #[serde(default)]
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: String,
    /// `None` for a crate of the workspace.
    source: Option<String>,
    #[serde(default)]
    dependencies: Vec<String>,
}

impl LockFile {
    pub fn read(text: &str) -> Result<Self, toml::de::Error> {
        toml::from_str(text)
    }

    /// A member of the workspace, and every crate below it.
    pub fn below(&self, member: &str) -> Vec<String> {
        let is_member = |locked: &Locked| locked.name == member && locked.source.is_none();
        let reached = closure(self.package.iter().position(is_member), |&at| self.needed_by(at));
        let describe = |Locked { name, version, source, .. }: &Locked| {
            format!("{name} {version} {}", source.as_deref().unwrap_or_default())
        };
        reached.into_iter().map(|at| describe(&self.package[at])).collect()
    }

    /// The crates from outside the workspace that its members reach without the `asked` ones.
    pub fn foreign_packages(&self, asked: &[&str]) -> BTreeSet<String> {
        let members = (0..self.package.len()).filter(|&at| self.package[at].source.is_none());
        let reached = closure(members, |&at| {
            let mut needed = self.needed_by(at);
            needed.retain(|&below| !asked.contains(&&*self.package[below].name));
            needed
        });
        let foreign = reached.iter().map(|&at| &self.package[at]).filter(|p| p.source.is_some());
        foreign.map(|locked| format!("{} {}", locked.name, locked.version)).collect()
    }

    /// An entry is a name, with a version only where the name alone is ambiguous.
    fn needed_by(&self, at: usize) -> Vec<usize> {
        let find = |entry: &String| {
            let mut words = entry.split(' ');
            let (name, version) = (words.next()?, words.next());
            let fits = |locked: &Locked| version.is_none_or(|version| locked.version == version);
            self.package.iter().position(|locked| locked.name == name && fits(locked))
        };
        self.package[at].dependencies.iter().filter_map(find).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_asked_crate_covers_what_only_it_brings_in() {
        let lock = r#"package = [
            {name = "pack", version = "1", dependencies = ["asked", "http"]},
            {name = "asked", version = "1", source = "r", dependencies = ["below", "cookies"]},
            {name = "below", version = "1", source = "r"},
            {name = "http", version = "1", source = "r", dependencies = ["cookies"]},
            {name = "cookies", version = "2", source = "r"},
        ]"#;
        let packages = LockFile::read(lock).unwrap().foreign_packages(&["asked"]);
        assert_eq!(Vec::from_iter(packages), ["cookies 2", "http 1"]);
    }
}
