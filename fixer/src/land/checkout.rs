//! Brings one commit's changes into the index and work tree, and leaves all else as it is.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use git2::{Index, IndexEntry, IndexTime, ObjectType, Oid, Repository};
use toolmend_core::tree::{File, Tree};
use toolmend_runtime::{Toolbox, disk, files, git};

use super::line_ends;

/// Git's `index.lock`, with a mark in it. So after a crash, a lock that we left can be told from
/// one that the user's git is holding.
pub struct IndexLock {
    git_folder: PathBuf,
}

const CLAIM: &str = "toolmend-claim";
const MARK: &[u8] = b"toolmend is landing a fix\n";
const DRAFT: &str = "toolmend-index";

impl IndexLock {
    pub fn acquire(repository: &Repository) -> Result<Self> {
        let lock = Self { git_folder: repository.path().to_owned() };
        lock.release();
        let claim = lock.git_folder.join(CLAIM);
        fs::write(&claim, MARK)?;
        for _ in 0..40 {
            match take(&claim, &lock.git_folder.join("index.lock")) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    std::thread::sleep(Duration::from_millis(50))
                }
                linked => return Ok(linked.map(|()| lock)?),
            }
        }
        bail!("another git process holds .git/index.lock")
    }

    /// Removes the lock if a crash left ours.
    pub fn clear_own(repository: &Repository) {
        drop(Self { git_folder: repository.path().to_owned() });
    }

    fn release(&self) {
        let inode =
            |name: &str| self.git_folder.join(name).metadata().ok().map(|found| found.ino());
        let is_ours = (inode(CLAIM).is_some() && inode(CLAIM) == inode("index.lock"))
            || fs::read(self.git_folder.join("index.lock")).is_ok_and(|held| held == MARK);
        let leftovers = [DRAFT.to_owned(), format!("{DRAFT}.lock"), CLAIM.to_owned()];
        for name in is_ours.then(|| "index.lock".to_owned()).into_iter().chain(leftovers) {
            let _ = fs::remove_file(self.git_folder.join(name));
        }
    }
}

/// A hard link makes the lock and its mark in one step, where the file system has them.
fn take(claim: &Path, lock: &Path) -> io::Result<()> {
    fs::hard_link(claim, lock).or_else(|_| fs::File::create_new(lock)?.write_all(MARK))
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        self.release();
    }
}

/// A file or index entry is replaced only while it still is what `from` has.
pub fn update(
    toolbox: &Toolbox,
    repository: &Repository,
    lock: &IndexLock,
    from: Oid,
    to: Oid,
) -> Result<()> {
    let (before, after) = (git::read_commit(repository, from)?, git::read_commit(repository, to)?);
    let (real, draft) = (lock.git_folder.join("index"), lock.git_folder.join(DRAFT));
    fs::copy(&real, &draft)?;
    // Git trusts an entry's cached size and time only if the index is newer than the file.
    fs::File::options().write(true).open(&draft)?.set_modified(real.metadata()?.modified()?)?;
    let mut index = Index::open(&draft)?;

    // Removals come first, since a file may take the place of a folder.
    let mut changed = before.changed_paths(&after);
    changed.sort_by_key(|path| after.files.contains_key(path));
    for path in changed {
        let (old, new) = (before.files.get(&path), after.files.get(&path));
        let target = toolbox.root().join(&path);
        let on_disk = files::read(&target);
        if same_lines(on_disk.as_ref(), old) {
            match new {
                Some(link) if link.is_link() => {
                    let files = [(path.clone(), link.clone())].into();
                    files::write(&Tree { files }, toolbox.root())?
                }
                Some(file) => disk::write_by_way_of(
                    &toolbox.data(""),
                    &target,
                    &line_ends::for_work_tree(repository, &path, on_disk.as_ref().zip(old), file),
                    file.permissions(),
                )?,
                None => remove_with_empty_folders(&target)?,
            }
        }
        if index.get_path(Path::new(&path), 0).map(|entry| entry.id)
            == old.map(blob_id).transpose()?
        {
            match new {
                Some(file) => index.add(&entry(&path, file)?)?,
                None => index.remove_path(Path::new(&path))?,
            }
        }
    }
    index.write()?;
    Ok(fs::rename(draft, real)?)
}

/// Git may have converted line endings on checkout.
fn same_lines(on_disk: Option<&File>, committed: Option<&File>) -> bool {
    let bytes =
        |file: &File| file.bytes.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<_>>();
    on_disk.map(bytes) == committed.map(bytes)
}

fn remove_with_empty_folders(file: &Path) -> Result<()> {
    disk::remove(file)?;
    let _ = file.ancestors().skip(1).try_for_each(fs::remove_dir);
    Ok(())
}

fn blob_id(file: &File) -> Result<Oid> {
    Ok(Oid::hash_object(ObjectType::Blob, &file.bytes)?)
}

/// With no cached times, so git compares the content once.
fn entry(path: &str, file: &File) -> Result<IndexEntry> {
    Ok(IndexEntry {
        ctime: IndexTime::new(0, 0),
        mtime: IndexTime::new(0, 0),
        dev: 0,
        ino: 0,
        mode: git::git_mode(file.mode).into(),
        uid: 0,
        gid: 0,
        file_size: 0,
        id: blob_id(file)?,
        flags: 0,
        flags_extended: 0,
        path: path.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_is_taken_where_no_link_can_be_made_and_never_taken_over() {
        let folder = tempfile::tempdir().unwrap();
        let (unlinkable, lock) = (folder.path().join("absent"), folder.path().join("index.lock"));
        take(&unlinkable, &lock).unwrap();
        assert_eq!(take(&unlinkable, &lock).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        drop(IndexLock { git_folder: folder.path().to_owned() });
        assert!(!lock.exists());
    }
}
