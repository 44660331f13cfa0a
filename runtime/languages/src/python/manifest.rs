//! Reads `pyproject.toml`.

use std::collections::BTreeMap;

use toml::{Table, Value};
use toolmend_core::fault::Fault;
use toolmend_core::tree::Tree;

/// The keys of `[tool.uv]` that say what to lock. Others could name a program to run.
const UV_KEYS: [&str; 10] = [
    "conflicts",
    "constraint-dependencies",
    "dev-dependencies",
    "environments",
    "exclude-newer",
    "index",
    "override-dependencies",
    "prerelease",
    "resolution",
    "sources",
];

/// The dependency groups and extras that tests are run with.
const FOR_TESTS: [&str; 4] = ["dev", "test", "tests", "testing"];

/// The group that a stand-in gains where no other brings pytest.
pub const OWN_GROUP: &str = "toolmend";

#[derive(Clone, PartialEq)]
pub struct Manifest(pub Table);

impl Manifest {
    pub fn at(tree: &Tree, path: &str) -> Result<Self, Fault> {
        let text =
            tree.text(path).ok_or_else(|| Fault::patch(format!("{path} is not UTF-8 text")))?;
        Self::read(text).map_err(|error| Fault::patch(format!("{path}: {error}")))
    }

    pub fn read(text: &str) -> Result<Self, toml::de::Error> {
        text.parse().map(Self)
    }

    /// By a path such as `tool.uv.index`.
    pub fn get(&self, path: &str) -> Option<&Value> {
        let mut keys = path.split('.');
        let first = self.0.get(keys.next()?)?;
        keys.try_fold(first, |table, key| table.get(key))
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str()
    }

    /// The strings at or below a path.
    pub fn strings(&self, path: &str) -> Vec<&str> {
        fn below(value: &Value) -> Vec<&str> {
            match value {
                Value::String(text) => vec![text],
                Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
                Value::Table(table) => table.values().flat_map(below).collect(),
                _ => Vec::new(),
            }
        }
        self.get(path).map(below).unwrap_or_default()
    }

    pub fn requirements(&self) -> Vec<&str> {
        let lists = ["project.dependencies", "project.optional-dependencies", "dependency-groups"];
        lists.iter().chain(&["tool.uv.dev-dependencies"]).flat_map(|at| self.strings(at)).collect()
    }

    /// Each script's name and `module:function`.
    pub fn scripts(&self) -> Vec<(String, String)> {
        let scripts = self.get("project.scripts").and_then(Value::as_table).into_iter().flatten();
        scripts.filter_map(|(name, start)| Some((name.clone(), start.as_str()?.into()))).collect()
    }

    /// The folders that its packages are imported from, as its build backend would find them.
    pub fn import_roots(&self, files: &Tree) -> Vec<String> {
        let wheel = "tool.hatch.build.targets.wheel";
        let packages = self.strings(&format!("{wheel}.packages"));
        let parents =
            packages.iter().filter_map(|path| Some(path.trim_end_matches('/').rsplit_once('/')?.0));
        let sources = format!("{wheel}.sources");
        let named =
            [&*sources, "tool.setuptools.packages.find.where", "tool.uv.build-backend.module-root"];
        let renamed = self.get("tool.setuptools.package-dir").and_then(|map| map.get("")?.as_str());
        let mut roots: Vec<String> = Vec::new();
        for root in parents
            .chain(named.iter().flat_map(|at| self.strings(at)))
            .chain(renamed)
            .chain(["src"])
        {
            let root = root.trim_start_matches("./").trim_end_matches('/');
            if files.under(root).next().is_some() && !roots.iter().any(|known| known == root) {
                roots.push(root.to_owned());
            }
        }
        roots.push(".".into());
        roots
    }

    /// The packages that setuptools would install from a folder of another name.
    pub fn renamed_packages(&self) -> BTreeMap<&str, &str> {
        let all =
            self.get("tool.setuptools.package-dir").and_then(Value::as_table).into_iter().flatten();
        let named = all.filter(|(name, _)| !name.is_empty());
        named
            .filter_map(|(name, at)| {
                Some((&**name, at.as_str()?.trim_start_matches("./").trim_end_matches('/')))
            })
            .collect()
    }

    /// uv's options for the groups and extras that tests need.
    pub fn test_options(&self) -> Vec<String> {
        let mut options = Vec::new();
        for name in FOR_TESTS.iter().chain(&[OWN_GROUP]) {
            let is_legacy = *name == "dev" && self.get("tool.uv.dev-dependencies").is_some();
            if is_legacy || self.get(&format!("dependency-groups.{name}")).is_some() {
                options.push(format!("--group={name}"));
            }
            if self.get(&format!("project.optional-dependencies.{name}")).is_some() {
                options.push(format!("--extra={name}"));
            }
        }
        options
    }

