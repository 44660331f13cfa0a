//! Three-way merges of in-memory trees, by git's rules.

use anyhow::Result;
use git2::{IndexConflict, MergeFileOptions, Repository};
use toolmend_core::text::shorten;
use toolmend_core::tree::Tree;
use toolmend_runtime::git;

use crate::commands::setup::upstream::write_tree;

#[derive(Debug)]
pub struct Conflict {
    pub path: String,
    /// What each side made of them, between git's markers. Empty where one side removed the file.
    pub lines: String,
}

/// `theirs` with the changes that led from `ancestor` to `ours`.
pub fn merge(
    repository: &Repository,
    mut ancestor: Tree,
    mut ours: Tree,
    theirs: &Tree,
) -> Result<Result<Tree, Vec<Conflict>>> {
    follow_line_ends(&mut ancestor, &mut ours, theirs);
    let write = |tree| write_tree(repository, tree);
    let mut index =
        repository.merge_trees(&write(&ancestor)?, &write(&ours)?, &write(theirs)?, None)?;
    if index.has_conflicts() {
        let conflicts = index.conflicts()?.map(|sides| Ok(describe(repository, &sides?)));
        return conflicts.collect::<Result<_>>().map(Err);
    }
    git::read_tree(repository, &repository.find_tree(index.write_tree_to(repository)?)?).map(Ok)
}

/// A release that was packed on another system may differ in every line's end.
fn follow_line_ends(ancestor: &mut Tree, ours: &mut Tree, theirs: &Tree) {
    for path in ancestor.changed_paths(ours) {
        let has_crlf = |tree: &Tree| tree.text(&path).map(|text| text.contains("\r\n"));
        let (Some(had), Some(has)) = (has_crlf(ancestor), has_crlf(theirs)) else { continue };
        for tree in [&mut *ancestor, &mut *ours].into_iter().filter(|_| had != has) {
            if let Some(text) = tree.text(&path).map(|text| text.replace("\r\n", "\n")) {
                tree.write(&path, if has { text.replace('\n', "\r\n") } else { text });
            }
        }
    }
}

fn describe(repository: &Repository, sides: &IndexConflict) -> Conflict {
    let IndexConflict { ancestor, our, their } = sides;
    let path = [our, ancestor, their].into_iter().flatten().next().map(|entry| &entry.path);
    let marked = || {
        let mut labels = MergeFileOptions::new();
        labels.our_label("here").their_label("the release");
        let (ancestor, our, their) = (ancestor.as_ref()?, our.as_ref()?, their.as_ref()?);
        let merged =
            repository.merge_file_from_index(ancestor, our, their, Some(&mut labels)).ok()?;
        Some(String::from_utf8_lossy(merged.content()).into_owned())
    };
    let (mut lines, mut is_inside) = (String::new(), false);
    for line in marked().unwrap_or_default().lines() {
        is_inside |= line.starts_with("<<<<<<<");
        if is_inside {
            lines.extend([line, "\n"]);
        }
        is_inside &= !line.starts_with(">>>>>>>");
    }
    let path = String::from_utf8_lossy(path.map_or(&[], Vec::as_slice)).into_owned();
    Conflict { path, lines: shorten(&lines, 1500) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_follows_new_line_ends_and_a_conflict_shows_both_sides() {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository::init(folder.path()).unwrap();
        let tree = |text: &str| Tree::from_iter([("f", text)]);
        let onto = |theirs| {
            merge(&repository, tree("a\r\nb\r\nc\r\n"), tree("A\r\nb\r\nc\r\n"), &tree(theirs))
        };
        assert_eq!(onto("a\nb\nC\n").unwrap().unwrap(), tree("A\nb\nC\n"));
        let conflicts = onto("x\nb\nc\n").unwrap().unwrap_err();
        assert_eq!(conflicts[0].lines, "<<<<<<< here\nA\n=======\nx\n>>>>>>> the release\n");
    }
}
