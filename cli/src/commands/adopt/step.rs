//! Shows what is being waited for.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use toolmend_core::text::one_line;

use crate::terminal;

/// A spinner on a terminal until it is dropped, and one line elsewhere.
pub struct Step(ProgressBar);

impl Step {
    pub fn begin(doing: &str) -> Self {
        let look = ProgressStyle::with_template("{spinner} {msg} {elapsed:.dim}");
        let bar = ProgressBar::new_spinner().with_style(look.expect("a valid template"));
        let doing = one_line(doing, 200);
        match bar.is_hidden() {
            true => terminal::note(&doing),
            false => bar.enable_steady_tick(Duration::from_millis(120)),
        }
        Self(bar.with_message(doing))
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
