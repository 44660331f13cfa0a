//! Reads a package's `.tar.gz` into memory. Nothing is unpacked onto the disk.

use std::io::Read;

use anyhow::{Context, Result, anyhow};
use flate2::read::GzDecoder;
use tar::EntryType;
use toolmend_core::tree::{File, FileMode, Tree};
use toolmend_languages::registry::{Collector, MAX_BYTES, resolve_path};

const DAMAGED: &str = "its archive is damaged. Try again, or try another version";

/// The files without the folder that holds them all.
pub fn unpack(bytes: &[u8]) -> Result<Tree> {
    // Headers, which the limit on files does not count, are bounded too.
    let mut archive = tar::Archive::new(GzDecoder::new(bytes).take(2 * MAX_BYTES));
    let mut files = Collector::default();
    for entry in archive.entries().context(DAMAGED)? {
        let mut entry = entry.context(DAMAGED)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let outside = || {
            anyhow!(
                "its archive has a path outside itself, {name:?}. Tell its authors, and try another version"
            )
        };
        let path = inside(&name).ok_or_else(outside)?;
        let kind = entry.header().entry_type();
        let target =
            String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        files.admit(entry.size())?;
        let file = match kind {
            _ if path.is_empty() => continue,
            EntryType::Regular | EntryType::Continuous => {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).context(DAMAGED)?;
                let is_program = entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0);
                let mode = if is_program { FileMode::Executable } else { FileMode::Plain };
                File { bytes: bytes.into(), mode }
            }
            EntryType::Symlink | EntryType::Link => {
                let to =
                    if kind.is_symlink() { resolve_path(folder, &target) } else { inside(&target) };
                let way = "../".repeat(path.matches('/').count()) + &to.ok_or_else(outside)?;
                File { bytes: way.as_bytes().into(), mode: FileMode::Link }
            }
            _ => continue,
        };
        files.insert(path, file);
    }
    files.finish()
}

fn inside(name: &str) -> Option<String> {
    let whole = resolve_path("", name).filter(|_| !name.split('/').any(|part| part == ".."))?;
    Some(whole.split_once('/').map_or("", |(_, path)| path).to_owned())
}

#[cfg(test)]
mod tests {
    use flate2::write::GzEncoder;

    use super::*;

    /// Each entry's name, kind, link and stated size. The crate's own builder refuses bad names.
    fn archive(entries: &[(&str, EntryType, &str, u64)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
        for (name, kind, link, size) in entries {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(*size);
            header.set_cksum();
            builder.append(&header, &b"a\r\n"[..(*size).min(3) as usize]).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn files_lose_their_top_folder_and_links_become_copies() {
        let bytes = archive(&[
            ("./top/", EntryType::Directory, "", 0),
            ("./top/a", EntryType::Regular, "", 3),
            ("top/in/soft", EntryType::Symlink, "../a", 0),
            ("top/in/hard", EntryType::Link, "top/a", 0),
        ]);
        let expected = Tree::from_iter(["a", "in/soft", "in/hard"].map(|path| (path, "a\r\n")));
        assert_eq!(unpack(&bytes).unwrap(), expected);
    }

    #[test]
    fn a_path_outside_and_a_size_past_the_limit_are_refused() {
        for (entry, message) in [
            (("top/../../a", EntryType::Regular, "", 3), "outside itself"),
            (("/a", EntryType::Regular, "", 3), "outside itself"),
            (("top/a", EntryType::Symlink, "../a", 0), "outside itself"),
            (("top/a", EntryType::Link, "/a", 0), "outside itself"),
            (("top/a", EntryType::Regular, "", MAX_BYTES + 1), "limit of 100 MB"),
        ] {
            let error = unpack(&archive(&[entry])).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
        assert_eq!(unpack(b"not an archive").unwrap_err().to_string(), DAMAGED);
    }
}
