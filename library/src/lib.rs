//! What packs share. A tool is one typed function with a doc comment:
//!
//! ```text
//! /// Repeats a text.
//! #[tool(pure)]
//! fn repeat(
//!     text: String,
//!     /// How many copies.
//!     #[default(2)]
//!     times: usize,
//! ) -> Result<String> {
//!     Ok(text.repeat(times))
//! }
//!
//! fn main() -> ExitCode {
//!     library::pack![repeat].serve()
//! }
//! ```
//!
//! `docs/writing_tools.md` is the guide.

// `#[tool]` names this crate, and the HTTP helper's tests define tools.
#[cfg(test)]
extern crate self as library;

mod answer;
pub mod context;
mod failure;
#[cfg(feature = "http-client")]
pub mod http;
mod pack;
#[cfg(feature = "python")]
pub mod python;
mod served;
pub mod testing;
mod tool;

pub use answer::Answer;
pub use failure::{Failure, Kind, Result};
/// Makes a function a tool. Its argument names the tool's [`Effect`]: `pure`, `reads`,
/// `fetches` or `writes`. A parameter is optional if it is an `Option` or has `#[default]`
/// or `#[default(VALUE)]`; its doc comment describes it to the calling model.
pub use library_macros::tool;
pub use pack::{Pack, PromptArguments};
pub use serde_json::{Value, json};
pub use tool::{Define, Effect, Tool};
#[doc(hidden)]
pub use {schemars, serde};

/// A [`Pack`] of the given `#[tool]` functions, listed in this order.
#[macro_export]
macro_rules! pack {
    ($($tool:ty),* $(,)?) => {
        $crate::Pack::new(
            env!("CARGO_PKG_NAME"),
            env!("CARGO_PKG_VERSION"),
            vec![$(<$tool as $crate::Define>::tool()),*],
        )
    };
}
