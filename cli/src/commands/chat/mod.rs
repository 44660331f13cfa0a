//! `chat`: an agent at the terminal, over the gateway and the fixer's model client.

mod budget;
mod calls;
mod screen;
mod turn;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;
use toolmend_core::money::Micros;
use toolmend_model::{Client, Conversation, ToolSpec};
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Silent;
use toolmend_runtime::settings::{Config, Provider};
use toolmend_server::{Gateway, Options};

use self::budget::ChatBudget;
use self::screen::remark;
use super::{App, WrongUsage, read_input};
use crate::arguments::Chat;
use crate::keyboard::{Keyboard, Typed};
use crate::terminal::{divert_logs, print_error};

const HELP: &str = "/new starts afresh, /quit or Ctrl-D leaves, and Ctrl-C stops an answer.";

struct Session {
    toolbox: Toolbox,
    gateway: Arc<Gateway>,
    client: Client,
    conversation: Conversation,
    budget: ChatBudget,
    keyboard: Keyboard,
    trusts_every_tool: bool,
    trusted_tools: BTreeSet<String>,
}

impl App {
    /// False if a question that nobody can ask again went unanswered.
    pub(super) async fn chat(&self, options: Chat) -> Result<bool> {
        let client = tool_calling_client(&self.toolbox.config())?;
        let question = match options.prompt.as_deref() {
            Some("-") => Some(read_input("-".as_ref())?),
            given => given.map(str::to_owned),
        };
        ensure!(
            question.as_ref().is_none_or(|question| !question.trim().is_empty()),
            WrongUsage("the prompt is empty. Give a question, or leave out --prompt".into())
        );
        self.build_missing().await?;
        let settings = Options { all_tools: false, fit_for_hosts: true };
        let gateway = Gateway::open(&self.toolbox, &self.store, settings).await;
        gateway.sources().mount_soon().await;

        if std::io::stderr().is_terminal() {
            divert_logs(File::create(self.toolbox.data("chat.log"))?);
        }
        let is_watcher = !options.no_watch && self.watch_in_background::<Silent>()?;
        let mut session = Session {
            conversation: new_conversation(&self.toolbox, &gateway),
            budget: ChatBudget::new(self.clone(), Micros::from_usd(options.budget)),
            keyboard: Keyboard::open(Some(self.toolbox.data("chat_history")))?,
            trusts_every_tool: options.yes,
            trusted_tools: BTreeSet::new(),
            toolbox: self.toolbox.clone(),
            gateway,
            client,
        };
        let answered = match question {
            Some(question) => session.answer(&question).await.map(|()| true),
            None => session.converse().await,
        };
        session.gateway.close().await;
        if let (true, Some(attempt)) = (is_watcher, self.store.running_attempts().await?.pop()) {
            remark(format!("The repair of {} stops; `toolmend watch` restarts it.", attempt.item));
        }
        answered
    }
}

impl Session {
    async fn converse(&mut self) -> Result<bool> {
        if self.keyboard.is_terminal() {
            let tools = self.gateway.sources().catalog().entries().count();
            let (model, cap) = (&self.client.name, self.budget.cap);
            remark(format!("Talking to {model}, with {tools} tools and a cap of {cap}.\n{HELP}\n"));
        }
        let mut all_answered = true;
        loop {
            let line = match self.keyboard.read("> ").await? {
                Typed::Line(line) => self.toolbox.config().secrets.mask(line.trim()),
                Typed::Interrupt => {
                    remark("Ctrl-D leaves.");
                    continue;
                }
                Typed::End => break,
            };
            match line.as_str() {
                "" => {}
                "/quit" | "/exit" => break,
                "/new" => {
                    self.gateway.sources().mount_soon().await;
                    self.gateway.sources().full_catalog().await;
                    self.conversation = new_conversation(&self.toolbox, &self.gateway);
                    remark("This is a new conversation.\n");
                }
                line if is_command(line) => remark(format!("{HELP}\n")),
                question => {
                    self.keyboard.remember(question);
                    all_answered &= self.answer(question).await.inspect_err(print_error).is_ok();
                    remark("");
                }
            }
        }
        Ok(all_answered || self.keyboard.is_terminal())
    }
}

/// `/help` is one, and `/etc/hosts` is not.
fn is_command(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|word| word.chars().all(char::is_alphabetic))
}

fn tool_calling_client(config: &Config) -> Result<Client> {
    let model = config.settings.model.clone().unwrap_or_default();
    ensure!(
        model.provider != Some(Provider::Command),
        "chat needs a model's API, and `model.provider` is `command`. \
         Connect that agent with `toolmend connect`, or choose `anthropic` or `openai`"
    );
    ensure!(
        model.tools != Some(false),
        "chat needs a model that can call tools, and `model.tools` is false. Choose another model"
    );
    Client::configured(config)
}

/// Its tool list stays as it is now; `find_tools` shows what comes later.
fn new_conversation(toolbox: &Toolbox, gateway: &Gateway) -> Conversation {
    let system = include_str!("../../../prompts/chat.md")
        .replace("{{workspace}}", &toolbox.workspace().to_string_lossy());
    let tools = gateway.sources().catalog().listed().into_iter().map(|tool| ToolSpec {
        name: tool.name.into_owned(),
        description: tool.description.unwrap_or_default().into_owned(),
        schema: Value::Object(Arc::unwrap_or_clone(tool.input_schema)),
    });
    Conversation::new(system, tools.collect())
}
