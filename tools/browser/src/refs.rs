//! Refs are numbered once for each name. A frame's own script binds them to its elements, and
//! this ledger says which frame to ask.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const MAX_FRAMES: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ref(u64);

impl Ref {
    /// Takes `e7`, also with the brackets that a snapshot puts around it.
    pub fn parse(text: &str) -> Result<Self> {
        let bare = text.trim().trim_matches(['[', ']']).trim_start_matches("ref=");
        bare.strip_prefix('e').and_then(|number| number.parse().ok()).map(Self).ok_or_else(|| {
            Error::bad_input(format!(
                "`{text:.80}` is no ref. Take one such as `e7` from a `snapshot` or from `find`."
            ))
        })
    }

    pub fn stale(self) -> Error {
        Error::bad_input(format!(
            "{self} is stale: its element has left the page. Take a new `snapshot`."
        ))
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "e{}", self.0)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub tab: u32,
    pub session: String,
    pub id: String,
    /// The `iframe` element that holds it.
    pub owner: Option<Ref>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Refs {
    issued: u64,
    frames: Vec<FrameRefs>,
}

/// All the refs of one frame.
#[derive(Serialize, Deserialize)]
struct FrameRefs {
    frame: Frame,
    numbers: Vec<Range<u64>>,
}

impl Refs {
    /// Sets `count` refs aside for a frame, and returns the first.
    pub fn issue(&mut self, frame: &Frame, count: u64) -> Ref {
        let new = self.issued + 1..self.issued + 1 + count;
        self.issued += count;
        let known = self.frames.iter().position(|refs| refs.frame == *frame);
        let mut numbers = known.map_or_else(Vec::new, |index| self.frames.remove(index).numbers);
        match numbers.last_mut() {
            Some(last) if last.end == new.start => last.end = new.end,
            _ if new.is_empty() => {}
            _ => numbers.push(new.clone()),
        }
        self.frames.push(FrameRefs { frame: frame.clone(), numbers });
        // Frames come and go without end. Those longest unseen are forgotten.
        if self.frames.len() > MAX_FRAMES {
            self.frames.remove(0);
        }
        Ref(new.start)
    }

    pub fn frame(&self, wanted: Ref) -> Result<&Frame> {
        if !(1..=self.issued).contains(&wanted.0) {
            return Err(Error::bad_input(format!(
                "This browser never showed {wanted}. Check `name`, or take a `snapshot`."
            )));
        }
        let holds = |refs: &&FrameRefs| refs.numbers.iter().any(|run| run.contains(&wanted.0));
        self.frames.iter().find(holds).map(|refs| &refs.frame).ok_or_else(|| wanted.stale())
    }

    /// The ledger after every page has gone.
    pub fn expired(&self) -> Self {
        Self { issued: self.issued, frames: Vec::new() }
    }
}
