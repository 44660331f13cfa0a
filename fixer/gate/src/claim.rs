//! What a change is supposed to do.

use toolmend_core::ItemKind;
use toolmend_core::case::Case;
use toolmend_core::reply::Reply;
use toolmend_core::sighting::Sighting;
use toolmend_core::unconfirmed::Unconfirmed;
use toolmend_runtime::replay::RealWorkspace;

#[derive(Clone)]
pub struct Claim {
    pub kind: ItemKind,
    /// Names the case file.
    pub slug: String,
    /// The report's words, for the tools and numbers that they name.
    pub words: String,
    /// The pack of the reported tool, where that is known.
    pub pack: Option<String>,
    pub calls: Vec<ReportedCall>,
    /// In a review: the commit says that it was proved on a call that git does not hold.
    pub is_proved_elsewhere: bool,
}

#[derive(Clone)]
pub struct ReportedCall {
    pub case: Case,
    /// The place whose replies decide.
    pub place: Place,
    /// Whether it must come out right there, as opposed to being proof if it does.
    pub binding: bool,
    /// Whether the sandbox is its place, or shows the same as its place does.
    pub runs_in_sandbox: bool,
    /// A release's key, and what that replied in the sandbox. It spares waiting for a hang again.
    pub seen: Option<(String, Reply)>,
    pub sighting: Option<Sighting>,
}

#[derive(Clone)]
pub enum Place {
    Sandbox,
    Workspace {
        workspace: RealWorkspace,
        /// The live release's, if it has the tool.
        reply: Option<Box<Reply>>,
        /// Why a call that is not binding may stay wrong there through no fault of a fix.
        doubt: Unconfirmed,
    },
    Nowhere(Unconfirmed),
}

impl ReportedCall {
    pub fn in_sandbox(case: Case, binding: bool) -> Self {
        Self {
            case,
            place: Place::Sandbox,
            binding,
            runs_in_sandbox: true,
            seen: None,
            sighting: None,
        }
    }

    pub fn binds_in_sandbox(&self) -> bool {
        self.binding && matches!(self.place, Place::Sandbox)
    }

    /// How it goes wrong for its reporter, without what a case's `after` printed in their files.
    pub fn symptom(&self) -> Option<Reply> {
        let in_sandbox = self.seen.clone().filter(|_| self.runs_in_sandbox).map(|(_, reply)| reply);
        let recorded = || self.sighting.as_ref()?.reply();
        match &self.place {
            Place::Workspace { reply: Some(reply), .. } if self.binding => {
                Some(Reply { after: None, ..Reply::clone(reply) })
            }
            Place::Sandbox => in_sandbox,
            Place::Workspace { .. } | Place::Nowhere(_) => recorded().or(in_sandbox),
        }
    }

    /// The same where it may hold the user's data. A fault can hide that, as in an empty answer.
    pub fn private_symptom(&self) -> Option<Reply> {
        self.symptom()
            .filter(|_| !self.runs_in_sandbox || matches!(self.place, Place::Workspace { .. }))
    }
}

#[cfg(test)]
impl Claim {
    /// A bug whose calls are all binding.
    pub fn of_bug(calls: serde_json::Value) -> Self {
        let cases: Vec<Case> = serde_json::from_value(calls).unwrap();
        let calls = cases.into_iter().map(|case| ReportedCall::in_sandbox(case, true)).collect();
        let (slug, words) = ("FB-001-0".to_owned(), String::new());
        Self { kind: ItemKind::Bug, slug, words, pack: None, calls, is_proved_elsewhere: false }
    }
}
