//! Carries out one order in a session.

use std::sync::Arc;

use library::{Failure, Result};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout_at};

use super::follow::{self, follow};
use super::jobs;
use super::rsync::Transfer;
use super::session::Session;
use super::shell::Shell;
use crate::protocol::{MAX_PATIENCE, Order, Plan, Response, Task};
use crate::remote::quote;

pub struct Call<'a> {
    session: &'a Session,
    order: &'a Order,
    arrived: Instant,
    /// What the caller must know besides the answer, such as that state was lost.
    notes: Vec<String>,
}

impl<'a> Call<'a> {
    pub async fn answer(session: &'a Session, order: &'a Order) -> Response {
        session.note_use(order);
        let mut call = Self { session, order, arrived: Instant::now(), notes: Vec::new() };
        let result = match &order.task {
            Task::Connect => call.connect().await,
            Task::Exec { command: Some(command), responses } => call.exec(command, responses).await,
            Task::Exec { command: None, responses } => call.resume(responses).await,
            Task::StartJob { command } => call.start_job(command).await,
            Task::Jobs { id } => call.jobs(id.as_deref()).await,
            Task::Rsync(plan) => call.rsync(plan.as_ref()).await,
        };
        session.note_use(order);
        Response::from(result).after(call.notes)
    }

    async fn connect(&mut self) -> Result<String> {
        let _turn = self.shell_turn().await?;
        let connection = self.session.connection(&self.order.server).await?;
        let shell = match self.usable_shell().filter(|shell| shell.is_on(&connection)) {
            Some(shell) => shell,
            None => self.open_shell().await?,
        };
        let (server, log) = (&connection.server, &connection.log_path);
        let (alias, address, state) = (&server.alias, &server.address, shell.describe());
        Ok(format!("Connected to {alias} ({address}). The shell is {state}. Its log is {log}."))
    }

    async fn exec(&mut self, command: &str, responses: &[String]) -> Result<String> {
        let _turn = self.shell_turn().await?;
        let shell = self.start(command, command, str::to_owned).await?;
        follow(&shell, responses, self.deadline()).await
    }

    async fn resume(&mut self, responses: &[String]) -> Result<String> {
        let _turn = self.shell_turn().await?;
        match self.session.shell() {
            Some(shell) if shell.look().owes_result => {
                follow(&shell, responses, self.deadline()).await
            }
            _ if self.order.force => Ok("Nothing is running any more.".to_owned()),
            _ => Err(Failure::bad_input("Nothing is running in this shell. Give a `command`.")),
        }
    }

    async fn start_job(&mut self, command: &str) -> Result<String> {
        let _turn = self.shell_turn().await?;
        let connection = self.session.connection(&self.order.server).await?;
        let job = jobs::Launch::new(&connection, command);
        let logged_as = format!("{command} &");
        let shell = self.start(command, &logged_as, |command| job.command_line(command)).await?;
        let finished = shell.finishes_by(self.arrived + MAX_PATIENCE).await;
        let report = follow::report(&shell)?;
        if !finished || shell.look().status != 0 {
            return Err(Failure::upstream(format!("The job did not start:\n{report}")));
        }
        // What `cmd &` printed since the last call comes before the status line.
        self.notes.extend(report.rsplit_once('\n').map(|(output, _)| output.to_owned()));
        Ok(job.announcement())
    }

    async fn jobs(&self, id: Option<&str>) -> Result<String> {
        let connection = self.session.connection(&self.order.server).await?;
        match id {
            Some(id) => jobs::show(&connection, id, self.order.force).await,
            None => jobs::list(&connection).await,
        }
    }

    async fn rsync(&mut self, plan: Option<&Plan>) -> Result<String> {
        if let Some(running) = self.session.transfer().filter(|_| self.order.force) {
            running.stop().await;
        }
        let _turn = self.turn(&self.session.transfer_turn).await?;
        let transfer = match (plan, self.session.transfer()) {
            (None, Some(transfer)) => transfer,
            (None, None) => {
                return Err(Failure::bad_input(
                    "No transfer is running. Give `source`, `destination` and `direction`.",
                ));
            }
            (Some(_), Some(earlier)) if earlier.is_running() => {
                return Err(Failure::bad_input(
                    "A transfer is still running. Call rsync with no paths to wait for it, with \
                     `force` to end it, or with another `name`.",
                ));
            }
            (Some(plan), earlier) => {
                self.note_earlier(earlier.map(|transfer| transfer.report()));
                let connection = self.session.connection(&self.order.server).await?;
                let transfer = Arc::new(Transfer::start(&connection, plan)?);
                self.session.state().transfer.insert(transfer).clone()
            }
        };
        if transfer.finishes_by(self.deadline()).await {
            self.session.state().transfer = None;
        }
        transfer.report()
    }

