//! Whose failure a failure is.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::shorten;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    /// The sources under test. Only this uses an attempt or bans anything.
    Patch,
    /// Disk, memory, network or a toolchain that broke. It may pass by itself.
    Machine,
    /// The model's service.
    Provider,
    /// Something that a person has to install or configure.
    Setup,
}

/// A failure, whose it is, and what to do about it.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    pub blame: Blame,
    pub problem: String,
    pub remedy: Option<String>,
}

impl Fault {
    pub fn new(blame: Blame, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { blame, problem: problem.into(), remedy: Some(remedy.into()) }
    }

    /// `output` is what the compiler, or the pack itself, said.
    pub fn patch(output: impl AsRef<str>) -> Self {
        Self { blame: Blame::Patch, problem: shorten(output.as_ref().trim(), 6000), remedy: None }
    }

    pub fn machine(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Blame::Machine, problem, remedy)
    }

    pub fn setup(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Blame::Setup, problem, remedy)
    }

    /// What nobody has classed is never the patch's.
    pub fn unforeseen(error: impl fmt::Display) -> Self {
        Self { blame: Blame::Machine, problem: format!("{error:#}"), remedy: None }
    }

    pub fn is_patchs(&self) -> bool {
        self.blame == Blame::Patch
    }

    /// Like `to_string`, and never without a next step.
    pub fn with_remedy(&self) -> String {
        match self.remedy {
            Some(_) => self.to_string(),
            None => format!("{self}. `toolmend doctor` checks this machine"),
        }
    }
}

/// Separates sources that are at fault, the inner error, from everything else that can fail.
pub fn separate<T>(result: Result<T, Fault>) -> Result<Result<T, Fault>, Fault> {
    match result {
        Err(fault) if !fault.is_patchs() => Err(fault),
        judged => Ok(judged),
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remedy {
            Some(remedy) => write!(formatter, "{}. {remedy}", self.problem.trim_end_matches('.')),
            None => formatter.write_str(&self.problem),
        }
    }
}

impl std::error::Error for Fault {}

/// A fault that went through `anyhow` keeps its blame and remedy.
impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        let Some(fault) = error.downcast_ref::<Self>() else { return Self::unforeseen(error) };
        let contexts = error.chain().take_while(|cause| !cause.is::<Self>());
        let parts = contexts.map(ToString::to_string).chain([fault.problem.clone()]);
        Self { problem: parts.collect::<Vec<_>>().join(": "), ..fault.clone() }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::unforeseen(error)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::unforeseen(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blame_survives_context_and_an_unclassed_error_is_the_machines() {
        let wrapped = anyhow::Error::from(Fault::setup("no key", "Set one")).context("cannot ask");
        assert_eq!(Fault::from(wrapped), Fault::setup("cannot ask: no key", "Set one"));
        assert_eq!(Fault::from(anyhow::anyhow!("it does not build")).blame, Blame::Machine);
    }
}
