//! A toolbox: where it is, its settings, and the locks that its processes share.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use toolmend_core::fault::Fault;
use toolmend_core::request::Grants;
use toolmend_languages::pack::{self, Pack};
use toolmend_languages::{Languages, Manager, Site};
use toolmend_sandbox::{SandboxMode, Surroundings, Toolchains};

use crate::alarm::Alarm;
use crate::build::FindPrebuilt;
use crate::disk::FileLock;
use crate::folders::{Folders, OWN_SETTINGS, SETTINGS};
use crate::release::Releases;
use crate::settings::{Config, ConfigFiles};

/// A git repository with `tools/` or `toolmend.json`. Clones share one settings cache.
#[derive(Clone)]
pub struct Toolbox {
    root: Arc<Path>,
    workspace: Arc<Path>,
    languages: Languages,
    settings_file: &'static str,
    config: Arc<ConfigFiles>,
    /// The root of the toolbox that this one stands in for.
    original: Option<Arc<Path>>,
    /// Reporters' workspaces, which no test or replay may read.
    private: Arc<[PathBuf]>,
    pub(crate) find_prebuilt: FindPrebuilt,
}

/// In the order in which they are taken. Who holds one never waits for an earlier one.
#[derive(Debug, Clone, Copy)]
pub enum Lock {
    /// Held by a process of this kind that is ready to watch.
    Candidate(Candidate),
    Watcher,
    Drill,
    Repair,
    Build,
    /// For a fetch or a push.
    Remote,
}

/// A process that would watch the toolbox. The watcher gives way to a greater one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    /// A host may give its server a key that no other process has.
    pub can_repair: bool,
    /// Whether it is `toolmend watch`, which outlives any agent.
    pub is_separate: bool,
}

impl Toolbox {
    /// Opens `root`, or else the nearest toolbox at or above the current folder.
    pub fn open(
        root: Option<&Path>,
        workspace: Option<&Path>,
        languages: Languages,
    ) -> Result<Self> {
        let here = std::env::current_dir().context("cannot read the current folder")?;
        let nearest = || here.ancestors().find(|folder| Self::is_at(folder, languages));
        let root = root.or_else(nearest).ok_or_else(|| {
            Fault::setup(
                "there is no toolbox here or in any folder above",
                "Name one with --root DIR, or make one with `toolmend init DIR`. \
                 In a server's own repository, run `toolmend init --in-place`",
            )
        })?;
        ensure!(
            Self::is_at(root, languages),
            Fault::setup(
                format!(
                    "{} is not a toolbox: it needs settings.json and tools/, or toolmend.json",
                    root.display()
                ),
                "Make one with `toolmend init DIR`",
            )
        );
        let root: Arc<Path> = root.canonicalize()?.into();
        let workspace = workspace.unwrap_or(&here);
        let workspace = workspace
            .canonicalize()
            .with_context(|| format!("cannot use {} as the workspace", workspace.display()))?;
        let settings_file = if root.join(OWN_SETTINGS).is_file() { OWN_SETTINGS } else { SETTINGS };
        let (config, workspace) =
            (ConfigFiles::load(&root, settings_file)?.into(), workspace.into());
        let (original, private) = (None, Arc::default());
        let toolbox = Self {
            root,
            workspace,
            languages,
            settings_file,
            config,
            original,
            private,
            find_prebuilt: || Ok(None),
        };
        toolbox.create_data_folder()?;
        Ok(toolbox)
    }

    /// A language's manifest at the root marks a toolbox as well as its settings do.
    pub fn is_at(folder: &Path, languages: Languages) -> bool {
        let shared = languages.iter().map(|language| language.conventions());
        let manifests = shared.filter(|names| names.shared_inputs.contains(&names.manifest));
        let mut marks = manifests.map(|names| names.manifest).chain([SETTINGS]);
        folder.join(OWN_SETTINGS).is_file()
            || folder.join(pack::PACKS).is_dir() && marks.any(|mark| folder.join(mark).is_file())
    }

    /// The same toolbox with the settings of this moment, whatever happens to their files.
    pub fn snapshot(&self) -> Self {
        Self { config: Arc::new(ConfigFiles::fixed(self.config())), ..self.clone() }
    }

    /// The same toolbox with these settings.
    pub fn with_fixed_config(&self, config: Config) -> Self {
        Self { config: Arc::new(ConfigFiles::fixed(config.into())), ..self.clone() }
    }

