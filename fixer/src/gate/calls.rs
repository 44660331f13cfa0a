//! Runs the reported call, the cases and the journal on the old and the new binary.

use std::collections::{BTreeMap, BTreeSet};

use toolmend_runtime::build::Loaded;
use toolmend_runtime::case::Case;
use toolmend_runtime::reply::{Kind, Reply};
use toolmend_runtime::tree::Tree;

use super::{Gate, Pair, Receipt, Refusal, Runner, Stop};
use crate::pack_files::written_cases;

const SHOWN_CHANGES: usize = 10;

struct Trial<'a> {
    pack: &'a str,
    old: Runner<'a>,
    new: Runner<'a>,
}

impl Gate<'_> {
    /// Also adds the reported call to `new` as a case, once it has proved to be one.
    pub(super) async fn check_calls(
        &self,
        old: &Loaded,
        new: &mut Loaded,
        pairs: &[Pair],
        receipt: &mut Receipt,
    ) -> Result<(), Stop> {
        let sources = self.workshop.place(new)?;
        let runner = |release: &Option<_>| Runner::new(self.toolbox, release.clone(), &sources);
        let mut trials: Vec<Trial> = pairs
            .iter()
            .map(|pair| Trial { pack: &pair.pack, old: runner(&pair.old), new: runner(&pair.new) })
            .collect();

        let mut named: BTreeSet<String> = BTreeSet::new();
        if let Some(case) = &self.claim.case {
            named.insert(case.tool.clone());
            match trials
                .iter_mut()
                .find(|trial| trial.new.offers(&case.tool) || trial.old.offers(&case.tool))
            {
                Some(trial) => self.check_report(trial, case, &mut new.tree, receipt).await?,
                None if self.claim.binding => {
                    let reason = format!(
                        "the reported call is unchanged: no pack that the patch affects has `{}`",
                        case.tool
                    );
                    return Err(Refusal::of_change(reason).into());
                }
                None => {}
            }
        } else {
            named.extend(
                self.claim
                    .words
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .map(str::to_owned),
            );
        }
        for trial in &mut trials {
            let shown = self.check_cases(trial, &old.tree, &new.tree, receipt).await?;
            // A report in prose is about the tools that its new cases show to be wrong.
            named.extend(shown.into_iter().filter(|_| self.claim.case.is_none()));
        }
        for trial in &mut trials {
            self.check_journal(trial, &named, receipt).await?;
        }
        Ok(())
    }

    async fn check_report(
        &self,
        trial: &mut Trial<'_>,
        case: &Case,
        tree: &mut Tree,
        receipt: &mut Receipt,
    ) -> Result<(), Stop> {
        let (before, after) = (trial.old.call(case).await?, trial.new.call(case).await?);
        let has_standard = case.states_answer() || before.kind == Kind::Defect;
        let mut cured = case.accepts(&after);
        if has_standard {
            // An answer that varies could be right once by luck.
            for _ in 0..2 {
                cured = cured && case.accepts(&trial.new.call(case).await?);
            }
        } else {
            cured &= (after.kind, &after.text) != (before.kind, &before.text);
        }
        if !cured && self.claim.binding {
            let wish = if has_standard {
                format!("should {}", case.wish())
            } else {
                "must change".to_owned()
            };
            return Err(
                Refusal::of_change(format!("the reported call {after}, but it {wish}")).into()
            );
        }

        if cured && has_standard && shows_fault(case, &before) {
            receipt.evidence.push(format!("the reported call {case} failed before and passes now"));
            add_case(tree, &format!("tools/{}/cases/{}.jsonl", trial.pack, self.claim.slug), case);
        } else if cured
            && !has_standard
            && before.kind != Kind::Upstream
            && trial.old.repeats(case, &before).await?
        {
            receipt
                .evidence
                .push(format!("the reported call {case} changed; the report gave no right answer"));
            receipt.unchecked_call = Some(case.clone());
        }
        Ok(())
    }

    /// Returns the tools of the new cases that the old binary fails.
    async fn check_cases(
        &self,
        trial: &mut Trial<'_>,
        base: &Tree,
        candidate: &Tree,
        receipt: &mut Receipt,
    ) -> Result<Vec<String>, Stop> {
        let existing: BTreeSet<&str> =
            written_cases(base, trial.pack).map(|(_, line)| line.trim()).collect();
        let mut shown = Vec::new();
        for (place, line) in written_cases(candidate, trial.pack) {
            let is_new = !existing.contains(line.trim());
            let case: Case = match serde_json::from_str(line) {
                Ok(case) => case,
                Err(error) if is_new => {
                    return Err(Refusal::of_proof(format!("{place} is not a case: {error}")).into());
                }
                Err(_) => continue,
            };
            let after = trial.new.call(&case).await?;
            if case.accepts(&after) {
                receipt.cases_passed += 1;
                let is_reported = self.claim.case.as_ref() == Some(&case);
                if is_new && !is_reported && shows_fault(&case, &trial.old.call(&case).await?) {
                    receipt.evidence.push(format!(
                        "the author's own case {place} failed before and passes now"
                    ));
                    shown.push(case.tool);
                }
                continue;
            }
            let failure = format!("{place}: {case} {after}, but should {}", case.wish());
            if is_new {
                return Err(Refusal::of_proof(format!("a new case fails, at {failure}")).into());
            }
            if case.accepts(&trial.old.call(&case).await?) {
                return Err(Refusal::of_change(format!("it breaks the case at {failure}")).into());
            }
        }
        Ok(shown)
    }

    /// Journalled calls are the user's own data. The holds, which are committed, only count them.
    async fn check_journal(
        &self,
        trial: &mut Trial<'_>,
        named: &BTreeSet<String>,
        receipt: &mut Receipt,
    ) -> Result<(), Stop> {
        let Some(store) = self.store.filter(|_| self.toolbox.config().settings.journal) else {
            return Ok(());
        };
        let reported = self.claim.case.as_ref().map(Case::call_key);
        let replayed = receipt.calls_replayed.get_or_insert(0);
        let mut holds = BTreeMap::<String, usize>::new();
        for call in store.replayable_calls(trial.pack).await? {
            let Ok(case) = serde_json::from_value::<Case>(call) else { continue };
            if Some(case.call_key()) == reported
                || !trial.old.offers(&case.tool)
                || !trial.new.offers(&case.tool)
            {
                continue;
            }
            let before = trial.old.call(&case).await?;
            if matches!(before.kind, Kind::Defect | Kind::Upstream) {
                continue;
            }
            let after = trial.new.call(&case).await?;
            *replayed += 1;
            if after == before || !trial.old.repeats(&case, &before).await? {
                continue;
            }
            let tool = &case.tool;
            if after.kind == Kind::Defect {
                return Err(Refusal::of_change(format!(
                    "a journalled call that worked now crashes: {case} {after}"
                ))
                .into());
            } else if before.kind == Kind::Answer && after.kind != Kind::Answer {
                *holds.entry(format!("it turns answers of `{tool}` into errors")).or_default() += 1;
            } else if !named.contains(tool)
                && (before.kind == Kind::Answer || after.kind == Kind::Answer)
            {
                *holds
                    .entry(format!("it changes answers of `{tool}`, which the report did not name"))
                    .or_default() += 1;
            }
            receipt.answers_changed += 1;
            if receipt.changed_answers.len() < SHOWN_CHANGES {
                receipt
                    .changed_answers
                    .push(format!("{case}: the old binary {before}, the new one {after}"));
            }
        }
        receipt
            .holds
            .extend(holds.iter().map(|(hold, count)| format!("{hold} ({count} in the journal)")));
        Ok(())
    }
}

/// Failing for want of the network shows nothing: a made-up answer would then be proof.
fn shows_fault(case: &Case, before: &Reply) -> bool {
    !case.accepts(before) && (before.kind != Kind::Upstream || !case.http.is_empty())
}

fn add_case(tree: &mut Tree, path: &str, case: &Case) {
    let line = serde_json::json!(case).to_string();
    let mut lines: Vec<&str> = tree.text(path).unwrap_or_default().lines().collect();
    if !lines.contains(&line.as_str()) {
        lines.push(&line);
        tree.write(path, lines.join("\n") + "\n");
    }
}
