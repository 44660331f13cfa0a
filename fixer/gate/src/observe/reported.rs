//! Takes the reported calls beyond the sandbox, and tries a new feature under its grants.

use toolmend_core::ItemKind;
use toolmend_core::fault::Fault;
use toolmend_core::hold::Hold;
use toolmend_core::receipt::Receipt;
use toolmend_core::refusal::{Refusal, WrongReply};
use toolmend_core::request::{Grants, Request};
use toolmend_core::tree::is_within;
use toolmend_core::unconfirmed::Unconfirmed;
use toolmend_languages::pack;
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::{Access, Permission, RealWorkspace, Replayer};
use toolmend_runtime::{Toolbox, granted};

use super::workspace::Comparison;
use super::{EarlyEnd, Observer, Pair};
use crate::claim::{Claim, Place, ReportedCall};
use crate::rules::calls::CallsSeen;
use crate::rules::reported::{self, Finding};

/// What a candidate may be given so far.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    Offline,
    /// Nothing else holds it.
    Last,
}

impl Observer<'_> {
    /// The claim, with each call in the place where this very change has to prove it.
    pub fn claim_for(&self, pairs: &[Pair], claim: &Claim, request: &Request) -> Claim {
        let (mut claim, toolbox) = (claim.clone(), &self.toolbox.with_grants(&request.grants));
        let named = claim.pack.clone();
        for call in &mut claim.calls {
            let Some(pair) = owner(pairs, named.as_deref(), call) else { continue };
            let asked = request.grants.get(&pair.pack).cloned().unwrap_or_default();
            let is_new = !pair.old.as_ref().is_some_and(|old| old.offers(&call.case.tool));
            let grants =
                if is_new { toolbox.config().settings.pack(&pair.pack).grants() } else { asked };
            pair.new.iter().for_each(|new| place_under(toolbox, new, &grants, call));
            // A file that the author made is not the reporter's.
            let fixtures = format!("{}/cases/workspace", pack::folder_of(&pair.pack));
            if !matches!(call.place, Place::Sandbox)
                && self.changed.iter().any(|it| is_within(it, &fixtures))
            {
                call.runs_in_sandbox = false;
            }
        }
        claim
    }

    /// Replaces the finding of each call that this round can make in its workspace.
    pub async fn in_workspaces(
        &self,
        round: Round,
        (pairs, claim): (&[Pair], &Claim),
        findings: &mut [Finding],
        receipt: &mut Receipt,
    ) -> Result<(), EarlyEnd> {
        let grants = receipt.request.grants.clone();
        for (call, finding) in claim.calls.iter().zip(findings) {
            let Place::Workspace { workspace, reply, .. } = &call.place else { continue };
            let Some(Pair { pack, old, new: Some(new), .. }) =
                owner(pairs, claim.pack.as_deref(), call)
            else {
                continue;
            };
            // The sandbox has shown that a new tool needs no network, or `after` no older files.
            let is_enough = granted::needs_new_workspace(&call.case, &workspace.path)
                || (reply.is_none() && workspace.access == Access::Online);
            if is_enough && *finding == Finding::Cured {
                continue;
            }
            let (toolbox, case) = (&self.toolbox.with_grants(&grants), &call.case);
            let online = workspace.online(toolbox, new, &case.tool);
            let comparison =
                Comparison { toolbox, old: old.as_ref(), new, case, known: reply.as_deref() };
            // A server would not read the fix while it keeps its own file in that one's place.
            let is_shadowed = receipt.holds.iter().any(|it| matches!(it, Hold::Overwritten { .. }));
            let must_wait =
                workspace.access == Access::Online || grants.contains_key(pack) || is_shadowed;
            let mut found = match round {
                Round::Last if *finding != AWAITED => continue,
                Round::Offline if must_wait => AWAITED,
                Round::Last if !must_wait => needs_network(pack),
                Round::Offline | Round::Last => comparison.run(workspace).await?,
            };
            if found == needs_network(pack) {
                found = match (online, round) {
                    (Ok(online), Round::Last) => comparison.run(&online).await?,
                    (Ok(_), Round::Offline) => AWAITED,
                    (Err(why), _) => Finding::Unconfirmed(why),
                };
            }
            if found == Finding::Unconfirmed(Unconfirmed::NeedsSockets {})
                && *finding == Finding::Cured
            {
                continue;
            }
            let may_lack_grant = claim.kind != ItemKind::Bug || grants.contains_key(pack);
            *finding = reported::in_workspace(call, found, may_lack_grant, receipt)?;
        }
        Ok(())
    }

    /// A feature that fails on a file which its pack may not read lacks a grant, and may be right.
    pub fn as_lack_of_grant(&self, refusal: Refusal, pairs: &[Pair], claim: &Claim) -> Refusal {
        let Refusal::ReportedCallWrong(wrong) = refusal else { return refusal };
        let is_about_files = granted::names_files(&wrong.case, self.toolbox.workspace())
            && !wrong.case.brings_world()
            && claim.kind != ItemKind::Bug;
        match pairs.iter().find(|pair| pair.owns(&wrong.case, claim.pack.as_deref())) {
            Some(Pair { pack, .. }) if is_about_files && wrong.reply.is_error() => {
                Refusal::NeedsGrant { pack: pack.clone(), wrong }
            }
            _ => Refusal::ReportedCallWrong(wrong),
        }
    }

    /// A case's workspace is open to any pack, and the agent's is not. So what shows a feature must
    /// also pass with no more than its pack has and asks for.
    pub async fn lacking_grant(
        &self,
        pairs: &[Pair],
        seen: &CallsSeen,
        request: &Request,
    ) -> Result<Option<Refusal>, Fault> {
        let (sources, granted) =
            (self.build_dir.place(self.new)?, self.toolbox.with_grants(&request.grants));
        for Pair { pack, new, .. } in pairs {
            let permission = Permission::granted(&granted, pack);
            let mut replayer = Replayer::new(self.toolbox, new.clone(), &sources)
                .with_reach(self.reach)
                .with_permission(permission);
            for case in seen.passing_new_cases(pack).filter(|_| permission != Permission::Write) {
                if replayer.has_files_for(case)
                    && let reply = replayer.call_afresh(case).await?
                    && !case.accepts(&reply)
                {
                    let wrong = WrongReply { case: case.clone(), reply }.into();
                    return Ok(Some(Refusal::NeedsGrant { pack: pack.clone(), wrong }));
                }
            }
        }
        Ok(None)
    }
}

