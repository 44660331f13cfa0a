//! Finds the place where a reported call shows its fault: the sandbox, the reporter's workspace,
//! or a copy of that.

use std::path::Path;

use toolmend_core::Origin;
use toolmend_core::case::{Case, name_workspace};
use toolmend_core::fault::Fault;
use toolmend_core::item::Item;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::sighting::Sighting;
use toolmend_core::unconfirmed::Unconfirmed;
use toolmend_gate::{Place, ReportedCall};
use toolmend_runtime::listing::is_read_only;
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::{Access, Outcome, Reach, RealWorkspace, Replayer};
use toolmend_runtime::settings::Confirm;
use toolmend_runtime::{Toolbox, granted, launch, team, triage};
use toolmend_sandbox::SandboxMode;

use super::verdict::{Dependence, Needs, Report, Verdict, are_alike};

pub struct Examined {
    pub call: ReportedCall,
    pub state: State,
    /// The one that decided.
    pub reply: Reply,
}

#[derive(PartialEq)]
pub enum State {
    Open,
    Right,
    /// Its own `setup` or `after` fails.
    Broken,
    /// The sandbox stops it, and this is the remedy.
    Denied(String),
}

pub struct Examiner<'a> {
    pub toolbox: &'a Toolbox,
    pub item: &'a Item,
    pub release: &'a Release,
    pub sighting: Option<&'a Sighting>,
}

/// What a workspace showed.
struct Shown {
    workspace: RealWorkspace,
    reply: Reply,
    verdict: Verdict,
    is_portable: bool,
}

