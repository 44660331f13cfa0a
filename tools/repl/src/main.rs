//! A lasting Python session in the workspace.
//!
//! ```text
//! worker ── files and a FIFO ──▶ keeper ── socket pair ──▶ kernel
//! (this program)                 (python/, detached)       (python/, runs the cells)
//! ```
//!
//! The worker holds no state, so it can be swapped at any time. The keeper runs no cell, so it
//! can interrupt, kill and answer whatever the kernel is doing. Each request names its
//! release's Python, to which both move between cells.

mod folders;
mod interpreter;
mod repl;
mod request;
mod session;
mod sources;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![repl::repl].with_swap_note(
        "An open session takes the fix with its next cell, and keeps its variables. \
         If the fault remains there, or an answer says that the session could not take the fix, \
         save what you need and `close` it.",
    )
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
