//! What served packs and mounted servers print, in `.toolmend/logs/`. All servers of a toolbox
//! append to the same files.

mod follower;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toolmend_core::text::printable;

pub use self::follower::Follower;
use crate::Toolbox;

/// Before a mounted server's name, wherever a pack's could stand too.
pub const MOUNT_PREFIX: &str = "mcpServers/";

/// A file that has grown past this replaces the one before it.
const FILE_BYTES: u64 = 1 << 20;

/// Lines wait this long for company. Of a flood, the last [`FILE_BYTES`] or less are kept.
const BATCH_TIME: Duration = Duration::from_millis(50);

const LINE_BYTES: usize = 4000;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// The log of a pack, or of `mcpServers/NAME`.
pub fn path(toolbox: &Toolbox, source: &str) -> PathBuf {
    toolbox.data(format!("logs/{}.log", utf8_percent_encode(source, ESCAPED)))
}

fn older(path: &Path) -> PathBuf {
    path.with_extension("old")
}

/// A log's lines so far, oldest first, and the means to read on.
pub fn read(toolbox: &Toolbox, source: &str) -> (String, Follower) {
    let path = path(toolbox, source);
    let (earlier, mut follower) = (Follower::of(older(&path)).read_on(), Follower::of(path));
    (earlier + &follower.read_on(), follower)
}

/// Takes lines without waiting for the disk. What it holds is written when its last clone goes.
#[derive(Clone)]
pub struct Log(Arc<Pending>);

struct Pending {
    toolbox: Toolbox,
    path: PathBuf,
    text: Mutex<String>,
    /// Keeps batches in order.
    writing: Mutex<()>,
}

impl Log {
    pub fn of(toolbox: &Toolbox, source: &str) -> Self {
        let (text, writing) = Default::default();
        Self(Arc::new(Pending {
            toolbox: toolbox.clone(),
            path: path(toolbox, source),
            text,
            writing,
        }))
    }

    /// A line of toolmend's own.
    pub fn remark(&self, words: &str) {
        self.push(&format!("[toolmend] {words}"));
    }

    pub fn push(&self, line: &str) {
        let mut text = self.0.text.lock().unwrap_or_else(PoisonError::into_inner);
        if text.is_empty() {
            let log = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(BATCH_TIME).await;
                tokio::task::spawn_blocking(move || log.0.write());
            });
        } else if text.len() as u64 > FILE_BYTES {
            let half = text.floor_char_boundary(text.len() / 2);
            let cut = text[half..].find('\n').map_or(text.len(), |end| half + end + 1);
            text.replace_range(..cut, "[toolmend] lines are left out: it printed too fast\n");
        }
        text.extend([line.trim_end(), "\n"]);
    }
}

impl Pending {
    fn write(&self) {
        let _in_order = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let text = std::mem::take(&mut *self.text.lock().unwrap_or_else(PoisonError::into_inner));
        if !text.is_empty()
            && let Err(error) = self.append(&text)
        {
            tracing::debug!("cannot write {}: {error:#}", self.path.display());
        }
    }

    fn append(&self, text: &str) -> Result<()> {
        // Masked before it is cut, since half a secret would not be recognised.
        let text = printable(&self.toolbox.config().secrets.mask(text));
        let time = format!("{:.3}", jiff::Timestamp::now());
        let stamp = |line: &str| {
            let kept = &line[..line.floor_char_boundary(LINE_BYTES)];
            format!("{time} {kept}{}\n", if kept.len() < line.len() { "…" } else { "" })
        };
        let mut lines = Vec::from_iter(text.lines().rev().map(stamp).scan(0, |bytes, line| {
            *bytes += line.len() as u64;
            (*bytes <= FILE_BYTES).then_some(line)
        }));
        lines.reverse();

        self.toolbox.keep_data_folder()?;
        fs::create_dir_all(self.toolbox.data("logs"))?;
        let _other_servers = crate::disk::FileLock::acquire_now(&self.toolbox.data("logs.lock"))?;
        if self.path.metadata().is_ok_and(|found| found.len() > FILE_BYTES) {
            fs::rename(&self.path, older(&self.path))?;
        }
        let mut file = File::options().create(true).append(true).open(&self.path)?;
        Ok(file.write_all(lines.concat().as_bytes())?)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.write();
    }
}
