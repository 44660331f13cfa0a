//! The MCP gateway: one endpoint for every pack and mounted server, plus the `feedback` tool.
//!
//! It keeps answering while a pack fails to build, crashes or hangs, and it has no way to
//! approve, resolve or fund an item.

mod blame;
mod catalog;
mod compat;
mod counts;
pub mod feedback;
mod find_tools;
mod gateway;
mod handler;
mod journal;
pub mod mounts;
mod sources;
mod standing;
pub mod transport;

pub use catalog::{Catalog, Entry};
pub use gateway::{Gateway, Options};
pub use sources::Sources;
pub use standing::Standing;
