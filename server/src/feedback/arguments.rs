//! What the `feedback` tool is called with.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::Value;
use toolmend_core::case::{After, Case, Content, EarlierCall};
use toolmend_core::{ItemId, Status};

const MAX_TITLE_CHARS: usize = 500;
pub(super) const MAX_TEXT_BYTES: usize = 100_000;

/// The tool's arguments. `toolmend report` fills them too.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub action: String,
    pub id: Option<String>,
    pub title: String,
    pub description: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub context: String,
    pub call_id: Option<String>,
    pub tool: Option<String>,
    pub arguments: Option<JsonObject>,
    pub expected: Option<Value>,
    pub expected_fields: Option<JsonObject>,
    pub contains: Vec<String>,
    pub error: bool,
    pub not_contains: Vec<String>,
    pub structured: Option<JsonObject>,
    pub types: Vec<String>,
    pub files: BTreeMap<String, Content>,
    pub setup: Vec<String>,
    pub calls: Vec<EarlierCall>,
    pub after: Option<JsonObject>,
    pub pack: Option<String>,
    /// Only from [`Self::with_case`].
    pub http: Vec<Value>,
    pub status: Option<String>,
    pub resolution_notes: Option<String>,
    pub limit: Option<i64>,
    pub timeout: Option<f64>,
}

impl Arguments {
    /// These with the fields of a case, as a line of `cases/` has them.
    pub fn with_case(self, mut fields: JsonObject) -> Result<Self> {
        let own = [
            ("tool", self.tool.clone().map(Value::from)),
            ("arguments", self.arguments.clone().map(Value::from)),
            ("expected", self.expected_fields.clone().map(Value::from).or(self.expected.clone())),
            ("contains", (!self.contains.is_empty()).then(|| self.contains.clone().into())),
            ("error", self.error.then_some(true.into())),
        ];
        for (name, value) in own.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            ensure!(fields.insert(name.into(), value).is_none(), "`{name}` is given twice");
        }
        // A case's reader refuses a misspelt field, which the tool's schema does for an agent.
        let mut whole = fields.clone();
        whole.entry("tool").or_insert("".into());
        serde_path_to_error::deserialize::<_, Case>(Value::Object(whole))?;
        let Self { title, description, kind, context, call_id, .. } = self;
        let case = serde_path_to_error::deserialize(Value::Object(fields))?;
        Ok(Self { title, description, kind, context, call_id, ..case })
    }

    /// The world and the right answer, with no call yet. What a host fills in for nothing is gone.
    pub(super) fn case(&self) -> Result<Case> {
        let filled = |fields: &Option<JsonObject>| {
            fields.clone().filter(|fields| !fields.is_empty()).map(Value::Object)
        };
        let texts = |all: &[String]| -> Vec<String> {
            all.iter().filter(|text| !text.is_empty()).cloned().collect()
        };
        let after = self.after.clone().filter(|fields| fields.values().any(|value| value != ""));
        let after = after.map(|fields| After::deserialize(Value::Object(fields))).transpose();
        let case = Case {
            expected: filled(&self.expected_fields),
            contains: self.contains.clone(),
            error: self.error,
            http: self.http.clone(),
            files: self.files.clone(),
            setup: texts(&self.setup),
            calls: self.calls.iter().filter(|call| !call.tool.is_empty()).cloned().collect(),
            not_contains: texts(&self.not_contains),
            structured: filled(&self.structured),
            types: texts(&self.types),
            after: after.context("`after` takes `shell` and `expected`")?,
            ..Case::default()
        };
        // An empty `expected` is a real answer only where nothing suggests a host's filler.
        let may_be_empty =
            !case.states_answer() && given(&self.tool).is_some() && given(&self.call_id).is_none();
        let whole = self.expected.clone().filter(|expected| may_be_empty || expected != "");
        Ok(Case { expected: case.expected.or(whole), ..case })
    }

    pub(super) fn id(&self) -> Result<ItemId> {
        Ok(given(&self.id)
            .with_context(|| format!("`{}` needs an `id`, such as FB-007", self.action))?
            .parse()?)
    }

    pub(super) fn status(&self) -> Result<Option<Status>> {
        Ok(given(&self.status).map(str::parse).transpose()?)
    }

    pub(super) fn check_sizes(&self) -> Result<()> {
        ensure!(
            self.title.chars().count() <= MAX_TITLE_CHARS,
            "the title is over {MAX_TITLE_CHARS} characters. Put the detail in `description`"
        );
        let longest = [&self.description, &self.context]
            .into_iter()
            .chain(&self.resolution_notes)
            .map(String::len)
            .max();
        ensure!(
            longest <= Some(MAX_TEXT_BYTES),
            "a text is over the limit of {MAX_TEXT_BYTES} bytes. Shorten it"
        );
        Ok(())
    }
}

/// Hosts send "" for an argument that they mean to leave out.
pub(super) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
