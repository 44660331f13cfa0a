use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::settings::{Config, ConfigFiles};

/// A git repository with a Cargo workspace and `tools/`. Clones share one settings cache.
#[derive(Clone)]
pub struct Toolbox {
    root: Arc<Path>,
    workspace: Arc<Path>,
    config: Arc<ConfigFiles>,
    /// The root of the toolbox that this one stands in for.
    original: Option<Arc<Path>>,
}

impl Toolbox {
    /// Opens `root`, or else the nearest toolbox at or above the current folder.
    pub fn open(root: Option<&Path>, workspace: Option<&Path>) -> Result<Self> {
        let here = std::env::current_dir().context("cannot read the current folder")?;
        let root = match root {
            Some(root) => root,
            None => here.ancestors().find(|folder| is_toolbox(folder)).context(
                "there is no toolbox here or in any folder above. \
                 Name one with --root DIR, or make one with `toolmend init DIR`",
            )?,
        };
        ensure!(
            is_toolbox(root),
            "{} is not a toolbox: it needs Cargo.toml and tools/. Make one with `toolmend init DIR`",
            root.display()
        );
        let root = root.canonicalize()?;
        let workspace = workspace.unwrap_or(&here);
        let workspace = workspace
            .canonicalize()
            .with_context(|| format!("cannot use {} as the workspace", workspace.display()))?;
        let config = Arc::new(ConfigFiles::load(&root)?);
        let toolbox =
            Self { root: root.into(), workspace: workspace.into(), config, original: None };
        toolbox.create_data_folder()?;
        Ok(toolbox)
    }

    /// The same toolbox with settings that no longer follow its files.
    pub fn with_fixed_config(&self, config: Config) -> Self {
        Self { config: Arc::new(ConfigFiles::fixed(config)), ..self.clone() }
    }

    /// A new, empty toolbox at `root`. No grant of its settings opens this one.
    pub fn stand_in(&self, root: &Path, config: Config) -> Result<Self> {
        let root: Arc<Path> = root.into();
        let original = Some(self.root.clone());
        let toolbox =
            Self { workspace: root.clone(), root, original, ..self.with_fixed_config(config) };
        toolbox.create_data_folder()?;
        Ok(toolbox)
    }

    pub(crate) fn original(&self) -> Option<&Path> {
        self.original.as_deref()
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

    pub fn repository(&self) -> Result<git2::Repository> {
        git2::Repository::open(self.root()).with_context(|| {
            format!(
                "{} is not a git repository, and fixes are commits. Run `git init` there and commit",
                self.root.display()
            )
        })
    }

    /// The changed, staged or new files in the given folders. Git's ignore rules apply.
    pub fn uncommitted(&self, folders: &[String]) -> Result<Vec<String>> {
        let mut options = git2::StatusOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true);
        let repository = self.repository()?;
        let statuses = repository.statuses(Some(&mut options))?;
        let paths = statuses.iter().map(|entry| String::from_utf8_lossy(entry.path_bytes()).into());
        let inside = |path: &String| folders.iter().any(|top| Path::new(path).starts_with(top));
        Ok(paths.filter(inside).filter(|path| crate::tree::is_source(path)).collect())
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

fn is_toolbox(folder: &Path) -> bool {
    folder.join("Cargo.toml").is_file() && folder.join("tools").is_dir()
}
