use std::collections::HashMap;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::context::Overrides;
use crate::served::Served;
use crate::{Result, Tool};

/// A prompt's arguments, by name.
pub type PromptArguments = HashMap<String, String>;

type ReadResource = fn() -> Result<String>;
type WritePrompt = fn(&PromptArguments) -> Result<String>;

/// Related tools, served as one MCP server. Build it with [`pack!`](crate::pack!).
pub struct Pack {
    pub(crate) identity: Value,
    pub(crate) tools: Vec<Tool>,
    /// Each with its listing.
    pub(crate) resources: Vec<(Value, ReadResource)>,
    pub(crate) prompts: Vec<(Value, WritePrompt)>,
    pub(crate) overrides: Arc<Overrides>,
}

impl Pack {
    pub fn new(name: &str, version: &str, tools: Vec<Tool>) -> Self {
        Self {
            identity: json!({"name": name, "version": version}),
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
        self.resources.push((json!({"uri": uri, "name": name, "description": description}), read));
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
        let arguments =
            Value::from_iter(arguments.iter().map(|name| json!({"name": name, "required": true})));
        let listing = json!({"name": name, "description": description, "arguments": arguments});
        self.prompts.push((listing, write));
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
            tool.listing["_meta"][key] = value.clone();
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
