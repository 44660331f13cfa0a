//! Runs cases on one release from outside, in a jail with no secrets, no network and none of the
//! user's files. Only [`RealWorkspace`] goes further.

mod real;
mod shell;
mod start;
mod workspace;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use toolmend_core::case::{Case, Content, WORKSPACE};
use toolmend_core::fault::Fault;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_languages::pack;
use toolmend_sandbox::SandboxMode;

pub use self::real::{Access, Outcome, RealWorkspace};
use self::shell::Shell;
pub use self::start::{Permission, Reach, Workspace, start_for_replay};
use self::start::{Store, start_preferring};
pub use self::workspace::sweep_workspaces;
use self::workspace::{CaseWorkspace, bytes_of};
use crate::Toolbox;
use crate::listing::is_read_only;
use crate::release::Release;
use crate::worker::{StartFailure, Worker};

/// Stands for a worker's own folder in its answers.
const DATA: &str = "{data}";

pub struct Replayer<'a> {
    toolbox: &'a Toolbox,
    release: Option<Release>,
    /// For the cases that get no workspace of their own.
    shared_workspace: Option<PathBuf>,
    /// The one that took the last call. It is retired if the next may not have it.
    worker: Option<Worker>,
    reach: Reach,
    /// The most that a release may do in a case's workspace.
    permission: Permission,
    deadline: Duration,
}

/// Says why a case of this pack cannot be run here.
pub fn check_case(toolbox: &Toolbox, pack: &str, case: &Case) -> Result<()> {
    case.check()?;
    ensure!(
        !case.runs_commands() || shell::mode(toolbox, pack) != SandboxMode::Off,
        "`setup` and `after` run only in the sandbox, and `sandbox` is \"off\" in the settings. \
         Use `files` and `calls` instead"
    );
    let secrets = &toolbox.config().secrets;
    for (name, content) in &case.files {
        // A secret in a text is masked when it is reported.
        if matches!(content, Content::Bytes { .. }) {
            let text = String::from_utf8_lossy(&bytes_of(name, content)?).into_owned();
            ensure!(secrets.mask(&text) == text, "a file holds the value of a secret. Take it out");
        }
    }
    Ok(())
}

impl<'a> Replayer<'a> {
    /// The pack's `cases/workspace/` under `sources` is the workspace, as in its own tests.
    pub fn new(toolbox: &'a Toolbox, release: Option<Release>, sources: &Path) -> Self {
        let in_sources = |release: &Release| match sources == toolbox.root() {
            true => toolbox.pack_folder(&release.pack),
            false => sources.join(pack::folder_of(&release.pack)),
        };
        let workspace = release.as_ref().map(|release| in_sources(release).join("cases/workspace"));
        let is_real_folder =
            |path: &PathBuf| path.is_dir() && path.canonicalize().is_ok_and(|real| real == *path);
        let shared_workspace = workspace.filter(is_real_folder);
        let pack = release.as_ref().map_or("", |release| &release.pack);
        let deadline = toolbox.config().settings.call_timeout_of(pack);
        let (reach, permission) = (Reach::Bare, Permission::Write);
        Self { toolbox, release, shared_workspace, worker: None, reach, permission, deadline }
    }

    pub fn with_reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub fn with_permission(self, permission: Permission) -> Self {
        Self { permission, ..self }
    }

