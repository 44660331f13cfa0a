//! What an author hands in, and what the host adds to it.

use anyhow::Result;
use toolmend_core::request::Request;
use toolmend_core::tree::Tree;
use toolmend_languages::{Language, Languages, pack};

#[derive(Clone)]
pub struct Submission {
    pub tree: Tree,
    pub approach: String,
    pub request: Request,
}

impl Submission {
    pub fn new(tree: Tree, approach: String) -> Self {
        Self { tree, approach, request: Request::default() }
    }

    /// Takes out of a fix's commit what the host wrote, and the gate will write again.
    pub fn without_hosts_part(mut self, languages: Languages, base: &Tree) -> Result<Self> {
        let committed = self.tree.clone();
        for pack in pack::in_tree(languages, &committed) {
            self.tree.copy_from(base, &pack.lock_path());
        }
        let unchanged = Self { tree: base.clone(), ..self.clone() };
        let declared = unchanged.declared_by(self.language(languages, base))?;
        for path in base.changed_paths(&declared) {
            if declared.files.get(&path) == committed.files.get(&path) {
                self.tree.copy_from(base, &path);
            }
        }
        Ok(self)
    }

    /// The language whose registry its dependencies are from.
    pub(crate) fn language(&self, languages: Languages, base: &Tree) -> &'static dyn Language {
        let changed = base.changed_paths(&self.tree);
        let mut known = changed.iter().map(|path| pack::languages_at(languages, &self.tree, path));
        known.find(|own| own.len() == 1).map_or(languages[0], |own| own[0])
    }

    /// Its tree with the requested dependencies declared.
    pub(crate) fn with_dependencies(&self, languages: Languages, base: &Tree) -> Result<Tree> {
        self.declared_by(self.language(languages, base))
    }

    fn declared_by(&self, language: &dyn Language) -> Result<Tree> {
        match self.request.dependencies.is_empty() {
            true => Ok(self.tree.clone()),
            false => language.declare(self.tree.clone(), &self.request.dependencies),
        }
    }
}
