//! Decides whether a change may go live. It has no model client, and believes no author.
//!
//! [`observe`] builds and runs the old and the new release, and [`rules`] judges what it saw.
//! Something counts against a change only if the old code passed it in the same sandbox.

mod change;
mod claim;
pub mod nearby;
mod observe;
mod rules;
mod submission;

use std::collections::BTreeMap;

use toolmend_core::case::Case;
use toolmend_core::fault::Fault;
use toolmend_core::hold::{Hold, unwaived};
use toolmend_core::receipt::Receipt;
use toolmend_core::refusal::Refusal;
use toolmend_core::tree::Tree;
use toolmend_core::{ItemKind, Step};
use toolmend_languages::{Languages, pack};
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::git::Base;
use toolmend_runtime::replay::Reach;

use self::change::Change;
pub use self::change::ban_for;
pub use self::claim::{Claim, Place, ReportedCall};
pub use self::observe::{
    Comparison, center, nearby_calls, place_under, resolve_base, resolve_change,
};
use self::observe::{EarlyEnd, Observer, Pair, Round};
pub use self::rules::boundary::{check_boundary, check_path};
use self::rules::calls::Judged;
pub use self::rules::nearby::judge as judge_nearby;
pub use self::rules::packages::{additions, new_packages};
pub use self::rules::reported::{Finding, weigh_once};
pub use self::rules::user_data::UserData;
pub use self::submission::Submission;

pub enum Verdict {
    Refused(Refusal),
    Held { tree: Tree, receipt: Receipt },
    Passed(Verified),
}

/// Proof that these files passed on this commit. Only the gate can make one.
pub struct Verified {
    base: Base,
    tree: Tree,
    receipt: Receipt,
}

impl Verified {
    pub fn base(&self) -> &Base {
        &self.base
    }

    /// With what the host adds: the reported case, and the lock file.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }
}

/// Who is asking, which decides what a hold means.
#[derive(Clone, PartialEq)]
pub enum GateMode {
    Unattended,
    /// A person has seen these holds. Any other holds the fix again.
    Approved {
        shown: Vec<Hold>,
    },
    /// CI, from git alone: it downloads what is asked for, and ignores the work tree.
    Review,
}

pub struct Gate<'a> {
    pub toolbox: &'a Toolbox,
    pub build_dir: &'a BuildDir,
    /// Earlier calls by pack, where there is a journal.
    pub journal: Option<&'a BTreeMap<String, Vec<Case>>>,
    pub claim: &'a Claim,
    pub mode: &'a GateMode,
    pub on_step: &'a dyn Fn(Step),
}