    /// The same, with releases that it may take in place of a build.
    pub fn with_prebuilt(self, find_prebuilt: FindPrebuilt) -> Self {
        Self { find_prebuilt, ..self }
    }

    /// The same for an agent that works elsewhere.
    pub fn in_workspace(&self, workspace: &Path) -> Self {
        Self { workspace: workspace.into(), ..self.clone() }
    }

    /// The same, with these workspaces closed to tests and replays even where a grant names them.
    pub fn keeping_private(&self, workspaces: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { private: workspaces.into_iter().collect(), ..self.clone() }
    }

    pub(crate) fn private_workspaces(&self) -> &[PathBuf] {
        &self.private
    }

    /// The same toolbox as it will be once these grants are approved.
    pub fn with_grants(&self, asked: &BTreeMap<String, Grants>) -> Self {
        let mut config = Config::clone(&self.config());
        for (name, Grants { read, write, network, sockets, env }) in asked.clone() {
            let pack = config.settings.packs.entry(name).or_default();
            pack.read.extend(read);
            pack.write.extend(write);
            pack.env.extend(env);
            (pack.network, pack.sockets) = (pack.network || network, pack.sockets || sockets);
        }
        self.with_fixed_config(config)
    }

    /// The same with settings that were read from the file of this name.
    pub(crate) fn with_settings_of(&self, settings_file: &'static str, config: Config) -> Self {
        Self { settings_file, ..self.with_fixed_config(config) }
    }

    /// A new, empty toolbox at `root`. No grant of its settings opens this one.
    pub fn stand_in(&self, root: &Path, mut config: Config) -> Result<Self> {
        // It is filled from a tree, in which every pack is under `tools/`.
        config.settings.packs.values_mut().for_each(|pack| pack.path = None);
        let root: Arc<Path> = root.into();
        let original = Some(self.root.clone());
        let toolbox = Self {
            workspace: root.clone(),
            root,
            original,
            ..self.with_settings_of(SETTINGS, config)
        };
        toolbox.create_data_folder()?;
        Ok(toolbox)
    }

    /// Rings when the settings or any pack's releases may have changed.
    pub fn alarm(&self) -> Option<Alarm> {
        Alarm::on([self.config.paths(), &[Releases::of(self).lock_path()]].concat())
    }

    pub fn languages(&self) -> Languages {
        self.languages
    }

    /// By name.
    pub fn packs(&self) -> Vec<Pack> {
        let folders = self.folders();
        let mut packs = pack::on_disk(self.languages, &self.root);
        packs.retain(|pack| folders.in_tree(&pack.folder) == pack.folder);
        packs.retain(|pack| folders.moved().iter().all(|(name, _)| *name != pack.name));
        let at =
            |(name, at): &(String, String)| pack::at(self.languages, name, &self.root.join(at));
        packs.extend(folders.moved().iter().filter_map(at));
        packs.sort_by(|a, b| a.name.cmp(&b.name));
        packs
    }

