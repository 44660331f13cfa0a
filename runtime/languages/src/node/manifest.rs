//! Reads `package.json`.

use serde_json::{Map, Value};
use toolmend_core::fault::Fault;
use toolmend_core::tree::Tree;

pub const DEPENDENCY_KEYS: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];

/// The other keys that go into a lock file.
const LOCKED_KEYS: [&str; 8] = [
    "name",
    "version",
    "license",
    "bin",
    "engines",
    "overrides",
    "peerDependenciesMeta",
    "toolmend",
];

pub struct Manifest(pub Map<String, Value>);

impl Manifest {
    pub fn at(tree: &Tree, path: &str) -> Result<Self, Fault> {
        let text =
            tree.text(path).ok_or_else(|| Fault::patch(format!("{path} is not UTF-8 text")))?;
        Self::read(text).map_err(|error| Fault::patch(format!("{path}: {error}")))
    }

    pub fn read(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map(Self)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    pub fn script(&self, name: &str) -> Option<&str> {
        self.0.get("scripts")?.get(name)?.as_str()
    }

    /// The time as of which its packages are locked.
    pub fn locked_before(&self) -> Option<&str> {
        self.0.get("toolmend")?.get("before")?.as_str()
    }

    pub fn unscoped_name(&self) -> &str {
        self.text("name").and_then(|name| name.rsplit('/').next()).unwrap_or_default()
    }

    /// Each program's name and file.
    pub fn bins(&self) -> Vec<(String, String)> {
        let only = self.text("bin").map(|file| (self.unscoped_name().to_owned(), file.to_owned()));
        self.pairs("bin").chain(only).collect()
    }

    /// Each package's name and versions.
    pub fn dependencies(&self) -> Vec<(String, String)> {
        DEPENDENCY_KEYS.iter().flat_map(|key| self.pairs(key)).collect()
    }

    pub fn pairs(&self, key: &str) -> impl Iterator<Item = (String, String)> + use<'_> {
        let entries = self.0.get(key).and_then(Value::as_object).into_iter().flatten();
        entries.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
    }

    /// A manifest that locks the same packages, and has no scripts.
    pub fn stand_in(&self) -> Result<String, Fault> {
        let is_fetched =
            |versions: &str| is_from_registry(versions) || versions.starts_with("https://");
        let is_usable = |versions: &str| is_fetched(versions) || versions.starts_with("npm:");
        if let Some((name, from)) = self.dependencies().iter().find(|(_, from)| !is_usable(from)) {
            return Err(Fault::patch(format!(
                "package.json takes {name} from {from:?}, which npm would have to build. \
                 Name a published version"
            )));
        }
        let mut kept = self.0.clone();
        kept.retain(|key, _| LOCKED_KEYS.contains(&&**key) || DEPENDENCY_KEYS.contains(&&**key));
        // npm would write the folder's name into the lock file.
        kept.entry("name").or_insert("pack".into());
        Ok(format!("{:#}\n", Value::from(kept)))
    }
}

/// Whether it is a range or a tag, and no address, path or other package's name.
pub fn is_from_registry(versions: &str) -> bool {
    !versions.contains([':', '/']) && !versions.starts_with('.') && !versions.ends_with("gz")
}
