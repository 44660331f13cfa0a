//! Bounds a search in time. The engine's own limit counts only backtracking, which misses a
//! look-ahead that scans the rest of the text from every position.

use std::sync::{Arc, Weak};
use std::time::Duration;

use fancy_regex::{Input, Match};
use library::{Failure, Result, context};

use crate::limits::check_size;

const SEARCH_TIME: Duration = Duration::from_secs(3);

/// Text that ends its search once nobody waits for the answer.
pub struct Haystack {
    pub text: String,
    caller: Weak<()>,
}

pub async fn search<T: Send + 'static>(
    text: String,
    work: impl FnOnce(&Haystack) -> Result<T> + Send + 'static,
) -> Result<T> {
    check_size(&text)?;
    let waiting = Arc::new(());
    let haystack = Haystack { text, caller: Arc::downgrade(&waiting) };
    let running = context::blocking(move || work(&haystack));
    tokio::time::timeout(SEARCH_TIME, running).await.unwrap_or_else(|_| Err(too_slow()))
}

pub fn too_slow() -> Failure {
    Failure::bad_input(
        "The pattern takes too long on this text. Remove nested repeats such as (a+)+, \
         or search less text.",
    )
}

impl Input for Haystack {
    type Match<'t> = Match<'t>;

    /// The engine cannot be interrupted, but it comes here often, so unwinding frees its thread.
    fn as_bytes(&self) -> &[u8] {
        if self.caller.strong_count() == 0 {
            std::panic::resume_unwind(Box::new("the search was abandoned"));
        }
        self.text.as_bytes()
    }

    fn len(&self) -> usize {
        self.text.len()
    }

    fn is_char_boundary(&self, index: usize) -> bool {
        self.text.is_char_boundary(index)
    }

    fn is_ascii(&self) -> bool {
        self.text.is_ascii()
    }

    fn prev_codepoint_ix(&self, index: usize) -> usize {
        self.text.prev_codepoint_ix(index)
    }

    fn make_match(&self, start: usize, end: usize) -> Match<'_> {
        self.text.make_match(start, end)
    }

    fn advance_position(&self, index: usize) -> usize {
        self.text.advance_position(index)
    }
}
