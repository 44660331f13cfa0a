//! Which author the settings choose for repairs.

use anyhow::{Result, ensure};
use toolmend_core::fault::Fault;
use toolmend_core::outlook::Obstacle;
use toolmend_runtime::settings::{Config, Edits, Model, Provider};

use crate::Client;

pub enum Fixer {
    Model {
        client: Box<Client>,
        tools: bool,
        edits: Edits,
    },
    /// A coding agent's command line.
    Command(Box<Model>),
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
                Fault::setup("`model.command` is empty", "Set it to a program and its arguments")
            );
            return Ok(Self::Command(model.into()));
        }
        let tools = model.tools != Some(false) && model.edits == Edits::Functions;
        Ok(Self::Model { client: Client::configured(config)?.into(), tools, edits: model.edits })
    }

    /// Why these settings start no repair.
    pub fn obstacle(config: &Config) -> Option<Obstacle> {
        if !config.settings.feedback_agent {
            return Some(Obstacle::SwitchedOff);
        }
        Self::configured(config).err().map(|error| Obstacle::NoModel(format!("{error:#}")))
    }

    /// Whether a model is set, and this process has the variables that the settings name for it.
    pub fn is_equipped(config: &Config) -> bool {
        let mut named =
            config.settings.model.iter().flat_map(|it| it.api_key_env.iter().chain(&it.env));
        named.all(|name| config.variable(name).is_some()) && Self::configured(config).is_ok()
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Model { client, .. } => &client.name,
            Self::Command(model) => model.command[0].rsplit('/').next().unwrap_or_default(),
        }
    }

    /// Tells one provider from another.
    pub fn provider(&self) -> &str {
        match self {
            Self::Model { client, .. } => client.address(),
            Self::Command(model) => &model.command[0],
        }
    }

    /// Whether it is known to cost nothing. What a command spends shows only afterwards.
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Model { client, .. } if client.price.is_free())
    }
}
