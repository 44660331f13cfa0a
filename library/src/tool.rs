use std::pin::Pin;
use std::sync::Arc;

use library_wire::Object;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Answer, Failure, Result};

/// What calling a tool does to the world. Hosts base their permission prompts on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Changes nothing and gives the same answer again. The gate replays such calls.
    Pure,
    /// Changes nothing and stays on this machine, but its answer varies: a clock, dice.
    Reads,
    /// Changes nothing, and asks an outside service.
    Fetches,
    /// May change something.
    Writes,
}

/// Implemented by `#[tool]`.
pub trait Define {
    fn tool() -> Tool;
}

type Running = Pin<Box<dyn Future<Output = Result<Answer>> + Send>>;

#[derive(Clone)]
pub(crate) enum Code {
    Plain(Arc<dyn Fn(Object) -> Result<Answer> + Send + Sync>),
    Async(Arc<dyn Fn(Object) -> Result<Running> + Send + Sync>),
}

/// A tool's listing and its code.
pub struct Tool {
    pub(crate) name: &'static str,
    pub(crate) listing: Value,
    pub(crate) code: Code,
}

impl Tool {
    /// A tool from a plain function. A slow call keeps its thread, and others go on beside it.
    pub fn blocking<A, R>(
        name: &'static str,
        description: &'static str,
        effect: Effect,
        function: fn(A) -> Result<R>,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        R: Into<Answer> + 'static,
    {
        let run = move |arguments| function(parse(name, arguments)?).map(Into::into);
        Self::new(name, description, effect, schema_of::<A>(), Code::Plain(Arc::new(run)))
    }

    /// A tool from an `async` function. Cancelling the call drops its future.
    pub fn asynchronous<A, R, F>(
        name: &'static str,
        description: &'static str,
        effect: Effect,
        function: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Into<Answer>,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let run = move |arguments| -> Result<Running> {
            let running = function(parse(name, arguments)?);
            Ok(Box::pin(async { running.await.map(Into::into) }))
        };
        Self::new(name, description, effect, schema_of::<A>(), Code::Async(Arc::new(run)))
    }

    // Not generic, so that packs rebuild quickly.
    fn new(name: &'static str, about: &str, effect: Effect, schema: Value, code: Code) -> Self {
        let Value::Object(mut schema) = schema else {
            unreachable!("a struct's schema is an object")
        };
        schema.shift_remove("$schema");
        schema.shift_remove("title");
        schema.entry("properties").or_insert_with(|| Object::new().into());
        let hints = json!({
            "readOnlyHint": effect != Effect::Writes,
            "destructiveHint": effect == Effect::Writes,
            "idempotentHint": effect == Effect::Pure,
            "openWorldHint": matches!(effect, Effect::Fetches | Effect::Writes),
        });
        let listing = json!({"name": name, "description": about, "inputSchema": schema, "annotations": hints});
        Self { name, listing, code }
    }
}

fn schema_of<A: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|rules| rules.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<A>().to_value()
}

fn parse<A: DeserializeOwned>(tool: &str, arguments: Object) -> Result<A> {
    let parsed = serde_path_to_error::deserialize(Value::Object(arguments));
    parsed.map_err(|error| wrong_arguments(tool, &error))
}

fn wrong_arguments(tool: &str, error: &serde_path_to_error::Error<serde_json::Error>) -> Failure {
    let problem = error.inner();
    Failure::bad_input(match error.path().iter().next() {
        Some(_) => format!("{tool} cannot use its argument `{}`: {problem}.", error.path()),
        None => format!("{tool} cannot use its arguments: {problem}."),
    })
}
