use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{DirEntry, File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jiff::Timestamp;
use library::{Result, Value, json, tool};

use crate::paths::{escape, resolve, unreadable};

const PAGE: usize = 1000;
const MAX_COUNTED_BYTES: u64 = 256 << 20;

/// Lists one folder of the workspace, hidden entries included, as TSV sorted by name:
/// name, type, size in bytes and modification time in UTC.
#[tool(reads)]
pub fn list_directory(
    /// The folder, relative to the workspace.
    #[default(".")]
    #[serde(alias = "path")]
    rel_path: String,
    /// Entries to skip. One answer holds up to 1000.
    #[default]
    offset: usize,
) -> Result<String> {
    let folder = resolve(&rel_path)?;
    let entries = sorted_entries(&folder).map_err(|error| unreadable(&rel_path, &error))?;
    let mut table = "name\ttype\tsize\tmtime\n".to_owned();
    for (name, entry) in entries.iter().skip(offset).take(PAGE) {
        let details = match entry.metadata() {
            Ok(metadata) => columns(&metadata),
            Err(_) => "unreadable\t\t".to_owned(),
        };
        table += &format!("{}\t{details}\n", escape(name));
    }
    if entries.len().saturating_sub(offset) > PAGE {
        let (total, next) = (entries.len(), offset + PAGE);
        table += &format!("[The folder has {total} entries. Go on with offset={next}.]\n");
    }
    Ok(table)
}

/// Describes one file of the workspace without giving its content: size, suffix, number of
/// lines (null if it is binary), permissions in octal and modification time.
#[tool(reads)]
pub fn file_summary(
    /// The file, relative to the workspace.
    #[serde(alias = "path")]
    rel_path: String,
) -> Result<Value> {
    let path = resolve(&rel_path)?;
    let metadata = path.metadata().map_err(|error| unreadable(&rel_path, &error))?;
    let suffix = Path::new(&rel_path).extension().map(|suffix| format!(".{}", suffix.display()));
    let mut summary = json!({
        "type": kind(&metadata),
        "size_bytes": metadata.len(),
        "suffix": suffix.unwrap_or_default(),
        "line_count": null,
        "mode": format!("{:04o}", metadata.permissions().mode() & 0o7777),
        "mtime": modified(&metadata),
    });
    // Only a regular file is opened: a pipe or a device might never end.
    if metadata.is_file() && metadata.len() > MAX_COUNTED_BYTES {
        let limit = MAX_COUNTED_BYTES >> 20;
        summary["note"] = format!("Lines are not counted in a file over {limit} MB.").into();
    } else if metadata.is_file() {
        let lines = count_lines(&path, metadata.len());
        summary["line_count"] = lines.map_err(|error| unreadable(&rel_path, &error))?.into();
    }
    Ok(summary)
}

fn sorted_entries(folder: &Path) -> io::Result<BTreeMap<OsString, DirEntry>> {
    folder.read_dir()?.map(|entry| entry.map(|entry| (entry.file_name(), entry))).collect()
}

fn columns(metadata: &Metadata) -> String {
    let size = if metadata.is_file() { metadata.len().to_string() } else { String::new() };
    format!("{}\t{size}\t{}", kind(metadata), modified(metadata).unwrap_or_default())
}

fn kind(metadata: &Metadata) -> &'static str {
    match metadata.file_type() {
        kind if kind.is_file() => "file",
        kind if kind.is_dir() => "directory",
        kind if kind.is_symlink() => "symlink",
        _ => "special",
    }
}

fn modified(metadata: &Metadata) -> Option<String> {
    let time = Timestamp::try_from(metadata.modified().ok()?).ok()?;
    Some(format!("{time:.0}"))
}

/// A last line counts without its line break. A NUL byte marks a binary file, which has none.
fn count_lines(path: &Path, length: u64) -> io::Result<Option<usize>> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?.take(length));
    let (mut breaks, mut unfinished) = (0, false);
    while let chunk @ [.., last] = reader.fill_buf()? {
        if memchr::memchr(0, chunk).is_some() {
            return Ok(None);
        }
        breaks += memchr::memchr_iter(b'\n', chunk).count();
        unfinished = *last != b'\n';
        let read = chunk.len();
        reader.consume(read);
    }
    Ok(Some(breaks + usize::from(unfinished)))
}
