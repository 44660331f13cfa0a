//! A toolbox's files, in memory. Builds, keys and candidates all start from one of these,
//! so that what is hashed is exactly what is compiled.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use git2::{FileMode, Oid, Repository, TreeWalkMode, TreeWalkResult};

use crate::disk;

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    /// For a link, its target.
    pub bytes: Arc<[u8]>,
    pub mode: FileMode,
}

impl File {
    pub fn is_link(&self) -> bool {
        self.mode == FileMode::Link
    }

    pub fn permissions(&self) -> u32 {
        if self.mode == FileMode::BlobExecutable { 0o755 } else { 0o644 }
    }

    /// `None` if nothing is there, or only a folder.
    pub fn read(path: &Path) -> Option<Self> {
        let found = path.symlink_metadata().ok()?;
        if found.is_symlink() {
            let bytes = fs::read_link(path).ok()?.into_os_string().into_vec().into();
            return Some(Self { bytes, mode: FileMode::Link });
        }
        let executable = found.permissions().mode() & 0o100 != 0;
        let mode = if executable { FileMode::BlobExecutable } else { FileMode::Blob };
        Some(Self { bytes: found.is_file().then(|| fs::read(path).ok())??.into(), mode })
    }
}

/// Files by their path from the root, with `/` between folders.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tree {
    pub files: BTreeMap<String, File>,
}

/// False for secrets, run-time data, build output and editors' temporary files.
pub fn is_source(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or_default();
    let name = path.rsplit('/').next().unwrap_or_default();
    let temporary =
        [".swp", ".swx", "~"].iter().any(|ending| name.ends_with(ending)) || name.starts_with(".#");
    !temporary && ![".git", ".toolmend", "target", ".env", "settings.local.json"].contains(&top)
}

impl Tree {
    /// The files in a folder that its `.gitignore` files do not exclude.
    pub fn read_folder(root: &Path) -> Result<Self> {
        let top = root.to_owned();
        let relative = move |path: &Path| Some(path.strip_prefix(&top).ok()?.to_str()?.to_owned());
        let wanted = relative.clone();
        let mut walk = ignore::WalkBuilder::new(root);
        walk.hidden(false).parents(false).ignore(false).require_git(false);
        walk.filter_entry(move |entry| wanted(entry.path()).is_some_and(|path| is_source(&path)));
        // A file that vanishes meanwhile causes another event, and another reading.
        let entries = walk.build().flatten();
        let files =
            entries.filter_map(|entry| relative(entry.path()).zip(File::read(entry.path())));
        Ok(Self { files: files.collect() })
    }

    pub fn read_commit(repository: &Repository, commit: Oid) -> Result<Self> {
        let mut tree = Self::read_git_tree(repository, &repository.find_commit(commit)?.tree()?)?;
        tree.files.retain(|path, file| is_source(path) && file.mode != FileMode::Commit);
        Ok(tree)
    }

    /// Every file and submodule of a git tree, whether or not it is source.
    pub fn read_git_tree(repository: &Repository, tree: &git2::Tree) -> Result<Self> {
        let mut entries = Vec::new();
        tree.walk(TreeWalkMode::PreOrder, |folder, entry| {
            let modes =
                [FileMode::Blob, FileMode::BlobExecutable, FileMode::Link, FileMode::Commit];
            if let Some(mode) = modes.into_iter().find(|&mode| i32::from(mode) == entry.filemode())
            {
                let name = String::from_utf8_lossy(entry.name_bytes());
                entries.push((format!("{folder}{name}"), entry.id(), mode));
            }
            TreeWalkResult::Ok
        })?;
        let files = entries.into_iter().map(|(path, id, mode)| {
            let bytes = match mode {
                FileMode::Commit => id.as_bytes().into(),
                _ => repository.find_blob(id)?.content().into(),
            };
            Ok((path, File { bytes, mode }))
        });
        Ok(Self { files: files.collect::<Result<_>>()? })
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        str::from_utf8(&self.files.get(path)?.bytes).ok()
    }

    /// Creates or replaces a file, keeping its executable bit.
    pub fn write(&mut self, path: &str, content: impl AsRef<[u8]>) {
        let kept = self.files.get(path).filter(|file| !file.is_link()).map(|file| file.mode);
        let file = File { bytes: content.as_ref().into(), mode: kept.unwrap_or(FileMode::Blob) };
        self.files.insert(path.to_owned(), file);
    }

    /// Makes `path` what it is in `other`, which may be absent.
    pub fn copy_from(&mut self, other: &Self, path: &str) {
        match other.files.get(path) {
            Some(file) => self.files.insert(path.to_owned(), file.clone()),
            None => self.files.remove(path),
        };
    }

    /// This tree with the changes that led from `before` to `after`.
    pub fn with_changes(mut self, before: &Self, after: &Self) -> Self {
        before.changed_paths(after).iter().for_each(|path| self.copy_from(after, path));
        self
    }

    /// The files inside a folder, at any depth.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&String, &File)> + use<'_> {
        // '0' is the character after '/'.
        self.files.range(format!("{folder}/")..format!("{folder}0"))
    }

    /// The paths that were added, removed or changed on the way to `newer`.
    pub fn changed_paths(&self, newer: &Self) -> Vec<String> {
        let paths: std::collections::BTreeSet<_> =
            self.files.keys().chain(newer.files.keys()).collect();
        paths.into_iter().filter(|&p| self.files.get(p) != newer.files.get(p)).cloned().collect()
    }

    /// Makes `folder` hold exactly this tree. A file is rewritten only if it differs, and
    /// then gets a new time, which is what cargo's freshness check relies on.
    pub fn mirror_to(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        self.remove_strays(folder, folder)?;
        self.write_to(folder)
    }

    /// Like [`Self::mirror_to`], but other files in the folder stay.
    pub fn write_to(&self, folder: &Path) -> Result<()> {
        for (path, file) in &self.files {
            let target = folder.join(path);
            if File::read(&target).as_ref() != Some(file) {
                disk::remove(&target)?;
                create(&target, file)
                    .with_context(|| format!("cannot write {}", target.display()))?;
            }
        }
        Ok(())
    }

    fn remove_strays(&self, root: &Path, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            let relative = path.strip_prefix(root)?.to_string_lossy();
            if entry.file_type()?.is_dir() && self.under(&relative).next().is_some() {
                self.remove_strays(root, &path)?;
            } else if !self.files.contains_key(&*relative) {
                disk::remove(&path)?;
            }
        }
        Ok(())
    }
}

fn create(path: &Path, file: &File) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    if file.is_link() {
        return std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(&file.bytes), path);
    }
    fs::write(path, &file.bytes)?;
    fs::set_permissions(path, fs::Permissions::from_mode(file.permissions()))
}