impl Gate<'_> {
    /// An error is never the patch's, and says nothing about it.
    pub async fn judge(&self, base: &Base, submission: &Submission) -> Result<Verdict, Fault> {
        (self.on_step)(Step::Building);
        let receipt = Receipt { request: submission.request.clone(), ..Receipt::default() };
        let mut candidate = Candidate { tree: submission.tree.clone(), receipt };
        let ended = self.check(&base.tree, submission, &mut candidate).await;
        let Candidate { tree, mut receipt } = candidate;
        match ended {
            Ok(()) | Err(EarlyEnd::Held) => {}
            Err(EarlyEnd::Untried { pack }) => receipt.holds.push(Hold::Untried { pack }),
            Err(EarlyEnd::Refused(refusal)) => return Ok(Verdict::Refused(*refusal)),
            Err(EarlyEnd::Failed(fault)) => return Err(fault),
        }
        // As it is stored and shown, so that an approval meets the holds that it saw.
        let receipt = self.toolbox.config().secrets.mask_all(&receipt)?;
        let is_untried = receipt.holds.iter().any(|hold| matches!(hold, Hold::Untried { .. }));
        Ok(match is_untried || self.holds_it(&receipt.holds) {
            true => Verdict::Held { tree, receipt },
            false => Verdict::Passed(Verified { base: base.clone(), tree, receipt }),
        })
    }

    /// Cheap checks come first, and nothing is downloaded or run that a person must allow.
    async fn check(
        &self,
        base: &Tree,
        submission: &Submission,
        Candidate { tree, receipt }: &mut Candidate,
    ) -> Result<(), EarlyEnd> {
        let (languages, config) = (self.toolbox.languages(), self.toolbox.config());
        let (request, changed) = (&submission.request, base.changed_paths(tree));
        self.toolbox.folders().check_change(languages, base, tree)?;
        rules::boundary::check(languages, &config.secrets, base, submission)?;
        let packs =
            Vec::from_iter(pack::in_tree(languages, tree).into_iter().map(|pack| pack.name));
        rules::grants::check(request, &packs)?;
        receipt.holds = source_holds(languages, base, tree, self.claim);
        receipt
            .holds
            .extend(rules::packages::requests(submission.language(languages, base), request));
        *tree = submission.with_dependencies(languages, base)?;

        let old = observe::resolve_base(self.build_dir, base).await?;
        receipt.holds.extend(rules::settings::holds(&config.settings, &old, &changed));
        receipt.holds.extend(additions(languages, &old, tree, request));
        self.stop_for_packages(&receipt.holds)?;
        let new = observe::resolve_change(self.build_dir, base, tree).await?;
        receipt.holds.extend(new_packages(&old, &new, request));
        self.stop_for_packages(&receipt.holds)?;

        let mut observer = Observer::new(self.toolbox, self.build_dir, &old, &new, &changed);
        if *self.mode != GateMode::Review {
            receipt.holds.extend(observer.work_tree().await?);
        }
        observer.reach = self.reach(&receipt.holds);
        let pairs = observer.releases().await?;
        receipt.binaries = pairs.iter().map(Pair::swap).collect();
        receipt.holds.extend(rules::interface::holds(&pairs, &observer.live(), self.claim.kind));
        receipt.holds.extend(observer.overwritten_files(&pairs));
        receipt.evidence.extend(rules::interface::first_starts(&pairs, self.claim));
        observer.reach = self.reach(&receipt.holds);

        let proved = self.prove(&observer, &pairs, tree, receipt).await;
        proved.map_err(|end| observer.unless_withheld(end, self.claim))
    }

    /// Runs both releases. A candidate gets new grants, the network and keys last of all.
    async fn prove(
        &self,
        observer: &Observer<'_>,
        pairs: &[Pair],
        tree: &mut Tree,
        receipt: &mut Receipt,
    ) -> Result<(), EarlyEnd> {
        (self.on_step)(Step::Replaying);
        let claim = &observer.claim_for(pairs, self.claim, &receipt.request);
        let calls = observer.calls(pairs, claim, self.journal).await?;
        let judged = rules::calls::judge(&calls, claim, receipt);
        let Judged { mut findings, cured, own_cases } =
            judged.map_err(|it| observer.as_lack_of_grant(it, pairs, claim))?;
        // What passes without the reporter's files has told nothing about them.
        let is_public = |(call, found): (&ReportedCall, &Finding)| {
            call.private_symptom().is_none() || *found == Finding::Cured
        };
        let are_public = claim.calls.iter().zip(&findings).all(is_public);
        receipt.holds.retain(|hold| !(are_public && matches!(hold, Hold::CopiedData { .. })));
        rules::calls::add_cases(tree, &cured, &claim.slug);
        observer.in_workspaces(Round::Offline, (pairs, claim), &mut findings, receipt).await?;
        if claim.kind != ItemKind::Bug {
            observer.lacking_grant(pairs, &calls, &receipt.request).await?.map_or(Ok(()), Err)?;
        }
        (self.on_step)(Step::Testing);
        let tests = observer.tests(receipt.evidence.is_empty()).await?;
        rules::tests::judge(&tests, claim.kind, receipt)?;
        let nearby = observer.nearby(pairs, claim, &calls, are_public).await?;
        rules::nearby::judge(&nearby, receipt)?;
        // They may quote the reporter's arguments.
        if !are_public && own_cases.is_empty() {
            receipt.nearby_changes.fill("a call near the reported one".to_owned());
        }
        receipt.holds.extend(observer.tuning(pairs, claim).await?);

        let mut so_far = receipt.clone();
        rules::reported::conclude(claim, &findings, &own_cases, &mut so_far)?;
        if !self.holds_it(&so_far.holds) {
            observer.in_workspaces(Round::Last, (pairs, claim), &mut findings, receipt).await?;
        }
        Ok(rules::reported::conclude(claim, &findings, &own_cases, receipt)?)
    }

    fn holds_it(&self, holds: &[Hold]) -> bool {
        self.unwaived(holds).next().is_some()
    }

    fn unwaived<'h>(&'h self, holds: &'h [Hold]) -> impl Iterator<Item = &'h Hold> {
        unwaived(holds, if let GateMode::Approved { shown } = self.mode { shown } else { &[] })
    }

    fn stop_for_packages(&self, holds: &[Hold]) -> Result<(), EarlyEnd> {
        let brings_code =
            |hold| matches!(hold, &Hold::Dependency { .. } | &Hold::NewPackages { .. });
        match *self.mode != GateMode::Review && self.unwaived(holds).any(brings_code) {
            true => Err(EarlyEnd::Held),
            false => Ok(()),
        }
    }

    /// Code gets its pack's widest grants only when nothing else would keep it from going live.
    fn reach(&self, holds: &[Hold]) -> Reach {
        if self.holds_it(holds) { Reach::Bare } else { Reach::Granted }
    }
}

/// The holds that show in a change itself, with nothing built or run.
pub fn source_holds(languages: Languages, base: &Tree, changed: &Tree, claim: &Claim) -> Vec<Hold> {
    let holds = rules::source::holds(&Change::between(languages, base, changed), claim);
    [holds, UserData::of(claim, base).holds(base, changed)].concat()
}

/// A submission on its way through the gate.
struct Candidate {
    tree: Tree,
    receipt: Receipt,
}
