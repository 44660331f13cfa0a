//! Published servers: where they come from, and how their files become a pack.
//!
//! As elsewhere in this crate, there are only plans and pure functions here.

mod code;
mod files;
pub mod launcher;
pub mod npm;
mod origin;
pub mod pypi;
mod source;

use anyhow::{Result, bail};
use toolmend_core::tree::{File, Tree};

pub use self::code::Needs;
pub use self::files::{Collector, MAX_BYTES, is_own_file, resolve_path, too_large};
pub use self::origin::{Form, Origin, Unrepairable};
pub(crate) use self::source::without_credentials;
pub use self::source::{Source, Wanted, plain_name, short_name};
use crate::pack;

/// A file of a server's repository, by its path from the server's folder. It may start with `..`.
pub type Around<'a> = &'a dyn Fn(&str) -> Option<File>;

/// A server in the shape of a pack, with no lock file yet.
#[derive(Clone)]
pub struct Fetched {
    /// By their paths in the pack's folder.
    pub files: Tree,
    pub origin: Origin,
    /// The programs that it declares.
    pub scripts: Vec<String>,
    /// The one to start, if there are several and one stands out.
    pub entry: Option<String>,
    /// The same without what only its authors need, for when that cannot be locked or built.
    pub plainer: Option<(Tree, Form)>,
    /// What a person should know about how it was shaped.
    pub notes: Vec<String>,
}

impl Fetched {
    fn new(files: Tree, mut origin: Origin, scripts: Vec<String>) -> Self {
        origin.unrepairable = origin.unrepairable.or_else(|| code::obstacle(&files));
        let own_name = origin.package.rsplit('/').next().unwrap_or_default();
        let about_mcp: Vec<_> = scripts.iter().filter(|script| script.contains("mcp")).collect();
        let entry = (scripts.iter().find(|script| *script == own_name))
            .or(about_mcp.first().copied().filter(|_| about_mcp.len() == 1))
            .filter(|_| scripts.len() > 1)
            .cloned();
        Self { files, origin, scripts, entry, plainer: None, notes: Vec::new() }
    }

    /// Its files and its origin, by their paths in a toolbox.
    pub fn in_toolbox(&self, pack: &str) -> Tree {
        let folder = pack::folder_of(pack);
        let files = self.files.files.iter();
        let files = files.map(|(path, file)| (format!("{folder}/{path}"), file.clone()));
        let mut tree = Tree { files: files.collect() };
        tree.write(&Origin::path(pack), self.origin.to_json());
        tree
    }

    /// See the field of this name.
    pub fn plainer(&self) -> Option<Self> {
        let (files, form) = self.plainer.clone()?;
        let unrepairable = self.origin.unrepairable.or_else(|| code::obstacle(&files));
        let origin = Origin { form, unrepairable, ..self.origin.clone() };
        Some(Self { files, origin, plainer: None, ..self.clone() })
    }

    /// The same, to be locked with the packages that existed when its release day ended.
    pub fn as_of_release(&self) -> Option<Self> {
        let day = self.origin.released.as_ref()?.get(..10)?;
        let (time, mut dated) = (format!("{day}T23:59:59Z"), self.clone());
        let plainer = dated.plainer.as_mut().map(|(files, _)| files);
        for files in [&mut dated.files].into_iter().chain(plainer) {
            match files.files.contains_key(npm::MANIFEST) {
                true => npm::lock_as_of(files, &time).ok()?,
                false => pypi::lock_as_of(files, &time).ok()?,
            }
        }
        dated.origin.locked_as_of = Some(time);
        Some(dated)
    }

    /// The ways to lock it, best first. Local changes were made to one form of its code, so the
    /// others count only if it lacks that one.
    pub fn shapes(&self, form: Form) -> Vec<Self> {
        let dates = [Some(self.clone()), self.as_of_release()].into_iter().flatten();
        let with_plainer = |full: Self| [Some(full.clone()), full.plainer()];
        let mut shapes: Vec<_> = dates.flat_map(with_plainer).flatten().collect();
        if shapes.iter().any(|shape| shape.origin.form == form) {
            shapes.retain(|shape| shape.origin.form == form);
        }
        shapes
    }

    /// What its code suggests that it uses.
    pub fn needs(&self) -> Needs {
        let dependencies = [npm::dependencies(&self.files), pypi::dependencies(&self.files)];
        Needs::of(&self.files, &dependencies.concat(), self.origin.unrepairable.is_some())
    }
}

/// Whether a folder with these entries may hold a server.
pub fn may_hold_a_server(has: impl Fn(&str) -> bool) -> bool {
    [npm::MANIFEST].iter().chain(&pypi::MARKS).any(|name| has(name))
}

/// Shapes a server's folder in its own repository.
pub fn from_checkout(mut files: Tree, around: Around, mut origin: Origin) -> Result<Fetched> {
    files::bring_licence(&mut files, around);
    origin.form = Form::Source;
    let has = |name: &str| files.files.contains_key(name);
    if has(npm::MANIFEST) && !pypi::declares_a_project(&files) {
        npm::from_checkout(files, around, origin)
    } else if may_hold_a_server(has) {
        pypi::shape(files, None, origin)
    } else {
        let manifests = files.files.keys().filter_map(|path| path.rsplit_once('/'));
        let inner = manifests.filter(|(_, name)| [npm::MANIFEST, pypi::MANIFEST].contains(name));
        let inner: Vec<_> = inner.map(|(folder, _)| folder).take(12).collect();
        match inner.is_empty() {
            true => bail!("it has no pyproject.toml or package.json. Name a Python or Node server"),
            false => bail!(
                "it has no pyproject.toml or package.json at its top. Name one of its folders: {}",
                inner.join(", ")
            ),
        }
    }
}
