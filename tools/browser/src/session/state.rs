//! What is known about a browser between calls. The next release reads what this one wrote, so
//! a new field needs a default.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use library::Value;
use serde::{Deserialize, Serialize};

use crate::refs::Refs;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Whether a browser was started and not closed. If none answers, it was lost.
    pub started: bool,
    pub refs: Refs,
    pub window: Window,
    /// A recent copy of the cookies, while the window is shown.
    pub spare_cookies: Vec<Value>,
    pub viewport: Option<(u32, u32)>,
    pub tabs: Vec<Tab>,
    pub tabs_opened: u32,
    pub current_tab: u32,
    /// The session of each frame that has a process of its own, by the frame's id.
    pub remote_frames: BTreeMap<String, String>,
    pub dialogs: Vec<Dialog>,
    pub file_chooser: Option<FileChooser>,
    pub download_folder: PathBuf,
    /// The suggested name of each unfinished download, by its id.
    pub downloads: BTreeMap<String, String>,
    /// The lines around the viewport, as the caller last knew them.
    pub shown: Vec<String>,
    /// What the next answer must mention.
    pub notes: Recent<String, 20>,
    pub console: Recent<String, 200>,
    pub unreported_errors: usize,
    pub requests: Recent<Request, 200>,
}

impl State {
    /// Keeps only the count of refs, so that none is ever issued twice.
    pub fn reset(&mut self) {
        *self = Self { refs: self.refs.expired(), ..Self::default() };
    }

    pub fn tab(&self) -> Option<&Tab> {
        self.tabs.iter().find(|tab| tab.number == self.current_tab)
    }

    pub fn tab_mut(&mut self) -> Option<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.number == self.current_tab)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Window {
    #[default]
    Hidden,
    Shown,
    /// Still on the screen, but the person has pressed Done.
    Dismissed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tab {
    pub number: u32,
    /// Also the id of its top frame.
    pub target: String,
    pub session: String,
    pub phase: Phase,
    /// Whether the caller knows of it.
    pub announced: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// Waiting for a server. Chromium holds back commands to the page meanwhile.
    Requesting,
    Loading,
    #[default]
    Loaded,
    Crashed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Dialog {
    pub session: String,
    pub kind: String,
    pub message: String,
    pub suggestion: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileChooser {
    pub session: String,
    pub node: u64,
    pub multiple: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub method: String,
    pub url: String,
    /// Whether the page's content may depend on it, as it does not on an image.
    pub brings_content: bool,
    /// The status, or why there is none.
    pub outcome: Option<String>,
    pub finished: bool,
}

/// The last `LIMIT` entries of a log.
#[derive(Serialize, Deserialize)]
pub struct Recent<T, const LIMIT: usize> {
    pub entries: VecDeque<T>,
    pub dropped: usize,
}

impl<T, const LIMIT: usize> Default for Recent<T, LIMIT> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), dropped: 0 }
    }
}

impl<T, const LIMIT: usize> Recent<T, LIMIT> {
    pub fn push(&mut self, entry: T) {
        if self.entries.len() >= LIMIT {
            self.entries.pop_front();
            self.dropped += 1;
        }
        self.entries.push_back(entry);
    }

    /// How many entries there ever were.
    pub fn total(&self) -> usize {
        self.dropped + self.entries.len()
    }

    /// Empties the log, and gives its entries as lines.
    pub fn take_lines(&mut self, line: impl Fn(T) -> String) -> Vec<String> {
        let Self { entries, dropped } = std::mem::take(self);
        let gap = (dropped > 0).then(|| format!("({dropped} earlier entries were dropped.)"));
        gap.into_iter().chain(entries.into_iter().map(line)).collect()
    }
}
