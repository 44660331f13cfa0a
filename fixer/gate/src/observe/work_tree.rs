//! What would put the user's work at risk, or make the served release differ from the proven one.

use toolmend_core::fault::{Fault, separate};
use toolmend_core::hold::Hold;
use toolmend_core::tree::{Tree, is_within};
use toolmend_languages::pack;
use toolmend_runtime::{git, launch, working_tree};

use super::{Observer, Pair};

impl Observer<'_> {
    pub async fn work_tree(&self) -> Result<Vec<Hold>, Fault> {
        let edited = self.uncommitted_input().await?.map(|path| Hold::UncommittedEdits { path });
        Ok(edited.into_iter().chain(git::landing_branch(self.toolbox)?.err()).collect())
    }

    pub fn overwritten_files(&self, pairs: &[Pair]) -> Vec<Hold> {
        let mut holds = Vec::new();
        for release in pairs.iter().filter_map(|pair| pair.new.as_ref()) {
            let folder = pack::folder_of(&release.pack);
            for path in launch::overwritten_files(self.toolbox, release) {
                if self.changed.contains(&format!("{folder}/{path}")) {
                    holds.push(Hold::Overwritten { pack: release.pack.clone(), path });
                }
            }
        }
        holds
    }

    /// It compares the very files that a save is built from.
    async fn uncommitted_input(&self) -> Result<Option<String>, Fault> {
        let (base, saved) = (&self.old.tree, working_tree::read(self.toolbox));
        let mut differing = base.changed_paths(&saved);
        let bytes =
            |tree: &Tree, path: &String| tree.files.get(path).map(|file| file.bytes.clone());
        differing.retain(|path| bytes(base, path) != bytes(&saved, path));

        let parts = || self.old.affected(self.changed).chain(self.new.affected(self.changed));
        let is_input = |path: &&String| {
            parts().any(|part| {
                part.unit.folders.iter().any(|folder| is_within(path, folder))
                    || part.project.language.conventions().shared_inputs.contains(&path.as_str())
            })
        };
        let in_the_way = git::uncommitted(self.toolbox, &base.changed_paths(&self.new.tree))?;
        if let Some(path) = differing.iter().find(is_input).or(in_the_way.first()) {
            return Ok(Some(path.clone()));
        }

        // Build tools rewrite a lock file unasked, mostly in ways that change no key.
        let Some(lock) = parts().map(|p| p.project.lock_path()).find(|l| differing.contains(l))
        else {
            return Ok(None);
        };
        let Ok(saved) = separate(self.build_dir.resolve(saved).await)? else {
            return Ok(Some(lock));
        };
        let differs = |pack: &&str| saved.key(pack) != self.old.key(pack);
        Ok(self.affected_packs().iter().any(differs).then_some(lock))
    }
}
