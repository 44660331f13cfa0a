//! The MCP gateway: one endpoint for every pack and mounted server, plus the `feedback` tool.
//!
//! It keeps answering while a pack fails to build, crashes or hangs, and it has no way to
//! approve, resolve or fund an item.

mod builtin;
mod catalog;
pub mod feedback;
mod gateway;
mod handler;
mod hosts;
mod journal;
mod mounts;
pub mod transport;

pub use catalog::{Catalog, Entry};
pub use gateway::{Gateway, Options};
