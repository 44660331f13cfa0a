//! The setting `confirm`, which is a word or `false`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Confirm {
    Nowhere,
    Offline,
    Network,
}

const CHOICES: [Confirm; 3] = [Confirm::Offline, Confirm::Network, Confirm::Nowhere];

impl From<Confirm> for Value {
    fn from(confirm: Confirm) -> Self {
        match confirm {
            Confirm::Nowhere => json!(false),
            Confirm::Offline => json!("offline"),
            Confirm::Network => json!("network"),
        }
    }
}

impl TryFrom<Value> for Confirm {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, Self::Error> {
        let found = CHOICES.into_iter().find(|choice| Value::from(*choice) == given);
        found.ok_or(r#"expected "offline", "network" or false"#)
    }
}

impl JsonSchema for Confirm {
    fn schema_name() -> Cow<'static, str> {
        "Confirm".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": CHOICES})
    }
}
