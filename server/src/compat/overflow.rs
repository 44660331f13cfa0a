//! The output budget. Hosts cut long answers silently, so the gateway cuts first and keeps the rest.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

const KEPT_BYTES: usize = 32 << 20;
const LEAST_LIMIT: usize = 1000;

/// Room for the note that says what is missing.
const NOTE_BYTES: usize = 200;

/// The latest answers that were cut, by id.
#[derive(Default)]
pub struct Overflow(Mutex<VecDeque<(String, String)>>);

fn new_id() -> String {
    format!("out-{:.8}", uuid::Uuid::new_v4().simple().to_string())
}

/// Also that of an embedded resource.
fn text_of(block: &ContentBlock) -> Option<&str> {
    match block {
        ContentBlock::Text(block) => Some(&block.text),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => Some(text),
            _ => None,
        },
        _ => None,
    }
}

impl Overflow {
    pub fn fit(&self, result: &mut CallToolResult, limit: usize) {
        let limit = limit.max(LEAST_LIMIT);
        let texts = || result.content.iter().filter_map(text_of);
        if texts().map(str::len).sum::<usize>() <= limit {
            return self.fit_structured(result, limit);
        }
        let (whole, room) = (texts().collect::<Vec<_>>().join("\n"), limit - NOTE_BYTES);
        let (head, tail) = (
            whole.floor_char_boundary(room * 2 / 3),
            whole.ceil_char_boundary(whole.len() - room / 3),
        );
        let id = new_id();
        let note = format!(
            "\n[{} of {} bytes left out. To read them, call read_output with id \"{id}\" and offset {head}.]\n",
            tail - head,
            whole.len()
        );
        result.content.retain(|block| text_of(block).is_none());
        result
            .content
            .insert(0, ContentBlock::text([&whole[..head], &note, &whole[tail..]].concat()));
        // Some hosts would show this in place of the text.
        result.structured_content = None;
        self.keep(id, whole);
    }

    /// Half of a JSON value is of no use, so all of it is kept back.
    fn fit_structured(&self, result: &mut CallToolResult, limit: usize) {
        let whole = result.structured_content.as_ref().map(Value::to_string);
        let Some(whole) = whole.filter(|whole| whole.len() > limit) else { return };
        let (id, bytes) = (new_id(), whole.len());
        result.structured_content = None;
        result.content.push(ContentBlock::text(format!(
            "[{bytes} bytes of structured content left out. To read them, call read_output with id \"{id}\".]"
        )));
        self.keep(id, whole);
    }

    fn keep(&self, id: String, whole: String) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.push_back((id, whole));
        while kept.len() > 1 && kept.iter().map(|(_, text)| text.len()).sum::<usize>() > KEPT_BYTES
        {
            kept.pop_front();
        }
    }

    pub fn read(&self, id: &str, offset: usize, limit: usize) -> Result<String> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, whole) = (kept.iter().find(|(known, _)| known == id))
            .context("That answer is no longer kept: the server restarted, or newer ones replaced it. Make the call again.")?;
        ensure!(offset < whole.len(), "The answer has only {} bytes.", whole.len());
        let start = whole.floor_char_boundary(offset);
        let end =
            whole.floor_char_boundary(start.saturating_add(limit.max(LEAST_LIMIT) - NOTE_BYTES));
        Ok(match whole.len() - end {
            0 => whole[start..].to_owned(),
            more => {
                format!("{}\n[{more} more bytes. Go on with offset {end}.]", &whole[start..end])
            }
        })
    }
}
