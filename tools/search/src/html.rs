//! Parses HTML from strangers within bounds of time, memory and depth.

use std::time::{Duration, Instant};

use dom_query::{Document, NodeRef};
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::{ParseOpts, parse_document};
use library::{Failure, Result};

const MAX_NODES: usize = 250_000;
const MAX_ATTRIBUTE_COPIES: usize = 3_000_000;
/// Conversion to Markdown recurses once for each level.
const MAX_DEPTH: usize = 200;
/// Conversion also copies, and may indent, each line once for each level above it.
const MAX_WEIGHT: usize = 100_000_000;
const LINE_WEIGHT: usize = 8;
const ATTRIBUTE_WEIGHT: usize = 8;
/// Some malformed markup takes the parser quadratic time.
const MAX_TIME: Duration = Duration::from_secs(2);
/// Limits are checked between pieces of this size.
const PIECE_BYTES: usize = 512;

pub fn parse(html: &str) -> Result<Document> {
    let started = Instant::now();
    let mut parser = parse_document(Document::default(), ParseOpts::default());
    let (mut rest, mut nodes, mut copies) = (html, 0, 0);
    while !rest.is_empty() {
        let (piece, later) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        parser.process(StrTendril::from_slice(piece));
        rest = later;

        let so_far = &parser.tokenizer.sink.sink;
        so_far.errors.borrow_mut().clear();
        let open: Vec<_> =
            std::iter::successors(Some(so_far.root()), NodeRef::last_child).collect();
        copies +=
            (so_far.tree.len() - nodes) * open.iter().map(repeated_attributes).max().unwrap_or(0);
        nodes = so_far.tree.len();
        let is_large = nodes > MAX_NODES || copies > MAX_ATTRIBUTE_COPIES || open.len() > MAX_DEPTH;
        if is_large || started.elapsed() > MAX_TIME {
            return Err(too_complex());
        }
    }
    let document = parser.finish();
    check_weight(&document)?;
    Ok(document)
}

/// The parser repeats an unclosed formatting element, attributes and all, in every later block.
fn repeated_attributes(node: &NodeRef<'_>) -> usize {
    let mut formatting = "a b big code em font i nobr s small strike strong tt u".split(' ');
    if formatting.any(|name| node.has_name(name)) { node.attrs().len() } else { 0 }
}

fn check_weight(document: &Document) -> Result<()> {
    let mut weight = 0;
    let mut pending = vec![(document.root(), 0)];
    while let Some((node, depth)) = pending.pop() {
        let text = if node.is_text() { node.text() } else { StrTendril::new() };
        weight += depth * (text.len() + LINE_WEIGHT * (1 + text.matches('\n').count()));
        let attributes =
            node.attrs().into_iter().map(|pair| pair.name.local.len() + pair.value.len());
        weight += ATTRIBUTE_WEIGHT * attributes.sum::<usize>();
        if depth > MAX_DEPTH || weight > MAX_WEIGHT {
            return Err(too_complex());
        }
        pending.extend(node.children_it(false).map(|child| (child, depth + 1)));
    }
    Ok(())
}

fn too_complex() -> Failure {
    Failure::upstream(format!(
        "The page is too complex to read: the limits are {MAX_NODES} nodes and {MAX_DEPTH} levels. \
         fetch_url with `raw` gives its source."
    ))
}

/// The words of a snippet, without its tags and entities.
pub fn plain_text(snippet: &str) -> String {
    one_line(&Document::fragment(snippet).text())
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
