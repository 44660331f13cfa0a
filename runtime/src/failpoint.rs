//! Moments of a repair at which the crash tests stop the process. toolmend itself sets no hook.

use std::sync::OnceLock;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Failpoint {
    AttemptBegun,
    RequestReserved,
    Submitted,
    GateDecided,
    Pushed,
    IntentRecorded,
    LandingBegun,
    BranchMoved,
    FilesUpdated,
    ReleasesPublished,
    OutcomeStored,
}

pub static HOOK: OnceLock<fn(Failpoint)> = OnceLock::new();

impl Failpoint {
    pub fn reach(self) {
        tracing::debug!("repair step: {self:?}");
        HOOK.get().inspect(|hook| hook(self));
    }
}
