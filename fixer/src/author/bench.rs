//! Lets an author build and try its draft, under the same confinement as in the gate.

use std::time::Duration;

use anyhow::{Result, bail};
use toolmend_runtime::build::{BuildFailure, Loaded, Silent, TestResult, Workshop};
use toolmend_runtime::case::Case;
use toolmend_runtime::release::Releases;
use toolmend_runtime::reply::Reply;
use toolmend_runtime::tree::Tree;

use super::Job;
use crate::gate::{self, Request, Runner};
use crate::pack_files::cases_of;

const TEST_DEADLINE: Duration = Duration::from_secs(180);

/// A guess can make a loop endless, and the next guess should not wait long for it.
const CALL_DEADLINE: Duration = Duration::from_secs(10);

impl Job<'_> {
    /// Nothing is compiled that the gate would refuse unbuilt, such as a build script.
    async fn admit(&self, draft: &Tree) -> Result<(Workshop, Loaded)> {
        if let Err(refusal) = gate::check_boundary(&self.base.tree, draft, &Request::default()) {
            bail!("this cannot be built: {refusal}");
        }
        let workshop = Workshop::enter(self.toolbox).await?;
        let loaded = workshop.load(draft.clone()).await?;
        Ok((workshop, loaded))
    }

    /// Whether the gate will turn this draft away without building it.
    pub(super) async fn is_repeat(&self, draft: &Tree) -> Result<bool> {
        let Some(ban) = gate::ban_for(self.item, &self.base.tree, draft) else { return Ok(false) };
        Ok(self.store.banned(self.item.id, &ban).await?.is_some())
    }

    /// Keeps a draft that has failed from being tried again, in this attempt or a later one.
    pub(super) async fn ban(&self, draft: &Tree, reason: &str) -> Result<()> {
        let Some(ban) = gate::ban_for(self.item, &self.base.tree, draft) else { return Ok(()) };
        Ok(self.store.ban(self.item.id, &ban, &self.mask(reason)).await?)
    }

    pub(super) async fn try_build(&self, draft: &Tree, pack: &str) -> Result<()> {
        let (workshop, loaded) = self.admit(draft).await?;
        workshop.release(&loaded, pack, &Silent).await.map(drop)
    }

    /// Why the gate would refuse this draft, as far as a build and the cases can tell.
    pub(super) async fn try_cases(
        &self,
        draft: &Tree,
        pack: &str,
        report: &Case,
    ) -> Result<Option<String>> {
        let (workshop, loaded) = self.admit(draft).await?;
        let release = match workshop.release(&loaded, pack, &Silent).await {
            Err(error) if error.is::<BuildFailure>() => {
                let errors = error.to_string();
                return Ok(Some(format!(
                    "it does not build: {}",
                    errors.lines().next().unwrap_or_default()
                )));
            }
            built => built?,
        };
        let sources = workshop.place(&loaded)?;
        let runner =
            |release| Runner::new(self.toolbox, release, &sources).with_deadline(CALL_DEADLINE);
        let (mut old, mut new) =
            (runner(Releases::of(self.toolbox).live(pack)), runner(Some(release)));
        let reply = new.call(report).await?;
        if !report.accepts(&reply) || Some(&reply) == self.findings.reply.as_ref() {
            return Ok(Some(format!("the reported call {reply}")));
        }
        for case in cases_of(draft, pack) {
            let reply = new.call(&case).await?;
            if !case.accepts(&reply) && case.accepts(&old.call(&case).await?) {
                return Ok(Some(format!("it breaks a case: {case} {reply}")));
            }
        }
        Ok(None)
    }

    pub(super) async fn try_call(
        &self,
        draft: &Tree,
        pack: Option<&str>,
        case: &Case,
    ) -> Result<Reply> {
        let (workshop, loaded) = self.admit(draft).await?;
        let changed = self.base.tree.changed_paths(draft);
        let touched = gate::affected(&loaded.layout, &changed).filter_map(|package| package.pack());
        let packs: Vec<&str> =
            pack.into_iter().chain(self.findings.pack.as_deref()).chain(touched).collect();
        for pack in packs {
            let release = workshop.release(&loaded, pack, &Silent).await?;
            if release.listing.tool(&case.tool).is_some() {
                let sources = workshop.place(&loaded)?;
                return Runner::new(self.toolbox, Some(release), &sources).call(case).await;
            }
        }
        bail!("no pack that you changed or named has a tool `{}`", case.tool)
    }

    pub(super) async fn try_tests(&self, draft: &Tree) -> Result<String> {
        let (workshop, loaded) = self.admit(draft).await?;
        let mut changed = self.base.tree.changed_paths(draft);
        changed.extend(self.findings.pack.iter().map(|pack| format!("tools/{pack}/")));
        let mut lines = Vec::new();
        for package in gate::affected(&loaded.layout, &changed) {
            for (name, suite) in workshop.test(&loaded, package, TEST_DEADLINE).await?.suites {
                let fails =
                    !suite.finished || suite.tests.values().any(|&r| r == TestResult::Failed);
                lines.push(match fails {
                    true => format!("{name} fails:\n{}", suite.output),
                    false => format!("{name}: {} tests pass", suite.tests.len()),
                });
            }
        }
        Ok(if lines.is_empty() {
            "You have changed no crate that has tests.".into()
        } else {
            lines.join("\n")
        })
    }
}
