//! Lists and copies a user's files, as far as a pack may read them.
//!
//! A served pack may put links there meanwhile, so each path is opened inside its root.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use toolmend_core::digest;
use toolmend_core::sighting::Original;
use toolmend_core::unconfirmed::{MAX_COPIED_FILES, MAX_COPIED_MEGABYTES};
use toolmend_sandbox::Rules;

/// What has been listed so far.
#[derive(Default)]
pub struct Budget {
    files: usize,
    bytes: u64,
}

impl Budget {
    pub fn is_passed(&self) -> bool {
        self.files > MAX_COPIED_FILES || self.bytes > MAX_COPIED_MEGABYTES * 1_000_000
    }
}

/// A file or a folder, and all inside it. A folder comes before its entries.
pub struct Listing {
    /// The root, or the folder of a root that is a file.
    top: PathBuf,
    entries: Vec<(PathBuf, Metadata)>,
}

fn open(folder: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(folder, cap_std::ambient_authority())
}

pub fn mirrored(mirror: &Path, path: &Path) -> PathBuf {
    mirror.join(path.strip_prefix("/").unwrap_or(path))
}

/// It stops once there are too many files.
pub fn list(root: &Path, rules: Option<&Rules>, budget: &mut Budget) -> Listing {
    let (top, start) = match (root.is_dir(), root.parent().zip(root.file_name())) {
        (false, Some((parent, name))) => (parent, PathBuf::from(name)),
        _ => (root, PathBuf::from(".")),
    };
    let mut listing = Listing { top: top.to_owned(), entries: Vec::new() };
    let (Ok(folder), mut waiting) = (open(top), vec![start]) else { return listing };
    while let Some(path) = waiting.pop().filter(|_| budget.files <= MAX_COPIED_FILES) {
        let Ok(found) = folder.symlink_metadata(&path) else { continue };
        let full = top.join(&path);
        if !rules.is_none_or(|rules| rules.may_read(&full) || rules.leads_through(&full)) {
            continue;
        } else if found.is_dir() {
            let inner = folder.read_dir(&path).into_iter().flatten().flatten();
            waiting
                .extend(inner.take(MAX_COPIED_FILES + 1).map(|entry| path.join(entry.file_name())));
        }
        budget.files += 1;
        budget.bytes += if found.is_file() { found.len() } else { 0 };
        listing.entries.push((path, found));
    }
    listing
}

impl Listing {
    /// Sockets and pipes are left out, and so is what has gone or cannot be read.
    pub fn copy_under(&self, mirror: &Path) -> io::Result<()> {
        let (Ok(folder), copy) = (open(&self.top), mirrored(mirror, &self.top)) else {
            return Ok(());
        };
        fs::create_dir_all(&copy)?;
        let mut plainly = OpenOptions::new();
        plainly.read(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32);
        for (path, found) in &self.entries {
            let to = copy.join(path);
            if found.is_dir() {
                fs::create_dir_all(&to)?;
            } else if let Ok(target) = folder.read_link_contents(path) {
                symlink(self.retarget(mirror, path, target), to)?;
            } else if let Some(Ok(from)) = found.is_file().then(|| folder.open_with(path, &plainly))
            {
                let mut file = File::create_new(to)?;
                io::copy(&mut from.into_std().take(found.len()), &mut file)?;
                file.set_permissions(fs::Permissions::from_mode(found.mode() & 0o777))?;
                file.set_modified(found.modified()?.into_std())?;
            }
        }
        Ok(())
    }

    /// A link to something in the root leads to its copy, and any other to where it led.
    fn retarget(&self, mirror: &Path, link: &Path, target: PathBuf) -> PathBuf {
        match self.top.join(link).canonicalize() {
            Ok(real) if !real.starts_with(&self.top) => real,
            _ if target.starts_with(&self.top) => mirrored(mirror, &target),
            _ => target,
        }
    }
}

/// Makes a path's copy what the original was. No link is followed out of the mirror.
pub fn put_back(mirror: &Path, path: &Path, original: &Original, kept: &Path) -> io::Result<()> {
    let (folder, path) = (open(mirror)?, mirrored(Path::new("."), path));
    match folder.symlink_metadata(&path) {
        Ok(found) if found.is_dir() => folder.remove_dir_all(&path)?,
        Ok(_) => folder.remove_file(&path)?,
        Err(_) => {}
    }
    if let Original::File { hash, mode } = original {
        let mut file = folder.create(&path)?.into_std();
        io::copy(&mut File::open(kept.join(hash))?, &mut file)?;
        file.set_permissions(fs::Permissions::from_mode(*mode))?;
    }
    Ok(())
}

/// A hash of the sizes and times of the files under `top`, and of those that are `named`.
pub fn stamp(top: &Path, named: &[PathBuf], rules: &Rules) -> String {
    let listing = list(top, Some(rules), &mut Budget::default());
    let files = listing.entries.iter().filter(|(_, found)| !found.is_dir());
    let inside = files.map(|(path, it)| (path, it.size(), it.ctime(), it.ctime_nsec()));
    let named = named.iter().filter_map(|path| Some((path, path.metadata().ok()?)));
    let named = named.map(|(path, it)| (path, it.size(), it.ctime(), it.ctime_nsec()));
    digest(inside.chain(named).map(|facts| format!("{facts:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_what_the_pack_may_read_and_its_links_stay_inside_it() {
        let (folder, mirror) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir(top.join("open")).unwrap();
        for name in ["open/a", ".env"] {
            fs::write(top.join(name), name).unwrap();
        }
        fs::set_permissions(top.join("open/a"), fs::Permissions::from_mode(0o750)).unwrap();
        symlink(top.join("open/a"), top.join("open/link")).unwrap();
        let rules = Rules { read: vec![top.join("open")], ..Rules::default() };
        list(&top, Some(&rules), &mut Budget::default()).copy_under(mirror.path()).unwrap();

        let copy = mirrored(mirror.path(), &top);
        let facts =
            |top: &Path| top.join("open/a").metadata().map(|it| (it.mode(), it.mtime_nsec()));
        assert_eq!(facts(&copy).unwrap(), facts(&top).unwrap());
        assert!(!copy.join(".env").exists());
        let before = stamp(&top, &[], &rules);
        fs::write(copy.join("open/link"), "changed").unwrap();
        fs::write(top.join(".env"), "unseen").unwrap();
        assert_eq!(fs::read_to_string(copy.join("open/a")).unwrap(), "changed");
        assert_eq!(stamp(&top, &[], &rules), before);
        fs::write(top.join("open/a"), "seen").unwrap();
        assert_ne!(stamp(&top, &[], &rules), before);
    }

    #[test]
    fn a_large_file_passes_the_budget_without_being_read() {
        let (folder, mut budget) = (tempfile::tempdir().unwrap(), Budget::default());
        let file = File::create(folder.path().join("large")).unwrap();
        file.set_len(MAX_COPIED_MEGABYTES * 1_000_000 + 1).unwrap();
        list(&folder.path().join("large"), None, &mut budget);
        assert!(budget.is_passed());
    }
}
