//! Sends notices to the receivers of `notify`. Each receiver is served by a short-lived process of
//! its own, so one that hangs delays nothing, and a command can end before its notice has arrived.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use serde_json::{Value, json};
use toolmend_core::notice::Notice;
use toolmend_core::process::Command;
use toolmend_core::text::one_line;
use toolmend_core::{Receiver, digest};
use toolmend_languages::Machine;
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::secrets::names_a_secret;
use toolmend_runtime::settings::Config;
use toolmend_runtime::{LocalBoxed, http};
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};
use toolmend_server::mounts::Placeholders;
use toolmend_store::{Delivery, DueNotice, FailedDelivery, Recipient, unless_away};

use super::App;

const DEADLINE: Duration = Duration::from_secs(10);

/// How soon a notice is found that this process was not woken for.
const GLANCE: Duration = Duration::from_secs(1);

impl App {
    /// Runs a command, and has its notices sent as they come.
    pub(super) async fn notifying(&self, command: LocalBoxed<'_, Result<bool>>) -> Result<bool> {
        let keep_sending = async {
            loop {
                self.store.changed(GLANCE).await;
                self.send_outbox().await;
                self.start_deliveries().await;
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = command => outcome,
            never = keep_sending => never,
        };
        self.start_deliveries().await;
        outcome
    }

    async fn start_deliveries(&self) {
        for receiver in Receiver::ALL.into_iter().filter(|_| self.store.is_open()) {
            if let Err(error) = self.start_delivery(receiver).await {
                tracing::debug!("cannot notify: {error:#}");
            }
        }
    }

    async fn start_delivery(&self, receiver: Receiver) -> Result<()> {
        // A new process could not read broken settings, so notices wait until they are mended.
        if self.toolbox.config().problem.is_some() {
            return Ok(());
        } else if !self.toolbox.config().settings.notify.has(receiver) {
            return Ok(self.store.skip_notices(&self.recipient(receiver)).await?);
        }
        let is_due = self.due_notice(receiver).await?.is_some();
        if is_due && !FileLock::is_held(&self.delivery_lock(receiver)) {
            tokio::process::Command::new(toolmend_sandbox::executable()?)
                .arg0("toolmend")
                .args(["deliver", &receiver.to_string(), "--root"])
                .arg(self.toolbox.root())
                .current_dir(self.toolbox.root())
                .process_group(0)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
        }
        Ok(())
    }

    async fn due_notice(&self, receiver: Receiver) -> Result<Option<DueNotice>> {
        Ok(self.store.due_notice(&self.recipient(receiver)).await?)
    }

    fn recipient(&self, receiver: Receiver) -> Recipient {
        let url = (receiver == Receiver::Url).then(|| self.webhook(&self.toolbox.config()).ok());
        Recipient { receiver, address: digest(url.flatten()) }
    }

    fn webhook(&self, config: &Config) -> Result<String> {
        let placeholders = Placeholders { config, workspace: self.toolbox.root() };
        placeholders.fill(config.settings.notify.url.as_deref().unwrap_or_default())
    }

    /// The latest delivery, if it failed or was cut short.
    pub(super) async fn failed_delivery(
        &self,
        receiver: Receiver,
    ) -> Result<Option<FailedDelivery>> {
        Ok(unless_away(self.store.failed_delivery(&self.recipient(receiver)).await)?.flatten())
    }

    fn delivery_lock(&self, receiver: Receiver) -> PathBuf {
        self.toolbox.data(format!("notify-{receiver}.lock"))
    }

    /// It looks once more without the lock, since nobody starts another process while that is held.
    pub(super) async fn deliver(&self, receiver: Receiver) -> Result<()> {
        while self.due_notice(receiver).await?.is_some() {
            let _lock = FileLock::acquire(&self.delivery_lock(receiver)).await?;
            let config = self.toolbox.config();
            if !config.settings.notify.has(receiver) {
                break;
            }
            let Some(due) = self.due_notice(receiver).await? else { break };
            let recipient = self.recipient(receiver);
            if !self.store.begin_delivery(&recipient, &due).await? {
                continue;
            }
            let message = message_of(&due.notice, &config);
            let sent = match receiver {
                Receiver::Command => self.run_receiver(&config, &message).await,
                Receiver::Url => self.post(&config, &message).await,
            };
            let delivery = sent
                .map_or_else(|error| failure(&due.notice, &error, &config), |()| Delivery::Made);
            self.store.end_delivery(&recipient, due, delivery).await?;
        }
        Ok(())
    }

    async fn run_receiver(&self, config: &Config, message: &Value) -> Result<()> {
        let (words, root) = (&config.settings.notify.command, self.toolbox.root());
        let path = crate::arguments::with_home(words[0].clone().into());
        let path = if words[0].contains('/') { root.join(path) } else { path };
        let program = config.find_program(&path.to_string_lossy());
        let program = program.with_context(|| format!("there is no program `{}`", words[0]))?;
        let mut variables = Machine::variables(config).clone();
        variables.retain(|name, value| !names_a_secret(name) && !config.secrets.is_one(value));
        let command = Command::new(program).args(&words[1..]).envs(variables).cwd(root);

        let jail = Jail::start(&self.toolbox.surroundings(), &Policy::trusted()).await?;
        let output = jail.spawn(command)?.output(&format!("{message}\n"), DEADLINE, |_| {}).await?;
        ensure!(output.succeeded(), "it {}. {}", output.exit, output.stderr);
        Ok(())
    }

    /// No error names the address, which is often the key to a chat.
    async fn post(&self, config: &Config, message: &Value) -> Result<()> {
        let url = self.webhook(config)?;
        let url = url.parse().ok().filter(|url: &Url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("it is not an http or https address")?;
        let client = http::client_for(&url, &config.variables(NETWORK_VARIABLES))?;
        let client = client.connect_timeout(DEADLINE / 2).timeout(DEADLINE).build()?;
        let response = client.post(url).json(message).send().await;
        let status = response.map_err(reqwest::Error::without_url)?.status();
        status.is_success().then_some(()).ok_or_else(|| anyhow!("it answered {status}"))
    }
}

fn message_of(notice: &Notice, config: &Config) -> Value {
    let title = one_line(&config.secrets.mask(&notice.title), 500);
    let notice = Notice { title, ..notice.clone() };
    let mut message = json!(notice);
    message["text"] = notice.in_words().into();
    message
}

fn failure(notice: &Notice, error: &anyhow::Error, config: &Config) -> Delivery {
    let why = one_line(&config.secrets.mask(&http::explain(error.as_ref())), 400);
    let problem = format!("{} of {}: {why}", notice.event, notice.id);
    match error.downcast_ref().is_some_and(reqwest::Error::is_connect) {
        true => Delivery::NeverLeft(problem),
        false => Delivery::Failed(problem),
    }
}
