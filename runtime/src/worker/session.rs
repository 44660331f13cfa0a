//! Opens an MCP session, and receives the server's notifications.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rmcp::model::{
    ClientConfig, Implementation, ProgressNotificationParam, ProgressToken, ProtocolVersion,
    SubscriptionFilter,
};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::{ClientHandler, ClientLifecycleMode, ClientServiceExt, Peer, RoleClient};
use tokio::sync::{Notify, mpsc};

use super::lock;

pub type Session = RunningService<RoleClient, Relay>;

#[derive(Clone, Copy, PartialEq)]
pub enum Greeting {
    /// It comes first, since an older server may end, or say nothing, at any other message.
    Initialize,
    /// For a server that speaks only the protocol of 2026-07-28 or later.
    Discover,
}

/// Whether the server answered a greeting with an error.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ClientInitializeError::JsonRpcError(_)))
}

pub fn is_hangup(error: &anyhow::Error) -> bool {
    use ClientInitializeError::{ConnectionClosed, TransportError};
    matches!(error.downcast_ref(), Some(ConnectionClosed(_) | TransportError { .. }))
}

pub async fn open<E, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    greeting: Greeting,
    patience: Duration,
) -> Result<Session>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let lifecycle = match greeting {
        Greeting::Initialize => ClientLifecycleMode::Initialize,
        Greeting::Discover => {
            ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] }
        }
    };
    let opening = Relay::default().serve_with_lifecycle(transport, lifecycle);
    let session = tokio::time::timeout(patience, opening)
        .await
        .map_err(|_| anyhow!("it did not answer `initialize` in {} s", patience.as_secs()))?
        .context("it did not complete MCP's handshake")?;
    if greeting == Greeting::Discover {
        tokio::spawn(hear_of_changes(
            session.peer().clone(),
            session.service().list_changed.clone(),
        ));
    }
    Ok(session)
}

/// Such a server tells only those who ask.
async fn hear_of_changes(peer: Peer<RoleClient>, list_changed: Arc<AtomicBool>) {
    let lists = SubscriptionFilter::builder().tools_list_changed();
    let lists = lists.resources_list_changed().prompts_list_changed().build();
    let Ok(mut changes) = peer.listen(lists).await else { return };
    while let Ok(Some(_)) = changes.next().await {
        list_changed.store(true, Ordering::Relaxed);
    }
}

/// Those who follow one call.
pub struct Listener {
    pub caller: Option<mpsc::Sender<ProgressNotificationParam>>,
    pub sign_of_life: Arc<Notify>,
}

#[derive(Default)]
pub struct Relay {
    pub progress: Mutex<HashMap<ProgressToken, Listener>>,
    pub list_changed: Arc<AtomicBool>,
}

type Notified = NotificationContext<RoleClient>;

impl ClientHandler for Relay {
    fn get_info(&self) -> ClientConfig {
        let identity = Implementation::new("toolmend", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(Default::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(&self, update: ProgressNotificationParam, _: Notified) {
        if let Some(listener) = lock(&self.progress).get(&update.progress_token) {
            listener.sign_of_life.notify_one();
            // A slow caller skips updates.
            if let Some(caller) = &listener.caller {
                let _ = caller.try_send(update);
            }
        }
    }

    async fn on_tool_list_changed(&self, _: Notified) {
        self.list_changed.store(true, Ordering::Relaxed);
    }

    async fn on_resource_list_changed(&self, _: Notified) {
        self.list_changed.store(true, Ordering::Relaxed);
    }

    async fn on_prompt_list_changed(&self, _: Notified) {
        self.list_changed.store(true, Ordering::Relaxed);
    }
}
