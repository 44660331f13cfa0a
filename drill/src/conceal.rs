//! Makes a planted fault look like a real one: no case or test has noticed it.

use std::time::Duration;

use anyhow::Context;
use toolmend_core::case::Case;
use toolmend_core::case_files::is_case_file;
use toolmend_core::fault::Fault;
use toolmend_core::tree::Tree;
use toolmend_languages::editing::{Editing, Mutation};
use toolmend_languages::{TestResult, pack};
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{BuildDir, ResolvedTree};
use toolmend_runtime::release::Release;
use toolmend_runtime::replay::{Reach, Replayer};

const TEST_DEADLINE: Duration = Duration::from_secs(60);

/// Whether some file, such as a page of docs or a twin function, still holds the original line.
pub fn is_revealed(faulty: &Tree, mutation: &Mutation) -> bool {
    let mut texts = faulty.files.keys().filter_map(|path| faulty.text(path));
    texts.any(|text| text.contains(&mutation.original))
}

/// The sources without the cases and tests that fail. `None` if the tests hang or abort.
pub async fn without_witnesses(
    toolbox: &Toolbox,
    build_dir: &BuildDir,
    mut resolved: ResolvedTree,
    faulty: Release,
    editing: &dyn Editing,
) -> Result<Option<Tree>, Fault> {
    let folder = pack::folder_of(&faulty.pack);
    let paths: Vec<_> = resolved.tree.under(&folder).map(|(path, _)| path.clone()).collect();

    let mut replayer = Replayer::new(toolbox, Some(faulty), &build_dir.place(&resolved)?);
    for path in paths.iter().filter(|path| is_case_file(&folder, path)) {
        let mut kept = String::new();
        for line in resolved.tree.text(path).unwrap_or_default().lines() {
            match serde_json::from_str::<Case>(line) {
                Ok(case) if !case.accepts(&replayer.call(&case).await?) => {}
                _ => kept += &format!("{line}\n"),
            }
        }
        resolved.tree.write(path, kept);
    }

    let part = resolved.part_at(&folder).context("the pack is gone")?;
    let run = build_dir.test(&resolved, part, Reach::Granted, TEST_DEADLINE).await?;
    if run.suites.values().any(|suite| !suite.finished) {
        return Ok(None);
    }
    let failed: Vec<&str> = run.with(TestResult::Failed).map(|(_, name)| name.as_str()).collect();
    editing.remove_tests(&mut resolved.tree, &folder, &failed);
    Ok(Some(resolved.tree))
}