impl Examiner<'_> {
    pub async fn examine(&self, reported: &Case) -> Result<Examined, Fault> {
        let (toolbox, pack) = (self.toolbox, &self.release.pack);
        let workspace = self.sighting.map_or(toolbox.workspace(), |seen| seen.workspace.as_ref());
        // An unconfined replay would follow a real path.
        let has_paths = granted::grants(toolbox, pack).has_paths() || self.is_unconfined();
        let naming = granted::naming(reported, workspace);
        let case = &if has_paths { reported.clone().with_texts(&naming) } else { reported.clone() };
        let mut replayer = Replayer::new(toolbox, Some(self.release.clone()), toolbox.root())
            .with_reach(Reach::Granted);
        let reply = replayer.call_afresh(case).await?;
        let again = if reply.timed_out || reply.broken_case {
            reply.clone()
        } else {
            replayer.call_afresh(case).await?
        };
        drop(replayer);

        let needs = self.needs(case, &reply, workspace);
        let failure = self.sighting.and_then(Sighting::reply).map(|it| it.with_texts(&naming));
        let answer = self.sighting.and_then(|seen| seen.answer.as_ref());
        let report = Report {
            kind: self.item.kind,
            case,
            failure: failure.as_ref(),
            // It was hashed with the link's spelling.
            answer: answer.filter(|it| {
                it.release == self.release.key && !is_through_link(reported, case, workspace)
            }),
            have_files_changed: self
                .sighting
                .is_some_and(|seen| have_files_changed(toolbox, seen, case)),
            has_failed: failure.is_some() || self.item.origin == Origin::Defect,
            has_fix: self.item.fix.is_some(),
        };

        let mut call = ReportedCall::in_sandbox(case.clone(), true);
        (call.seen, call.sighting) =
            (Some((self.release.key.clone(), reply.clone())), self.sighting.cloned());
        if reply.broken_case {
            return Ok(Examined { call, state: State::Broken, reply });
        }
        let sandbox = [&reply, &again];
        let (verdict, reply) = match report.is_self_contained(sandbox, needs) {
            true => (report.in_sandbox(sandbox), reply.clone()),
            false => {
                let shown = self.beyond_sandbox(&report, sandbox, needs).await?;
                choose_place(&mut call, &report, sandbox, shown, needs)
            }
        };
        call.binding = verdict == Verdict::Shown;
        let remedy = || triage::for_reply(toolbox, self.release, case, self.sighting, &reply);
        let state = match verdict {
            Verdict::Right => State::Right,
            _ => remedy()
                .filter(|_| triage::applies_to(self.item))
                .map_or(State::Open, State::Denied),
        };
        Ok(Examined { call, state, reply: Reply { after: None, ..reply } })
    }

    fn is_unconfined(&self) -> bool {
        Reach::Granted.policy(self.toolbox, &self.release.pack).mode == SandboxMode::Off
    }

    /// `reply` is the sandbox's.
    fn needs(&self, case: &Case, reply: &Reply, workspace: &Path) -> Needs {
        let settings = self.toolbox.config().settings.pack(&self.release.pack);
        // Without a grant, the real file is denied and the sandbox's is missing.
        let may_want_one = self.is_unconfined() || (reply.is_error() && !reply.is_defect());
        Needs {
            files: settings.grants().has_paths()
                || launch::has_data(self.toolbox, self.release)
                || (may_want_one && !granted::named_paths(case, workspace).is_empty()),
            sockets: settings.sockets,
            network: settings.network,
            may_go_online: settings.confirm == Confirm::Network,
            only_reads: self
                .release
                .listing
                .as_served(&settings)
                .tool(&case.tool)
                .is_some_and(is_read_only),
        }
    }

    async fn beyond_sandbox(
        &self,
        report: &Report<'_>,
        sandbox: [&Reply; 2],
        needs: Needs,
    ) -> Result<Outcome<Shown>, Fault> {
        let (toolbox, pack, case) = (self.toolbox, &self.release.pack, report.case);
        let workspace = match RealWorkspace::open(toolbox, pack, self.sighting) {
            Err(Unconfirmed::SwitchedOff { pack })
                if needs.network && !needs.files && !needs.sockets =>
            {
                return Ok(Err(Unconfirmed::NeedsNetwork { pack }));
            }
            Err(why) => return Ok(Err(why)),
            Ok(workspace) => workspace,
        };
        let offline = match self.offline(report, &workspace).await? {
            Ok((place, reply)) => self.judge(report, place, reply, sandbox, needs).await?,
            Err(why) => Err(why),
        };
        let misses_network = match &offline {
            Ok(shown) => shown.verdict == Verdict::MissesNetwork,
            Err(why) => needs.network && *why == Unconfirmed::DoesNotStart {},
        };
        if !misses_network {
            return Ok(offline);
        }
        match (workspace.online(toolbox, self.release, &case.tool), offline) {
            (Ok(online), _) => match online.call(toolbox, self.release, case, None).await? {
                Ok(reply) => {
                    self.judge(report, online, reply, sandbox, Needs { network: false, ..needs })
                        .await
                }
                Err(why) => Ok(Err(why)),
            },
            (Err(why), Ok(shown))
                if case.states_answer() && shown.reply.kind != ReplyKind::Upstream =>
            {
                Ok(Ok(Shown { verdict: Verdict::Doubtful(why), ..shown }))
            }
            (Err(why), _) => Ok(Err(why)),
        }
    }

    /// The read-only workspace, unless the call fares otherwise in a copy. No hint is trusted.
    async fn offline(
        &self,
        report: &Report<'_>,
        workspace: &RealWorkspace,
    ) -> Result<Outcome<(RealWorkspace, Reply)>, Fault> {
        let (toolbox, release, case) = (self.toolbox, self.release, report.case);
        let copy = workspace.copied(toolbox, &release.pack, case);
        let first = match (&case.after, &copy) {
            (Some(_), Some(_)) => Err(Unconfirmed::NotShown {}),
            _ => workspace.call(toolbox, release, case, None).await?,
        };
        let is_settled =
            first.as_ref().is_ok_and(|reply| report.recurs_in(reply) || reply.timed_out);
        let Some(copy) = copy.filter(|_| !is_settled) else {
            return Ok(first.map(|reply| (workspace.clone(), reply)));
        };
        Ok(match (first, copy.call(toolbox, release, case, None).await?) {
            (Ok(reply), Ok(copied)) if are_alike(&reply, &copied, false) => {
                Ok((workspace.clone(), reply))
            }
            (_, Ok(copied)) => Ok((copy, copied)),
            (Ok(reply), Err(_)) if !reply.is_error() => Ok((workspace.clone(), reply)),
            (_, Err(why)) => Err(why),
        })
    }

    async fn judge(
        &self,
        report: &Report<'_>,
        workspace: RealWorkspace,
        reply: Reply,
        sandbox: [&Reply; 2],
        needs: Needs,
    ) -> Result<Outcome<Shown>, Fault> {
        let again = match reply.timed_out {
            true => Ok(reply.clone()),
            false => workspace.call(self.toolbox, self.release, report.case, None).await?,
        };
        if let Ok(again) = &again
            && self.goes_further_than_reported(report, &workspace, [&reply, again]).await?
        {
            return Ok(Err(Unconfirmed::Changed {}));
        }
        Ok(again.map(|again| {
            let is_portable = are_alike(sandbox[0], &reply, !sandbox[0].agrees_with(sandbox[1]))
                && !granted::names_files(report.case, &workspace.path);
            let may_write =
                workspace.access == Access::Copy || launch::has_data(self.toolbox, self.release);
            let dependence = match (is_portable, may_write) {
                (true, _) => Dependence::None,
                (false, false) => Dependence::Reads,
                (false, true) => Dependence::MayWrite,
            };
            // A service may answer otherwise each time.
            let report = Report {
                answer: report.answer.filter(|_| workspace.access != Access::Online),
                ..*report
            };
            let verdict = report.in_workspace([&reply, &again], dependence, needs);
            Shown { workspace, reply, verdict, is_portable }
        }))
    }

    /// An `after` check is about what the reporter's call left. A replay may add to that, and still
    /// give the same answer.
    async fn goes_further_than_reported(
        &self,
        report: &Report<'_>,
        workspace: &RealWorkspace,
        [reply, again]: [&Reply; 2],
    ) -> Result<bool, Fault> {
        if report.answer.is_none() || reply.after.is_none() || !workspace.originals.is_empty() {
            return Ok(false);
        }
        let after = workspace.after_alone(self.toolbox, self.release, report.case).await?;
        // Its reporter may have cleared away what it wrote.
        let is_left = after.as_ref().is_some_and(|printed| !printed.trim().is_empty());
        Ok(is_left && !are_alike(reply, &Reply { after, ..reply.clone() }, reply != again))
    }
}

