//! Gates fix commits again, from git alone, for CI.

use anyhow::{Context, Result};
use git2::Oid;
use serde::Serialize;
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::Workshop;
use toolmend_runtime::case::Case;
use toolmend_runtime::settings::{Config, parse_settings};
use toolmend_runtime::tree::Tree;
use toolmend_store::ItemId;

use crate::gate::{Claim, Gate, Occasion, Receipt, Submission, Verdict};
use crate::git::Base;
use crate::land::message::Trailers;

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
    let settings = Base::at(toolbox, base)?.tree.files.remove("settings.json");
    let settings =
        parse_settings("settings.json", settings.as_ref().map_or(b"{}", |file| &file.bytes))?;
    let toolbox = &toolbox.with_fixed_config(Config::new(settings, Default::default())?);
    let workshop = Workshop::enter(toolbox).await?;

    let mut review = Review { journal: false, commits: Vec::new(), skipped: Vec::new() };
    for (commit, message) in commits {
        let trailers = Trailers(&message);
        let Some(&(id, uuid)) = trailers.items().first() else {
            review.skipped.push(commit.to_string());
            continue;
        };
        tracing::info!("reviewing {commit:.10}, the fix of {id}");
        let slug = format!(
            "{id}-{}",
            uuid.chars().filter(char::is_ascii_hexdigit).take(8).collect::<String>()
        );
        let (verdict, reasons, receipt) =
            regate(toolbox, &workshop, commit, &trailers, slug).await?;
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
    let repository = toolbox.repository()?;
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
    workshop: &Workshop,
    commit: Oid,
    trailers: &Trailers<'_>,
    slug: String,
) -> Result<(Decision, Vec<String>, Option<Receipt>)> {
    let (base, committed) = Base::before(toolbox, commit)?;
    let request = trailers.request();
    let case = reported_case(&base.tree, &committed, &slug).or(trailers.call());
    let claim =
        Claim { kind: trailers.kind(), slug, words: String::new(), binding: case.is_some(), case };

    // What the host writes is taken out here, made again by the gate, and compared below.
    let mut tree = committed.clone();
    tree.copy_from(&base.tree, "Cargo.lock");
    if request.declared_in(base.tree.clone())?.text("Cargo.toml") == committed.text("Cargo.toml") {
        tree.copy_from(&base.tree, "Cargo.toml");
    }
    let has_new_crates = !request.dependencies.is_empty();
    let gate = Gate { toolbox, workshop, store: None, claim: &claim, occasion: Occasion::Review };
    let (tree, mut receipt) = match gate
        .judge(&base.tree, &Submission { tree, approach: String::new(), request })
        .await?
    {
        Verdict::Refused(refusal) => return Ok((Decision::Refused, vec![refusal.reason], None)),
        Verdict::Held { tree, receipt } => (tree, receipt),
        Verdict::Passed(verified) => (verified.tree().clone(), verified.receipt().clone()),
    };
    let lock = committed.text("Cargo.lock");
    if lock != tree.text("Cargo.lock") && lock != base.tree.text("Cargo.lock") {
        // Newer versions may have been published since the fix was made.
        let manifests_changed =
            base.tree.changed_paths(&committed).iter().any(|path| path.ends_with("Cargo.toml"));
        let problem = "Cargo.lock is not what cargo resolves for this change".to_owned();
        if !(has_new_crates || (manifests_changed && only_adds_lines(&base.tree, &committed))) {
            return Ok((Decision::Refused, vec![problem], None));
        }
        receipt.holds.push(problem);
    }
    let verdict = if receipt.holds.is_empty() { Decision::Passed } else { Decision::Held };
    Ok((verdict, receipt.holds.clone(), Some(receipt)))
}

fn only_adds_lines(base: &Tree, committed: &Tree) -> bool {
    let mut later = committed.text("Cargo.lock").unwrap_or_default().lines();
    base.text("Cargo.lock").unwrap_or_default().lines().all(|line| later.any(|other| other == line))
}

/// The case that the host wrote for the report.
fn reported_case(base: &Tree, committed: &Tree, slug: &str) -> Option<Case> {
    let path = base
        .changed_paths(committed)
        .into_iter()
        .find(|path| path.ends_with(&format!("/cases/{slug}.jsonl")))?;
    serde_json::from_str(committed.text(&path)?.lines().last()?).ok()
}
