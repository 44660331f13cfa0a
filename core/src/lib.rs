//! What toolmend knows and decides, as plain data and functions.
//!
//! Nothing here reads a file, a clock or a socket, so every rule can be tested with a table.

pub mod attempt;
pub mod case;
pub mod case_files;
pub mod evidence;
pub mod fault;
pub mod fix;
pub mod history;
pub mod hold;
pub mod item;
pub mod money;
pub mod notice;
pub mod outlook;
pub mod process;
pub mod receipt;
pub mod refusal;
pub mod reply;
pub mod request;
pub mod sighting;
pub mod tally;
pub mod text;
pub mod tree;
pub mod unconfirmed;
pub mod upgrade;
mod vocabulary;

use sha2::{Digest, Sha256};

pub use self::vocabulary::{
    ItemId, ItemKind, Lane, NoticeKind, Origin, Outcome, Receiver, Status, Step, UnknownWord,
};

/// A SHA-256 in hex over parts whose boundaries count.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}
