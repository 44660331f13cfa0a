//! Tests a pack as a host sees it: through a real MCP session, in memory.

mod cases;
mod harness;
#[cfg(feature = "http-client")]
mod mock;
#[cfg(feature = "http-client")]
mod web;

pub use self::cases::run_cases;
pub use self::harness::{Harness, Reply};
#[cfg(feature = "http-client")]
pub use self::mock::{Mock, Received};
#[cfg(feature = "http-client")]
pub use self::web::{check_awkward_arguments, check_services};
