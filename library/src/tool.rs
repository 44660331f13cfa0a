use std::pin::Pin;
use std::sync::Arc;

use rmcp::model::{JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Answer, Failure, Result, context};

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

pub(crate) type Running = Pin<Box<dyn Future<Output = Result<Answer>> + Send>>;

/// A tool's listing and its code.
pub struct Tool {
    pub(crate) listing: rmcp::model::Tool,
    pub(crate) run: Box<dyn Fn(JsonObject) -> Result<Running> + Send + Sync>,
}

impl Tool {
    /// A tool from a plain function. Each call gets a thread, so a slow one delays no other.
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
        Self::asynchronous(name, description, effect, move |arguments| {
            on_thread(Box::new(move || function(arguments).map(Into::into)))
        })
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
        let run = move |arguments: JsonObject| -> Result<Running> {
            let parsed = serde_path_to_error::deserialize(Value::Object(arguments));
            let running = function(parsed.map_err(|error| wrong_arguments(name, &error))?);
            Ok(Box::pin(async { running.await.map(Into::into) }))
        };
        let settings = SchemaSettings::draft07().with(|rules| rules.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<A>();
        Self { listing: listing(name, description, effect, schema.to_value()), run: Box::new(run) }
    }
}

// Not generic, so that the runtime's machinery is compiled once and packs rebuild quickly.
fn on_thread(work: Box<dyn FnOnce() -> Result<Answer> + Send>) -> Running {
    Box::pin(context::blocking(work))
}

fn wrong_arguments(tool: &str, error: &serde_path_to_error::Error<serde_json::Error>) -> Failure {
    let problem = error.inner();
    Failure::bad_input(match error.path().iter().next() {
        Some(_) => format!("{tool} cannot use its argument `{}`: {problem}.", error.path()),
        None => format!("{tool} cannot use its arguments: {problem}."),
    })
}

fn listing(
    name: &'static str,
    description: &'static str,
    effect: Effect,
    schema: Value,
) -> rmcp::model::Tool {
    let Value::Object(mut schema) = schema else { unreachable!("a struct's schema is an object") };
    schema.shift_remove("$schema");
    schema.shift_remove("title");
    schema.entry("properties").or_insert_with(|| JsonObject::new().into());
    let hints = ToolAnnotations::new()
        .read_only(effect != Effect::Writes)
        .destructive(effect == Effect::Writes)
        .idempotent(effect == Effect::Pure)
        .open_world(matches!(effect, Effect::Fetches | Effect::Writes));
    rmcp::model::Tool::new(name, description, Arc::new(schema)).annotate(hints)
}
