//! The two ways in.

mod access;
mod http;
mod stdio;

pub use http::HttpServer;
pub use stdio::serve_stdio;

/// The largest message that either transport reads.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// A call's arguments are copied a few times on their way.
pub(crate) const MAX_MESSAGE_VALUES: usize = 200_000;

/// Why a message is not read, if it is too large.
fn excess(message: &[u8]) -> Option<String> {
    if message.len() > MAX_MESSAGE_BYTES {
        return Some(format!("The message is over the limit of {} MB.", MAX_MESSAGE_BYTES >> 20));
    }
    toolmend_core::text::has_more_values(message, MAX_MESSAGE_VALUES).then(|| {
        format!("The message is over the limit of {MAX_MESSAGE_VALUES} JSON values. Send less, or a file's path.")
    })
}

/// Boxed, so that the path of a call is compiled in this crate, which is optimised the most.
pub type ServeFuture = toolmend_runtime::LocalBoxed<'static, anyhow::Result<()>>;