    /// A manifest that locks the same packages, and that uv can read without building anything.
    pub fn stand_in(&self) -> Result<String, Fault> {
        let is_dynamic = |key| self.strings("project.dynamic").contains(&key);
        let project = self.get("project").and_then(Value::as_table);
        let Some(project) = project.filter(|_| !is_dynamic("dependencies")) else {
            return Err(Fault::patch(
                "pyproject.toml needs a [project] table that lists its `dependencies`",
            ));
        };
        if let Some(name) = self.local_dependency() {
            return Err(Fault::patch(format!(
                "pyproject.toml takes {name} from a folder or a workspace, and a pack's \
                 dependencies must be downloads. Copy that code into the pack, or publish it"
            )));
        }
        let project_keys =
            ["name", "version", "requires-python", "dependencies", "optional-dependencies"];
        let mut project = only(project, &project_keys);
        project.entry("version").or_insert("0".into());
        let mut uv = self
            .get("tool.uv")
            .and_then(Value::as_table)
            .map(|all| only(all, &UV_KEYS))
            .unwrap_or_default();
        // uv then looks for no workspace above it.
        uv.insert("workspace".into(), Table::new().into());

        let mut kept = only(&self.0, &["dependency-groups"]);
        if !self.brings_pytest() {
            let groups = kept.entry("dependency-groups").or_insert(Table::new().into());
            groups
                .as_table_mut()
                .map(|groups| groups.insert(OWN_GROUP.into(), vec!["pytest"].into()));
        }
        let is_package = self.get("tool.uv.package").and_then(Value::as_bool);
        uv.insert(
            "package".into(),
            is_package.unwrap_or(self.get("build-system").is_some()).into(),
        );
        kept.insert("project".into(), project.into());
        kept.insert("tool".into(), Table::from_iter([("uv".to_owned(), uv.into())]).into());
        Ok(kept.to_string())
    }

    fn local_dependency(&self) -> Option<&str> {
        let is_local =
            |source: &Value| ["path", "workspace"].iter().any(|key| source.get(key).is_some());
        let mut sources = self.get("tool.uv.sources")?.as_table()?.iter();
        let found = sources.find(|(_, one)| {
            is_local(one) || one.as_array().is_some_and(|all| all.iter().any(is_local))
        });
        found.map(|(name, _)| name.as_str())
    }

    fn brings_pytest(&self) -> bool {
        let lists = FOR_TESTS.iter().flat_map(|name| {
            [format!("dependency-groups.{name}"), format!("project.optional-dependencies.{name}")]
        });
        let mut lists = lists.chain(["tool.uv.dev-dependencies".into()]);
        lists.any(|list| self.strings(&list).into_iter().any(|line| split(line).0 == "pytest"))
    }
}

fn only(table: &Table, keys: &[&str]) -> Table {
    let mut kept = table.clone();
    kept.retain(|key, _| keys.contains(&key));
    kept
}

/// A requirement's package, spelt as lock files do, and the rest of it.
pub fn split(requirement: &str) -> (String, String) {
    let requirement = requirement.trim();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let (name, rest) =
        requirement.split_at(requirement.find(|c| !is_in_name(c)).unwrap_or(requirement.len()));
    let words: Vec<_> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    let versions = Some(rest.trim()).filter(|rest| !rest.is_empty()).unwrap_or("*");
    (words.join("-").to_lowercase(), versions.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_has_nothing_to_run_and_brings_pytest() {
        let manifest = r#"
            project = {name = "a", dynamic = ["version"], dependencies = ["mcp"], readme = "/etc/x"}
            build-system = {build-backend = "own", backend-path = ["."]}
            tool.uv = {exclude-newer = "2025-01-01", keyring-provider = "subprocess", no-build = false}
        "#;
        let expected = r#"
            project = {name = "a", version = "0", dependencies = ["mcp"]}
            dependency-groups.toolmend = ["pytest"]
            tool.uv = {exclude-newer = "2025-01-01", workspace = {}, package = true}
        "#;
        let stand_in = Manifest::read(manifest).unwrap().stand_in().unwrap();
        assert!(Manifest::read(&stand_in) == Manifest::read(expected), "{stand_in}");
        let dynamic = Manifest::read("project = {name = 'a', dynamic = ['dependencies']}").unwrap();
        assert!(dynamic.stand_in().unwrap_err().is_patchs());
        let local =
            Manifest::read("project.name = 'a'\ntool.uv.sources.lib.path = '../lib'").unwrap();
        assert!(local.stand_in().unwrap_err().problem.contains("takes lib from a folder"));
    }

    #[test]
    fn packages_are_imported_from_where_the_backend_would_take_them() {
        let files = Tree::from_iter([("src/a/x.py", ""), ("lib/b/x.py", "")]);
        for (manifest, roots) in [
            ("", "src ."),
            ("tool.hatch.build.targets.wheel.packages = ['lib/b', 'top', '../c/d']", "lib src ."),
            ("tool.setuptools.package-dir = {'' = './lib/'}", "lib src ."),
            ("tool.setuptools.packages.find.where = ['src']", "src ."),
        ] {
            assert_eq!(Manifest::read(manifest).unwrap().import_roots(&files).join(" "), roots);
        }
    }
}
