//! A tree, with what its projects consist of.

use std::path::{Path, PathBuf};

use serde_json::json;
use toolmend_core::fault::Fault;
use toolmend_core::tree::Tree;
use toolmend_languages::pack::{self, Pack};
use toolmend_languages::{Language, Layout, Unit};

use super::BuildDir;
use crate::files;
use crate::settings::PackSettings;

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
    /// Why it could not be locked. Its layout then only names its packs.
    pub problem: Option<Fault>,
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
            let folder = language.project_of(folder);
            let new = Self { language, folder, layout: Layout::default(), problem: None };
            if !projects.iter().any(|known| known.lock_path() == new.lock_path()) {
                projects.push(new);
            }
        }
        projects
    }

    fn give_up(&mut self, packs: &[Pack], problem: Fault) {
        let shared =
            pack::EDITABLE.iter().filter(|at| **at != pack::PACKS && self.folder.is_empty());
        let unit = |pack: &Pack| Unit {
            folder: pack.folder.clone(),
            folders: shared.clone().map(|&at| at.to_owned()).chain([pack.folder.clone()]).collect(),
            locked: vec!["nothing yet".into()],
            ..Unit::default()
        };
        let own = packs.iter().filter(|pack| pack.lock_path() == self.lock_path());
        self.layout.units = own.map(unit).collect();
        self.problem = Some(problem);
    }

    /// Fails if it could not be locked.
    pub fn check(&self) -> Result<(), Fault> {
        self.problem.clone().map_or(Ok(()), Err)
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
        let locked = self.projects.iter().filter(|project| project.problem.is_none());
        locked.for_each(|project| tree.write(&project.lock_path(), &project.layout.lock));
        tree
    }
}

impl BuildDir {
    /// A language is asked only about manifests that are new here. One project's failure does not
    /// keep the others from being built.
    pub async fn resolve(&self, tree: Tree) -> Result<ResolvedTree, Fault> {
        let packs = pack::in_tree(self.toolbox.languages(), &tree);
        let mut projects = Project::all_of(&packs);
        let is_alone = projects.len() == 1;
        for project in &mut projects {
            let own = packs.iter().find(|pack| pack.folder == project.folder);
            let layout = match own.filter(|pack| !self.config.settings.is_enabled(&pack.name)) {
                Some(_) => Err(Fault::setup("the pack is disabled", "Set its `enabled` to true")),
                None => self.layout(project, &tree).await,
            };
            match layout {
                Ok(layout) => project.layout = layout,
                Err(fault) if is_alone && project.folder.is_empty() => return Err(fault),
                Err(fault) => project.give_up(&packs, fault),
            }
            for unit in &mut project.layout.units {
                let pack = packs.iter().find(|pack| pack.folder == unit.folder);
                unit.locked.extend(pack.and_then(|pack| self.start_settings(&pack.name)));
            }
        }
        Ok(ResolvedTree { tree, projects, packs })
    }

    /// Those that make another release of the same sources, if any is set.
    fn start_settings(&self, pack: &str) -> Option<String> {
        let PackSettings { entry, args, set_env, .. } = self.config.settings.pack(pack);
        let is_set = entry.is_some() || !args.is_empty() || !set_env.is_empty();
        is_set.then(|| json!([entry, args, set_env]).to_string())
    }

    /// Puts sources where builds read them, and returns where that is.
    pub fn place(&self, resolved: &ResolvedTree) -> Result<PathBuf, Fault> {
        self.place_tree(resolved.locked_tree())?;
        Ok(self.sources())
    }

    pub(super) fn place_tree(&self, mut tree: Tree) -> Result<(), Fault> {
        pack::make_room(self.toolbox.languages(), &mut tree);
        Ok(files::mirror(&tree, &self.sources())?)
    }
}
