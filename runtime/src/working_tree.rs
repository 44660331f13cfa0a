//! The user's files as git would commit them. The gate starts from a commit and a save from
//! these, so with no edits both must give a pack the same key.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;

use git2::Oid;
use toolmend_core::digest;
use toolmend_core::tree::{Tree, is_source};

use crate::{Toolbox, files, git};

pub fn read(toolbox: &Toolbox) -> Tree {
    let tracked = tracked(toolbox);
    let read = |path: String| files::read(&toolbox.root().join(&path)).map(|file| (path, file));
    let mut tree = Tree { files: paths(toolbox, &tracked).into_iter().filter_map(read).collect() };
    undo_line_end_conversion(toolbox, &mut tree, &tracked);
    toolbox.folders().tree_of(tree)
}

/// Changes with any save, and reads no file's content.
pub fn stamp(toolbox: &Toolbox) -> String {
    let folders = toolbox.folders();
    digest(paths(toolbox, &tracked(toolbox)).into_iter().map(|path| {
        let found = toolbox.root().join(&path).symlink_metadata().ok();
        let stamp = found.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        format!("{} {stamp:?}", folders.in_tree(&path))
    }))
}

/// A file that git tracks counts even if an ignore rule names it.
fn paths(toolbox: &Toolbox, tracked: &BTreeMap<String, Oid>) -> BTreeSet<String> {
    files::list(toolbox.root()).chain(tracked.keys().cloned()).collect()
}

/// Empty where git cannot be read.
fn tracked(toolbox: &Toolbox) -> BTreeMap<String, Oid> {
    let Ok(Ok(index)) = git::open(toolbox).map(|repository| repository.index()) else {
        return BTreeMap::new();
    };
    let entries =
        index.iter().filter_map(|entry| Some((String::from_utf8(entry.path).ok()?, entry.id)));
    entries.filter(|(path, _)| is_source(path)).collect()
}

/// A file that git gave CRLF on checkout, and that nobody has edited, counts as it is committed.
fn undo_line_end_conversion(toolbox: &Toolbox, tree: &mut Tree, tracked: &BTreeMap<String, Oid>) {
    let Ok(repository) = git::open(toolbox) else { return };
    let committed_form = |(path, id): (&String, &Oid)| {
        let saved = tree.text(path).filter(|text| text.contains("\r\n"))?.replace("\r\n", "\n");
        let is_same = repository.find_blob(*id).ok()?.content() == saved.as_bytes();
        is_same.then(|| (path.clone(), saved))
    };
    let converted: BTreeMap<_, _> = tracked.iter().filter_map(committed_form).collect();
    let paths: Vec<_> = converted.keys().cloned().collect();
    let Ok(edited) = git::uncommitted_on_disk(toolbox, &paths) else { return };
    for (path, text) in converted.into_iter().filter(|(path, _)| !edited.contains(path)) {
        tree.write(&path, text);
    }
}
