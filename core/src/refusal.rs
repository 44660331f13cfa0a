//! Why the gate turns a change away, and whether that bans it.

use std::fmt;

use crate::case::Case;
use crate::reply::Reply;
use crate::text::shorten;

/// A call, and the reply of the changed release that it does not accept.
#[derive(Debug, Clone, PartialEq)]
pub struct WrongReply {
    pub case: Case,
    pub reply: Reply,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    Empty,
    /// `why` follows the path: "is a build script".
    Forbidden {
        path: String,
        why: String,
    },
    Secret {
        path: String,
    },
    LockTampered {
        file: String,
    },
    DoesNotBuild {
        output: String,
    },
    ReportedToolUntouched {
        tool: String,
    },
    ReportedCallWrong(Box<WrongReply>),
    ReportedCallUnchanged(Box<WrongReply>),
    /// It quotes nothing, since the reply is the user's data.
    WrongInWorkspace {
        tool: String,
        may_lack_grant: bool,
    },
    NearbyCallCrashes(Box<WrongReply>),
    /// `why` follows the grant.
    BadGrant {
        pack: String,
        grant: String,
        why: String,
    },
    NeedsGrant {
        pack: String,
        wrong: Box<WrongReply>,
    },
    MalformedCase {
        place: String,
        error: String,
    },
    NewCaseFails {
        place: String,
        wrong: Box<WrongReply>,
    },
    CaseBroken {
        place: String,
        wrong: Box<WrongReply>,
    },
    JournalledCallCrashes(Box<WrongReply>),
    TestsDoNotBuild {
        folder: String,
        output: String,
    },
    TestBroken {
        name: String,
        suite: String,
        output: String,
        tests_were_edited: bool,
    },
    NewTestFails {
        name: String,
        suite: String,
        output: String,
    },
    TestsUnfinished {
        suite: String,
        output: String,
    },
    NoEvidence,
    NoCaseOfTool {
        tool: String,
    },
}

impl Refusal {
    /// Whether the change to served code is itself wrong, and so must not be tried again.
    /// A fingerprint leaves out tests and may leave out a forbidden file, so a fault in those
    /// would ban the honest rest.
    pub fn bans(&self) -> bool {
        match self {
            Self::DoesNotBuild { .. }
            | Self::ReportedToolUntouched { .. }
            | Self::ReportedCallWrong(_)
            | Self::ReportedCallUnchanged(_)
            | Self::NearbyCallCrashes(_)
            | Self::CaseBroken { .. }
            | Self::JournalledCallCrashes(_) => true,
            Self::TestBroken { tests_were_edited, .. } => !tests_were_edited,
            // The same change may be right once it has the grant that it lacked.
            Self::WrongInWorkspace { may_lack_grant, .. } => !may_lack_grant,
            Self::Empty
            | Self::BadGrant { .. }
            | Self::NeedsGrant { .. }
            | Self::NoCaseOfTool { .. }
            | Self::Forbidden { .. }
            | Self::Secret { .. }
            | Self::LockTampered { .. }
            | Self::MalformedCase { .. }
            | Self::NewCaseFails { .. }
            | Self::TestsDoNotBuild { .. }
            | Self::NewTestFails { .. }
            | Self::TestsUnfinished { .. }
            | Self::NoEvidence => false,
        }
    }

    /// Whether the new code failed to show something, as opposed to breaking what worked.
    pub fn is_lack_of_proof(&self) -> bool {
        matches!(
            self,
            Self::ReportedCallWrong(_)
                | Self::ReportedCallUnchanged(_)
                | Self::NewCaseFails { .. }
                | Self::NewTestFails { .. }
                | Self::NoEvidence
                | Self::NoCaseOfTool { .. }
        )
    }

    /// What the compiler or the tests printed.
    pub fn output(&self) -> &str {
        match self {
            Self::DoesNotBuild { output }
            | Self::TestsDoNotBuild { output, .. }
            | Self::TestBroken { output, .. }
            | Self::NewTestFails { output, .. }
            | Self::TestsUnfinished { output, .. } => output,
            _ => "",
        }
    }
}

impl fmt::Display for WrongReply {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}, but should {}", self.case, self.reply, self.case.expectation())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let output = shorten(self.output(), 1200);
        formatter.write_str(&match self {
            Self::Empty => "the patch changes nothing".into(),
            Self::Forbidden { path, why } => format!("{} {why}", path.escape_debug()),
            Self::Secret { path } => format!("{path} gains the value of a secret"),
            Self::LockTampered { file } => {
                format!("{file} is not what the package manager resolves for this change")
            }
            Self::DoesNotBuild { .. } => format!("it does not build: {output}"),
            Self::ReportedToolUntouched { tool } => format!(
                "the reported call is unchanged: no pack that the patch affects has `{tool}`"
            ),
            Self::ReportedCallWrong(wrong) => format!(
                "the reported call {}, but it should {}",
                wrong.reply,
                wrong.case.expectation()
            ),
            Self::ReportedCallUnchanged(wrong) => {
                format!("the reported call {}, but it must change", wrong.reply)
            }
            Self::WrongInWorkspace { tool, may_lack_grant } => format!(
                "the reported call of `{tool}` is still wrong in its reporter's workspace{}",
                if *may_lack_grant {
                    ", under the grants that its pack has and asks for"
                } else {
                    ""
                }
            ),
            Self::NearbyCallCrashes(wrong) => format!(
                "a call near the reported one did not crash before: {} now {}",
                wrong.case, wrong.reply
            ),
            Self::BadGrant { pack, grant, why } => {
                format!("the grant {grant:?} to {} {why}", pack.escape_debug())
            }
            Self::NeedsGrant { pack, wrong } => format!(
                "under the {pack} pack's grants, {wrong}. Ask for \"{{workspace}}\" under `read`, \
                 or under `write` if the tool changes files"
            ),
            Self::NoCaseOfTool { tool } => format!(
                "there is no evidence: the reported call cannot prove this fix, so a new case \
                 that calls `{tool}` must fail on the old code and pass on the new"
            ),
            Self::MalformedCase { place, error } => format!("{place} is not a case: {error}"),
            Self::NewCaseFails { place, wrong } => format!("a new case fails, at {place}: {wrong}"),
            Self::CaseBroken { place, wrong } => format!("it breaks the case at {place}: {wrong}"),
            Self::JournalledCallCrashes(wrong) => {
                format!("a journalled call that worked now crashes: {} {}", wrong.case, wrong.reply)
            }
            Self::TestsDoNotBuild { folder, .. } => {
                format!("the tests of {folder} do not compile: {output}")
            }
            Self::TestBroken { name, suite, .. } => {
                format!("the test {name} in {suite} passed before and fails now\n{output}")
            }
            Self::NewTestFails { name, suite, .. } => {
                format!("the new test {name} in {suite} fails\n{output}")
            }
            Self::TestsUnfinished { suite, .. } => {
                format!("the tests in {suite} ended without their summary\n{output}")
            }
            Self::NoEvidence => "there is no evidence: the reported call, a new case or a new \
                integration test must fail on the old code and pass on the new"
                .into(),
        })
    }
}
