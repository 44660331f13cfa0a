//! rmcp's sessions behind an interface with no type parameters.
//!
//! Instantiating them takes most of a minute. In a crate of their own that happens once, and
//! not again for each fix to `library`.

mod shortcut;

use std::error::Error;
use std::pin::Pin;

use rmcp::model::*;
use rmcp::service::{RequestContext, RunningService};
use rmcp::{ErrorData, RoleClient, RoleServer, ServerHandler, ServiceError, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;

use self::shortcut::Shortcut;

pub type Context = RequestContext<RoleServer>;
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, ErrorData>> + Send + 'a>>;

/// What a pack offers.
pub trait Server: Send + Sync {
    fn identity(&self) -> Implementation;
    fn tools(&self) -> Vec<Tool>;
    fn resources(&self) -> Vec<Resource>;
    fn prompts(&self) -> Vec<Prompt>;
    fn call(&self, request: CallToolRequestParams, context: Context)
    -> Pending<'_, CallToolResult>;
    fn read(&self, uri: String, context: Context) -> Pending<'_, ReadResourceResult>;
    fn prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Pending<'_, GetPromptResult>;
}

/// Speaks MCP on standard input and output until the input ends.
pub fn serve_stdio(server: Box<dyn Server>) -> Result<(), Box<dyn Error + Send + Sync>> {
    let runtime = runtime();
    let served = runtime.block_on(async {
        let (input, output) = rmcp::transport::io::stdio_pipes();
        serve(server, Box::new(input), Box::new(output)).await
    });
    // A tool stuck on its thread must not keep the process alive.
    runtime.shutdown_background();
    served
}

async fn serve(
    server: Box<dyn Server>,
    input: Box<dyn AsyncRead + Send + Unpin>,
    output: Box<dyn AsyncWrite + Send + Unpin>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    Handler(server).serve(Shortcut::new(input, output)).await?.waiting().await?;
    Ok(())
}

fn runtime() -> Runtime {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("the system lets a process start an event loop")
}

/// A client in session with a server, in memory. Its methods block.
pub struct Client {
    session: RunningService<RoleClient, ()>,
    runtime: Runtime,
}

impl Client {
    pub fn connect(server: Box<dyn Server>) -> Self {
        let runtime = runtime();
        let (near, far) = tokio::io::duplex(1 << 16);
        let (input, output) = tokio::io::split(far);
        runtime.spawn(serve(server, Box::new(input), Box::new(output)));
        let session = runtime.block_on(().serve(near)).expect("the pack answers `initialize`");
        Self { session, runtime }
    }

    pub fn request(&self, request: ClientRequest) -> Result<ServerResult, ServiceError> {
        self.runtime.block_on(self.session.send_request(request))
    }
}

struct Handler(Box<dyn Server>);

type Page = Option<PaginatedRequestParams>;

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut offers = ServerCapabilities::builder().enable_tools().build();
        offers.resources = (!self.0.resources().is_empty()).then(Default::default);
        offers.prompts = (!self.0.prompts().is_empty()).then(Default::default);
        ServerConfig::new(offers).with_server_info(self.0.identity())
    }

    async fn list_tools(&self, _: Page, _: Context) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.tools()))
    }

    async fn list_resources(&self, _: Page, _: Context) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(self.0.resources()))
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(self.0.prompts()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        self.0.call(request, context).await.map(Into::into)
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        self.0.read(request.uri, context).await.map(Into::into)
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        self.0.prompt(request, context).await.map(Into::into)
    }
}
