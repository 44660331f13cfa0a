//! Immutable releases under `.toolmend/releases/<pack>/<key>/`, and the pointer that says which
//! one is live.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toolmend_core::digest;
use toolmend_core::tree::Tree;
use toolmend_languages::Launch;

use crate::disk::{self, FileLock};
use crate::listing::Listing;
use crate::settings::Settings;
use crate::{Toolbox, files};

const KEPT_RELEASES: usize = 10;

/// In a release's folder, beside its own files. It is complete once its description exists.
pub(crate) const SOURCES: &str = "sources.json";
pub(crate) const DESCRIPTION: &str = "release.json";

/// A built pack: a folder, and the command that starts it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub pack: String,
    /// A hash of everything that it was built from.
    pub key: String,
    /// A hash of its files.
    pub sha256: String,
    /// The folders of its sources.
    pub folders: Vec<String>,
    #[serde(default)]
    pub launch: Launch,
    #[serde(default)]
    pub arguments: Arguments,
    #[serde(flatten)]
    pub listing: Listing,
}

/// What the settings add to a launch. A server may list other tools with other arguments.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Arguments {
    pub args: Vec<String>,
    pub set_env: BTreeMap<String, String>,
}

impl Release {
    pub fn offers(&self, tool: &str) -> bool {
        self.listing.tool(tool).is_some()
    }

    /// In format 1, a release was one program with its pack's name.
    pub(crate) fn program(&self, folder: &Path) -> PathBuf {
        let is_unnamed = self.launch.program.as_os_str().is_empty();
        folder.join(if is_unnamed { Path::new(&self.pack) } else { &self.launch.program })
    }
}

/// For a single file, this is what `sha256sum` prints.
pub(crate) fn hash_of(files: &Tree) -> String {
    match Vec::from_iter(files.files.values())[..] {
        [only] => hex::encode(Sha256::digest(&only.bytes)),
        _ => digest(files.files.iter().flat_map(|(path, file)| [path.as_bytes(), &file.bytes])),
    }
}

/// One pack's `state.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackState {
    pub live: Option<String>,
    /// HEAD when the sources were last found to give the live release.
    pub head: Option<String>,
    /// The keys that have been live, newest first.
    pub history: Vec<String>,
    /// Keys that only a landing may make live again.
    pub rolled_back: Vec<String>,
    /// Why the live release is not what the sources say.
    pub problem: Option<String>,
    /// Why a server could not swap to the live release.
    pub start_problem: Option<String>,
    /// A release of saved files that goes live if it starts, and that servers may start already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upcoming: Option<Box<Release>>,
}

