//! One repair: reproduce the report, have an author change a private copy of HEAD, put the
//! change through the gate, and land it or hold it.
//!
//! Authors never touch the user's tree. Landing takes a value that only the gate can make.

mod attempt;
mod author;
mod gate;
mod git;
mod land;
mod locate;
pub mod model;
pub mod nearby;
mod pack_files;
mod repairs;
mod reproduce;
pub mod review;
mod tidy;
mod transcript;

pub use author::Fixer;
pub use gate::{Receipt, Request, Runner, is_test_item};
pub use git::committed_sources;
pub use pack_files::{cases_of, is_case_file, source_files};
pub use repairs::{Repairs, allowance};
pub use tidy::tidy;
pub use transcript::transcript_path;
