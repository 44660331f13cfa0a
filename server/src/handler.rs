//! The gateway as rmcp sees it: one handler for each connection.

use std::sync::Arc;

use rmcp::model::*;
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceError};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::catalog::{Catalog, Source};
use crate::gateway::Gateway;

const INSTRUCTIONS: &str = "This toolbox repairs itself. If a tool crashes or gives a wrong answer, \
    report the call with `feedback` (action \"create\"), use action \"wait\", and call the tool again. \
    `find_tools` finds more tools than are listed.";

type Context = RequestContext<RoleServer>;

pub struct Handler {
    gateway: Arc<Gateway>,
    closed: CancellationToken,
    _close_on_drop: DropGuard,
}

impl Handler {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        let closed = CancellationToken::new();
        Self { gateway, _close_on_drop: closed.clone().drop_guard(), closed }
    }

    /// Asks a pack or a mounted server, within the deadline of a call.
    async fn ask<T>(
        &self,
        source: &Source,
        request: impl AsyncFnOnce(&rmcp::Peer<rmcp::RoleClient>) -> Result<T, ServiceError>,
    ) -> Result<T, ErrorData> {
        let failed = |why: String| {
            ErrorData::internal_error(format!("{} failed: {why}", source.name()), None)
        };
        let (worker, _) = self
            .gateway
            .sources()
            .worker(source)
            .await
            .map_err(|error| failed(format!("{error:#}")))?;
        match tokio::time::timeout(self.gateway.deadline(source), request(worker.peer())).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(ServiceError::McpError(error))) => Err(error),
            Ok(Err(error)) => Err(failed(error.to_string())),
            Err(_) => Err(failed("it gave no answer in time".into())),
        }
    }
}

/// Yields a notification for each list that changes.
struct Changes {
    updates: watch::Receiver<Arc<Catalog>>,
    told: Arc<Catalog>,
}

impl Changes {
    fn of(gateway: &Gateway) -> Self {
        Self { updates: gateway.sources().subscribe(), told: gateway.sources().catalog() }
    }

    async fn next(&mut self) -> Option<Vec<ServerNotification>> {
        self.updates.changed().await.ok()?;
        let now = self.updates.borrow_and_update().clone();
        let before = std::mem::replace(&mut self.told, now.clone());
        let resources_changed =
            (&before.resources, &before.templates) != (&now.resources, &now.templates);
        let changes = [
            (!before.has_same_tools(&now), ToolListChangedNotification::default().into()),
            (resources_changed, ResourceListChangedNotification::default().into()),
            (before.prompts != now.prompts, PromptListChangedNotification::default().into()),
        ];
        Some(
            changes
                .into_iter()
                .filter_map(|(changed, notification)| changed.then_some(notification))
                .collect(),
        )
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_prompts()
            .enable_prompts_list_changed();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("toolmend", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                INSTRUCTIONS.to_owned() + &self.gateway.sources().catalog().instructions,
            )
    }

    // A host reads the instructions only once, so these two wait like a list request.
    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        self.gateway.sources().full_catalog().await;
        context.peer.set_peer_info(request.clone());
        self.negotiate_initialize(&request)
    }

    async fn discover(&self, _: Context) -> Result<DiscoverResult, ErrorData> {
        self.gateway.sources().full_catalog().await;
        let versions = self.supported_protocol_versions().into_owned();
        Ok(DiscoverResult::from_server_info(versions, self.get_info()))
    }

    /// Before 2026-07-28, a session hears of changes unasked.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = Changes::of(&self.gateway);
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            while let Some(notifications) = changes.next().await {
                for notification in notifications {
                    let _ = context.peer.send_notification(notification).await;
                }
            }
        }));
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = Changes::of(&self.gateway);
        while let Some(Some(notifications)) =
            context.request_context().ct.run_until_cancelled(changes.next()).await
        {
            for notification in notifications {
                // The sink refuses what this client did not ask for.
                let _ = context.sink().send(notification).await;
            }
        }
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.gateway.sources().full_catalog().await.listed()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        tracing::trace!("a call goes through rmcp's session");
        let (name, arguments) = (request.name, request.arguments.unwrap_or_default());
        let (token, peer) = (context.meta.get_progress_token(), &context.peer);
        let tell = |update| peer.notify_progress(update);
        self.gateway.call_and_tell(&name, arguments, context.ct, token, tell).await.map(Into::into)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        let catalog = self.gateway.sources().full_catalog().await;
        Ok(ListResourcesResult::with_all_items(
            catalog.resources.iter().map(|found| found.1.clone()).collect(),
        ))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let catalog = self.gateway.sources().full_catalog().await;
        Ok(ListResourceTemplatesResult::with_all_items(
            catalog.templates.iter().map(|found| found.1.clone()).collect(),
        ))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let uri = request.uri;
        let mut answer =
            Err(ErrorData::resource_not_found(format!("There is no resource {uri}."), None));
        for source in self.gateway.sources().full_catalog().await.sources_of(&uri) {
            let request = ReadResourceRequestParams::new(uri.clone());
            answer = self.ask(&source, async move |peer| peer.read_resource(request).await).await;
            if answer.is_ok() {
                break;
            }
        }
        answer.map(Into::into)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        let catalog = self.gateway.sources().full_catalog().await;
        Ok(ListPromptsResult::with_all_items(
            catalog.prompts.iter().map(|found| found.2.clone()).collect(),
        ))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let catalog = self.gateway.sources().full_catalog().await;
        let found = catalog.prompts.iter().find(|found| found.2.name == request.name);
        let unknown = || {
            ErrorData::invalid_params(format!("There is no prompt named `{}`.", request.name), None)
        };
        let (source, own_name, _) = found.ok_or_else(unknown)?;
        let mut forwarded = GetPromptRequestParams::new(own_name.clone());
        forwarded.arguments = request.arguments;
        self.ask(source, async move |peer| peer.get_prompt(forwarded).await).await.map(Into::into)
    }
}
