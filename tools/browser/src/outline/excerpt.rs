//! Fits an outline into a number of bytes, and says what it left out.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Line, Outline};
use crate::error::{Error, Result};

/// A match is shown with the rest of the nearest of these, where its buttons usually are.
const RECORDS: [&str; 3] = ["row", "listitem", "article"];
const MAX_RECORD_LINES: usize = 30;
const MAX_INDENT: usize = 20;
/// Enough for the longest line that the page script makes.
const MIN_BYTES: usize = 3000;
/// The room kept for a line that marks a gap.
const GAP_BYTES: usize = 40;

impl Outline {
    /// All of it if that fits, and else what is nearest to the viewport.
    pub fn around_viewport(&self, bytes: usize) -> String {
        self.nearest_lines(bytes).with_gaps()
    }

    pub(super) fn nearest_lines(&self, bytes: usize) -> Excerpt<'_> {
        let mut order: Vec<usize> = (0..self.lines.len()).collect();
        order.sort_by_key(|&index| self.lines[index].distance);
        let mut excerpt = Excerpt::new(self, bytes);
        for index in order {
            if !excerpt.add(index..index + 1) {
                break;
            }
        }
        excerpt
    }

    /// The lines from `offset` on, and the offset of the first that did not fit.
    pub fn starting_at(&self, offset: usize, bytes: usize) -> Result<(String, Option<usize>)> {
        let total = self.lines.len();
        if offset >= total.max(1) {
            return Err(Error::bad_input(format!("`offset` is past the last of {total} lines.")));
        }
        let mut excerpt = Excerpt::new(self, bytes);
        let next = (offset..total).find(|&index| !excerpt.add(index..index + 1));
        Ok((excerpt.with_gaps(), next))
    }

    /// The lines that hold a text, each in its place in the tree, skipping `offset` of them.
    pub fn search(&self, text: &str, offset: usize, bytes: usize) -> String {
        let matches = self.matches(text);
        let mut excerpt = Excerpt::new(self, bytes);
        let fits = |index: &&usize| {
            excerpt.add(excerpt.record_around(**index)) || excerpt.add(**index..**index + 1)
        };
        let next = offset.saturating_add(matches.iter().skip(offset).take_while(fits).count());
        let mut lines = vec![match matches.len() {
            0 => format!("No line of the snapshot holds {text:?}."),
            1 => "1 match.".to_owned(),
            all if next < all => format!("{all} matches. For more, repeat with offset={next}."),
            all => format!("{all} matches."),
        }];
        lines.extend(excerpt.chosen.iter().map(|&index| render(&self.lines[index])));
        lines.join("\n")
    }
}

/// Lines chosen so far, each with its ancestors.
pub(super) struct Excerpt<'a> {
    outline: &'a Outline,
    parents: Vec<Option<usize>>,
    pub(super) chosen: BTreeSet<usize>,
    bytes: usize,
    used: usize,
    /// Unbroken runs of chosen lines. A gap may follow each.
    runs: usize,
}

impl<'a> Excerpt<'a> {
    pub(super) fn new(outline: &'a Outline, bytes: usize) -> Self {
        let mut path: Vec<usize> = Vec::new();
        let parent = |(index, line): (usize, &Line)| {
            path.truncate(line.depth);
            let parent = path.last().copied();
            path.push(index);
            parent
        };
        let parents = outline.lines.iter().enumerate().map(parent).collect();
        Self {
            outline,
            parents,
            chosen: BTreeSet::new(),
            bytes: bytes.max(MIN_BYTES),
            used: 0,
            runs: 0,
        }
    }

    fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.parents[index], |&index| self.parents[index])
    }

    pub(super) fn record_around(&self, index: usize) -> Range<usize> {
        let is_record = |&index: &usize| RECORDS.contains(&self.outline.lines[index].role());
        let starts = self.ancestors(index).find(is_record).into_iter().chain([index]);
        let mut subtrees = starts.map(|start| start..self.outline.end_of(start));
        subtrees.find(|lines| lines.len() <= MAX_RECORD_LINES).unwrap_or(index..index + 1)
    }

    /// Adds the lines and their ancestors, unless they do not all fit.
    pub(super) fn add(&mut self, lines: Range<usize>) -> bool {
        let wanted = self.ancestors(lines.start).take(MAX_INDENT).chain(lines);
        let new: Vec<usize> = wanted.filter(|index| !self.chosen.contains(index)).collect();
        let (mut used, mut runs) = (self.used, self.runs);
        for &index in &new {
            let neighbours = [index.wrapping_sub(1), index + 1];
            runs = runs + 1 - neighbours.iter().filter(|index| self.chosen.contains(index)).count();
            used += render(&self.outline.lines[index]).len() + 1;
            self.chosen.insert(index);
        }
        // The first lines always go in, so that paging always advances.
        let fits = used + (runs + 1) * GAP_BYTES <= self.bytes || self.used == 0;
        if fits {
            (self.used, self.runs) = (used, runs);
        } else {
            self.chosen.retain(|index| !new.contains(index));
        }
        fits
    }

    pub(super) fn with_gaps(&self) -> String {
        let all = &self.outline.lines;
        if all.is_empty() {
            return "(The page is empty.)".to_owned();
        }
        let (mut lines, mut next) = (Vec::new(), 0);
        for index in self.chosen.iter().copied().chain([all.len()]) {
            if index > next {
                lines.push(format!("… {} lines, from offset={next}", index - next));
            }
            lines.extend(all.get(index).map(render));
            next = index + 1;
        }
        if self.chosen.len() < all.len() {
            lines.push(format!(
                "({} of {} lines. `find` searches all, and `snapshot` with `offset` reads on.)",
                self.chosen.len(),
                all.len()
            ));
        }
        lines.join("\n")
    }
}

pub(super) fn render(line: &Line) -> String {
    let indent = "  ".repeat(line.depth.min(MAX_INDENT));
    let reference = line.reference.map(|reference| format!(" [ref={reference}]"));
    let colon = if line.content.is_empty() { "" } else { ": " };
    format!("{indent}- {}{}{colon}{}", line.label, reference.unwrap_or_default(), line.content)
}
