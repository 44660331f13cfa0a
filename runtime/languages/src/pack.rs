//! The one definition of a pack: a folder directly under `tools/` that a language recognises.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use toolmend_core::tree::{Tree, is_within};

use crate::{Language, Languages, Scaffold};

/// The folder of the packs.
pub const PACKS: &str = "tools";

/// The folders that a fix may change.
pub const EDITABLE: [&str; 2] = ["library", PACKS];

#[derive(Clone)]
pub struct Pack {
    pub name: String,
    pub folder: String,
    pub language: &'static dyn Language,
}

impl Pack {
    pub fn is_in(&self, language: &dyn Language) -> bool {
        self.language.conventions().name == language.conventions().name
    }

    pub fn lock_path(&self) -> String {
        let project = self.language.project_of(&self.folder);
        Path::new(&project).join(self.language.conventions().lock_file).to_string_lossy().into()
    }
}

/// A folder that may be a pack, on disk or in a tree.
pub trait Folder {
    /// Whether a file or a folder is there.
    fn has(&self, path: &str) -> bool;
    fn text(&self, path: &str) -> Option<String>;
}

pub fn folder_of(pack: &str) -> String {
    format!("{PACKS}/{pack}")
}

pub fn is_editable(path: &str) -> bool {
    EDITABLE.iter().any(|folder| is_within(path, folder))
}

/// The folder whose code a path belongs to: that of its pack, or `library`.
pub fn owning_folder(path: &str) -> Option<&str> {
    let depth = usize::from(is_within(path, PACKS));
    let end = path.match_indices('/').nth(depth)?.0;
    Some(&path[..end]).filter(|folder| is_editable(folder))
}

/// The name of the pack that a path would be in.
pub fn name_at(path: &str) -> Option<&str> {
    owning_folder(path)?.strip_prefix(PACKS)?.strip_prefix('/')
}

/// By name.
pub fn in_tree(languages: Languages, tree: &Tree) -> Vec<Pack> {
    let names = tree.under(PACKS).filter_map(|(path, _)| path.split('/').nth(1));
    let names: BTreeSet<_> = names.collect();
    let pack = |name| recognise(languages, name, &InTree(tree, folder_of(name)));
    names.into_iter().filter_map(pack).collect()
}

/// By name. It reads little, and needs no toolchain.
pub fn on_disk(languages: Languages, root: &Path) -> Vec<Pack> {
    let entries = fs::read_dir(root.join(PACKS)).into_iter().flatten().flatten();
    let names: BTreeSet<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let pack = |name: &String| recognise(languages, name, &OnDisk(&root.join(folder_of(name))));
    names.iter().filter_map(pack).collect()
}

/// The pack in a folder that `packs.NAME.path` names.
pub fn at(languages: Languages, name: &str, folder: &Path) -> Option<Pack> {
    recognise(languages, name, &OnDisk(folder))
}

/// The languages whose rules hold for a path: its pack's, or else all of them.
pub fn languages_at(languages: Languages, tree: &Tree, path: &str) -> Vec<&'static dyn Language> {
    let folder = owning_folder(path).filter(|folder| is_within(folder, PACKS));
    let own = folder.and_then(|folder| recognise(languages, "", &InTree(tree, folder.into())));
    own.map_or_else(|| languages.to_vec(), |pack| vec![pack.language])
}

/// Tells each language which packs are not its own.
pub fn make_room(languages: Languages, tree: &mut Tree) {
    let packs = in_tree(languages, tree);
    for language in languages {
        let others = packs.iter().filter(|pack| !pack.is_in(*language));
        language.make_room(tree, &others.map(|pack| pack.folder.clone()).collect::<Vec<_>>());
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(allowed)
            && name.len() <= 32,
        "{name:?} cannot name a pack. Use up to 32 lower-case letters, digits, - and _, \
         starting with a letter"
    );
    Ok(())
}

/// Adds a new, working pack to a tree.
pub fn add(language: &dyn Language, tree: &mut Tree, name: &str) -> Result<Scaffold> {
    check_name(name)?;
    let folder = folder_of(name);
    ensure!(tree.under(&folder).next().is_none(), "{folder} exists already. Choose another name");
    let scaffold = language.scaffold(tree, name)?;
    scaffold.files.iter().for_each(|(path, text)| tree.write(path, text));
    Ok(scaffold)
}

fn recognise(languages: Languages, name: &str, folder: &dyn Folder) -> Option<Pack> {
    let language = *languages.iter().find(|language| language.recognises(folder))?;
    Some(Pack { name: name.to_owned(), folder: folder_of(name), language })
}

struct InTree<'a>(&'a Tree, String);

impl Folder for InTree<'_> {
    fn has(&self, path: &str) -> bool {
        let path = format!("{}/{path}", self.1);
        self.0.files.contains_key(&path) || self.0.under(&path).next().is_some()
    }

    fn text(&self, path: &str) -> Option<String> {
        self.0.text(&format!("{}/{path}", self.1)).map(str::to_owned)
    }
}

struct OnDisk<'a>(&'a Path);

impl Folder for OnDisk<'_> {
    fn has(&self, path: &str) -> bool {
        self.0.join(path).exists()
    }

    fn text(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.0.join(path)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_binary_crate_is_a_pack_and_a_library_crate_is_not() {
        let tree = Tree::from_iter([
            ("tools/usual/Cargo.toml", ""),
            ("tools/usual/src/main.rs", ""),
            ("tools/in-bin/Cargo.toml", ""),
            ("tools/in-bin/src/bin/serve.rs", ""),
            ("tools/declared/Cargo.toml", "[[bin]]\nname = \"x\"\npath = \"x.rs\""),
            ("tools/shared/Cargo.toml", ""),
            ("tools/shared/src/lib.rs", ""),
            ("tools/README.md", ""),
        ]);
        let names: Vec<_> = in_tree(crate::SHIPPED, &tree).into_iter().map(|p| p.name).collect();
        assert_eq!(names, ["declared", "in-bin", "usual"]);
    }
}