fn have_files_changed(toolbox: &Toolbox, seen: &Sighting, case: &Case) -> bool {
    let now = || granted::hash_of_files(case, seen.workspace.as_ref(), &seen.originals);
    let reported = seen.files.as_ref().filter(|_| team::is_local(toolbox, seen));
    seen.is_stale || reported.is_some_and(|reported| *reported != now())
}

fn is_through_link(reported: &Case, named: &Case, workspace: &Path) -> bool {
    let plainly = |text: &str| name_workspace(text, &workspace.to_string_lossy());
    reported != named && reported.clone().with_texts(&plainly) != *named
}

/// Sets the call's place, and returns the verdict there with its reply.
fn choose_place(
    call: &mut ReportedCall,
    report: &Report,
    sandbox: [&Reply; 2],
    shown: Outcome<Shown>,
    needs: Needs,
) -> (Verdict, Reply) {
    let reply = sandbox[0];
    let recurs = report.recurs_in(reply) && (reply.is_defect() || !needs.network);
    let (why, seen) = match shown {
        Err(why) => (why, None),
        Ok(Shown { verdict: Verdict::Unshown(why), reply, .. }) => (why, Some(reply)),
        Ok(Shown { is_portable: true, verdict: Verdict::Shown, .. })
            if !needs.files && !needs.network =>
        {
            return (report.in_sandbox(sandbox), reply.clone());
        }
        // The file whose absence made it crash may be there by now.
        Ok(Shown { verdict: Verdict::Right, .. }) if recurs && reply.is_defect() => {
            (Unconfirmed::NotShown {}, None)
        }
        Ok(Shown { workspace, reply: real, verdict, is_portable }) => {
            let doubt = match &verdict {
                Verdict::Doubtful(why) => why.clone(),
                _ => Unconfirmed::NotShown {},
            };
            let is_for_any = granted::needs_new_workspace(report.case, &workspace.path);
            call.runs_in_sandbox = is_portable || (is_for_any && !reply.is_error());
            call.place = Place::Workspace { workspace, reply: Some(real.clone().into()), doubt };
            return (verdict, real);
        }
    };
    if recurs || (reply.is_defect() && report.failure.is_none() && why.is_by_rule()) {
        return (report.in_sandbox(sandbox), reply.clone());
    }
    call.runs_in_sandbox = why.is_by_rule() && (!reply.is_error() || report.case.error);
    call.place = Place::Nowhere(why.clone());
    // A report that came just after its fix must not be paid for again.
    match report.has_fix && call.runs_in_sandbox && report.is_right(sandbox) {
        true => (Verdict::Right, reply.clone()),
        false => (Verdict::Unshown(why), seen.unwrap_or(reply.clone())),
    }
}
