use std::time::Duration;

use library::{Failure, Result, tool};
use similar::TextDiff;

use crate::limits::check_size;

const MAX_LINES: usize = 500_000;

/// After this long the diff is still right, though perhaps not the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(2);

/// Compares two texts line by line and gives a unified diff, which is empty if they are equal.
#[tool(pure)]
pub fn diff_text(before: String, after: String) -> Result<String> {
    check_lines(&before)?;
    check_lines(&after)?;
    let diff = TextDiff::configure().timeout(SEARCH_TIME).diff_lines(&before, &after);
    Ok(diff.unified_diff().context_radius(3).header("before", "after").to_string())
}

fn check_lines(text: &str) -> Result<()> {
    check_size(text)?;
    if text.split_terminator(['\n', '\r']).count() > MAX_LINES + text.matches("\r\n").count() {
        let problem =
            format!("A text is over the limit of {MAX_LINES} lines. Compare it in parts.");
        return Err(Failure::bad_input(problem));
    }
    Ok(())
}
