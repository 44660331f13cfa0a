//! Clients for Messages, Chat Completions and Responses, behind one conversation type.

mod client;
mod conversation;
mod dialect;
mod endpoint;
mod error;
mod events;
mod fixer;
mod meter;
mod price;
mod transport;
mod wire;

pub use self::client::Client;
pub use self::conversation::{Conversation, FinishReason, ModelReply, ToolCall, ToolSpec};
pub use self::endpoint::is_provider_key;
pub use self::error::{Cause, Cost, ModelError, QUICK_FAILURE, is_providers_trouble};
pub use self::fixer::Fixer;
pub use self::meter::{Meter, Reservation, Unaffordable};
pub use self::price::{Price, Usage};
