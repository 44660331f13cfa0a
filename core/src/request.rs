//! What a fix needs but cannot give itself.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// What the settings let a confined program reach.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub network: bool,
    pub sockets: bool,
    pub env: Vec<String>,
}

impl Grants {
    /// Those of these that `present` lacks.
    pub fn beyond(&self, present: &Self) -> Self {
        let more = |asked: &[String], had: &[String]| {
            asked.iter().filter(|grant| !had.contains(grant)).cloned().collect()
        };
        Self {
            read: more(&self.read, &present.read),
            write: more(&self.write, &present.write),
            env: more(&self.env, &present.env),
            network: self.network && !present.network,
            sockets: self.sockets && !present.sockets,
        }
    }

    pub fn has_paths(&self) -> bool {
        !(self.read.is_empty() && self.write.is_empty())
    }

    /// As JSON, without what is not granted.
    pub fn brief(&self) -> Value {
        let mut fields = json!(self);
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| *value != false && *value != json!([]));
        }
        fields
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Version requirements in the language's registry, by package.
    pub dependencies: BTreeMap<String, String>,
    /// By pack.
    pub grants: BTreeMap<String, Grants>,
}

impl Request {
    /// From `NAME@VERSION` entries, and grants by pack.
    pub fn parse(dependencies: &[String], grants: Map<String, Value>) -> Result<Self> {
        let mut request =
            Self { grants: serde_json::from_value(grants.into())?, ..Self::default() };
        request.grants.retain(|_, grants| *grants != Grants::default());
        for entry in dependencies {
            let plain = |text: &str| {
                !text.is_empty()
                    && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            };
            let parts =
                entry.split_once('@').filter(|(name, version)| plain(name) && plain(version));
            let (name, version) = parts
                .with_context(|| format!("write {entry:?} as NAME@VERSION, such as itoa@1"))?;
            request.dependencies.insert(name.to_owned(), version.to_owned());
        }
        Ok(request)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