const AWAITED: Finding = Finding::Unconfirmed(Unconfirmed::AwaitsApproval {});

fn needs_network(pack: &str) -> Finding {
    Finding::Unconfirmed(Unconfirmed::NeedsNetwork { pack: pack.to_owned() })
}

fn owner<'p>(pairs: &'p [Pair], named: Option<&str>, call: &ReportedCall) -> Option<&'p Pair> {
    pairs.iter().find(|pair| pair.owns(&call.case, named))
}

/// A new tool, or one with new grants, has shown nowhere what it needs. Its grants say it.
pub fn place_under(toolbox: &Toolbox, new: &Release, grants: &Grants, call: &mut ReportedCall) {
    let (has_paths, is_about_reporter) = (grants.has_paths(), !call.case.brings_world());
    let seen =
        call.sighting.as_ref().filter(|_| is_about_reporter && (has_paths || grants.network));
    let Some(seen) = seen else { return };
    if has_paths {
        call.case =
            call.case.clone().with_texts(&granted::naming(&call.case, seen.workspace.as_ref()));
    }
    let opened = RealWorkspace::open(toolbox, &new.pack, Some(seen));
    let names_files =
        opened.as_ref().is_ok_and(|it| !granted::named_paths(&call.case, &it.path).is_empty());
    let opened = opened.and_then(|workspace| match has_paths {
        true if call.case.after.is_some() => {
            Ok(RealWorkspace { access: Access::Copy, ..workspace })
        }
        true => Ok(workspace),
        false => workspace.online(toolbox, new, &call.case.tool),
    });
    call.place = match opened {
        Ok(workspace) => {
            Place::Workspace { workspace, reply: None, doubt: Unconfirmed::NotShown {} }
        }
        Err(why) => Place::Nowhere(why),
    };
    // If it passes in the sandbox, it needs none of them, and can be a case.
    (call.binding, call.runs_in_sandbox) = (names_files, !names_files);
}
