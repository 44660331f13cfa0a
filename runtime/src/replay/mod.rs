//! Makes calls on one release from outside, in a jail with no workspace, secrets or network.

mod start;

use std::path::{Path, PathBuf};
use std::time::Duration;

use toolmend_core::case::Case;
use toolmend_core::fault::Fault;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_languages::pack;

pub use self::start::{Reach, Workspace, start_for_replay};
use crate::Toolbox;
use crate::release::Release;
use crate::worker::Worker;

pub struct Replayer<'a> {
    toolbox: &'a Toolbox,
    release: Option<Release>,
    workspace: Option<PathBuf>,
    worker: Option<Worker>,
    reach: Reach,
    deadline: Duration,
}

impl<'a> Replayer<'a> {
    /// The pack's `cases/workspace/` under `sources` is the workspace, as in its own tests.
    pub fn new(toolbox: &'a Toolbox, release: Option<Release>, sources: &Path) -> Self {
        let in_sources = |release: &Release| sources.join(pack::folder_of(&release.pack));
        let workspace = release.as_ref().map(|release| in_sources(release).join("cases/workspace"));
        let is_real_folder =
            |path: &PathBuf| path.is_dir() && path.canonicalize().is_ok_and(|real| real == *path);
        let workspace = workspace.filter(is_real_folder);
        let deadline = toolbox.config().settings.call_timeout();
        Self { toolbox, release, workspace, worker: None, reach: Reach::Bare, deadline }
    }

    pub fn with_reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    /// A call that takes longer counts as hung. The settings' own limit still holds.
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline: deadline.min(self.deadline), ..self }
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.release.as_ref().is_some_and(|release| release.offers(tool))
    }

    /// A tool that is not there counts as a defect, which no case accepts.
    pub async fn call(&mut self, case: &Case) -> Result<Reply, Fault> {
        self.call_within(case, self.deadline).await
    }

    /// A process that was killed may have been the machine's victim, so its call is made again.
    pub async fn call_within(&mut self, case: &Case, deadline: Duration) -> Result<Reply, Fault> {
        let reply = self.call_once(case, deadline).await?;
        if self.worker.as_ref().is_some_and(Worker::was_killed) {
            return self.call_once(case, deadline).await;
        }
        Ok(reply)
    }

    async fn call_once(&mut self, case: &Case, deadline: Duration) -> Result<Reply, Fault> {
        let Some(release) = self.release.as_ref().filter(|release| release.offers(&case.tool))
        else {
            return Ok(Reply::new(ReplyKind::Defect, format!("there is no tool `{}`", case.tool)));
        };
        let worker = match self.worker.take().filter(Worker::is_usable) {
            Some(worker) => worker,
            // A release has started before, so a failure now is not its own.
            None => {
                let shared = self.workspace.as_deref().map(Workspace::ReadOnly);
                start_for_replay(self.toolbox, release, self.reach, shared)
                    .await
                    .map_err(|failure| failure.of_known_release(&release.pack))?
            }
        };
        Ok(self.worker.insert(worker).replay(case, deadline.min(self.deadline)).await)
    }

    /// Gives the next call a fresh process.
    pub fn restart(&mut self) {
        self.worker = None;
    }

    /// The temporary folder of the worker that took the last call.
    pub fn scratch(&self) -> Option<&Path> {
        self.worker.as_ref()?.scratch()
    }
}
