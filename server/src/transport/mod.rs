//! The two ways in.

mod access;
mod http;
mod stdio;

pub use http::HttpServer;
pub use stdio::serve_stdio;

/// The largest message that either transport reads.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Boxed, so that the path of a call is compiled in this crate, which is optimised the most.
pub type ServeFuture = std::pin::Pin<Box<dyn Future<Output = anyhow::Result<()>>>>;
