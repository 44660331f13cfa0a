//! One repair: reproduce the report, have an author change a private copy of HEAD, put the
//! change through the gate, and land it or hold it.
//!
//! Authors never touch the user's tree. Landing takes a value that only the gate can make.

mod attempt;
mod author;
mod gate;
mod git;
mod land;
pub mod model;
mod repairs;
mod reproduce;
pub mod review;
mod tidy;
mod transcript;

pub use author::Fixer;
pub use gate::{Receipt, Request};
pub use repairs::{Repairs, allowance};
pub use tidy::tidy;
pub use transcript::transcript_path;
