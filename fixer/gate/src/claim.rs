//! What a change is supposed to do.

use toolmend_core::ItemKind;
use toolmend_core::case::Case;
use toolmend_core::reply::Reply;

pub struct Claim {
    pub kind: ItemKind,
    /// Names the case file.
    pub slug: String,
    /// The report's words, for the tools and numbers that they name.
    pub words: String,
    /// The pack of the reported tool, where that is known.
    pub pack: Option<String>,
    pub calls: Vec<ReportedCall>,
}

#[derive(Clone)]
pub struct ReportedCall {
    pub case: Case,
    /// Whether it must come out right, as opposed to being proof if it does.
    pub binding: bool,
    /// A release's key, and what that replied. It spares the gate waiting for a hang again.
    pub seen: Option<(String, Reply)>,
}

#[cfg(test)]
impl Claim {
    /// A bug whose calls are all binding.
    pub fn of_bug(calls: serde_json::Value) -> Self {
        let cases: Vec<Case> = serde_json::from_value(calls).unwrap();
        let calls = cases.into_iter().map(|case| ReportedCall { case, binding: true, seen: None });
        let (slug, words) = ("FB-001-0".to_owned(), String::new());
        Self { kind: ItemKind::Bug, slug, words, pack: None, calls: calls.collect() }
    }
}
