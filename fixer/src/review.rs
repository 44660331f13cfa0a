//! Gates fix commits again, from git alone, for CI.

use anyhow::{Context, Result};
use git2::Oid;
use serde::Serialize;
use toolmend_core::ItemId;
use toolmend_core::case::Case;
use toolmend_core::case_files::{case_lines, report_files};
use toolmend_core::history::Trailers;
use toolmend_core::hold::Hold;
use toolmend_core::receipt::Receipt;
use toolmend_core::refusal::Refusal;
use toolmend_core::tree::Tree;
use toolmend_gate::{Claim, Gate, GateMode, ReportedCall, Submission, Verdict};
use toolmend_languages::pack;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::BuildDir;
use toolmend_runtime::git;

use crate::{commits, real_paths};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Passed,
    Held,
    Refused,
}

#[derive(Serialize)]
pub struct Reviewed {
    pub commit: String,
    pub id: ItemId,
    pub subject: String,
    pub verdict: Decision,
    /// The refusal, or each hold.
    pub reasons: Vec<String>,
    pub receipt: Option<Receipt>,
}

#[derive(Serialize)]
pub struct Review {
    /// Always false: the journal is local to the machine that served the calls.
    pub journal: bool,
    pub commits: Vec<Reviewed>,
    /// The commits without a `Feedback` trailer, which are people's and were not gated.
    pub skipped: Vec<String>,
}

impl Review {
    pub fn refuses(&self) -> bool {
        self.commits.iter().any(|commit| commit.verdict == Decision::Refused)
    }
}

/// `range` is `BASE..HEAD`. The settings are BASE's, so that no commit can loosen its own review.
pub async fn review(toolbox: &Toolbox, range: &str) -> Result<Review> {
    let (base, commits) = commits_in(toolbox, range)?;
    let toolbox = &git::toolbox_at(toolbox, base)?;
    let build_dir = BuildDir::enter(toolbox).await?;

    let mut review = Review { journal: false, commits: Vec::new(), skipped: Vec::new() };
    for (commit, message) in commits {
        let trailers = Trailers(&message);
        let Some(&(id, uuid)) = trailers.items().first() else {
            review.skipped.push(commit.to_string());
            continue;
        };
        tracing::info!("reviewing {commit:.10}, the fix of {id}");
        let (verdict, reasons, receipt) =
            regate(toolbox, &build_dir, commit, &trailers, id.slug(uuid)).await?;
        let subject = message.lines().next().unwrap_or_default().to_owned();
        review.commits.push(Reviewed {
            commit: commit.to_string(),
            id,
            subject,
            verdict,
            reasons,
            receipt,
        });
    }
    Ok(review)
}

fn commits_in(toolbox: &Toolbox, range: &str) -> Result<(Oid, Vec<(Oid, String)>)> {
    let repository = git::open(toolbox)?;
    let (base, head) = range.split_once("...").or(range.split_once("..")).unwrap_or((range, ""));
    let resolve = |name: &str| {
        let found = repository.revparse_single(if name.is_empty() { "HEAD" } else { name });
        let commit = found.and_then(|object| object.peel_to_commit()).map(|commit| commit.id());
        commit.ok().with_context(|| {
            format!("git knows no commit {name:?}. In CI, fetch the whole history")
        })
    };
    let (base, mut walk) = (resolve(base)?, repository.revwalk()?);
    walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
    walk.push(resolve(head)?)?;
    walk.hide(base)?;
    let with_message = |id: Result<Oid, git2::Error>| {
        let commit = repository.find_commit(id?)?;
        Ok((commit.id(), String::from_utf8_lossy(commit.message_bytes()).into_owned()))
    };
    Ok((base, walk.map(with_message).collect::<Result<_>>()?))
}

async fn regate(
    toolbox: &Toolbox,
    build_dir: &BuildDir,
    commit: Oid,
    trailers: &Trailers<'_>,
    slug: String,
) -> Result<(Decision, Vec<String>, Option<Receipt>)> {
    let folders = toolbox.folders();
    let refused = |refusal: Refusal| {
        Ok((Decision::Refused, vec![folders.in_words(&refusal.to_string())], None))
    };
    let ((base, committed), languages) = (commits::before(toolbox, commit)?, toolbox.languages());
    let (pack, cases) = reported_cases(&base.tree, &committed, &slug).unzip();
    let cases = cases.into_iter().flatten().chain(trailers.call());
    let calls = cases.map(|case| ReportedCall::in_sandbox(case, true)).collect();
    let (kind, is_proved_elsewhere) = (trailers.kind(), trailers.is_proved_in_workspace());
    let claim = Claim { kind, slug, words: String::new(), pack, calls, is_proved_elsewhere };

    // What the host writes is taken out here, made again by the gate, and compared below.
    let (tree, request) = (committed.clone(), trailers.request());
    let submission = Submission { tree, approach: String::new(), request };
    let submission = submission.without_hosts_part(languages, &base.tree)?;
    let gate = Gate {
        toolbox,
        build_dir,
        journal: None,
        claim: &claim,
        mode: &GateMode::Review,
        on_step: &drop,
    };
    let (tree, mut receipt) = match gate.judge(&base, &submission).await? {
        Verdict::Refused(refusal) => return refused(refusal),
        Verdict::Held { tree, receipt } => (tree, receipt),
        Verdict::Passed(verified) => (verified.tree().clone(), verified.receipt().clone()),
    };
    let changed = base.tree.changed_paths(&committed);
    for pack in pack::in_tree(languages, &committed) {
        let (file, manifest) = (pack.lock_path(), pack.language.conventions().manifest);
        let [before, own, resolved] = [&base.tree, &committed, &tree].map(|tree| tree.text(&file));
        let hold = Hold::LockDiffers { file: file.clone() };
        if own == resolved || own == before || receipt.holds.contains(&hold) {
            continue;
        }
        // Newer versions may have been published since the fix was made.
        let only_gains =
            changed.iter().any(|path| path.ends_with(manifest)) && only_adds_lines(before, own);
        if submission.request.dependencies.is_empty() && !only_gains {
            return refused(Refusal::LockTampered { file });
        }
        receipt.holds.push(hold);
    }
    let receipt = real_paths::receipt(&folders, receipt);
    let verdict = if receipt.holds.is_empty() { Decision::Passed } else { Decision::Held };
    Ok((verdict, receipt.holds.iter().map(Hold::to_string).collect(), Some(receipt)))
}

fn only_adds_lines(before: Option<&str>, after: Option<&str>) -> bool {
    let mut later = after.unwrap_or_default().lines();
    before.unwrap_or_default().lines().all(|line| later.any(|other| other == line))
}

/// The cases that the host wrote for the report, and their pack.
fn reported_cases(base: &Tree, committed: &Tree, slug: &str) -> Option<(String, Vec<Case>)> {
    let files_of = |pack: &str| report_files(&pack::folder_of(pack), slug);
    let changed = base.changed_paths(committed);
    let pack = changed
        .iter()
        .find_map(|path| pack::name_at(path).filter(|pack| files_of(pack).contains(path)))?;
    let mut cases = Vec::new();
    for path in files_of(pack) {
        let [earlier, now] = [base, committed].map(|tree| tree.text(&path).unwrap_or_default());
        let added = case_lines(now).filter(|(_, line)| !earlier.contains(line));
        cases.extend(added.filter_map(|(_, line)| serde_json::from_str::<Case>(line).ok()));
    }
    Some((pack.to_owned(), cases))
}
