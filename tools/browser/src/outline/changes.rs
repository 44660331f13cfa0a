//! Shows a long page as what has changed since the caller last saw it.

use std::collections::HashSet;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::Outline;
use super::excerpt::{Excerpt, render};

/// A shorter page is easier to read whole.
const LEAST_BYTES: usize = 2000;

impl Outline {
    /// The text for the viewport, and the lines that the caller knows after reading it.
    pub fn changes_since(&self, known: &[String], bytes: usize) -> (String, Vec<String>) {
        let view = self.nearest_lines(bytes);
        let (whole, indices) = (view.with_gaps(), Vec::from_iter(view.chosen.iter().copied()));
        let shown: Vec<String> = indices.iter().map(|&index| render(&self.lines[index])).collect();
        if whole.len() < LEAST_BYTES || known.is_empty() {
            return (whole, shown);
        }
        let (mut changed, mut missing) = (Excerpt::new(self, usize::MAX), Vec::new());
        for step in capture_diff_slices(Algorithm::Patience, known, &shown) {
            let (tag, old, new) = step.as_tag_tuple();
            if tag != DiffTag::Equal {
                missing.extend(&known[old]);
                for &index in &indices[new] {
                    changed.add(changed.record_around(index));
                    changed.add(index..index + 1);
                }
            }
        }
        let text = self.describe(&changed, &self.gone(missing, &indices));
        (if text.len() < whole.len() / 2 { text } else { whole }, shown)
    }

    /// Those that have not merely changed, or moved out of the view.
    fn gone<'a>(&self, mut missing: Vec<&'a String>, view: &[usize]) -> Vec<&'a String> {
        let outside = (0..self.lines.len()).filter(|index| view.binary_search(index).is_err());
        let elsewhere: HashSet<String> = outside.map(|index| render(&self.lines[index])).collect();
        let refs: HashSet<String> =
            self.lines.iter().filter_map(|line| Some(line.reference?.to_string())).collect();
        missing.retain(|line| {
            let reference = line.split_once(" [ref=").and_then(|(_, rest)| rest.split_once(']'));
            !elsewhere.contains(*line) && !reference.is_some_and(|(name, _)| refs.contains(name))
        });
        missing
    }

    fn describe(&self, changed: &Excerpt, gone: &[&String]) -> String {
        let mut lines = Vec::new();
        if !changed.chosen.is_empty() {
            lines.push("Changed or newly in view, each in its place in the tree:".to_owned());
            lines.extend(changed.chosen.iter().map(|&index| render(&self.lines[index])));
        }
        if !gone.is_empty() {
            lines.push("Gone:".to_owned());
            lines.extend(gone.iter().map(|line| line.trim_start().to_owned()));
        }
        let rest = if lines.is_empty() { "All" } else { "All else" };
        lines.push(format!(
            "({rest} near the viewport is as you last saw it. `snapshot` shows it.)"
        ));
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use library::json;

    use super::*;

    /// A row for each number, below a status.
    fn page(status: &str, rows: impl Iterator<Item = u64>) -> Outline {
        let mut lines = vec![json!([0, "status", status, null, 0])];
        for row in rows {
            lines.push(json!([0, "row", "", row, row]));
            lines.push(json!([1, "cell", format!("Customer {row}"), null, row]));
        }
        Outline { lines: serde_json::from_value(lines.into()).unwrap() }
    }

    #[test]
    fn only_what_changed_is_sent_unless_most_did() {
        let (first, known) = page("Ready", 1..999).changes_since(&[], 4000);
        let after = |page: Outline| page.changes_since(&known, 4000).0;
        assert!(
            first.contains("Customer 50") && after(page("Ready", 1..999)).starts_with("(All near")
        );

        let edited = after(page("Editing a customer, with a text that pushes rows out", 1..999));
        assert!(
            edited.contains("- status: Editing") && edited.contains("Gone:\n- status: Ready\n(")
        );

        let removed = after(page("Ready", (1..999).filter(|&row| row != 7)));
        assert!(removed.contains("Gone:\n- row [ref=e7]\n- cell: Customer 7\n("), "{removed}");
        assert!(after(page("Ready", 2000..2999)).starts_with("- status: Ready\n- row [ref=e2000]"));
    }
}
