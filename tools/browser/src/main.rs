//! A tool that drives Chromium over its DevTools protocol (CDP).
//!
//! The worker keeps nothing in memory. A browser is a detached process and a folder, which each
//! call locks, reads and writes back. So a new release takes over the browsers of the old one.

mod actions;
mod assistant;
mod error;
mod model;
mod options;
mod outline;
mod page;
mod refs;
mod report;
mod session;
mod strings;
mod tool;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![tool::browser].with_swap_note(
        "Open browsers keep their pages and get the fix. If the fault remains in one, \
         load its page again, or `close` it.",
    )
}

fn main() -> ExitCode {
    session::attendant::attend_all();
    pack().serve()
}

#[cfg(test)]
mod tests;
