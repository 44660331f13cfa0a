//! The files that a call names, as they were at one moment. A call that edits them can then be
//! replayed on what it found.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::OFlags;
use toolmend_core::case::Case;
use toolmend_core::digest;
use toolmend_core::sighting::{Original, Originals};

use crate::{Toolbox, disk, granted};

/// The folder of `.toolmend/` that has the originals, each by its hash.
pub const ORIGINALS: &str = "originals";

/// So many of a call's texts are looked up as paths.
const MAX_PATHS: usize = 50;

/// For all the files of one call.
const MAX_READ_BYTES: u64 = 1 << 20;

pub struct NamedFiles(Vec<NamedFile>);

struct NamedFile {
    path: PathBuf,
    state: State,
    content: Option<Vec<u8>>,
}

#[derive(Debug, PartialEq)]
enum State {
    Absent,
    File {
        bytes: u64,
        mode: u32,
        changed: (i64, i64),
    },
    /// Such as a folder, whose content is not followed.
    Other,
}

impl State {
    fn of(path: &Path) -> Self {
        match path.metadata() {
            Err(_) => Self::Absent,
            Ok(found) if found.is_file() && !path.starts_with("/proc") => Self::File {
                bytes: found.len(),
                mode: found.mode() & 0o777,
                changed: (found.ctime(), found.ctime_nsec()),
            },
            Ok(_) => Self::Other,
        }
    }
}

impl NamedFiles {
    /// Their sizes and times.
    pub fn of(call: &Case, workspace: &Path) -> Self {
        let texts = call.argument_texts();
        let paths = texts.iter().filter_map(|text| granted::as_path(text, workspace));
        let look = |path: PathBuf| NamedFile { state: State::of(&path), path, content: None };
        Self(paths.take(MAX_PATHS).map(look).collect())
    }

    /// With the content of those that fit the limit.
    pub fn with_content(mut self) -> Self {
        let mut room = MAX_READ_BYTES;
        for file in &mut self.0 {
            if let State::File { bytes, .. } = file.state
                && bytes <= room
            {
                room -= bytes;
                file.content = read(&file.path, bytes).ok();
            }
        }
        self
    }

    /// A hash of their sizes and times as they are now.
    pub fn stamp_now(&self) -> String {
        let states = self.0.iter().map(|file| format!("{:?}", State::of(&file.path)));
        format!("{:.16}", digest(BTreeSet::from_iter(states)))
    }

    pub fn have_changed(&self) -> bool {
        self.changed().next().is_some()
    }

    fn changed(&self) -> impl Iterator<Item = &NamedFile> {
        self.0.iter().filter(|file| State::of(&file.path) != file.state)
    }

    /// Stores those that have changed, as they were. `None` if one of them was too large, holds a
    /// secret, or is not the pack's to write.
    pub fn keep_originals(&self, toolbox: &Toolbox, pack: &str) -> Result<Option<Originals>> {
        let (rules, secrets) = (granted::rules(toolbox, pack)?, &toolbox.config().secrets);
        let has_no_secret = |content: &&Vec<u8>| {
            let text = String::from_utf8_lossy(content);
            secrets.mask(&text) == text
        };
        let mut originals = Originals::new();
        for file in self.changed() {
            let path = real_path(&file.path).filter(|path| rules.may_write(path));
            let Some(path) = path.as_deref().and_then(Path::to_str) else { return Ok(None) };
            let original = match (&file.state, file.content.as_ref().filter(has_no_secret)) {
                (State::Absent, _) => Original::Absent {},
                (&State::File { mode, .. }, Some(content)) => {
                    let hash = digest([content]);
                    disk::write_atomically(&toolbox.data(ORIGINALS).join(&hash), content, 0o600)?;
                    Original::File { hash, mode }
                }
                _ => return Ok(None),
            };
            originals.insert(path.to_owned(), original);
        }
        Ok(Some(originals))
    }
}

/// It does not wait, should a pipe have taken the file's place.
fn read(path: &Path, bytes: u64) -> io::Result<Vec<u8>> {
    let file =
        File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
    let mut content = Vec::new();
    file.take(bytes).read_to_end(&mut content)?;
    Ok(content)
}

/// Also of a file that is gone.
fn real_path(path: &Path) -> Option<PathBuf> {
    let in_folder = || Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder)
}
