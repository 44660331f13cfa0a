use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use crate::context::{Call, Overrides};
use crate::{Failure, Tool};

/// Related tools, served as one MCP server. Build it with [`pack!`](crate::pack!).
pub struct Pack {
    identity: Implementation,
    tools: Vec<Tool>,
    overrides: Arc<Overrides>,
}

impl Pack {
    pub fn new(name: &str, version: &str, tools: Vec<Tool>) -> Self {
        Self { identity: Implementation::new(name, version), tools, overrides: Arc::default() }
    }

    /// Sets what [`context::env`](crate::context::env) answers. An empty value hides a variable.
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
        let runtime = runtime();
        let served: Result<_, Box<dyn std::error::Error>> = runtime.block_on(async {
            let session = Handler(self).serve(rmcp::transport::io::stdio_pipes()).await?;
            Ok(session.waiting().await?)
        });
        // A tool stuck on its thread must not keep the process alive.
        runtime.shutdown_background();
        match served {
            Ok(_) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("This program speaks MCP on stdio, and the session failed: {error}");
                ExitCode::FAILURE
            }
        }
    }
}

pub(crate) fn runtime() -> tokio::runtime::Runtime {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("the system lets a process start an event loop")
}

pub(crate) struct Handler(pub(crate) Pack);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(self.0.identity.clone())
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listings = self.0.tools.iter().map(|tool| tool.listing.clone());
        Ok(ListToolsResult::with_all_items(listings.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.0.tools.iter().find(|tool| tool.listing.name == request.name) else {
            let problem = format!("There is no tool named `{}` in this pack.", request.name);
            return Err(ErrorData::invalid_params(problem, None));
        };
        let running = match (tool.run)(request.arguments.unwrap_or_default()) {
            Ok(running) => running,
            Err(failure) => return Ok(failure.into_result(Vec::new()).into()),
        };
        let cancellation = context.ct.clone();
        let call = Call::new(self.0.overrides.clone(), context);
        // Its own task, so that a panic costs this call alone.
        let mut task = tokio::spawn(call.clone().scope(running));
        let outcome = match cancellation.run_until_cancelled(&mut task).await {
            Some(finished) => finished.unwrap_or_else(|_| Err(call.take_panic())),
            None => {
                task.abort();
                Err(Failure::bad_input("The call was cancelled."))
            }
        };
        Ok(match outcome {
            Ok(answer) => CallToolResult::success(answer.content).into(),
            Err(failure) => failure.into_result(call.take_exchanges()).into(),
        })
    }
}
