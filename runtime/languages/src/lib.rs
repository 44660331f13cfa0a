//! All that toolmend knows about a programming language, behind one trait.
//!
//! A language says what to run and reads what was printed. It starts no process: jails,
//! deadlines, locks and the rule for the network belong to the host.

pub mod editing;
mod interpreted;
mod layout;
mod manager;
mod node;
pub mod own_sources;
pub mod pack;
mod parsed;
mod plan;
mod python;
pub mod registry;
mod rust;
pub mod syntax;
mod test_run;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Output};
use toolmend_core::request::Request;
use toolmend_core::tree::Tree;

use self::editing::Editing;
pub use self::layout::{Layout, Unit};
pub use self::manager::Manager;
pub use self::node::Node;
pub use self::plan::{
    Built, Confined, DataCopy, Environment, Launch, Machine, Purpose, Requirement, Scaffold,
    Sharing, Site, SuitePlan, Target, Toolchain, Version,
};
pub use self::python::Python;
pub use self::rust::Rust;
use self::syntax::Syntax;
pub use self::test_run::{Suite, TestResult, TestRun};

/// The languages that a program knows. The first is the one for new packs.
pub type Languages = &'static [&'static dyn Language];

/// Those that toolmend ships.
pub const SHIPPED: Languages = &[&Rust, &Python, &Node];

/// `None` if the whole file counts.
pub type Essence = fn(&toolmend_core::tree::File, &Unit) -> Option<Vec<u8>>;

/// A language's names for things.
#[derive(Default)]
pub struct Conventions {
    pub name: &'static str,
    /// What `new --language` calls it.
    pub keyword: &'static str,
    /// In a pack's folder.
    pub manifest: &'static str,
    /// In a project's folder. The host writes it, and no fix may.
    pub lock_file: &'static str,
    /// Where dependencies come from, as a person calls it.
    pub registry: &'static str,
    /// Files at the toolbox's root that every build reads.
    pub shared_inputs: &'static [&'static str],
    /// Where the manifest is one of those: the part of it that can change a unit's build.
    pub essence: Option<Essence>,
    /// Paths in the toolbox that no pack may write, since they decide what a build runs.
    pub read_only: &'static [&'static str],
    /// Paths in the home folder that only a grant which names them opens.
    pub credentials: &'static [&'static str],
    /// Where people keep their own versions of its programs.
    pub managers: &'static [Manager],
    /// Whether its build moves files between folders.
    pub build_moves_files: bool,
    /// What every author is told about packs in this language.
    pub rules: &'static str,
    /// How a coding agent with a shell runs a pack's tests, if they need no environment.
    pub test_command: Option<&'static str>,
}

pub trait Language: Sync {
    fn conventions(&self) -> &Conventions;

    /// Whether this folder is a pack in this language.
    fn recognises(&self, folder: &dyn pack::Folder) -> bool;

    /// The folder of the project that a pack belongs to: the packs that share one lock file.
    fn project_of(&self, pack_folder: &str) -> String;

    // From sources to a layout.

    /// A hash of all that a project's layout depends on.
    fn layout_key(&self, tree: &Tree, project: &str) -> String;

    /// The files that a package manager is shown in place of the project, so that it finds none
    /// of the project's code or hooks. While it is locked, its site holds only these.
    fn stand_in(&self, _tree: &Tree, _project: &str) -> Result<Option<Tree>, Fault> {
        Ok(None)
    }

    /// What to run to learn the layout. It is confined unless there is a stand-in.
    fn describe(&self, site: &Site) -> Result<Option<Command>, Fault>;

    /// Ways to bring the lock file up to date. The first that succeeds counts. They run
    /// unconfined and with the network, so they must run none of the project's code.
    fn lock(&self, site: &Site, described: &str) -> Result<Vec<Command>, Fault>;