    /// The name of the settings that are committed.
    pub fn settings_file(&self) -> &'static str {
        self.settings_file
    }

    pub fn folders(&self) -> Folders {
        Folders::new(&self.config().settings, self.settings_file)
    }

    /// Where a pack's files are on disk.
    pub fn pack_folder(&self, pack: &str) -> PathBuf {
        self.root.join(self.folders().real(&pack::folder_of(pack)))
    }

    /// Whether packs may be added under `tools/`.
    pub fn check_room_for_packs(&self) -> Result<(), Fault> {
        if self.settings_file != OWN_SETTINGS {
            return Ok(());
        }
        Err(Fault::setup(
            format!("{} is a server's own repository, so no pack is added", self.root.display()),
            "Make a toolbox for other packs with `toolmend init DIR --packs none`",
        ))
    }

    pub fn pack_names(&self) -> Vec<String> {
        self.packs().into_iter().map(|pack| pack.name).collect()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The agent's project, which grants call `{workspace}`.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// A path inside `.toolmend/`.
    pub fn data(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(".toolmend").join(path)
    }

    pub fn store_path(&self) -> PathBuf {
        self.data("feedback.db")
    }

    /// A file that exists while a fix or a rollback is being written to the user's tree.
    pub fn landing_path(&self) -> PathBuf {
        self.data("landing.json")
    }

    /// The settings as their files stand now, or the last good ones if a file is broken.
    pub fn config(&self) -> Arc<Config> {
        self.config.current()
    }

    /// What [`Self::config`] last returned. A call checks the files once, and then uses this.
    pub fn last_config(&self) -> Arc<Config> {
        self.config.last_seen()
    }

    pub fn surroundings(&self) -> Surroundings {
        let (config, names) = (self.config(), || self.languages.iter().map(|l| l.conventions()));
        let certificates = config.variables(&["SSL_CERT_FILE", "SSL_CERT_DIR"]);
        let managers = self.managers();
        let in_managers = |places: fn(&Manager) -> &'static [&'static str]| {
            let below =
                managers.iter().flat_map(|(it, at)| places(it).iter().map(|part| at.join(part)));
            below.collect()
        };
        Surroundings {
            toolbox: self.root.to_path_buf(),
            original: self.original.as_deref().map(Path::to_owned),
            workspace: self.workspace.to_path_buf(),
            home: config.home(),
            certificates: certificates.into_values().map(PathBuf::from).collect(),
            writable: config
                .settings
                .packs
                .values()
                .filter(|it| it.enabled)
                .flat_map(|it| it.write.clone())
                .collect(),
            toolchains: Toolchains {
                parts: in_managers(|it| it.parts),
                secrets: in_managers(|it| it.secrets),
            },
            read_only: names().flat_map(|names| names.read_only).copied().collect(),
            credentials: names().flat_map(|names| names.credentials).copied().collect(),
        }
    }

    /// Each version manager, and where its folder would be.
    pub(crate) fn managers(&self) -> Vec<(&'static Manager, PathBuf)> {
        let config = self.config();
        let all = self.languages.iter().flat_map(|language| language.conventions().managers);
        all.filter_map(|manager| Some((manager, manager.locate(&*config)?))).collect()
    }

    /// Where a language's plans run: in `src` and `target` under this folder of `.toolmend/`.
    pub fn site<'a>(&'a self, config: &'a Config, folder: &str) -> Site<'a> {
        let is_confined = config.settings.sandbox != SandboxMode::Off;
        Site {
            machine: config,
            toolbox: &self.root,
            sources: self.data(folder).join("src"),
            project: String::new(),
            cache: self.data(folder).join("target"),
            read_only_runner: toolmend_sandbox::read_only_runner().ok().filter(|_| is_confined),
        }
    }

    pub async fn lock(&self, lock: Lock) -> Result<FileLock> {
        FileLock::acquire(&self.lock_path(lock)?).await
    }

    /// `None` while another holds it.
    pub fn try_lock(&self, lock: Lock) -> Result<Option<FileLock>> {
        FileLock::try_acquire(&self.lock_path(lock)?)
    }

    pub fn is_locked(&self, lock: Lock) -> bool {
        self.lock_path(lock).is_ok_and(|path| FileLock::is_held(&path))
    }

    /// It stays true while one watcher gives way to another.
    pub fn is_watched(&self) -> bool {
        self.is_locked(Lock::Watcher) || self.best_candidate().is_some()
    }

    /// The watcher, or the process that it is about to give way to.
    pub fn best_candidate(&self) -> Option<Candidate> {
        let all = [(true, true), (true, false), (false, true), (false, false)];
        let all = all.map(|(can_repair, is_separate)| Candidate { can_repair, is_separate });
        all.into_iter().find(|candidate| self.is_locked(Lock::Candidate(*candidate)))
    }

    fn lock_path(&self, lock: Lock) -> Result<PathBuf> {
        self.keep_data_folder()?;
        Ok(self.data(match lock {
            Lock::Candidate(Candidate { can_repair, is_separate }) => {
                let rank = 2 * u8::from(can_repair) + u8::from(is_separate);
                return Ok(self.data(format!("candidate-{rank}.lock")));
            }
            Lock::Watcher => "watcher.lock",
            Lock::Drill => "drill.lock",
            Lock::Repair => "repair.lock",
            Lock::Build => "build.lock",
            Lock::Remote => "remote.lock",
        }))
    }

    /// Makes `.toolmend/` again if it was deleted, but never where a toolbox has been moved from.
    pub fn keep_data_folder(&self) -> Result<()> {
        ensure!(
            self.root.is_dir(),
            Fault::setup(
                format!("the toolbox is no longer at {}", self.root.display()),
                "Restart toolmend where it is now",
            )
        );
        self.create_data_folder()
    }

    fn create_data_folder(&self) -> Result<()> {
        let folder = self.data("");
        let ignore = folder.join(".gitignore");
        if !ignore.exists() {
            (fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder))
                .and_then(|()| fs::write(ignore, "*\n"))
                .with_context(|| format!("cannot write to {}", folder.display()))?;
        }
        Ok(())
    }
}
