//! Trees from folders, and folders from trees.

use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toolmend_core::tree::{File, FileMode, Tree, is_source};

use crate::disk;

/// `None` if nothing is there, or only a folder.
pub fn read(path: &Path) -> Option<File> {
    let found = path.symlink_metadata().ok()?;
    if found.is_symlink() {
        let bytes = fs::read_link(path).ok()?.into_os_string().into_vec().into();
        return Some(File { bytes, mode: FileMode::Link });
    }
    let executable = found.permissions().mode() & 0o100 != 0;
    let mode = if executable { FileMode::Executable } else { FileMode::Plain };
    Some(File { bytes: found.is_file().then(|| fs::read(path).ok())??.into(), mode })
}

/// The sources in a folder that git's ignore rules do not exclude.
pub fn read_folder(root: &Path) -> Tree {
    read_each(root, list(root))
}

/// Every file in a folder.
pub fn read_all(root: &Path) -> Tree {
    let entries = ignore::WalkBuilder::new(root).standard_filters(false).build().flatten();
    read_each(root, entries.filter_map(|entry| relative(root, entry.path())))
}

/// The paths that [`read_folder`] reads.
pub fn list(root: &Path) -> impl Iterator<Item = String> {
    let files = walk(root).filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.filter_map(move |entry| relative(root, entry.path()))
}

/// The folders that [`read_folder`] looks in.
pub fn folders(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = walk(root).filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()));
    folders.map(ignore::DirEntry::into_path)
}

fn walk(root: &Path) -> impl Iterator<Item = ignore::DirEntry> + use<> {
    let (mut walk, top) = (ignore::WalkBuilder::new(root), root.to_owned());
    walk.hidden(false).parents(false).ignore(false).require_git(false);
    walk.filter_entry(move |entry| {
        relative(&top, entry.path()).is_some_and(|path| is_source(&path))
    });
    walk.build().flatten()
}

fn relative(root: &Path, path: &Path) -> Option<String> {
    Some(path.strip_prefix(root).ok()?.to_str()?.to_owned())
}

/// A file that vanishes meanwhile causes another event, and another reading.
fn read_each(root: &Path, paths: impl Iterator<Item = String>) -> Tree {
    Tree {
        files: paths.filter_map(|path| read(&root.join(&path)).map(|file| (path, file))).collect(),
    }
}

/// Makes `folder` hold exactly this tree. A file is rewritten only if it differs, and then gets
/// a new time, which is what build tools go by.
pub fn mirror(tree: &Tree, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    remove_strays(tree, folder, folder)?;
    write(tree, folder)
}

/// Like [`mirror`], but other files in the folder stay.
pub fn write(tree: &Tree, folder: &Path) -> Result<()> {
    for (path, file) in &tree.files {
        let target = folder.join(path);
        if read(&target).as_ref() != Some(file) {
            disk::remove(&target)?;
            create(&target, file).with_context(|| format!("cannot write {}", target.display()))?;
        }
    }
    Ok(())
}

/// Writes files that must survive a crash and never change.
pub(crate) fn write_read_only(tree: &Tree, folder: &Path) -> Result<()> {
    tree.files.iter().try_for_each(|(path, file)| match file.is_link() {
        true => Ok(create(&folder.join(path), file)?),
        false => {
            disk::write_atomically(&folder.join(path), &file.bytes, file.permissions() & 0o555)
        }
    })
}

fn remove_strays(tree: &Tree, root: &Path, folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let relative = path.strip_prefix(root)?.to_string_lossy();
        if entry.file_type()?.is_dir() && tree.under(&relative).next().is_some() {
            remove_strays(tree, root, &path)?;
        } else if !tree.files.contains_key(&*relative) {
            disk::remove(&path)?;
        }
    }
    Ok(())
}

fn create(path: &Path, file: &File) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    if file.is_link() {
        return std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(&file.bytes), path);
    }
    fs::write(path, &file.bytes)?;
    fs::set_permissions(path, fs::Permissions::from_mode(file.permissions()))
}
