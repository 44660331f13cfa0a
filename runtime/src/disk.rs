//! Writes that survive a crash, and locks that end with their process.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use toolmend_core::fault::Fault;

/// Replaces a file so that a reader, or the next start, finds the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let folder = path.parent().context("a file has a folder")?;
    write_by_way_of(folder, path, content, mode)
}

/// Like [`write_atomically`], but a crash leaves its half-written file in `staging`, where that
/// is on the same file system.
pub fn write_by_way_of(staging: &Path, path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let folder = path.parent().unwrap_or(staging);
    let write = |staging: &Path| -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().prefix(".toolmend-").tempfile_in(staging)?;
        file.write_all(content)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    let written = match write(staging) {
        Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => write(folder),
        written => written,
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file or folder if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

/// Deletes all but the `keep` most recently changed entries of a folder.
pub fn keep_newest(folder: &Path, keep: usize) -> Result<()> {
    let mut entries: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().collect();
    entries.sort_by_cached_key(|entry| entry.metadata().and_then(|found| found.modified()).ok());
    entries.iter().rev().skip(keep).try_for_each(|entry| remove(&entry.path()))
}

/// The bytes in all the files below a folder.
pub fn size(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let sizes = entries.map(|entry| match entry.metadata() {
        Ok(found) if found.is_dir() => size(&entry.path()),
        found => found.map_or(0, |file| file.len()),
    });
    sizes.sum()
}

/// How long ago a file was written.
pub fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// Fails where too little is free to build or to store a report.
pub fn check_space(folder: &Path) -> Result<(), Fault> {
    let disk = rustix::fs::statvfs(folder).map_err(Fault::unforeseen)?;
    if disk.f_bavail.saturating_mul(disk.f_frsize) > 16 << 20 {
        return Ok(());
    }
    let problem = format!("the disk that holds {} is full", folder.display());
    Err(Fault::machine(problem, "Free some space"))
}

/// An exclusive lock between processes, and between tasks of one process.
pub struct FileLock(File);

impl FileLock {
    pub fn file(&self) -> &File {
        &self.0
    }

    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let file = open_lock(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Two who ask at once do not take each other for its holder.
    pub fn is_held(path: &Path) -> bool {
        open_lock(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Blocks the thread. For locks that are held only for a moment.
    pub fn acquire_now(path: &Path) -> Result<Self> {
        let file = open_lock(path)?;
        file.lock()?;
        Ok(Self(file))
    }

    pub async fn acquire(path: &Path) -> Result<Self> {
        if let Some(lock) = Self::try_acquire(path)? {
            return Ok(lock);
        }
        // A plain thread, because the runtime would wait for one of its own at exit.
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let path = path.to_owned();
        std::thread::spawn(move || sender.send(Self::acquire_now(&path)).is_ok());
        receiver.await?
    }
}

fn open_lock(path: &Path) -> Result<File> {
    let file = (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| File::options().create(true).append(true).open(path));
    file.with_context(|| format!("cannot open the lock {}", path.display()))
}
