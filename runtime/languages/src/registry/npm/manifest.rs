//! A stranger's `package.json`, made to stand alone.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};
use toolmend_core::tree::Tree;

use super::parse_package;
use crate::registry::Origin;
use crate::registry::files::rewrite;

pub(in crate::registry) const MANIFEST: &str = "package.json";

const NEEDED: [&str; 3] = ["dependencies", "optionalDependencies", "peerDependencies"];
const DEVELOPMENT: &str = "devDependencies";

/// They are about the repository or the machine that it was written on.
const FOREIGN_KEYS: [&str; 6] = [
    "workspaces",
    "packageManager",
    "devEngines",
    "bundleDependencies",
    "bundledDependencies",
    "toolmend",
];
const INSTALL_SCRIPTS: [&str; 3] = ["preinstall", "install", "postinstall"];
const PUBLISHING_SCRIPTS: [&str; 5] =
    ["prepare", "prepack", "postpack", "prepublish", "prepublishOnly"];

/// How a dependency on another folder starts.
const LOCAL: [&str; 7] = ["workspace:", "catalog:", "file:", "link:", "portal:", ".", "/"];

#[derive(Clone)]
pub(super) struct Manifest(Map<String, Value>);

impl Manifest {
    pub(super) fn read(files: &Tree) -> Result<Self> {
        let text = files.text(MANIFEST).context("it has no package.json")?;
        let fields = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        Ok(Self(fields.context("its package.json is not a JSON object")?))
    }

    pub(super) fn write(&self, files: &mut Tree) {
        let text = serde_json::to_string_pretty(&self.0).unwrap_or_default();
        rewrite(files, MANIFEST, &(text + "\n"));
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    fn table(&mut self, key: &str) -> Option<&mut Map<String, Value>> {
        self.0.get_mut(key)?.as_object_mut()
    }

    pub(super) fn set(&mut self, table: &str, name: &str, value: &str) {
        match self.table(table) {
            Some(table) => table.insert(name.to_owned(), value.into()),
            None => self.0.insert(table.to_owned(), json!({ name: value })),
        };
    }

    pub(super) fn describe(&self, origin: &mut Origin) {
        origin.identify(self.text("name"), self.text("version"));
        let repository = self.0.get("repository").unwrap_or(&Value::Null);
        if let Some(link) = repository.as_str().or(repository["url"].as_str()) {
            origin.link(link, repository["directory"].as_str());
        }
    }

    /// The names in `bin`. Several names for one file count once.
    pub(super) fn programs(&self) -> Vec<String> {
        let mut programs: Vec<_> =
            self.0.get("bin").and_then(Value::as_object).into_iter().flatten().collect();
        if programs.len() > 1 && programs.iter().all(|(_, file)| *file == programs[0].1) {
            programs.truncate(1);
        }
        programs.into_iter().map(|(name, _)| name.clone()).collect()
    }

    /// The files that `bin`, or else `main`, names.
    pub(super) fn started_files(&self) -> Vec<&str> {
        let files: Vec<_> = match self.0.get("bin").or(self.0.get("main")) {
            Some(Value::Object(programs)) => programs.values().filter_map(Value::as_str).collect(),
            other => other.and_then(Value::as_str).into_iter().collect(),
        };
        files.into_iter().map(|file| file.trim_start_matches("./")).collect()
    }

    pub(super) fn starts_typescript(&self) -> bool {
        self.started_files().into_iter().any(super::typescript::is_source)
    }

    pub(super) fn names(&self, package: &str) -> bool {
        let mut tables = NEEDED.iter().chain([&DEVELOPMENT]).filter_map(|key| self.0.get(*key));
        tables.any(|table| table.get(package).is_some())
    }

    /// Plain JavaScript may be checked by the compiler too, but it is not started from its output.
    pub(super) fn is_written_in_typescript(&self) -> bool {
        let is_output = |file: &&str| {
            let top = file.split('/').next().unwrap_or_default();
            ["dist", "build", "out", "lib"].contains(&top)
        };
        let is_built = self.0.get("scripts").is_some_and(|scripts| scripts.get("build").is_some());
        (self.names("typescript") || self.0.contains_key("types"))
            && (is_built || self.started_files().iter().any(is_output))
    }

    /// npx ignores those of a package that it installs.
    pub(super) fn forget_overrides(&mut self) {
        self.0.shift_remove("overrides");
    }

    /// Cuts its ties to its repository, and applies the pins. Returns notes for a person.
    pub(super) fn adapt(&mut self, origin: &Origin) -> Result<Vec<String>> {
        self.0.retain(|key, _| !FOREIGN_KEYS.contains(&key.as_str()));
        let mut notes = Vec::new();
        if let Some(scripts) = self.table("scripts") {
            scripts.retain(|name, _| !PUBLISHING_SCRIPTS.contains(&name.as_str()));
            for name in INSTALL_SCRIPTS {
                let note = |_| format!("Its own `{name}` script is not run.");
                notes.extend(scripts.shift_remove(name).map(note));
            }
        }
        for extra in &origin.with {
            let (name, version) = parse_package(extra)?;
            self.set(NEEDED[0], &name, version.as_deref().unwrap_or("*"));
        }
        origin.pins.iter().try_for_each(|pin| self.pin(pin))?;

        let is_local = |range: &Value| {
            range.as_str().is_some_and(|range| LOCAL.iter().any(|start| range.starts_with(start)))
        };
        if let Some(development) = self.table(DEVELOPMENT) {
            development.retain(|_, range| !is_local(range));
        }
        let mut needed = NEEDED.iter().filter_map(|key| self.0.get(*key)?.as_object()).flatten();
        if let Some((name, range)) = needed.find(|(_, range)| is_local(range)) {
            bail!(
                "it takes {name} from {range}, which is outside it. \
                 Name a published version with --pin {name}@VERSION"
            );
        }
        Ok(notes)
    }

    /// An override reaches indirect dependencies, and npm wants a direct one to agree with it.
    fn pin(&mut self, pin: &str) -> Result<()> {
        let Ok((name, Some(version))) = parse_package(pin) else {
            bail!("{pin:?} is no pin for a Node server. Write NAME@VERSION, such as zod@3.25.0");
        };
        for key in NEEDED.into_iter().chain([DEVELOPMENT]) {
            if let Some(range) = self.table(key).and_then(|table| table.get_mut(&name)) {
                *range = version.as_str().into();
            }
        }
        self.set("overrides", &name, &version);
        Ok(())
    }

    pub(super) fn without_build(&self) -> Self {
        let mut plain = self.clone();
        plain.table("scripts").and_then(|scripts| scripts.shift_remove("build"));
        plain
    }

    pub(super) fn without_development(&self) -> Self {
        let mut plain = self.clone();
        plain.0.retain(|key, _| ![DEVELOPMENT, "scripts"].contains(&key.as_str()));
        plain
    }
}

pub(in crate::registry) fn lock_as_of(files: &mut Tree, time: &str) -> Result<()> {
    let mut manifest = Manifest::read(files)?;
    manifest.set("toolmend", "before", time);
    manifest.write(files);
    Ok(())
}

/// The names of those that it runs with. None for another language's server.
pub(in crate::registry) fn dependencies(files: &Tree) -> Vec<String> {
    let Ok(manifest) = Manifest::read(files) else { return Vec::new() };
    let tables = NEEDED.iter().filter_map(|key| manifest.0.get(*key)?.as_object());
    tables.flat_map(Map::keys).cloned().collect()
}
