use std::collections::HashMap;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use library_wire::{Context, Pending, Server};
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, GetPromptRequestParams, GetPromptResult, Implementation,
    Prompt, PromptArgument, PromptMessage, ReadResourceResult, Resource, ResourceContents, Role,
};
use serde_json::Value;

use crate::context::{self, Call, Overrides};
use crate::{Failure, Result, Tool};

/// A prompt's arguments, by name.
pub type PromptArguments = HashMap<String, String>;

type ReadResource = fn() -> Result<String>;
type WritePrompt = fn(&PromptArguments) -> Result<String>;

/// Related tools, served as one MCP server. Build it with [`pack!`](crate::pack!).
pub struct Pack {
    identity: Implementation,
    tools: Vec<Tool>,
    resources: Vec<(Resource, ReadResource)>,
    prompts: Vec<(Prompt, WritePrompt)>,
    overrides: Arc<Overrides>,
}

impl Pack {
    pub fn new(name: &str, version: &str, tools: Vec<Tool>) -> Self {
        let identity = Implementation::new(name, version);
        Self {
            identity,
            tools,
            resources: Vec::new(),
            prompts: Vec::new(),
            overrides: Arc::default(),
        }
    }

    /// Offers a text resource, read anew on each request.
    pub fn with_resource(
        mut self,
        uri: &str,
        name: &str,
        description: &str,
        read: ReadResource,
    ) -> Self {
        self.resources.push((Resource::new(uri, name).with_description(description), read));
        self
    }

    /// Offers a prompt of one user message. `write` is called only with all of `arguments`.
    pub fn with_prompt(
        mut self,
        name: &str,
        description: &str,
        arguments: &[&str],
        write: WritePrompt,
    ) -> Self {
        let arguments = arguments.iter().map(|name| PromptArgument::new(*name).with_required(true));
        self.prompts.push((Prompt::new(name, Some(description), Some(arguments.collect())), write));
        self
    }

    /// For a pack whose sessions outlast its process: what a fix means for those that are open.
    /// toolmend tells it to whoever waits for the fix.
    pub fn with_swap_note(self, note: &str) -> Self {
        self.with_meta("toolmend/swap_note", note.into())
    }

    /// For a pack that is of no use until one of these variables or options is set. Until then,
    /// toolmend lists its tools in brief.
    pub fn needing_one_of(self, settings: &[&str]) -> Self {
        self.with_meta("toolmend/needs", settings.into())
    }

    fn with_meta(mut self, key: &str, value: Value) -> Self {
        for tool in &mut self.tools {
            tool.listing.meta.get_or_insert_default().insert(key.to_owned(), value.clone());
        }
        self
    }

    /// Sets what [`context::env`] answers. An empty value hides a variable.
    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.overrides).insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn with_options(self, options: Value) -> Self {
        self.with_env("TOOLMEND_OPTIONS", &options.to_string())
    }

    pub fn with_workspace(self, folder: &Path) -> Self {
        self.with_env("TOOLMEND_WORKSPACE", &folder.to_string_lossy())
    }

    /// Speaks MCP on standard input and output until the input ends.
    pub fn serve(self) -> ExitCode {
        match library_wire::serve_stdio(Box::new(Served(self))) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("This program speaks MCP on stdio, and the session failed: {error}");
                ExitCode::FAILURE
            }
        }
    }
}

pub(crate) struct Served(pub(crate) Pack);

impl Served {
    /// Runs work in a task of its own, so that a panic costs this request alone. A failure
    /// comes with the HTTP exchanges that led to it.
    async fn run<T: Send + 'static>(
        &self,
        request: Context,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T, (Failure, Vec<Value>)> {
        let cancellation = request.ct.clone();
        let call = Call::new(self.0.overrides.clone(), request);
        let mut task = tokio::spawn(call.clone().scope(work));
        let outcome = match cancellation.run_until_cancelled(&mut task).await {
            Some(finished) => finished.unwrap_or_else(|_| Err(call.take_panic())),
            None => {
                task.abort();
                Err(Failure::bad_input("The call was cancelled."))
            }
        };
        outcome.map_err(|failure| (failure, call.take_exchanges()))
    }

    async fn text(
        &self,
        request: Context,
        make: impl FnOnce() -> Result<String> + Send + 'static,
    ) -> Result<String, ErrorData> {
        let made = self.run(request, context::blocking(make)).await;
        made.map_err(|(failure, _)| ErrorData::internal_error(failure.to_string(), None))
    }
}

fn invalid(problem: String) -> ErrorData {
    ErrorData::invalid_params(problem, None)
}

impl Server for Served {
    fn identity(&self) -> Implementation {
        self.0.identity.clone()
    }

    fn tools(&self) -> Vec<rmcp::model::Tool> {
        self.0.tools.iter().map(|tool| tool.listing.clone()).collect()
    }

    fn resources(&self) -> Vec<Resource> {
        self.0.resources.iter().map(|(resource, _)| resource.clone()).collect()
    }

    fn prompts(&self) -> Vec<Prompt> {
        self.0.prompts.iter().map(|(prompt, _)| prompt.clone()).collect()
    }

    fn call(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Pending<'_, CallToolResult> {
        Box::pin(async move {
            let tool = self.0.tools.iter().find(|tool| tool.listing.name == request.name);
            let tool = tool.ok_or_else(|| {
                invalid(format!("There is no tool named `{}` in this pack.", request.name))
            })?;
            let outcome = match (tool.run)(request.arguments.unwrap_or_default()) {
                Ok(running) => self.run(context, running).await,
                Err(failure) => Err((failure, Vec::new())),
            };
            Ok(match outcome {
                Ok(answer) => CallToolResult::success(answer.content),
                Err((failure, exchanges)) => failure.into_result(exchanges),
            })
        })
    }

    fn read(&self, uri: String, context: Context) -> Pending<'_, ReadResourceResult> {
        Box::pin(async move {
            let found = self.0.resources.iter().find(|(resource, _)| resource.uri == uri);
            let unknown =
                || ErrorData::resource_not_found(format!("There is no resource {uri}."), None);
            let text = self.text(context, found.ok_or_else(unknown)?.1).await?;
            Ok(ReadResourceResult::new(vec![ResourceContents::text(text, uri)]))
        })
    }

    fn prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Pending<'_, GetPromptResult> {
        Box::pin(async move {
            let found = self.0.prompts.iter().find(|(prompt, _)| prompt.name == request.name);
            let &(ref prompt, write) = found
                .ok_or_else(|| invalid(format!("There is no prompt named `{}`.", request.name)))?;
            let as_text = |(name, value): (String, Value)| {
                (name, value.as_str().map_or(value.to_string(), str::to_owned))
            };
            let given: PromptArguments =
                request.arguments.into_iter().flatten().map(as_text).collect();
            if let Some(missing) =
                prompt.arguments.iter().flatten().find(|wanted| !given.contains_key(&wanted.name))
            {
                return Err(invalid(format!("The prompt needs the argument `{}`.", missing.name)));
            }
            let text = self.text(context, move || write(&given)).await?;
            Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
        })
    }
}
