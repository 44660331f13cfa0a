//! The fixes that a pack has gained here, as git records them.

use anyhow::Result;
use git2::Oid;
use toolmend_core::ItemId;
use toolmend_core::case::Case;
use toolmend_core::case_files::{case_lines, is_case_file, written_cases};
use toolmend_core::history::{self, Trailers};
use toolmend_core::tree::Tree;
use toolmend_fixer::dropped::upgrade_that_dropped;
use toolmend_languages::pack::Pack;
use toolmend_runtime::Toolbox;
use toolmend_runtime::git::{self, Base};

use super::code_of;
use crate::commands::setup::upstream;

pub struct LocalFix {
    pub id: ItemId,
    pub uuid: String,
    pub commit: Oid,
    /// The toolbox before and after its commit.
    pub before: Tree,
    pub after: Tree,
    /// A reported call that came with no right answer, and so became no case.
    pub unchecked_call: Option<Case>,
    /// False for a squash, which may hold people's edits too.
    pub stands_alone: bool,
}

impl LocalFix {
    pub fn at(toolbox: &Toolbox, commit: Oid, id: ItemId, uuid: &str) -> Result<Self> {
        let repository = git::open(toolbox)?;
        let found = repository.find_commit(commit)?;
        let message = String::from_utf8_lossy(found.message_bytes());
        let is_ours = found.author().email_bytes() == upstream::author()?.email_bytes();
        Ok(Self {
            id,
            uuid: uuid.to_owned(),
            commit,
            before: Base::at(toolbox, found.parent_id(0)?)?.tree,
            after: Base::at(toolbox, commit)?.tree,
            unchecked_call: Trailers(&message).call(),
            stands_alone: is_ours && Trailers(&message).items().len() == 1,
        })
    }

    /// Those whose change to the pack's code `head` still holds, newest first.
    pub fn all(toolbox: &Toolbox, head: Oid, pack: &Pack) -> Result<Vec<Self>> {
        let repository = git::open(toolbox)?;
        let commits =
            history::since_adoption(git::commits_since(&repository, head, 0)?, &pack.name);
        let (standing, mut fixes) = (history::standing_fixes(commits.clone()), Vec::new());
        for commit in &commits {
            let hash = commit.hash.parse()?;
            for (id, uuid) in Trailers(&commit.message).items() {
                if standing.get(uuid) == Some(commit)
                    && upgrade_that_dropped(&commits, uuid).is_none()
                    && repository.find_commit(hash)?.parent_count() > 0
                {
                    let fix = Self::at(toolbox, hash, id, uuid)?;
                    fixes.extend(Some(fix).filter(|fix| !fix.changed_code(pack).is_empty()));
                }
            }
        }
        Ok(fixes)
    }

    pub fn changed_code(&self, pack: &Pack) -> Vec<String> {
        code_of(&self.before, pack).changed_paths(&code_of(&self.after, pack))
    }

    /// The cases that it brought, as `now` has them: a person may have corrected one since.
    pub fn cases(&self, pack: &Pack, now: &Tree) -> Vec<Case> {
        let earlier: Vec<_> =
            written_cases(&self.before, &pack.folder).map(|case| case.1).collect();
        let mut lines = Vec::new();
        for path in self.before.changed_paths(&self.after) {
            if is_case_file(&pack.folder, &path) {
                let is_its_own = !self.before.files.contains_key(&path);
                let text = now.text(&path).filter(|_| is_its_own).or(self.after.text(&path));
                lines.extend(case_lines(text.unwrap_or_default()).map(|(_, line)| line));
            }
        }
        lines.retain(|line| !earlier.contains(line));
        lines.into_iter().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}
