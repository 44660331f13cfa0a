//! One function for each command.

mod adopt;
mod chat;
mod decide;
mod drill;
mod forks;
mod import;
mod items;
mod logs;
mod mounts;
mod notify;
mod packs;
mod review;
mod serve;
mod service;
mod setup;
mod stats;
mod status;
mod team;
mod tool_reference;
mod triage;
mod ui;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use toolmend_fixer::{RepairLock, newer_release};
use toolmend_languages::Languages;
use toolmend_runtime::{Lock, Toolbox};
use toolmend_server::{Gateway, Options, Standing};
use toolmend_store::{Error, Store};

use crate::arguments::{Action, Cli, Command, ReviewFormat, StoreAction, Watch};
use crate::terminal;

/// A mistake on the command line that clap could not see. It exits with status 2.
#[derive(Debug)]
pub struct WrongUsage(String);

impl std::fmt::Display for WrongUsage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

/// An open toolbox.
#[derive(Clone)]
struct App {
    toolbox: Toolbox,
    store: Store,
    standing: Arc<Standing>,
    /// False where decisions come from the page, so that nothing is asked at the terminal.
    may_ask: bool,
}

pub async fn run(cli: Cli, languages: Languages) -> Result<ExitCode> {
    let root = cli.root.as_deref();
    let succeeded = match cli.action {
        Action::Command(command) => run_on_toolbox(root, command, languages).await?,
        Action::Setup(command) => setup::run(root, command, languages).await?,
    };
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run_on_toolbox(
    root: Option<&Path>,
    command: Command,
    languages: Languages,
) -> Result<bool> {
    let workspace = match &command {
        Command::Serve(serve) => serve.workspace.workspace.as_deref(),
        Command::Chat(chat) => chat.workspace.workspace.as_deref(),
        Command::Call { workspace, .. } => workspace.workspace.as_deref(),
        Command::Report(report) => report.workspace.workspace.as_deref(),
        Command::Adopt(adopt) => adopt.workspace.workspace.as_deref(),
        _ => None,
    };
    let app = App::open(root, workspace, languages)?;
    match command {
        Command::Deliver { .. } => run_command(&app, command).await,
        _ => app.notifying(Box::pin(run_command(&app, command))).await,
    }
}

async fn run_command(app: &App, mut command: Command) -> Result<bool> {
    if let Some(id) = command.id_mut() {
        *id = app.store.resolve(*id).await?;
    }
    match command {
        Command::Serve(options) => app.serve(options).await.map(|()| true),
        Command::Watch(Watch { until_idle: false }) => app.watch().await.map(|()| true),
        Command::Watch(Watch { until_idle: true }) => app.watch_until_idle().await,
        Command::Follow(options) => app.follow(options.yes).await,
        Command::Store(StoreAction::Move { url }) => app.move_store(url).await.map(|()| true),
        Command::Chat(options) => app.chat(options).await,
        Command::Build { packs } => app.build(&packs).await,
        Command::Tools { format, markdown } => app.tools(format, markdown).await.map(|()| true),
        Command::Call { tool, arguments, .. } => app.call(&tool, &arguments).await,
        Command::New { pack, language } => {
            app.new_pack(&pack, language.as_deref()).await.map(|()| true)
        }
        Command::Adopt(options) => app.sharing(Box::pin(adopt::run(app, *options))).await,
        Command::Export { id } => forks::export(app, id).await.map(|()| true),
        Command::Restart { name } => app.restart(&name).await.map(|()| true),
        Command::Login { name, forget } => app.login(&name, forget).await.map(|()| true),
        Command::Status(format) => app.status(format).await.map(|()| true),
        Command::Stats(options) => app.stats(options).await.map(|()| true),
        Command::Logs(options) => app.logs(options).await.map(|()| true),
        Command::Ui { port } => app.ui(port).await.map(|()| true),
        Command::Service(options) => app.service(options).map(|()| true),
        Command::Deliver { receiver } => app.deliver(receiver).await.map(|()| true),
        Command::Report(report) => app.report(*report).await.map(|()| true),
        Command::Queue { interactive: true, .. } => app.triage().await,
        Command::Queue { all, format, .. } => app.queue(all, format).await.map(|()| true),
        Command::Show { id, diff, format } => app.show(id, diff, format).await.map(|()| true),
        Command::Approve { id } => app.approve(id).await,
        Command::Reject { id, reason } => {
            app.reject(id, reason.as_deref(), None).await.map(|()| true)
        }
        Command::Retry { id, budget } => app.retry(id, budget).await.map(|()| true),
        Command::Fix { id, patch, force } => app.fix(id, patch.as_deref(), force).await,
        Command::Rollback { id } => app.rollback(id, None).await.map(|()| true),
        Command::Abort => app.abort().await.map(|()| true),
        Command::Import { file } => app.import(&file).await.map(|()| true),
        Command::Drill(options) => app.drill(options).await,
        Command::Review { range, format, json } => {
            app.review(&range, if json { ReviewFormat::Json } else { format }).await
        }
    }
}

impl App {
    fn open(root: Option<&Path>, workspace: Option<&Path>, languages: Languages) -> Result<Self> {
        let toolbox =
            Toolbox::open(root, workspace, languages)?.with_prebuilt(setup::prebuilt::find);
        terminal::mask_secrets_of(&toolbox);
        let store = team::store_of(&toolbox);
        Ok(Self { standing: Standing::new(&toolbox, &store).into(), store, toolbox, may_ask: true })
    }

    /// A gateway whose answers go to a person, so they are not cut.
    async fn gateway(&self) -> Arc<Gateway> {
        let options = Options { all_tools: true, fit_for_hosts: false };
        Gateway::open(&self.toolbox, &self.store, options).await
    }

    fn mention_running_repair(&self) {
        if self.toolbox.is_locked(Lock::Repair) {
            tracing::info!("waiting for the running repair to end");
        }
    }

    /// Completes what a killed process left half done, and checks which fixes are served, so that
    /// this command sees the truth.
    async fn recover(&self) {
        if !self.store.exists() {
            return;
        }
        self.send_outbox().await;
        // The queue must stay readable while something, such as a full disk, prevents it.
        match RepairLock::recover(&self.toolbox, &self.store).await {
            Err(error) if !matches!(error.downcast_ref(), Some(Error::Away(_))) => {
                tracing::warn!("{error:#}");
            }
            _ => {}
        }
        if let Err(error) = newer_release::settle_if_idle(&self.toolbox, &self.store).await {
            tracing::warn!("{error:#}");
        }
        if let Err(error) = self.standing.check_fixes().await {
            tracing::debug!("cannot check which fixes are served: {error:#}");
        }
    }
}

/// A file, or standard input for `-`.
fn read_input(path: &Path) -> Result<String> {
    let read = if path == "-" {
        std::io::read_to_string(std::io::stdin())
    } else {
        std::fs::read_to_string(path)
    };
    let text = read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
