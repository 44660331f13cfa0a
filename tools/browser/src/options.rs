use std::num::NonZeroU32;
use std::path::PathBuf;

use library::context;
use serde::Deserialize;

use crate::model::Model;

/// This pack's `options` in the settings. Relative paths start at the workspace.
#[derive(Deserialize)]
#[serde(default)]
pub struct Options {
    /// The program, if it is not on `PATH` under a usual name.
    pub chromium: Option<PathBuf>,
    /// Added to its command line.
    pub args: Vec<String>,
    /// A user data folder that each new browser starts from a copy of.
    pub profile: Option<PathBuf>,
    downloads: Option<PathBuf>,
    pub idle_seconds: NonZeroU32,
    pub snapshot_bytes: usize,
    pub model: Option<Model>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            chromium: None,
            args: Vec::new(),
            profile: None,
            downloads: None,
            idle_seconds: const { NonZeroU32::new(30 * 60).unwrap() },
            // Some hosts cut an answer at 10 KB.
            snapshot_bytes: 9000,
            model: None,
        }
    }
}

impl Options {
    pub fn downloads(&self) -> PathBuf {
        match &self.downloads {
            Some(folder) => context::workspace().join(folder),
            None => context::data_dir().join("downloads"),
        }
    }
}
