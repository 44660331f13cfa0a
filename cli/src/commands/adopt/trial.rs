//! Locks, installs and starts a server before anything of it is written to the toolbox.

use anyhow::{Context, Result};
use toolmend_core::fault::{Blame, Fault};
use toolmend_core::request::Grants;
use toolmend_core::tree::Tree;
use toolmend_languages::pack;
use toolmend_languages::registry::{Fetched, Origin};
use toolmend_runtime::build::{BuildDir, Silent};
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::replay::{Reach, start_for_replay};
use toolmend_runtime::worker::StartFailure;
use toolmend_runtime::{Lock, Toolbox, disk};

use super::step::Step;

pub struct Tried {
    /// By their paths in the toolbox, with the lock file and the origin.
    pub files: Tree,
    pub origin: Origin,
    pub started: Result<Release, StartFailure>,
    /// Whether it starts only with grants that the gate withholds.
    pub needs_grants: bool,
    /// What went wrong with today's dependencies, if it is locked as of its release.
    pub drift: Option<String>,
}

/// A server that does not start with today's dependencies is tried with those of its release.
/// An error means that it could not be locked or built either way.
pub async fn lock_and_start(toolbox: &Toolbox, pack: &str, fetched: &Fetched) -> Result<Tried> {
    let waiting = toolbox.is_locked(Lock::Build).then(|| Step::begin("Waiting for another build"));
    let build_dir = BuildDir::enter(toolbox).await?;
    drop(waiting);
    let trial = Trial { toolbox, build_dir, pack };

    let today = trial.best_form(fetched).await;
    let problem = match today.as_ref().map(|tried| &tried.started) {
        Ok(Ok(_)) => return Ok(today?),
        Err(fault) if !fault.is_patchs() => return Ok(today?),
        Ok(Err(failure)) => failure.to_string(),
        Err(fault) => fault.to_string(),
    };
    let Some(dated) = fetched.as_of_release() else { return Ok(today?) };
    // One that fails in another way has got further, as when it now asks for its key.
    let is_better = |tried: &Tried| {
        tried.started.as_ref().err().is_none_or(|now| !is_alike(&now.to_string(), &problem))
    };
    match trial.best_form(&dated).await {
        Ok(tried) if is_better(&tried) => Ok(Tried { drift: Some(problem), ..tried }),
        _ => Ok(today?),
    }
}

struct Trial<'a> {
    toolbox: &'a Toolbox,
    build_dir: BuildDir,
    pack: &'a str,
}

impl Trial<'_> {
    async fn best_form(&self, fetched: &Fetched) -> Result<Tried, Fault> {
        let full = self.once(fetched).await;
        let Some(plainer) = fetched.plainer() else { return full };
        match &full {
            Err(fault) if fault.blame != Blame::Setup => self.once(&plainer).await,
            // Its own build may have made what the compiler alone does not.
            Ok(tried) if tried.started.is_err() && plainer.origin.form != tried.origin.form => {
                let other = self.once(&plainer).await;
                other.ok().filter(|other| other.started.is_ok()).map_or(full, Ok)
            }
            _ => full,
        }
    }

    /// The pack is resolved alone, so that no other pack's toolchain or fault is in the way.
    async fn once(&self, fetched: &Fetched) -> Result<Tried, Fault> {
        let (build_dir, pack) = (&self.build_dir, self.pack);
        let day = fetched.origin.locked_as_of.as_ref().map(|time| format!(" as of {time:.10}"));
        let step =
            Step::begin(&format!("Locking {pack}'s dependencies{}", day.unwrap_or_default()));
        let unlocked = build_dir.resolve(fetched.in_toolbox(pack)).await?;
        unlocked.pack(pack).context("no language recognises its files")?.project.check()?;
        // With its lock file in place, it has the key that it will have once it is committed.
        let resolved = build_dir.resolve(unlocked.locked_tree()).await?;
        drop(step);

        let _step = Step::begin(&format!("Installing and starting {pack}"));
        let started = build_dir.trial(&resolved, pack, &Silent).await?;
        let (files, origin) = (resolved.locked_tree(), fetched.origin.clone());
        let has_grants = self.toolbox.config().settings.pack(pack).grants() != Grants::default();
        let needs_grants = match started.as_ref().ok().filter(|_| has_grants) {
            Some(release) => {
                start_for_replay(self.toolbox, release, Reach::Granted, None).await.is_err()
            }
            None => false,
        };
        Ok(Tried { files, origin, started, needs_grants, drift: None })
    }
}

/// Otherwise a pack with no lock file would keep the versions of its last resolution.
pub fn forget_lock(toolbox: &Toolbox, pack: &str) -> Result<()> {
    disk::remove(&toolbox.data("build/locking").join(pack::folder_of(pack)))
}

/// Deletes what was built for servers that did not become packs.
pub fn discard_unadopted(toolbox: &Toolbox, tried: &[String]) {
    let packs = toolbox.pack_names();
    let discard = || {
        let Some(build_dir) = BuildDir::try_enter(toolbox)? else { return Ok(()) };
        for pack in tried.iter().filter(|pack| !packs.contains(pack)) {
            disk::remove(&Releases::of(toolbox).folder(pack))?;
            for place in ["build/locking", "build/src", "build/own"] {
                disk::remove(&toolbox.data(place).join(pack::folder_of(pack)))?;
            }
        }
        build_dir.prune()
    };
    if let Some(Err(error)) = (!tried.is_empty()).then(discard) {
        tracing::debug!("cannot clear up: {error:#}");
    }
}

/// The line of a failure that says most: the last that names an error, or else the last.
pub fn gist(problem: &str) -> &str {
    let mut lines = problem.lines().map(str::trim).rev();
    let names_an_error = |line: &&str| {
        let head = line.split_once(':').map_or("", |(head, _)| head);
        ["Error", "Exception"].iter().any(|word| head.contains(word)) && !head.starts_with("at ")
    };
    let is_text = |line: &&str| line.contains(char::is_alphabetic);
    lines.clone().find(names_an_error).or_else(|| lines.find(is_text)).unwrap_or_default()
}

/// Paths and numbers differ from one start to the next.
fn is_alike(one: &str, other: &str) -> bool {
    let words = |problem| {
        let is_lasting = |word: &&str| !word.contains(|c: char| c == '/' || c.is_ascii_digit());
        gist(problem).split_whitespace().filter(is_lasting).collect::<Vec<_>>()
    };
    words(one) == words(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_failures_are_alike_when_only_paths_and_numbers_differ() {
        let node = |path| format!("Error: no key in {path}\n    at main (a.js:1:2)\n\nNode.js v20");
        assert_eq!(gist(&node("/a")), "Error: no key in /a");
        assert!(is_alike(&node("/tmp/a"), &node("/tmp/b")));
        assert!(!is_alike("Traceback:\nImportError: no name", "Traceback:\nKeyError: 'KEY'"));
    }
}
