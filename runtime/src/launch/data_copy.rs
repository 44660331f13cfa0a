//! Keeps a copy of a release's files in a pack's data, and leaves alone what the server wrote there.
//!
//! The pack can put links in that folder, so every path is opened inside it and never outside.

use std::collections::BTreeMap;
use std::io::Result;
use std::path::Path;

use cap_std::fs::{Dir, Permissions, PermissionsExt};
use toolmend_core::digest;
use toolmend_core::tree::File;
use toolmend_languages::DataCopy;

use crate::files;

/// The hash of each file as it was last copied.
const RECORD: &str = ".copied.json";

/// The copy as it is.
struct Copied<'a> {
    folder: Dir,
    plan: &'a DataCopy,
    recorded: BTreeMap<String, String>,
}

impl<'a> Copied<'a> {
    fn at(folder: Dir, plan: &'a DataCopy) -> Self {
        let recorded = serde_json::from_slice(&read(&folder, RECORD).unwrap_or_default());
        Self { folder, plan, recorded: recorded.unwrap_or_default() }
    }

    fn is_data(&self, path: &str, found: &[u8]) -> bool {
        !self.plan.is_code(path) && self.recorded.get(path) != Some(&digest([found]))
    }
}

/// The files of a release in whose place the server would find what it wrote itself.
pub fn overwritten(release: &Path, plan: &DataCopy, data: &Path, name: &str) -> Vec<String> {
    let data = Dir::open_ambient_dir(data, cap_std::ambient_authority());
    let Ok(folder) = data.and_then(|data| data.open_dir(name)) else { return Vec::new() };
    let (copy, mut files) =
        (Copied::at(folder, plan), files::read_all(&release.join(&plan.folder)).files);
    files.retain(|path, file| {
        read(&copy.folder, path)
            .is_some_and(|found| *found != *file.bytes && copy.is_data(path, &found))
    });
    files.into_keys().collect()
}

/// Whether the server has written anything in its copy.
pub fn has_data(plan: &DataCopy, copy: &Path) -> bool {
    let Ok(folder) = Dir::open_ambient_dir(copy, cap_std::ambient_authority()) else {
        return false;
    };
    let (known, files) = (Copied::at(folder, plan), files::read_all(copy).files);
    files.iter().any(|(path, file)| path != RECORD && known.is_data(path, &file.bytes))
}

pub fn update(release: &Path, plan: &DataCopy, data: &Path, name: &str) -> Result<()> {
    let wanted = files::read_all(&release.join(&plan.folder));
    let data = Dir::open_ambient_dir(data, cap_std::ambient_authority())?;
    make_folders(&data, Path::new(name))?;
    let known = Copied::at(data.open_dir(name)?, plan);
    let (copy, recorded) = (&known.folder, &known.recorded);

    for path in recorded.keys().filter(|path| !wanted.files.contains_key(*path)) {
        if read(copy, path).is_some_and(|found| !known.is_data(path, &found)) {
            copy.remove_file(path)?;
        }
    }
    for (path, file) in &wanted.files {
        if !read(copy, path)
            .is_some_and(|found| *found == *file.bytes || known.is_data(path, &found))
        {
            replace(copy, path, file)?;
        }
    }
    let hashes = wanted.files.iter().map(|(path, file)| (path.clone(), digest([&file.bytes])));
    let hashes: BTreeMap<_, _> = hashes.collect();
    if hashes != *recorded {
        let bytes = serde_json::to_vec(&hashes)?.into();
        replace(copy, RECORD, &File { bytes, mode: toolmend_core::tree::FileMode::Plain })?;
    }
    Ok(())
}

/// A file's content, or a link's target.
fn read(folder: &Dir, path: &str) -> Option<Vec<u8>> {
    match folder.symlink_metadata(path).ok()? {
        found if found.is_file() => folder.read(path).ok(),
        _ => Some(folder.read_link_contents(path).ok()?.into_os_string().into_encoded_bytes()),
    }
}

fn replace(folder: &Dir, path: &str, file: &File) -> Result<()> {
    make_folders(folder, Path::new(path).parent().unwrap_or(Path::new("")))?;
    let new = format!("{path}.{}.new", std::process::id());
    let _ = folder.remove_file(&new);
    if file.is_link() {
        folder.symlink_contents(&*String::from_utf8_lossy(&file.bytes), &new)?;
    } else {
        folder.write(&new, &file.bytes)?;
        folder.set_permissions(&new, Permissions::from_mode(file.permissions()))?;
    }
    if folder.symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
        folder.remove_dir_all(path)?;
    }
    folder.rename(&new, folder, path)
}

/// Whatever else stands in a folder's place goes.
fn make_folders(folder: &Dir, path: &Path) -> Result<()> {
    for step in path.ancestors() {
        if folder.symlink_metadata(step).is_ok_and(|found| !found.is_dir()) {
            folder.remove_file(step)?;
        }
    }
    folder.create_dir_all(path)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use toolmend_core::tree::Tree;

    use super::*;

    fn copy(top: &Path, files: &[(&str, &str)]) {
        files::mirror(&Tree::from_iter(files.to_vec()), &top.join("release/own")).unwrap();
        fs::create_dir_all(top.join("data")).unwrap();
        let plan = DataCopy { folder: "own".into(), code: vec![".js".into()], is_run: true };
        update(&top.join("release"), &plan, &top.join("data"), "app").unwrap();
    }

    #[test]
    fn code_follows_the_release_and_what_the_server_wrote_stays() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().join("data/app").join(path);
        copy(top.path(), &[("a.js", "1"), ("old.js", "1"), ("seed.json", "1"), ("b.json", "1")]);
        for path in ["a.js", "seed.json", "notes.json"] {
            fs::write(at(path), "its own").unwrap();
        }
        copy(top.path(), &[("a.js", "1"), ("seed.json", "2"), ("b.json", "2")]);
        let found = ["a.js", "old.js", "seed.json", "notes.json", "b.json"]
            .map(|path| fs::read_to_string(at(path)).unwrap_or_default());
        assert_eq!(found, ["1", "", "its own", "its own", "2"]);
    }

    #[test]
    fn a_link_that_the_server_left_leads_no_write_outside() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        copy(top.path(), &[("a.js", "1")]);
        std::os::unix::fs::symlink(outside.path(), top.path().join("data/app/dist")).unwrap();
        copy(top.path(), &[("dist/sub/a.js", "2")]);
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
        assert_eq!(fs::read(top.path().join("data/app/dist/sub/a.js")).unwrap(), b"2");
    }
}
