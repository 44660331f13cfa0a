//! Git may keep a file with LF and check it out with CRLF. A landing does as it would.

use std::borrow::Cow;
use std::path::Path;

use git2::{AttrCheckFlags, AttrValue, Repository};
use toolmend_core::tree::File;

/// What to write for `new`. A file that is there keeps its line ends, and another gets git's.
pub fn for_work_tree<'a>(
    repository: &Repository,
    path: &str,
    on_disk_and_committed: Option<(&File, &File)>,
    new: &'a File,
) -> Cow<'a, [u8]> {
    let wants_crlf = match on_disk_and_committed {
        Some((on_disk, committed)) if on_disk.bytes.contains(&b'\n') => {
            on_disk.bytes.len() > committed.bytes.len()
        }
        _ => is_checked_out_with_crlf(repository, path),
    };
    // Only UTF-8 text is read back as it was committed, which keeps the pack's key the same.
    match str::from_utf8(&new.bytes) {
        Ok(text) if wants_crlf && !text.contains(['\r', '\0']) => {
            text.replace('\n', "\r\n").into_bytes().into()
        }
        _ => Cow::Borrowed(&new.bytes),
    }
}

fn is_checked_out_with_crlf(repository: &Repository, path: &str) -> bool {
    let attribute = |name| {
        let found = repository.get_attr(Path::new(path), name, AttrCheckFlags::FILE_THEN_INDEX);
        AttrValue::from_string(found.ok().flatten())
    };
    let Ok(config) = repository.config() else { return false };
    let is_set = |key, value| config.get_string(key).is_ok_and(|found| found == value);
    match (attribute("text"), attribute("eol")) {
        (AttrValue::False, _) => false,
        (_, AttrValue::String(eol)) => eol == "crlf",
        _ if config.get_bool("core.autocrlf") == Ok(true) => true,
        (AttrValue::Unspecified, _) => false,
        _ => is_set("core.eol", "crlf") && !is_set("core.autocrlf", "input"),
    }
}
