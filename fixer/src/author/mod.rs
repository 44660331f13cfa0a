//! The authors of a fix: a model with tools, a model without, or a coding agent's CLI.

mod agent;
mod bench;
mod command;
mod direct;
mod meter;
mod prompt;

use std::sync::Mutex;

use anyhow::{Result, ensure};
use toolmend_runtime::Toolbox;
use toolmend_runtime::settings::{Config, Edits, Model, Provider};
use toolmend_store::{Attempt, Item, Store, Ticket};

use crate::gate::Submission;
use crate::git::Base;
use crate::model::{Cause, Client, ModelError};
use crate::reproduce::Findings;
use crate::transcript::Transcript;

/// The models whose servers have said that they cannot call tools.
static WITHOUT_TOOLS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The configured author.
pub enum Fixer {
    Model { client: Client, tools: bool, edits: Edits },
    Command(Model),
}

/// Everything that an author is given.
pub(crate) struct Job<'a> {
    pub toolbox: &'a Toolbox,
    pub store: &'a Store,
    pub item: &'a Item,
    pub ticket: &'a Ticket,
    pub base: &'a Base,
    pub findings: &'a Findings,
    pub earlier: &'a [Attempt],
    pub transcript: &'a Transcript,
}

/// Why an author submitted nothing.
pub(crate) enum Halt {
    GaveUp(String),
    OverBudget(String),
    DailyCap {
        until: i64,
    },
    /// It ran out of steps or tries. The attempt counts.
    Exhausted(String),
    Model(ModelError),
    /// The machine failed, not the author.
    Broken(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

impl Fixer {
    /// Errors say what to set.
    pub fn configured(config: &Config) -> Result<Self> {
        let model = config.settings.model.clone().unwrap_or_default();
        if model.provider == Some(Provider::Command)
            || (model.provider.is_none() && !model.command.is_empty())
        {
            ensure!(
                !model.command.is_empty(),
                "set `model.command` to a program and its arguments"
            );
            return Ok(Self::Command(model));
        }
        let tools = model.tools != Some(false) && model.edits == Edits::Functions;
        Ok(Self::Model { client: Client::configured(config)?, tools, edits: model.edits })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Model { client, .. } => &client.name,
            Self::Command(model) => model.command[0].rsplit('/').next().unwrap_or_default(),
        }
    }

    /// Whether it is known to cost nothing. What a command spends shows only afterwards.
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Model { client, .. } if client.price.is_free())
    }

    pub(crate) async fn write(&self, job: &Job<'_>) -> Result<Submission, Halt> {
        match self {
            Self::Command(model) => command::run(job, model).await,
            Self::Model { client, tools, edits } => {
                let lacks_tools =
                    || WITHOUT_TOOLS.lock().is_ok_and(|known| known.contains(&client.name));
                if *tools && !lacks_tools() {
                    match agent::run(job, client).await {
                        Err(Halt::Model(ModelError { cause: Cause::NoTools, .. })) => {}
                        written => return written,
                    }
                    WITHOUT_TOOLS
                        .lock()
                        .into_iter()
                        .for_each(|mut known| known.push(client.name.clone()));
                }
                direct::run(job, client, *edits).await
            }
        }
    }
}