impl PackState {
    pub fn any_problem(self) -> Option<String> {
        self.problem.or(self.start_problem)
    }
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

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.root.with_extension("lock")
    }

    /// The folder of all of a pack's releases.
    pub fn folder(&self, pack: &str) -> PathBuf {
        self.root.join(pack)
    }

    pub fn folder_of(&self, release: &Release) -> PathBuf {
        self.folder(&release.pack).join(&release.key)
    }

    pub fn get(&self, pack: &str, key: &str) -> Option<Release> {
        let folder = self.folder(pack).join(key);
        let described = fs::read(folder.join(DESCRIPTION)).ok()?;
        let release: Release = serde_json::from_slice(&described).ok()?;
        let has_its_packages = release.launch.read.iter().all(|path| path.exists());
        (release.program(&folder).is_file() && has_its_packages).then_some(release)
    }

    /// Whether its files are what was built. It reads them all.
    pub fn is_intact(&self, release: &Release) -> bool {
        let mut own = files::read_all(&self.folder_of(release));
        own.files.retain(|path, _| path != SOURCES && path != DESCRIPTION);
        hash_of(&own) == release.sha256
    }

    /// Deletes a damaged release, so that it is built again.
    pub fn discard_if_damaged(&self, release: &Release) -> Result<bool> {
        if self.is_intact(release) {
            return Ok(false);
        }
        tracing::warn!("the {} pack's release is damaged, and will be built again", release.pack);
        disk::remove(&self.folder_of(release))?;
        self.update(&release.pack, |state| {
            state.live.take_if(|live| *live == release.key);
        })?;
        Ok(true)
    }

    /// The code that a release was built from.
    pub fn sources(&self, release: &Release) -> Tree {
        let stored = fs::read(self.folder_of(release).join(SOURCES)).unwrap_or_default();
        let texts: BTreeMap<String, String> = serde_json::from_slice(&stored).unwrap_or_default();
        texts.into_iter().collect()
    }

    /// Completes a release whose files are in place.
    pub(crate) fn describe(&self, release: &Release, tree: &Tree) -> Result<()> {
        /// A larger file is data, and says little about a regression.
        const MAX_SOURCE_BYTES: usize = 100_000;
        let sources = release.folders.iter().flat_map(|folder| tree.under(folder));
        let small = sources.filter(|(_, file)| file.bytes.len() <= MAX_SOURCE_BYTES);
        let texts: BTreeMap<_, _> =
            small.filter_map(|(path, _)| Some((path, tree.text(path)?))).collect();
        let folder = self.folder_of(release);
        disk::write_atomically(&folder.join(SOURCES), &serde_json::to_vec(&texts)?, 0o644)?;
        disk::write_atomically(&folder.join(DESCRIPTION), &serde_json::to_vec(release)?, 0o644)
    }

    pub fn state(&self, pack: &str) -> PackState {
        let state = fs::read(self.folder(pack).join("state.json")).unwrap_or_default();
        serde_json::from_slice(&state).unwrap_or_default()
    }

    pub fn states(&self) -> BTreeMap<String, PackState> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let packs = entries.filter_map(|entry| entry.file_name().into_string().ok());
        packs.map(|pack| (pack.clone(), self.state(&pack))).collect()
    }

    pub fn live(&self, pack: &str) -> Option<Release> {
        self.get(pack, &self.state(pack).live?)
    }

    pub fn all_live(&self) -> Vec<Release> {
        let states = self.states();
        states.iter().filter_map(|(pack, state)| self.get(pack, state.live.as_ref()?)).collect()
    }

    /// The live release with this tool: that of `pack`, or with none named the one that keeps the name.
    pub fn offering(&self, tool: &str, pack: Option<&str>, settings: &Settings) -> Option<Release> {
        let candidates =
            pack.map_or_else(|| self.all_live(), |pack| Vec::from_iter(self.live(pack)));
        let candidates = candidates.into_iter().filter(|release| release.offers(tool));
        candidates.min_by_key(|release| settings.pack(&release.pack).rank)
    }

    /// Those that were live before the one that is now, newest first, but for the rolled back.
    pub fn earlier(&self, pack: &str) -> Vec<Release> {
        let PackState { live, history, rolled_back, .. } = self.state(pack);
        let keys =
            history.iter().filter(|&key| Some(key) != live.as_ref() && !rolled_back.contains(key));
        keys.filter_map(|key| self.get(pack, key)).collect()
    }

    /// Points a pack at a release, or at none. `head` is the commit that its sources are on.
    pub fn publish(&self, pack: &str, key: Option<&str>, head: Option<&str>) -> Result<()> {
        self.update(pack, |state| {
            if state.live.as_deref() != key {
                state.start_problem = None;
            }
            (state.live, state.head) = (key.map(str::to_owned), head.map(str::to_owned));
            (state.problem, state.upcoming) = (None, None);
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

    pub(crate) fn set_problem(&self, pack: &str, problem: String) -> Result<()> {
        self.update(pack, |state| (state.problem, state.upcoming) = (Some(problem), None))
    }

    pub(crate) fn announce(&self, release: &Release) -> Result<()> {
        self.update(&release.pack, |state| state.upcoming = Some(release.clone().into()))
    }

    /// Notes how the start of a release went, if that is still the live one.
    pub(crate) fn note_start(&self, release: &Release, problem: Option<String>) -> Result<()> {
        self.update(&release.pack, |state| {
            if state.live.as_ref() == Some(&release.key) {
                state.start_problem = problem;
            }
        })
    }

    /// Deletes the releases outside each pack's history. The caller holds the build lock.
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

    fn update(&self, pack: &str, change: impl FnOnce(&mut PackState)) -> Result<()> {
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
