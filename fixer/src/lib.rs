//! One repair: reproduce the report, have an author change a private copy of HEAD, put the
//! change through the gate, and land it or hold it. [`repair()`] tells the whole story.
//!
//! Authors never touch the user's tree. Landing takes a value that only the gate can make.

mod attempt;
mod author;
pub mod breaker;
mod commits;
pub mod dropped;
pub mod fetch;
pub mod follow;
mod land;
mod lock;
mod merged;
mod message;
pub mod newer_release;
mod patch;
mod preflight;
mod prove;
mod real_paths;
mod remote;
mod repair;
mod reproduce;
pub mod review;
mod rollback;
pub mod step;
mod tidy;
mod transcript;
mod user_git;

pub use self::author::Author;
pub use self::lock::RepairLock;
pub use self::merged::resolve_merged;
pub use self::repair::{recheck, repair};
pub use self::rollback::{judge_probation, roll_back};
pub use self::tidy::tidy;
pub use self::transcript::{transcript_entries, transcript_path};
