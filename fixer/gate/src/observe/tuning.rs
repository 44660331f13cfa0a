//! Catches a number that was tuned until the reported call passed. If the next number passes
//! too, nothing shows which of them is right.

use toolmend_core::case::Case;
use toolmend_core::case_files::cases_of;
use toolmend_core::fault::{Fault, separate};
use toolmend_core::hold::Hold;
use toolmend_languages::syntax::Retuning;
use toolmend_languages::{TestResult, pack};
use toolmend_runtime::build::{ResolvedTree, Silent, UNMEASURED_TEST_DEADLINE};
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::Replayer;

use super::{Observer, Pair};
use crate::claim::Claim;

impl Observer<'_> {
    pub async fn tuning(&self, pairs: &[Pair], claim: &Claim) -> Result<Option<Hold>, Fault> {
        let stated =
            claim.calls.iter().filter(|call| call.binds_in_sandbox() && call.case.states_answer());
        let reports: Vec<Case> = stated.map(|call| call.case.clone()).collect();
        let ([Pair { new: Some(fixed), .. }], false) = (pairs, reports.is_empty()) else {
            return Ok(None);
        };
        let syntax = self.new.pack(&fixed.pack).and_then(|part| part.project.language.syntax());
        let Some(Retuning { path, span, before, after }) =
            syntax.and_then(|syntax| syntax.retuning(&self.old.tree, &self.new.tree))
        else {
            return Ok(None);
        };
        // A number that the reporter asked for is no guess.
        if claim.words.split(|c: char| !c.is_ascii_digit()).any(|said| said.parse() == Ok(after)) {
            return Ok(None);
        }
        let neighbours = [after.checked_sub(1), after.checked_add(1)];
        for rival in neighbours.into_iter().flatten().filter(|rival| *rival != before) {
            let mut text = self.new.tree.text(&path).unwrap_or_default().to_owned();
            text.replace_range(span.clone(), &rival.to_string());
            let mut sources = self.new.clone();
            sources.tree.write(&path, text);
            if self.does_as_well(&sources, fixed, &reports).await? {
                return Ok(Some(Hold::TunedNumber { path, before, after, rival }));
            }
        }
        Ok(None)
    }

    async fn does_as_well(
        &self,
        rival: &ResolvedTree,
        fixed: &Release,
        reports: &[Case],
    ) -> Result<bool, Fault> {
        let (build_dir, pack, reach) = (self.build_dir, &fixed.pack, self.reach);
        let built = separate(build_dir.release(rival, pack, reach, &Silent).await)?;
        let (Ok(release), Some(part)) = (built, self.new.pack(pack)) else { return Ok(false) };
        let sources = build_dir.place(rival)?;
        let replayer =
            |release| Replayer::new(self.toolbox, Some(release), &sources).with_reach(reach);
        let (mut ours, mut theirs) = (replayer(fixed.clone()), replayer(release));
        for case in reports.iter().cloned().chain(cases_of(&self.new.tree, &pack::folder_of(pack)))
        {
            if !case.accepts(&theirs.call(&case).await?)
                && !case.accepts(&theirs.call_afresh(&case).await?)
                && case.accepts(&ours.call_afresh(&case).await?)
            {
                return Ok(false);
            }
        }
        let ours = build_dir.remembered_tests(self.new, part, reach).unwrap_or_default();
        let theirs = separate(build_dir.test(rival, part, reach, UNMEASURED_TEST_DEADLINE).await)?;
        Ok(theirs.unwrap_or_default().with(TestResult::Passed).count()
            >= ours.with(TestResult::Passed).count())
    }
}
