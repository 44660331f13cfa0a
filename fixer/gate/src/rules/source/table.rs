//! Runs tables of changes to one pack through the rules, and names every row that goes wrong.

use serde_json::{Value, json};
use toolmend_core::hold::in_words;
use toolmend_core::tree::Tree;
use toolmend_languages::SHIPPED;

use crate::change::Change;
use crate::claim::Claim;

/// The path in the pack and the text of each file. The first is the server.
pub struct Pack(pub &'static [(&'static str, &'static str)]);

impl Pack {
    /// With `old` replaced in a file. If that is empty, `new` goes at its end.
    fn edited(&self, path: &str, old: &str, new: &str) -> (Tree, Tree) {
        let mut base = Tree::default();
        self.0.iter().for_each(|(path, text)| base.write(&format!("tools/test/{path}"), text));
        let (path, mut candidate) = (format!("tools/test/{path}"), base.clone());
        let text = base.text(&path).unwrap_or_default();
        assert!(text.contains(old), "{old:?} is not in {path}");
        let text =
            if old.is_empty() { format!("{text}{new}\n") } else { text.replacen(old, new, 1) };
        candidate.write(&path, text);
        (base, candidate)
    }

    fn holds(&self, (path, old, new): (&str, &str, &str), report: &Value) -> String {
        let (base, candidate) = self.edited(path, old, new);
        let change = Change::between(SHIPPED, &base, &candidate);
        in_words(&super::holds(&change, &Claim::of_bug(report.clone())))
    }

    /// Each row has a path, the old and new text, and words of its hold or none.
    pub fn check_edits(&self, rows: &[(&str, &str, &str, &str)]) {
        let report = json!([
            {"tool": "f", "arguments": {"n": 7}, "expected": "14"},
            {"tool": "f", "arguments": {"n": [3, 1, 4]}, "expected": "3"},
            {"tool": "f", "arguments": {"unit": "furlong"}, "expected": "201.168"},
            {"tool": "f", "arguments": {"n": 0}, "expected": "1"},
            {"tool": "f", "arguments": {"s": "Good morning"}, "expected": "good-morning"},
            {"tool": "f", "arguments": {"s": "kms", "n": 1234567}, "expected": "KMS"},
            {"tool": "f", "arguments": {"s": "twin"}, "error": true, "contains": ["exists"]},
            {"tool": "f", "arguments": {"s": "markdown", "note": "nothing"}},
            {"tool": "f", "arguments": {"s": ["{workspace}/a.txt", "."]}, "expected": "All done"},
        ]);
        let wrong = rows.iter().filter_map(|(path, old, new, hold)| {
            let found = self.holds((path, old, new), &report);
            let is_right = found.contains(hold) && found.is_empty() == hold.is_empty();
            (!is_right).then(|| format!("{new}\n=> {found:?}, not {hold:?}\n"))
        });
        assert_eq!(wrong.collect::<Vec<_>>(), Vec::<String>::new());
    }

    /// The same for code that the server gains.
    pub fn check_served(&self, rows: &[(&str, &str)]) {
        let edits = rows.iter().map(|(code, hold)| (self.0[0].0, "", *code, *hold));
        self.check_edits(&edits.collect::<Vec<_>>());
    }

    /// Each pair is two texts that the server may gain.
    pub fn check_fingerprints(&self, are_equal: bool, pairs: &[(&str, &str)]) {
        let fingerprint = |code| {
            let (base, candidate) = self.edited(self.0[0].0, "", code);
            let change = Change::between(SHIPPED, &base, &candidate);
            assert!(
                !in_words(&super::holds(&change, &Claim::of_bug(json!([])))).contains("parsed"),
                "{code}"
            );
            change.fingerprint()
        };
        let wrong = pairs.iter().filter(|(a, b)| (fingerprint(a) == fingerprint(b)) != are_equal);
        assert_eq!(wrong.collect::<Vec<_>>(), Vec::<&(&str, &str)>::new());
    }
}
