//! Makes calls on one release, from outside and in the gate's sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::case::Case;
use toolmend_runtime::release::Release;
use toolmend_runtime::reply::{Kind, Reply};
use toolmend_runtime::worker::Worker;

pub struct Runner<'a> {
    toolbox: &'a Toolbox,
    release: Option<Release>,
    workspace: Option<PathBuf>,
    worker: Option<Worker>,
    deadline: Duration,
}

impl<'a> Runner<'a> {
    /// The pack's `cases/workspace/` under `sources` is the workspace, as under `cargo test`.
    pub fn new(toolbox: &'a Toolbox, release: Option<Release>, sources: &Path) -> Self {
        let workspace = release
            .as_ref()
            .map(|release| sources.join(format!("tools/{}/cases/workspace", release.pack)));
        let is_real_folder =
            |path: &PathBuf| path.is_dir() && path.canonicalize().is_ok_and(|real| real == *path);
        let workspace = workspace.filter(is_real_folder);
        let deadline = Duration::from_secs(toolbox.config().settings.call_timeout_seconds);
        Self { toolbox, release, workspace, worker: None, deadline }
    }

    /// A call that takes longer counts as hung.
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.release.as_ref().is_some_and(|release| release.listing.tool(tool).is_some())
    }

    /// A tool that is not there counts as a defect, which no case accepts.
    pub async fn call(&mut self, case: &Case) -> Result<Reply> {
        let Some(release) = self.release.as_ref().filter(|_| self.offers(&case.tool)) else {
            let text = format!("there is no tool `{}`", case.tool);
            return Ok(Reply { kind: Kind::Defect, text, cause: None, http: Vec::new() });
        };
        let worker = match self.worker.take().filter(Worker::is_usable) {
            Some(worker) => worker,
            None => {
                Worker::on_trial(
                    self.toolbox,
                    &release.pack,
                    &release.key,
                    self.workspace.as_deref(),
                )
                .await?
            }
        };
        Ok(self.worker.insert(worker).replay(case, self.deadline).await)
    }

    /// The temporary folder of the worker that took the last call.
    pub fn scratch(&self) -> Option<&Path> {
        self.worker.as_ref()?.scratch()
    }

    /// Whether a fresh process gives this reply again, twice.
    pub async fn repeats(&mut self, case: &Case, reply: &Reply) -> Result<bool> {
        self.worker = None;
        for _ in 0..2 {
            let again = self.call(case).await?;
            // The text of a crash holds process ids and the like.
            if again.kind != reply.kind || (reply.kind != Kind::Defect && again.text != reply.text)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
