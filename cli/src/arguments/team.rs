//! The arguments of the commands that a team uses.

use clap::{Args, Subcommand};
use toolmend_core::ItemId;

use super::Command;

#[derive(Args)]
pub struct Watch {
    /// Exit once no item is ready for the fixer, as a CI job needs
    #[arg(long)]
    pub until_idle: bool,
}

#[derive(Args)]
pub struct Follow {
    /// Take what waits without asking
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum StoreAction {
    /// Carry this machine's items, attempts, bans and charges into a team's PostgreSQL
    Move {
        /// Such as '${TOOLMEND_STORE}' or postgres://USER:PASSWORD@HOST/DATABASE; by default
        /// `store_url`
        url: Option<String>,
    },
}

impl Command {
    /// The item that it is about.
    pub fn id_mut(&mut self) -> Option<&mut ItemId> {
        match self {
            Self::Export { id }
            | Self::Show { id, .. }
            | Self::Approve { id }
            | Self::Reject { id, .. }
            | Self::Retry { id, .. }
            | Self::Fix { id, .. }
            | Self::Rollback { id } => Some(id),
            _ => None,
        }
    }
}
