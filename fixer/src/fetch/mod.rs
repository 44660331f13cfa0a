//! Gets a server's files and shapes them as a pack. None of its code runs here.

mod archive;
mod checkout;
mod news;
mod published;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use toolmend_core::process::{Command, Output};
use toolmend_core::text::{indented, shorten};
use toolmend_languages::registry::{Fetched, Origin, Source, Wanted};
use toolmend_runtime::Toolbox;
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};

pub use self::news::{files_of, lifted_pins, news};

const DEADLINE: Duration = Duration::from_secs(15 * 60);

/// It takes no lock and leaves nothing behind.
pub async fn fetch(toolbox: &Toolbox, wanted: &Wanted) -> Result<Fetched> {
    let scratch = tempfile::Builder::new().prefix("fetch-").tempdir_in(toolbox.data(""))?;
    let job = Job { toolbox, folder: scratch.path(), version: wanted.version.as_deref() };
    let origin = Origin::new(wanted);
    let fetched = match &wanted.source {
        Source::Pypi { name } => job.pypi(name, origin).await,
        Source::Npm { name } => job.npm(name, origin).await,
        Source::Git { url, folder } => job.git(url, folder.as_deref(), origin).await,
        Source::Folder { path } => checkout::folder(path, origin, &toolbox.config().secrets),
    };
    fetched.with_context(|| format!("cannot take {}", wanted.source))
}

/// One download.
struct Job<'a> {
    toolbox: &'a Toolbox,
    /// Empty at first, and deleted afterwards.
    folder: &'a Path,
    version: Option<&'a str>,
}

impl Job<'_> {
    /// Runs a downloader outside the sandbox, since it needs the user's settings and credentials.
    async fn run(&self, command: Command) -> Result<Output> {
        let config = self.toolbox.config();
        let command =
            command.envs(config.variables(NETWORK_VARIABLES)).envs(config.variables(&["HOME"]));
        let around = self.toolbox.surroundings();
        Jail::run_once(&around, &Policy::trusted(), command, "", DEADLINE).await
    }
}

fn failed(program: &str, output: &Output, remedy: &str) -> anyhow::Error {
    anyhow!("{program} {}:\n{}\n{remedy}", output.exit, indented(&shorten(&output.stderr, 3000)))
}