    /// Starts a command, in a new shell if the old one proves to be gone.
    async fn start(
        &mut self,
        command: &str,
        logged_as: &str,
        wrap: impl Fn(&str) -> String,
    ) -> Result<Arc<Shell>> {
        if let Some(shell) = self.usable_shell() {
            if shell.look().is_busy() {
                return Err(Failure::bad_input(
                    "This shell is still running an earlier command, so the new one was not run. \
                     Call exec with no command to wait or with `responses` to answer it, add \
                     `force` to interrupt it, or use another `name`.",
                ));
            }
            self.note_earlier_command(&shell);
            if shell.start(&wrap(command), logged_as).await {
                return Ok(shell);
            }
        }
        // The caller wrote the command before it could know that its variables are gone,
        // and `rm -r "$build"/*` must not run with an empty one.
        let unaware = self.session.shell().is_some_and(|old| !old.look().end_is_known);
        let shell = self.open_shell().await?;
        let guard = if unaware { "set -u; " } else { "" };
        if unaware {
            self.notes.push("[In this one command, an unset variable is an error.]".to_owned());
        }
        if !shell.start(&wrap(&format!("{guard}{command}")), logged_as).await {
            return Err(Failure::upstream(
                "The new shell ended before the command ran. Try again.",
            ));
        }
        Ok(shell)
    }

    fn usable_shell(&self) -> Option<Arc<Shell>> {
        let same_server = |shell: &Arc<Shell>| shell.connection.server == self.order.server;
        self.session.shell().filter(same_server).filter(|shell| !shell.look().has_ended())
    }

    /// Replaces the session's shell, and returns to the old one's folder.
    async fn open_shell(&mut self) -> Result<Arc<Shell>> {
        let (server, old) = (&self.order.server, self.session.shell());
        if let Some(old) = &old {
            old.hang_up().await;
            self.note_earlier_command(old);
        }
        let shell = Arc::new(Shell::open(self.session.connection(server).await?).await?);
        let alias = &server.alias;
        let Some(old) = old.filter(|old| old.connection.server.address == server.address) else {
            self.notes.push(format!("[Opened a new shell on {alias}.]"));
            return Ok(self.session.state().shell.insert(shell).clone());
        };
        let folder = old.look().folder.clone();
        let returned = shell.run_quietly(&format!("cd {}", quote(&folder))).await;
        self.session.state().shell = Some(shell.clone());
        if !returned {
            return Err(Failure::upstream(format!(
                "Reconnected to {alias} in a new shell, but could not return to {folder}, so \
                 nothing was run. The shell is {}, and earlier variables are gone.",
                shell.describe()
            )));
        }
        self.notes.push(format!(
            "[Reconnected to {alias} in a new shell, back in {folder}. Earlier variables are gone.]"
        ));
        Ok(shell)
    }

    fn note_earlier_command(&mut self, shell: &Shell) {
        let owes_result = shell.look().owes_result;
        self.note_earlier(owes_result.then(|| follow::report(shell)));
    }

    /// Passes on a result that no call collected.
    fn note_earlier(&mut self, result: Option<Result<String>>) {
        if let Some(result) = result {
            let text = result.unwrap_or_else(|failure| failure.to_string());
            self.notes.push(format!("[From the earlier call:]\n{text}\n[From this call:]"));
        }
    }

    /// `force` acts before the wait, since it is what makes the call ahead return.
    async fn shell_turn(&self) -> Result<MutexGuard<'a, ()>> {
        if let Some(shell) = self.session.shell().filter(|_| self.order.force) {
            shell.interrupt().await;
        }
        self.turn(&self.session.shell_turn).await
    }

    async fn turn(&self, turn: &'a Mutex<()>) -> Result<MutexGuard<'a, ()>> {
        // Leaves time to connect and start.
        timeout_at(self.arrived + MAX_PATIENCE / 2, turn.lock()).await.map_err(|_| {
            Failure::bad_input(
                "Another call is using this session, so nothing was done. Call again, or use \
                 another `name`.",
            )
        })
    }

    fn deadline(&self) -> Instant {
        (Instant::now() + self.order.patience).min(self.arrived + MAX_PATIENCE)
    }
}
