//! What this machine serves now, for judging whether an item's fix is live.

use std::collections::BTreeMap;
use std::sync::Mutex;

use toolmend_core::case_files::report_files;
use toolmend_core::fix::{Absence, Fix, FixCommit, Served};
use toolmend_core::history::{Commit, since_adoption, standing_fixes};
use toolmend_core::item::Item;
use toolmend_languages::pack;

use crate::release::{PackState, Releases};
use crate::{Toolbox, git};

pub struct ServedNow {
    toolbox: Toolbox,
    /// Those of the enabled packs.
    states: BTreeMap<String, PackState>,
    since: i64,
    /// By their UUIDs, the fixes of each pack that was asked about. `None` where git could not say.
    histories: Mutex<BTreeMap<String, Option<BTreeMap<String, Commit>>>>,
}

impl ServedNow {
    /// For questions about the fixes of these items.
    pub fn read(toolbox: &Toolbox, items: &[Item]) -> Self {
        let since = items.iter().map(|item| item.created_at).min().unwrap_or(0);
        let (mut states, config) = (Releases::of(toolbox).states(), toolbox.config());
        states.retain(|pack, _| config.settings.is_enabled(pack));
        Self { toolbox: toolbox.clone(), states, since, histories: Mutex::default() }
    }

    pub fn absence(&self, item: &Item, fix: &Fix) -> Option<Absence> {
        fix.absence(item.pack(), self)
    }

    fn finds(&self, pack: &str, commit: &FixCommit) -> Option<bool> {
        let repository = git::open(&self.toolbox).ok()?;
        let head = match self.states.get(pack)? {
            PackState { head: Some(head), .. } => head.parse().ok()?,
            PackState { problem: None, .. } => git::head(&self.toolbox).ok()?,
            _ => return None,
        };
        // Its case outlasts a squash that drops the trailer, and an upgrade that makes it needless.
        let (cases, folders) =
            (report_files(&pack::folder_of(pack), &commit.slug()), self.toolbox.folders());
        if cases.iter().any(|case| git::has_file(&repository, head, &folders.real(case))) {
            return Some(true);
        }
        let mut histories = self.histories.lock().ok()?;
        let read = || {
            let commits = git::commits_since(&repository, head, self.since).ok()?;
            Some(standing_fixes(since_adoption(commits, pack)))
        };
        Some(
            histories
                .entry(pack.to_owned())
                .or_insert_with(read)
                .as_ref()?
                .contains_key(&commit.uuid),
        )
    }
}

impl Served for ServedNow {
    fn key(&self, pack: &str) -> Option<String> {
        self.states.get(pack).filter(|state| state.start_problem.is_none())?.live.clone()
    }

    fn descends_from(&self, pack: &str, commit: &FixCommit) -> bool {
        self.finds(pack, commit).unwrap_or(false)
    }
}