    /// Whether a case has any files in its workspace.
    pub fn has_files_for(&self, case: &Case) -> bool {
        case.needs_workspace() || self.shared_workspace.is_some()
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

    /// For a reply that decides something. A server may keep state, whatever its hints say.
    pub async fn call_afresh(&mut self, case: &Case) -> Result<Reply, Fault> {
        self.restart();
        self.call(case).await
    }

    /// A process that was killed may have been the machine's victim, so its call is made again.
    pub async fn call_within(&mut self, case: &Case, deadline: Duration) -> Result<Reply, Fault> {
        let deadline = deadline.min(self.deadline);
        let reply = self.call_once(case, deadline).await?;
        if self.worker.as_ref().is_some_and(Worker::was_killed) {
            return self.call_once(case, deadline).await;
        }
        Ok(reply)
    }

    async fn call_once(&mut self, case: &Case, deadline: Duration) -> Result<Reply, Fault> {
        let mut tools = case.calls.iter().map(|call| &call.tool).chain([&case.tool]);
        let missing = tools.find(|tool| !self.offers(tool));
        let (Some(release), None) = (&self.release, missing) else {
            let tool = missing.unwrap_or(&case.tool);
            return Ok(Reply::new(ReplyKind::Defect, format!("there is no tool `{tool}`")));
        };
        if let Err(why) = check_case(self.toolbox, &release.pack, case) {
            return Ok(Reply::of_broken_case(format!("{why:#}")));
        }
        let reusable =
            self.worker.take().filter(|worker| worker.is_usable() && case.calls.is_empty());
        if case.needs_workspace() {
            drop(reusable);
            let (worker, reply) = self.call_in_new_workspace(release, case, deadline).await?;
            self.worker = worker;
            return Ok(reply);
        }

        let shared = self.shared_workspace.as_deref();
        let worker = match reusable {
            Some(worker) => worker,
            // A release has started before, so a failure now is not its own.
            None => self
                .start(
                    release,
                    case,
                    shared.map(|path| Workspace { path, permission: Permission::Read }),
                )
                .await
                .map_err(|failure| failure.of_known_release(&release.pack))?,
        };
        let scratch = worker.scratch().unwrap_or(Path::new(DATA));
        let workspace = match shared {
            Some(shared) => shared.to_owned(),
            None if is_published(release) => scratch.join("workspace"),
            None => scratch.to_owned(),
        };
        let reply = converse(&worker, &placed(case, &workspace), deadline).await;
        let reply = portable(reply, &workspace, Some(scratch));
        if !case.calls.is_empty() || may_leave_state(release, &case.tool) {
            worker.retire();
        }
        self.worker = Some(worker);
        Ok(reply)
    }

    /// Earlier calls fill a store, so they need one that is new and can be written.
    async fn start(
        &self,
        release: &Release,
        case: &Case,
        workspace: Option<Workspace<'_>>,
    ) -> Result<Worker, StartFailure> {
        let store = if case.calls.is_empty() { Store::ReadOnly } else { Store::New };
        let workspace = workspace
            .map(|own| Workspace { permission: own.permission.min(self.permission), ..own });
        start_preferring(store, self.toolbox, release, self.reach, workspace).await
    }

    /// The worker, if one started, is retired.
    async fn call_in_new_workspace(
        &self,
        release: &Release,
        case: &Case,
        deadline: Duration,
    ) -> Result<(Option<Worker>, Reply), Fault> {
        let workspace = CaseWorkspace::create()?;
        let path = workspace.path();
        let case = placed(case, &path);
        workspace.fill(&case)?;

        let shell = Shell { toolbox: self.toolbox, release, workspace: &path };
        let (worker, reply) = match shell.set_up(&case.setup).await? {
            Ok(()) => self.start_and_call(&shell, &case, deadline).await?,
            Err(why) => (None, Reply::of_broken_case(why)),
        };
        let reply = portable(reply, &path, worker.as_ref().and_then(Worker::scratch));
        // One that hangs may still be writing there.
        let worker = worker.filter(|_| !reply.timed_out).inspect(Worker::retire);
        tokio::task::spawn_blocking(move || drop(workspace)).await.map_err(Fault::unforeseen)?;
        Ok((worker, reply))
    }

    async fn start_and_call(
        &self,
        shell: &Shell<'_>,
        case: &Case,
        deadline: Duration,
    ) -> Result<(Option<Worker>, Reply), Fault> {
        let workspace = Some(Workspace { path: shell.workspace, permission: Permission::Write });
        let worker = match self.start(shell.release, case, workspace).await {
            Ok(worker) => worker,
            Err(StartFailure::Machine(fault)) => return Err(fault),
            // What it found there may be the very thing that it cannot handle.
            Err(failure) => {
                let text = format!("The server did not start in this workspace: {failure}");
                return Ok((None, Reply::new(ReplyKind::Defect, text)));
            }
        };
        let _ = worker.scratch().map(shell::give_git_identity);
        let mut reply = converse(&worker, case, deadline).await;
        if let Some(after) = case.after.as_ref().filter(|_| !reply.is_defect()) {
            match shell.after(&after.shell).await? {
                Ok(printed) => reply.after = Some(printed),
                Err(why) => reply = Reply::of_broken_case(why),
            }
        }
        Ok((Some(worker), reply))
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

/// Makes a case's earlier calls, and then its own. An earlier one may fail, but not end the session.
async fn converse(worker: &Worker, case: &Case, deadline: Duration) -> Reply {
    for earlier in case.earlier_calls() {
        let reply = worker.replay(&earlier, deadline).await;
        if !worker.is_usable() {
            return Reply {
                text: format!("In the earlier call {earlier}: {}", reply.text),
                ..reply
            };
        }
    }
    worker.replay(case, deadline).await
}

fn placed(case: &Case, workspace: &Path) -> Case {
    case.clone().with_texts(&|text| text.replace(WORKSPACE, &workspace.to_string_lossy()))
}

/// A reply without the paths of this run, so that it compares with others.
fn portable(reply: Reply, workspace: &Path, data: Option<&Path>) -> Reply {
    let (workspace, data) = (workspace.to_string_lossy(), data.map(Path::to_string_lossy));
    reply.with_texts(&|text| {
        text.replace(&*workspace, WORKSPACE).replace(data.as_deref().unwrap_or(DATA), DATA)
    })
}

/// Whether it is written like a published server, and not on toolmend's own SDK.
fn is_published(release: &Release) -> bool {
    release.launch.copy.is_some()
}

/// The cases of a pack on toolmend's own SDK share one process in its tests too.
fn may_leave_state(release: &Release, tool: &str) -> bool {
    is_published(release) && !release.listing.tool(tool).is_some_and(is_read_only)
}