    /// A stand-in that asks for less, for when no versions satisfy the first.
    fn narrowed(&self, _stand_in: &Tree, _described: &str) -> Option<Tree> {
        None
    }

    /// Another way for a command that failed because a package has to be built. It runs in a jail
    /// with the network, and writes only its current folder.
    fn by_building(&self, _command: &Command, _failed: &Output) -> Option<Confined> {
        None
    }

    /// Ways to download what is locked, on the same terms as [`Self::lock`].
    fn fetch(&self, _site: &Site) -> Result<Vec<Command>, Fault> {
        Ok(Vec::new())
    }

    /// Whose fault it is that one of those commands failed.
    fn blame(&self, failed: &Output) -> Fault;

    /// `described` is what [`Self::describe`] printed.
    fn read_layout(&self, site: &Site, described: &str, lock: String) -> Result<Layout, Fault>;

    /// Whether a layout that was found earlier still fits this machine.
    fn is_current(&self, _layout: &Layout) -> bool {
        true
    }

    /// Keeps this language's tools out of the folders of other languages' packs.
    fn make_room(&self, _tree: &mut Tree, _folders: &[String]) {}

    /// The packages that a project's manifest names, each with the versions that it allows. It is
    /// empty where a fix has to ask for a package.
    fn dependencies(&self, _tree: &Tree, _project: &str) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// The lock file to commit in place of `kept`, which may be one that its authors maintain.
    fn lock_like(&self, resolved: &str, _kept: &str) -> String {
        resolved.to_owned()
    }

    /// The locked packages as `NAME VERSION`, but for those that only the `asked` ones bring in.
    fn packages(&self, lock: &str, asked: &[&str]) -> BTreeSet<String>;

    // From a layout to a release and its tests.

    /// What a confined build needs from this machine.
    fn toolchain(&self, site: &Site) -> Result<Toolchain, Fault>;

    /// The packages to install first, where they are not built into the release.
    fn environment(&self, _: &Target, _: Purpose) -> Result<Option<Environment>, Fault> {
        Ok(None)
    }

    fn build(&self, target: &Target) -> Result<Command, Fault>;

    /// The name of what a line of a build's output says is done.
    fn progress(&self, _line: &str) -> Option<String> {
        None
    }

    fn read_build(&self, target: &Target, built: &Output) -> Result<Built, Fault>;

    /// What must run, confined like a build, before the tests can.
    fn build_tests(&self, target: &Target) -> Result<Command, Fault>;

    fn suites(&self, target: &Target, built: &Output) -> Result<Vec<SuitePlan>, Fault>;

    fn read_suite(&self, ran: &Output) -> Suite;

    /// How an entry of the build cache gets into another toolbox's.
    fn sharing(&self, _entry: &Path) -> Sharing {
        Sharing::Copy
    }

    // What a fix may do.

    /// Why no fix may write this path, in words that follow it.
    fn forbids_path(&self, path: &str) -> Option<&'static str>;

    /// The same for what shows only in the files, with the path.
    fn forbids_change(&self, base: &Tree, fix: &Tree, asked: &Request) -> Option<(String, String)>;

    /// Makes the dependencies that a person approved available to packs.
    fn declare(&self, tree: Tree, _dependencies: &BTreeMap<String, String>) -> Result<Tree> {
        Ok(tree)
    }

    // For people.

    /// Why packs could not be built in a toolbox at this path.
    fn check_root(&self, _root: &Path) -> Result<(), Fault> {
        Ok(())
    }

    /// The programs that `toolmend doctor` looks for.
    fn requirements(&self, site: &Site) -> Vec<Requirement>;

    fn scaffold(&self, tree: &Tree, name: &str) -> Result<Scaffold>;

    /// Without it, the gate compares files as text.
    fn syntax(&self) -> Option<&dyn Syntax> {
        None
    }

    /// Without it there is no direct mode and no drill.
    fn editing(&self) -> Option<&dyn Editing> {
        None
    }
}
