//! A tab as one ARIA tree, through all its frames.

mod changes;
mod excerpt;

use std::time::Duration;

use library::json;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::page::Element;
use crate::refs::{Frame, Ref};
use crate::session::Browser;

const MAX_FRAME_DEPTH: usize = 8;

pub struct Outline {
    lines: Vec<Line>,
}

/// In the order of the arrays that `outline.js` sends.
#[derive(Deserialize)]
struct Line {
    depth: usize,
    /// Role, name and states.
    label: String,
    /// Its text or value.
    content: String,
    reference: Option<Ref>,
    /// From the viewport, in pixels.
    distance: u64,
}

impl Outline {
    /// The current tab, as it is now.
    pub fn take(browser: &mut Browser) -> Result<Self> {
        let mut retries = 0..5;
        loop {
            let tab = browser.tab()?;
            match lines_of(browser, &Frame::top(&tab), 0) {
                // The page navigated meanwhile.
                Err(Error::Declined(_)) if retries.next().is_some() => {
                    browser.pause(Duration::from_millis(200))?;
                }
                lines => return Ok(Self { lines: lines? }),
            }
        }
    }

    /// Narrows it to an element and its descendants, if one is given.
    pub fn within(mut self, element: Option<&Element>) -> Result<Self> {
        let Some(&Element { reference, .. }) = element else { return Ok(self) };
        let found = self.lines.iter().position(|line| line.reference == Some(reference));
        let start = found.ok_or_else(|| Error::bad_input(format!("{reference} is hidden now.")))?;
        self.lines.truncate(self.end_of(start));
        self.lines.drain(..start);
        let depth = self.lines[0].depth;
        self.lines.iter_mut().for_each(|line| line.depth -= depth);
        Ok(self)
    }

    /// The lines that hold a text, whatever its case and spacing.
    pub fn matches(&self, text: &str) -> Vec<usize> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let holds = |line: &Line| {
            // Names are quoted, so quotes inside them are escaped.
            let label = line.label.replace("\\\"", "\"");
            label.to_lowercase().contains(&text) || line.content.to_lowercase().contains(&text)
        };
        (0..self.lines.len()).filter(|&index| holds(&self.lines[index])).collect()
    }

    /// The index after a line's last descendant.
    fn end_of(&self, index: usize) -> usize {
        let inside = |line: &&Line| line.depth > self.lines[index].depth;
        index + 1 + self.lines[index + 1..].iter().take_while(inside).count()
    }
}

impl Line {
    fn role(&self) -> &str {
        self.label.split(' ').next().unwrap_or_default()
    }
}

fn lines_of(browser: &mut Browser, frame: &Frame, nesting: usize) -> Result<Vec<Line>> {
    let unnumbered = frame.run(browser, "survey", json!([]))?;
    let first = browser.state.refs.issue(frame, unnumbered);
    browser.save()?;
    let own: Vec<Line> = frame.run(browser, "describe", json!([first]))?;

    let mut lines = Vec::with_capacity(own.len());
    for mut line in own {
        let mut inner = Vec::new();
        if let Some(reference) = line.reference.filter(|_| line.role() == "iframe") {
            match inner_lines(browser, &Element { reference, frame: frame.clone() }, nesting)? {
                Some(found) => inner = found,
                None => line.content = "(its content is not available)".to_owned(),
            }
        }
        let (depth, distance) = (line.depth + 1, line.distance);
        lines.push(line);
        lines.extend(inner.into_iter().map(|line| Line {
            depth: depth + line.depth,
            distance: distance + line.distance,
            ..line
        }));
    }
    Ok(lines)
}

/// Nothing, if the frame is in the middle of a change. The rest of the page is still worth showing.
fn inner_lines(
    browser: &mut Browser,
    owner: &Element,
    nesting: usize,
) -> Result<Option<Vec<Line>>> {
    if nesting == MAX_FRAME_DEPTH {
        return Ok(None);
    }
    let Ok(frame) = owner.inner_frame(browser) else { return Ok(None) };
    // A frame in a process of its own can be stuck alone.
    if frame.session != owner.frame.session && !browser.is_responsive(&frame.session) {
        return Ok(None);
    }
    match lines_of(browser, &frame, nesting + 1) {
        Err(Error::Declined(_)) => Ok(None),
        lines => lines.map(Some),
    }
}
