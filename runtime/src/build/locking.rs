//! Locks a project's dependencies and learns its layout, once for each state of its manifests.

use std::fs;
use std::path::PathBuf;

use toolmend_core::fault::{Fault, separate};
use toolmend_core::tree::Tree;
use toolmend_languages::{Layout, Site};

use super::BuildDir;
use super::resolve::Project;
use crate::{disk, files};

const KEPT_LAYOUTS: usize = 200;

impl BuildDir {
    pub(super) async fn layout(&self, project: &Project, tree: &Tree) -> Result<Layout, Fault> {
        let path = self.layout_path(project, tree);
        let known = serde_json::from_slice(&fs::read(&path).unwrap_or_default()).ok();
        if let Some(layout) = known.filter(|layout| project.language.is_current(layout)) {
            return Ok(layout);
        }
        let layout = self.find_layout(project, tree).await?;
        let stored = serde_json::to_vec(&layout)?;
        // It holds as well once the new lock file has been saved.
        let mut locked = tree.clone();
        locked.write(&project.lock_path(), &layout.lock);
        for path in [path, self.layout_path(project, &locked)] {
            disk::write_atomically(&path, &stored, 0o644)?;
        }
        disk::keep_newest(&self.toolbox.data("build/layouts"), KEPT_LAYOUTS)?;
        Ok(layout)
    }

    pub(super) fn layout_path(&self, project: &Project, tree: &Tree) -> PathBuf {
        self.toolbox.data("build/layouts").join(project.layout_key(tree))
    }

    async fn find_layout(&self, project: &Project, tree: &Tree) -> Result<Layout, Fault> {
        let (language, mut site) = (project.language, self.site(&project.folder));
        let (stand_in, mut lock_path) =
            (language.stand_in(tree, &project.folder)?, project.lock_path());
        let (has_stand_in, kept_lock) = (stand_in.is_some(), tree.text(&lock_path));
        if has_stand_in {
            site.sources = self.toolbox.data("build/locking").join(&project.folder);
            lock_path = language.conventions().lock_file.to_owned();
        }
        let read_lock = || fs::read_to_string(site.sources.join(&lock_path)).ok();
        let mut placed = stand_in.unwrap_or_else(|| tree.clone());
        // Where no lock file is kept, the last resolution keeps versions from drifting.
        let is_known =
            !has_stand_in || self.toolbox.packs().iter().any(|p| p.folder == project.folder);
        if let Some(lock) =
            kept_lock.map(str::to_owned).or_else(|| read_lock().filter(|_| is_known))
        {
            placed.write(&lock_path, lock);
        }
        match has_stand_in {
            true => files::mirror(&placed, &site.sources)?,
            false => self.place_tree(placed.clone())?,
        }

        let described = self.describe(project, &site, has_stand_in).await?;
        let ways = language.lock(&site, &described)?;
        if let Err(fault) = separate(self.run_with_network(language, ways.clone()).await)? {
            files::mirror(&language.narrowed(&placed, &described).ok_or(fault)?, &site.sources)?;
            self.run_with_network(language, ways).await?;
        }
        // A package that was built meanwhile could have left links in place of the files.
        if has_stand_in && files::read_all(&site.sources).files.values().any(|file| file.is_link())
        {
            disk::remove(&site.sources)?;
            return Err(Fault::patch("a package changed the files that it was locked with"));
        }
        language.read_layout(&site, &described, read_lock().unwrap_or_default())
    }

    async fn describe(
        &self,
        project: &Project,
        site: &Site<'_>,
        is_safe: bool,
    ) -> Result<String, Fault> {
        let language = project.language;
        let Some(command) = language.describe(site)? else { return Ok(String::new()) };
        let output = match is_safe {
            true => self.run_trusted(command).await?,
            false => {
                self.run_confined(&self.build_policy(language, site, &[])?, command, |_| {}).await?
            }
        };
        if output.succeeded() { Ok(output.stdout) } else { Err(language.blame(&output)) }
    }
}
