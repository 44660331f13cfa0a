//! Lasting shells, background jobs and rsync on remote servers, through OpenSSH.
//!
//! A worker holds no state. Each session belongs to a keeper: this same program, detached, which
//! any later worker finds again by its socket.
//!
//! ```text
//! tool ─ client ─ socket ─▶ keeper ─▶ one ssh connection ─▶ shell, log, rsync, `remote` scripts
//! ```

mod client;
mod keeper;
mod protocol;
mod remote;
mod servers;
mod tool;

pub use client::{KEEPER_FLAG, KEEPER_VARIABLE};
pub use keeper::keep_session;

pub fn pack() -> library::Pack {
    library::pack![tool::ssh].needing_one_of(&["SSH_SERVERS", "config_hosts"]).with_swap_note(
        "A shell that was already open still runs the earlier code. If the fault remains in one, \
         `close` it, which ends that shell and its variables.",
    )
}
