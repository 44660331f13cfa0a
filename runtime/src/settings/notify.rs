//! The settings of notifications.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolmend_core::Receiver;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    /// A program and its arguments. It gets each event as one JSON object on standard input.
    pub command: Vec<String>,
    /// A webhook, to which each event is posted as JSON. `${NAME}` is expanded.
    pub url: Option<String>,
}

impl Notify {
    pub fn has(&self, receiver: Receiver) -> bool {
        match receiver {
            Receiver::Command => !self.command.is_empty(),
            Receiver::Url => self.url.as_ref().is_some_and(|url| !url.is_empty()),
        }
    }
}
