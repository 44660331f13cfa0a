//! What lasts between calls: a connection, the shell on it, and a transfer.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use library::Result;
use tokio::time::Instant;

use super::connection::Connection;
use super::rsync::Transfer;
use super::shell::Shell;
use crate::protocol::{CALL_LIMIT, Order, Summary};
use crate::servers::Server;

pub struct Session {
    /// Held by the call that is using the shell, so that calls made together run in turn.
    pub shell_turn: tokio::sync::Mutex<()>,
    /// The same for transfers.
    pub transfer_turn: tokio::sync::Mutex<()>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    state: Mutex<State>,
}

pub struct State {
    pub shell: Option<Arc<Shell>>,
    /// Kept until its result has been reported.
    pub transfer: Option<Arc<Transfer>>,
    server: String,
    name: String,
    last_call: Instant,
    idle_limit: Duration,
}

impl Session {
    pub fn new() -> Self {
        let state = State {
            shell: None,
            transfer: None,
            server: String::new(),
            name: String::new(),
            last_call: Instant::now(),
            idle_limit: CALL_LIMIT,
        };
        Self {
            shell_turn: Default::default(),
            transfer_turn: Default::default(),
            connection: Default::default(),
            state: Mutex::new(state),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn shell(&self) -> Option<Arc<Shell>> {
        self.state().shell.clone()
    }

    pub fn transfer(&self) -> Option<Arc<Transfer>> {
        self.state().transfer.clone()
    }

    pub fn note_use(&self, order: &Order) {
        let mut state = self.state();
        state.server.clone_from(&order.server.alias);
        state.name.clone_from(&order.name);
        state.last_call = Instant::now();
        state.idle_limit = order.idle_limit;
    }

    /// Whether the idle time has passed with no call, no output and no transfer under way.
    pub fn is_forgotten(&self) -> bool {
        let state = self.state();
        let last_output = state.shell.as_ref().map(|shell| shell.look().last_activity);
        let last_use = last_output.map_or(state.last_call, |last| last.max(state.last_call));
        let copying = state.transfer.as_ref().is_some_and(|transfer| transfer.is_running());
        !copying && last_use.elapsed() >= state.idle_limit
    }

    pub fn summary(&self) -> Summary {
        let State { server, name, shell, .. } = &*self.state();
        let state = shell.as_ref().map_or("not open".to_owned(), |shell| shell.describe());
        Summary { server: server.clone(), name: name.clone(), state }
    }

    /// A connection that has just been seen to work.
    pub async fn connection(&self, server: &Server) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = &*current {
            if connection.server == *server && connection.answers().await {
                return Ok(connection.clone());
            }
            connection.close().await;
        }
        *current = None;
        Ok(current.insert(Arc::new(Connection::open(server).await?)).clone())
    }

    pub async fn close(&self) {
        if let Some(transfer) = self.transfer() {
            transfer.stop().await;
        }
        if let Some(shell) = self.shell() {
            shell.hang_up().await;
        }
        if let Some(connection) = self.connection.lock().await.take() {
            connection.close().await;
        }
    }
}
