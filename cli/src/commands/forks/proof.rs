//! What an upgrade runs: each local fix's cases on the new release, and all cases on the result.

use anyhow::Result;
use toolmend_core::case::Case;
use toolmend_core::case_files::{unreadable_cases, written_cases};
use toolmend_core::fault::{Fault, separate};
use toolmend_core::refusal::WrongReply;
use toolmend_core::tree::Tree;
use toolmend_languages::pack::Pack;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{BuildDir, ResolvedTree, Silent};
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::{Reach, Replayer};

use super::local_fix::LocalFix;

/// Runs the calls of one pack, beside the release that HEAD gives.
pub struct Proof<'a> {
    toolbox: &'a Toolbox,
    pack: &'a Pack,
    head: &'a Tree,
    current: Option<Release>,
}

/// The inner error is why these sources do not lock, build or start.
pub async fn release_of(
    toolbox: &Toolbox,
    pack: &str,
    tree: &Tree,
) -> Result<Result<Release, Fault>> {
    let build_dir = BuildDir::enter(toolbox).await?;
    let built = async {
        let resolved: ResolvedTree = build_dir.resolve(tree.clone()).await?;
        build_dir.release(&resolved, pack, Reach::Granted, &Silent).await
    };
    Ok(separate(built.await)?)
}

/// The same for a release that a person chose, which is given its grants if it needs them to start.
pub async fn trial_of(
    toolbox: &Toolbox,
    pack: &str,
    tree: &Tree,
) -> Result<Result<Release, Fault>> {
    let build_dir = BuildDir::enter(toolbox).await?;
    let built = async {
        let started =
            build_dir.trial(&build_dir.resolve(tree.clone()).await?, pack, &Silent).await?;
        started.map_err(|failure| Fault::patch(failure.to_string()))
    };
    Ok(separate(built.await)?)
}

pub fn replayer(toolbox: &Toolbox, release: Option<Release>) -> Replayer<'_> {
    Replayer::new(toolbox, release, toolbox.root()).with_reach(Reach::Granted)
}

impl<'a> Proof<'a> {
    pub async fn beside_head(toolbox: &'a Toolbox, pack: &'a Pack, head: &'a Tree) -> Self {
        // A pack that no longer builds may be the very reason for the upgrade.
        let current = trial_of(toolbox, &pack.name, head).await.ok().and_then(Result::ok);
        Self { toolbox, pack, head, current }
    }

    /// Whether a release does without the fix all that the fix was proved by.
    pub async fn is_needless(&self, fix: &LocalFix, pristine: &Release) -> Result<bool> {
        let cases = fix.cases(self.pack, self.head);
        let mut new = replayer(self.toolbox, Some(pristine.clone()));
        for case in &cases {
            if !case.accepts(&new.call_afresh(case).await?) {
                return Ok(false);
            }
        }
        if !cases.is_empty() {
            return Ok(true);
        }
        match &fix.unchecked_call {
            // With no right answer on record, the fix's own answer stands for it.
            Some(call) => {
                let fixed = replayer(self.toolbox, self.current.clone()).call_afresh(call).await?;
                Ok(!fixed.is_defect() && new.call_afresh(call).await?.agrees_with(&fixed))
            }
            // It may be what made the server start, as the new release does.
            None => Ok(matches!(
                release_of(self.toolbox, &self.pack.name, &fix.before).await,
                Ok(Err(_))
            )),
        }
    }

    /// Whether a call fails in the sandbox now, and passes on this release.
    pub async fn is_cured(&self, case: &Case, release: &Release) -> Result<bool> {
        let [mut old, mut new] =
            [self.current.clone(), Some(release.clone())].map(|it| replayer(self.toolbox, it));
        Ok(case.accepts(&new.call(case).await?) && !case.accepts(&old.call(case).await?))
    }

    /// How many of the pack's cases a release passes, and each that it is the first to fail.
    pub async fn cases(&self, release: &Release) -> Result<(usize, Vec<String>)> {
        let mut new = replayer(self.toolbox, Some(release.clone()));
        let mut old = replayer(self.toolbox, self.current.clone());
        let (mut passed, mut broken) = (0, Vec::new());
        for problem in unreadable_cases(self.head, &self.pack.folder) {
            tracing::warn!("not run: {problem}");
        }
        for (place, line) in written_cases(self.head, &self.pack.folder) {
            let Ok(case) = serde_json::from_str::<Case>(line) else { continue };
            let reply = new.call_afresh(&case).await?;
            if case.accepts(&reply) {
                passed += 1;
            } else if self.current.is_some() && !case.accepts(&old.call_afresh(&case).await?) {
                tracing::warn!("the case at {place} fails before the upgrade as well as after it");
            } else {
                broken.push(format!("{place}: {}", WrongReply { case, reply }));
            }
        }
        Ok((passed, broken))
    }
}
