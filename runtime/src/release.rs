//! Immutable pack binaries under `.toolmend/releases/<pack>/<key>/`, and the pointer that
//! says which one is live.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use serde::{Deserialize, Serialize};

use crate::Toolbox;
use crate::disk::{self, FileLock};
use crate::tree::Tree;

const KEPT_RELEASES: usize = 10;

/// What an MCP server offers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub tools: Vec<Tool>,
    pub resources: Vec<Resource>,
    pub resource_templates: Vec<ResourceTemplate>,
    pub prompts: Vec<Prompt>,
}

impl Listing {
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

pub fn is_read_only(tool: &Tool) -> bool {
    tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
}

/// Read-only, idempotent and closed-world: safe and meaningful to replay.
pub fn is_pure(tool: &Tool) -> bool {
    let repeatable = |hints: &rmcp::model::ToolAnnotations| {
        hints.idempotent_hint == Some(true) && hints.open_world_hint == Some(false)
    };
    is_read_only(tool) && tool.annotations.as_ref().is_some_and(repeatable)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub pack: String,
    /// A hash of everything that it was built from.
    pub key: String,
    pub sha256: String,
    /// The folders of its sources.
    pub folders: Vec<String>,
    #[serde(flatten)]
    pub listing: Listing,
}

/// One pack's `state.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub live: Option<String>,
    /// The keys that have been live, newest first.
    pub history: Vec<String>,
    /// Keys that only a landing may make live again.
    pub rolled_back: Vec<String>,
    /// Why the live release is not what the sources say.
    pub problem: Option<String>,
}

#[derive(Clone)]
pub struct Releases {
    root: PathBuf,
}

impl Releases {
    pub fn of(toolbox: &Toolbox) -> Self {
        Self { root: toolbox.data("releases") }
    }

    /// Grows whenever any pack's state changes. Reading it costs one `stat`.
    pub fn generation(&self) -> u64 {
        self.lock_path().metadata().map_or(0, |found| found.len())
    }

    fn lock_path(&self) -> PathBuf {
        self.root.with_extension("lock")
    }

    pub fn folder(&self, pack: &str) -> PathBuf {
        self.root.join(pack)
    }

    pub fn binary(&self, pack: &str, key: &str) -> PathBuf {
        self.folder(pack).join(key).join(pack)
    }

    /// A release is complete once its description exists.
    fn description(&self, pack: &str, key: &str) -> PathBuf {
        self.folder(pack).join(key).join("release.json")
    }

    pub fn get(&self, pack: &str, key: &str) -> Option<Release> {
        let described = fs::read(self.description(pack, key)).ok()?;
        serde_json::from_slice(&described).ok().filter(|_| self.binary(pack, key).is_file())
    }

    /// The Rust files that a release was built from, by path.
    pub fn sources(&self, release: &Release) -> BTreeMap<String, String> {
        serde_json::from_slice(&fs::read(self.sources_path(release)).unwrap_or_default())
            .unwrap_or_default()
    }

    fn sources_path(&self, release: &Release) -> PathBuf {
        self.description(&release.pack, &release.key).with_file_name("sources.json")
    }

    /// Completes a release whose binary is in place.
    pub(crate) fn describe(&self, release: &Release, tree: &Tree) -> Result<()> {
        let paths =
            release.folders.iter().flat_map(|folder| tree.under(folder)).map(|(path, _)| path);
        let rust = paths.filter(|path| path.ends_with(".rs"));
        let sources: BTreeMap<_, _> =
            rust.filter_map(|path| Some((path, tree.text(path)?))).collect();
        disk::write_atomically(&self.sources_path(release), &serde_json::to_vec(&sources)?, 0o644)?;
        let path = self.description(&release.pack, &release.key);
        disk::write_atomically(&path, &serde_json::to_vec(release)?, 0o644)
    }

    pub fn state(&self, pack: &str) -> State {
        let state = fs::read(self.folder(pack).join("state.json")).unwrap_or_default();
        serde_json::from_slice(&state).unwrap_or_default()
    }

    pub fn states(&self) -> BTreeMap<String, State> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let packs = entries.filter_map(|entry| entry.file_name().into_string().ok());
        packs.map(|pack| (pack.clone(), self.state(&pack))).collect()
    }

    pub fn live(&self, pack: &str) -> Option<Release> {
        self.get(pack, &self.state(pack).live?)
    }

    pub fn all_live(&self) -> Vec<Release> {
        self.states()
            .iter()
            .filter_map(|(pack, state)| self.get(pack, state.live.as_ref()?))
            .collect()
    }

    /// Points a pack at a release, or at none.
    pub fn publish(&self, pack: &str, key: Option<&str>) -> Result<()> {
        self.update(pack, |state| {
            state.live = key.map(str::to_owned);
            state.problem = None;
            state.rolled_back.retain(|other| Some(&**other) != key);
            state.history.retain(|other| Some(&**other) != key);
            state.history.splice(..0, state.live.clone());
            state.history.truncate(KEPT_RELEASES);
        })
    }

    pub fn mark_rolled_back(&self, pack: &str, key: &str) -> Result<()> {
        self.update(pack, |state| {
            if !state.rolled_back.iter().any(|known| known == key) {
                state.rolled_back.push(key.to_owned());
            }
        })
    }

    pub fn set_problem(&self, pack: &str, problem: String) -> Result<()> {
        self.update(pack, |state| state.problem = Some(problem))
    }

    /// Deletes the releases outside each pack's history. The caller holds the workshop.
    pub(crate) fn prune(&self) -> Result<()> {
        for (pack, state) in self.states() {
            for entry in fs::read_dir(self.folder(&pack)).into_iter().flatten().flatten() {
                let key = entry.file_name().to_string_lossy().into_owned();
                if entry.path().is_dir() && !state.history.contains(&key) {
                    disk::remove(&entry.path())?;
                }
            }
        }
        Ok(())
    }

    fn update(&self, pack: &str, change: impl FnOnce(&mut State)) -> Result<()> {
        let lock = FileLock::acquire_now(&self.lock_path())?;
        let before = self.state(pack);
        let mut state = before.clone();
        change(&mut state);
        if state == before {
            return Ok(());
        }
        let path = self.folder(pack).join("state.json");
        disk::write_atomically(&path, &serde_json::to_vec(&state)?, 0o644)
            .and_then(|()| Ok(lock.file().set_len(self.generation() + 1)?))
            .with_context(|| format!("cannot record the state of the {pack} pack"))
    }
}
