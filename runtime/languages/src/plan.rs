//! What a language is told about the machine, and what it hands back to the host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolmend_core::fault::Fault;
use toolmend_core::process::Command;
use toolmend_core::tree::Tree;

use crate::Unit;

/// The variables and programs of the machine, with those of `.env`.
pub trait Machine: Sync {
    fn variable(&self, name: &str) -> Option<&str>;
    fn variables(&self) -> &BTreeMap<String, String>;
    fn find_program(&self, name: &str) -> Option<PathBuf>;
    fn home(&self) -> Option<PathBuf>;
    fn path(&self) -> &str;
}

/// Where a plan will be carried out.
pub struct Site<'a> {
    pub machine: &'a dyn Machine,
    pub toolbox: &'a Path,
    /// A copy of the toolbox's files, which a build cannot write.
    pub sources: PathBuf,
    /// The project's folder in `sources`.
    pub project: String,
    /// The one folder that a build can write. It lasts.
    pub cache: PathBuf,
    /// A prefix for a test that a build tool starts itself. It takes away the right to write.
    pub read_only_runner: Option<Vec<String>>,
}

/// A unit to build or test.
pub struct Target<'a> {
    pub site: Site<'a>,
    pub unit: &'a Unit,
    /// Empty for code that packs share.
    pub pack: &'a str,
    /// The unit's files, by their paths in its folder.
    pub files: Tree,
    pub lock: &'a str,
    /// The folder of all [`Environment`]s.
    pub environments: PathBuf,
    /// From the pack's settings.
    pub entry: Option<String>,
    pub test: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Serving,
    Testing,
}

/// Installed packages, which all releases with one lock file share and none can write.
pub struct Environment {
    pub folder: PathBuf,
    /// What the folder starts with.
    pub files: Tree,
    /// It runs unconfined, so it must run no package's code.
    pub download: Command,
    /// What the packages then run themselves, with no network. It may fail, since a server often
    /// works without it.
    pub finish: Option<Confined>,
}

/// A command that runs other people's code.
pub struct Confined {
    pub command: Command,
    pub read: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Toolchain {
    pub variables: BTreeMap<String, String>,
    /// The compiler and downloaded packages, but no credentials.
    pub readable: Vec<PathBuf>,
}

/// What a build made.
#[derive(Default)]
pub struct Built {
    /// Each file or folder, and its path in the release's folder.
    pub files: Vec<(PathBuf, String)>,
    /// Further files of the release.
    pub written: Tree,
    pub launch: Launch,
}

/// How a release is started.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// In the release's folder, unless it is absolute.
    pub program: PathBuf,
    /// `{release}` stands for that folder, and `{copy}` for its [`DataCopy`].
    pub args: Vec<String>,
    /// What it needs outside that folder, such as an interpreter and installed packages.
    pub read: Vec<PathBuf>,
    /// Expanded like `args`.
    pub env: BTreeMap<String, String>,
    /// Folders of the pack's own programs, which go first on `PATH`.
    pub path: Vec<PathBuf>,
    pub copy: Option<DataCopy>,
}

/// A folder of a release that is copied into the pack's data before each start. A server that
/// writes beside its own code then writes there, and what it wrote outlasts the release.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DataCopy {
    pub folder: String,
    /// The endings of files that are code. They are restored even if the server changed them.
    pub code: Vec<String>,
    /// Whether the code is loaded from the copy. Two releases cannot then start side by side.
    pub is_run: bool,
}

impl DataCopy {
    pub fn is_code(&self, path: &str) -> bool {
        self.code.iter().any(|ending| path.ends_with(ending))
    }
}

/// One run of tests.
pub struct SuitePlan {
    /// The path of its root file, where it has one.
    pub name: String,
    pub command: Command,
    /// What it reads besides the sources and the cache.
    pub read: Vec<PathBuf>,
    /// Whether it compiles too, and so needs a build's jail in place of a replay's.
    pub builds: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    Copy,
    /// It is replaced and never rewritten, so two caches can share it.
    Link,
    Skip,
}

/// A program that building needs.
pub struct Requirement {
    pub name: &'static str,
    pub program: Result<PathBuf, Fault>,
    pub version: Option<Version>,
}

pub struct Version {
    /// It prints a name, and then the version.
    pub command: Command,
    pub oldest: Option<String>,
    pub remedy_if_broken: &'static str,
    pub remedy_if_old: &'static str,
}

pub struct Scaffold {
    /// Each new file's path and text.
    pub files: Vec<(String, String)>,
    /// What its author does next.
    pub guide: String,
    /// What to do if the project turns out not to include it.
    pub remedy_if_left_out: &'static str,
}
