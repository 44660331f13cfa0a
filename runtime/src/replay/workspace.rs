//! The workspace that is made for one run of a case.
//!
//! It lies beside the jails' scratch folders, where no grant reaches and no repository is above
//! it. What runs in it can write neither of the folders around it, so none can become a link.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use cap_std::fs::{Dir, Permissions};
use toolmend_core::case::{Case, Content};
use toolmend_core::text::one_line;
use toolmend_sandbox::scratch_root;

const PREFIX: &str = "case-";

/// A process that is being ended may still write for a moment.
const REMOVAL_TRIES: u32 = 5;
const REMOVAL_PAUSE: Duration = Duration::from_millis(40);

/// Dropping it removes it.
pub struct CaseWorkspace {
    holder: PathBuf,
    /// Of the holder. It ends with this process, and so tells a sweep what a crash left.
    _lock: File,
}

impl CaseWorkspace {
    pub fn create() -> Result<Self> {
        sweep_workspaces()?;
        let root = scratch_root()?;
        let _no_sweep = lock(&root)?;
        let holder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&root)?.keep();
        let workspace = Self { _lock: lock(&holder)?, holder };
        make_folder(&workspace.path())?;
        Ok(workspace)
    }

    /// Its last name is always the same, since answers may show that alone.
    pub fn path(&self) -> PathBuf {
        self.holder.join("workspace")
    }

    /// Writes a checked case's files. Nothing has run here yet, so there is no link to follow.
    pub fn fill(&self, case: &Case) -> Result<()> {
        for (name, content) in &case.files {
            let mut path = self.path();
            for part in Path::new(name).components() {
                if !path.is_dir() {
                    make_folder(&path)?;
                }
                path.push(part);
            }
            fs::write(&path, bytes_of(name, content)?)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o644))?;
        }
        Ok(())
    }
}

impl Drop for CaseWorkspace {
    fn drop(&mut self) {
        for _ in 0..REMOVAL_TRIES {
            if remove(&self.holder) {
                return;
            }
            std::thread::sleep(REMOVAL_PAUSE);
        }
    }
}

/// Removes the workspaces that no process uses any more.
pub fn sweep_workspaces() -> Result<()> {
    let root = scratch_root()?;
    let abandoned: Vec<(PathBuf, File)> = {
        let _no_creation = lock(&root)?;
        let entries = fs::read_dir(&root)?.flatten();
        let holders =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
        let unlocked = |path: PathBuf| {
            let folder = File::open(&path).ok()?;
            folder.try_lock().ok().map(|()| (path, folder))
        };
        holders.map(|entry| entry.path()).filter_map(unlocked).collect()
    };
    for (holder, _lock) in abandoned {
        remove(&holder);
    }
    Ok(())
}

pub fn bytes_of(name: &str, content: &Content) -> Result<Vec<u8>> {
    match content {
        Content::Text(text) => Ok(text.clone().into_bytes()),
        Content::Bytes { base64 } => STANDARD_PAD_INDIFFERENT
            .decode(base64.split_whitespace().collect::<String>())
            .with_context(|| format!("the file {:?} is not in base64", one_line(name, 100))),
    }
}

fn lock(folder: &Path) -> Result<File> {
    let file = File::open(folder).and_then(|file| file.lock().map(|()| file));
    file.with_context(|| format!("cannot lock {}", folder.display()))
}

fn make_folder(path: &Path) -> std::io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}

/// Whether it is gone.
fn remove(holder: &Path) -> bool {
    let _ = fs::remove_dir_all(holder).or_else(|_| {
        open_up(&Dir::open_ambient_dir(holder, cap_std::ambient_authority())?);
        fs::remove_dir_all(holder)
    });
    !holder.exists()
}

/// Makes each folder below this one writable. No path is resolved outside it.
fn open_up(top: &Dir) {
    let mut waiting = vec![PathBuf::from(".")];
    while let Some(folder) = waiting.pop() {
        let _ =
            top.set_permissions(&folder, Permissions::from_std(PermissionsExt::from_mode(0o700)));
        let entries = top.read_dir(&folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(inner.map(|entry| folder.join(entry.file_name())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opening_up_reaches_each_folder_and_follows_no_link() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (outer, inner) = (top.path().join("a"), top.path().join("a/b"));
        fs::create_dir_all(&inner).unwrap();
        std::os::unix::fs::symlink(outside.path(), outer.join("link")).unwrap();
        for (path, mode) in [(&*inner, 0o500), (&outer, 0), (outside.path(), 0o555)] {
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        open_up(&Dir::open_ambient_dir(top.path(), cap_std::ambient_authority()).unwrap());
        let modes = [&*outer, &inner, outside.path()]
            .map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [0o700, 0o700, 0o555]);
    }

    #[test]
    fn a_sweep_takes_what_a_crash_left_and_spares_what_is_in_use() {
        let (used, left) = (CaseWorkspace::create().unwrap(), CaseWorkspace::create().unwrap());
        let paths = [used.path(), left.path()];
        left._lock.unlock().unwrap();
        sweep_workspaces().unwrap();
        assert_eq!(paths.each_ref().map(|path| path.exists()), [true, false]);
        drop(used);
        assert!(!paths[0].exists());
    }
}
