//! A toolbox on this machine: its settings, builds, releases and workers.
//!
//! Nothing here knows a language by name, or anything about models. No pack's code runs outside
//! a [`toolmend_sandbox::Jail`].

pub mod alarm;
pub mod build;
pub mod disk;
pub mod failpoint;
pub mod files;
pub mod folders;
pub mod git;
mod git_setup;
pub mod granted;
pub mod http;
pub mod launch;
pub mod listing;
pub mod logs;
pub mod marks;
pub mod named_files;
pub mod pool;
pub mod release;
pub mod replay;
pub mod secrets;
pub mod served;
pub mod settings;
pub mod team;
mod toolbox;
pub mod triage;
pub mod upgrade_trials;
pub mod worker;
pub mod working_tree;

pub use toolbox::{Candidate, Lock, Toolbox};

/// A large future, compiled once in the crate that boxes it. An `async fn` is compiled again,
/// with all that it awaits, in each crate that awaits it.
pub type Boxed<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The same for one that stays on its thread.
pub type LocalBoxed<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + 'a>>;
