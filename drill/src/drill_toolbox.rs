//! The scratch toolbox, under `.toolmend/drill/`. Only caches last from fault to fault.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{IndexAddOption, Repository, Signature};
use toolmend_core::attempt::Attempt;
use toolmend_core::money::Micros;
use toolmend_core::tree::Tree;
use toolmend_fixer::transcript_path;
use toolmend_runtime::build::{self, BuildDir, Silent};
use toolmend_runtime::disk::{self, FileLock};
use toolmend_runtime::release::Releases;
use toolmend_runtime::settings::{Config, Deploy, Settings};
use toolmend_runtime::{Lock, Toolbox, files};
use toolmend_store::Store;

/// What `.toolmend/` keeps between faults: compiled dependencies, the fixer's own among them.
const CACHES: [&str; 2] = ["build", "checkout"];

pub struct DrillToolbox {
    pub toolbox: Toolbox,
    transcripts: PathBuf,
    _lock: FileLock,
}

impl DrillToolbox {
    /// For planted faults in these packs. It starts with the user's build cache.
    pub async fn prepare(user: &Toolbox, packs: &[String]) -> Result<Self> {
        let copy = Self::empty(user, settings_for(user, packs))?;
        BuildDir::enter(user).await?.share_cache(&copy.toolbox)?;
        Ok(copy)
    }

    pub fn empty(user: &Toolbox, config: Config) -> Result<Self> {
        let lock = user
            .try_lock(Lock::Drill)?
            .context("another drill is running in this toolbox. Wait for it to end")?;
        disk::remove(&user.data("drill"))?;
        let toolbox = user.stand_in(&user.data("drill/toolbox"), config)?;
        Ok(Self { toolbox, transcripts: user.data("drill/transcripts"), _lock: lock })
    }

    pub fn configure(&mut self, settings: Settings) {
        let mut config = Config::clone(&self.toolbox.config());
        config.settings = settings;
        self.toolbox = self.toolbox.with_fixed_config(config);
    }

    /// Removes everything but these paths in `.toolmend/`.
    pub fn clear(&self, caches: &[&str]) -> Result<()> {
        let kept = caches.iter().chain(&[".gitignore"]).map(|path| self.toolbox.data(path));
        remove_except(self.toolbox.root(), &kept.collect::<Vec<_>>())
    }

    /// Makes `tree` the only commit and its pack the only release, with an empty store.
    pub async fn stage(&self, tree: &Tree, pack: &str) -> Result<Store> {
        self.clear(&CACHES)?;
        self.fill(tree, pack).await
    }

    /// Like [`Self::stage`], in a toolbox that has been cleared.
    pub async fn fill(&self, tree: &Tree, pack: &str) -> Result<Store> {
        let toolbox = &self.toolbox;
        files::write(tree, toolbox.root())?;
        commit_all(&Repository::init(toolbox.root())?)?;
        build::rebuild(toolbox, |name| name == pack, &Silent).await?;
        let releases = Releases::of(toolbox);
        releases.live(pack).with_context(|| {
            let problem = releases.state(pack).problem.unwrap_or_default();
            format!("the faulty {pack} pack does not build: {problem}")
        })?;
        Ok(Store::at(&toolbox.store_path()))
    }

    /// The toolbox as one repair sees it, with this much to spend.
    pub fn with_allowance(&self, allowance: Micros) -> Toolbox {
        let mut config = Config::clone(&self.toolbox.config());
        let budget = &mut config.settings.budget;
        (budget.bug_usd, budget.daily_usd) = (allowance.usd(), allowance.usd());
        self.toolbox.with_fixed_config(config)
    }

    /// Joins a fault's transcripts in a file that outlasts the drill.
    pub fn keep_transcript(&self, number: usize, attempts: &[Attempt]) -> Result<PathBuf> {
        let mut joined = String::new();
        for (count, attempt) in (1..).zip(attempts) {
            let text = fs::read_to_string(transcript_path(&self.toolbox, attempt.item, attempt.id));
            joined += &format!("# Attempt {count}\n\n{}", text.unwrap_or_default());
        }
        let path = self.transcripts.join(format!("{number:02}.md"));
        disk::write_atomically(&path, joined.as_bytes(), 0o644)?;
        Ok(path)
    }
}

impl Drop for DrillToolbox {
    fn drop(&mut self) {
        if let Err(error) = disk::remove(self.toolbox.root()) {
            tracing::warn!("{error:#}");
        }
    }
}

/// The user's settings, but nothing is pushed, and only the gate can hold a fix.
fn settings_for(user: &Toolbox, packs: &[String]) -> Config {
    let mut config = Config::clone(&user.config());
    let settings = &mut config.settings;
    (settings.push, settings.deploy, settings.feedback_agent) = (None, Deploy::Auto, true);
    (settings.follow, settings.store_url) = (false, None);
    for pack in user.pack_names() {
        let own = settings.packs.entry(pack.clone()).or_default();
        (own.enabled, own.deploy, own.try_upgrade) = (packs.contains(&pack), None, false);
    }
    config
}

fn remove_except(folder: &Path, kept: &[PathBuf]) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        match kept.iter().find(|kept| kept.starts_with(&path)) {
            None => disk::remove(&path)?,
            Some(found) if *found != path => remove_except(&path, kept)?,
            Some(_) => {}
        }
    }
    Ok(())
}

fn commit_all(repository: &Repository) -> Result<()> {
    let mut index = repository.index()?;
    let mut outside_data = |path: &Path, _: &[u8]| path.starts_with(".toolmend").into();
    index.add_all(["*"], IndexAddOption::FORCE, Some(&mut outside_data))?;
    index.write()?;
    let tree = repository.find_tree(index.write_tree()?)?;
    let toolmend = Signature::now("toolmend", "toolmend@localhost")?;
    repository.commit(Some("HEAD"), &toolmend, &toolmend, "Start", &tree, &[])?;
    Ok(())
}
