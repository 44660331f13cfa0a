//! The size limit that the tools share.

use library::{Failure, Result};

/// The most text that a tool here takes or makes.
pub const MAX_BYTES: usize = 16 << 20;

pub fn check_size(text: &str) -> Result<()> {
    if text.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(Failure::bad_input(format!(
            "The text or its result is over the limit of {limit} MB. Work on it in parts."
        )));
    }
    Ok(())
}
