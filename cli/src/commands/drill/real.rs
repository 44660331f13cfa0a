//! Chooses the real bugs for a drill, and gets their servers.

use anyhow::{Result, anyhow, bail};
use toolmend_core::text::{one_line, suggestion};
use toolmend_core::tree::Tree;
use toolmend_drill::{Adopter, Bug, read_bugs, shipped_bugs};
use toolmend_languages::registry::{Fetched, Wanted};
use toolmend_runtime::Toolbox;

use crate::arguments::Drill;
use crate::commands::WrongUsage;
use crate::commands::adopt::{fetch, trial};
use crate::commands::setup::sources::{self, Packs};

/// In the order of their file.
pub fn chosen_bugs(options: &Drill) -> Result<Vec<Bug>> {
    let mut bugs = options.bugs.as_deref().map_or_else(|| Ok(shipped_bugs()), read_bugs)?;
    let only: Vec<_> = options.only.iter().map(|id| id.trim()).collect();
    let known: Vec<_> = bugs.iter().map(|bug| bug.about.id.as_str()).collect();
    if let Some(unknown) = only.iter().find(|id| !known.contains(id)) {
        let hint = suggestion(unknown, known.iter().copied());
        let known = one_line(&known.join(", "), 2000);
        bail!(WrongUsage(format!("there is no bug {unknown:?}.{hint} The bugs are: {known}")));
    }
    bugs.retain(|bug| only.is_empty() || only.contains(&bug.about.id.as_str()));
    bugs.truncate(options.count.map_or(usize::MAX, usize::from));
    Ok(bugs)
}

/// Gives a server the files that `init --packs none` and `adopt` would.
pub struct AsAdoptDoes;

impl Adopter for AsAdoptDoes {
    async fn fetch(&self, toolbox: &Toolbox, wanted: &Wanted) -> Result<Fetched> {
        fetch::fetch(toolbox, wanted).await
    }

    async fn install(&self, toolbox: &Toolbox, pack: &str, fetched: &Fetched) -> Result<Tree> {
        let tried = trial::lock_and_start(toolbox, pack, fetched).await?;
        tried.started.map_err(|failure| anyhow!("the server does not start: {failure}"))?;
        let mut tree = sources::toolbox(&Packs::new())?;
        tree.files.extend(tried.files.files);
        Ok(tree)
    }
}
