//! Finds what a tree's projects consist of, and locks their dependencies.

use std::fs;
use std::path::{Path, PathBuf};

use toolmend_core::fault::Fault;
use toolmend_core::tree::Tree;
use toolmend_languages::pack::{self, Pack};
use toolmend_languages::{Language, Layout, Unit};

use super::BuildDir;
use crate::{disk, files};

const KEPT_LAYOUTS: usize = 20;

/// Sources with their layouts.
#[derive(Clone)]
pub struct ResolvedTree {
    pub tree: Tree,
    pub projects: Vec<Project>,
    packs: Vec<Pack>,
}

/// Packs that share a lock file, and the code that they share.
#[derive(Clone)]
pub struct Project {
    pub language: &'static dyn Language,
    pub folder: String,
    pub layout: Layout,
}

/// A unit in its project.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub project: &'a Project,
    pub unit: &'a Unit,
    /// `None` for code that packs share.
    pub pack: Option<&'a str>,
}

impl Project {
    /// The projects of these packs, with no layouts yet.
    pub(super) fn all_of(packs: &[Pack]) -> Vec<Self> {
        let mut projects = Vec::<Self>::new();
        for &Pack { language, ref folder, .. } in packs {
            let new =
                Self { language, folder: language.project_of(folder), layout: Layout::default() };
            if !projects.iter().any(|known| known.lock_path() == new.lock_path()) {
                projects.push(new);
            }
        }
        projects
    }

    pub fn lock_path(&self) -> String {
        let path = Path::new(&self.folder).join(self.language.conventions().lock_file);
        path.to_string_lossy().into_owned()
    }

    pub(super) fn layout_key(&self, tree: &Tree) -> String {
        self.language.layout_key(tree, &self.folder)
    }
}

impl Part<'_> {
    pub fn key(&self, tree: &Tree) -> String {
        self.unit.key(tree, self.project.language.conventions())
    }
}

impl ResolvedTree {
    /// Lightest first within each project.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.projects.iter().flat_map(move |project| {
            project.layout.units.iter().map(move |unit| {
                let pack = self.packs.iter().find(|pack| pack.folder == unit.folder);
                Part { project, unit, pack: pack.map(|pack| pack.name.as_str()) }
            })
        })
    }

    pub fn packs(&self) -> impl Iterator<Item = (&str, Part<'_>)> {
        self.parts().filter_map(|part| Some((part.pack?, part)))
    }

    pub fn pack(&self, name: &str) -> Option<Part<'_>> {
        self.parts().find(|part| part.pack == Some(name))
    }

    pub fn part_at(&self, folder: &str) -> Option<Part<'_>> {
        self.parts().find(|part| part.unit.folder == folder)
    }

    pub fn key(&self, pack: &str) -> Option<String> {
        Some(self.pack(pack)?.key(&self.tree))
    }

    /// The editable parts that are built from, or tested by, any of these paths.
    pub fn affected<'a>(&'a self, changed: &'a [String]) -> impl Iterator<Item = Part<'a>> {
        self.parts().filter(|part| {
            pack::is_editable(&part.unit.folder) && changed.iter().any(|path| part.unit.reads(path))
        })
    }

    /// The sources with each lock file as it was resolved.
    pub fn locked_tree(&self) -> Tree {
        let mut tree = self.tree.clone();
        self.projects
            .iter()
            .for_each(|project| tree.write(&project.lock_path(), &project.layout.lock));
        tree
    }
}

impl BuildDir {
    /// A language is asked only about manifests that are new here.
    pub async fn resolve(&self, tree: Tree) -> Result<ResolvedTree, Fault> {
        let packs = pack::in_tree(self.toolbox.languages(), &tree);
        let mut projects = Project::all_of(&packs);
        for project in &mut projects {
            let cached = fs::read(self.layout_path(project, &tree)).unwrap_or_default();
            project.layout = match serde_json::from_slice(&cached) {
                Ok(layout) => layout,
                Err(_) => self.find_layout(project, &tree).await?,
            };
        }
        Ok(ResolvedTree { tree, projects, packs })
    }

    /// Puts sources where builds read them, and returns where that is.
    pub fn place(&self, resolved: &ResolvedTree) -> Result<PathBuf, Fault> {
        files::mirror(&resolved.locked_tree(), &self.sources())?;
        Ok(self.sources())
    }

    pub(super) fn layout_path(&self, project: &Project, tree: &Tree) -> PathBuf {
        self.toolbox.data("build/layouts").join(project.layout_key(tree))
    }

    async fn find_layout(&self, project: &Project, tree: &Tree) -> Result<Layout, Fault> {
        let (language, site) = (project.language, self.site(&project.folder));
        let (lock_path, mut placed) = (project.lock_path(), tree.clone());
        let read_lock = || fs::read_to_string(self.sources().join(&lock_path));
        // Where no lock file is kept, the last resolution keeps versions from drifting.
        if let (None, Ok(last)) = (tree.text(&lock_path), read_lock()) {
            placed.write(&lock_path, last);
        }
        files::mirror(&placed, &self.sources())?;

        let mut described = String::new();
        if let Some(describe) = language.describe(&site)? {
            let policy = self.build_policy(language, &site)?;
            let output = self.run_confined(&policy, describe, |_| {}).await?;
            if !output.succeeded() {
                return Err(language.blame(&output));
            }
            described = output.stdout;
        }
        self.run_with_network(language, language.lock(&site)?).await?;
        let layout = language.read_layout(&site, &described, read_lock().unwrap_or_default())?;
        let cached = self.layout_path(project, tree);
        disk::write_atomically(&cached, &serde_json::to_vec(&layout)?, 0o644)?;
        disk::keep_newest(&self.toolbox.data("build/layouts"), KEPT_LAYOUTS)?;
        Ok(layout)
    }
}
