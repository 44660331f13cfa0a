//! A command's output, in bounded memory. toolmend cuts a long answer and keeps the rest for
//! `read_output`, so only a flood loses its middle here.

use std::collections::VecDeque;

/// How much of each end is kept.
const KEPT_BYTES: usize = 3 << 20;

/// Two reports may make one answer, which must fit in a message of 16 MB.
const MAX_JSON_BYTES: usize = 15 << 19;

#[derive(Default)]
pub struct Transcript {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    printed: usize,
}

impl Transcript {
    pub fn push(&mut self, bytes: &[u8]) {
        let (for_head, for_tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(for_head);
        self.tail.extend(for_tail);
        self.tail.drain(..self.tail.len().saturating_sub(KEPT_BYTES));
        self.printed += bytes.len();
    }

    /// The text so far, which is then forgotten.
    pub fn take(&mut self) -> String {
        let Self { head: mut bytes, tail, printed } = std::mem::take(self);
        bytes.extend(tail);
        let text = ends(&bytes, KEPT_BYTES, printed);
        // In JSON, a control character takes six bytes.
        let fits = serde_json::to_string(&text).is_ok_and(|json| json.len() <= MAX_JSON_BYTES);
        if fits { text } else { ends(&bytes, KEPT_BYTES / 6, printed) }
    }
}

/// The count comes last, where a reader of only the ends sees it.
fn ends(bytes: &[u8], each: usize, printed: usize) -> String {
    if printed <= 2 * each {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let [head, tail] = [&bytes[..each], &bytes[bytes.len() - each..]].map(String::from_utf8_lossy);
    format!(
        "{head}\n[…]\n{}\n[It printed {printed} bytes, and the middle {} were not kept. Filter the \
         output to see them]\n",
        tail.trim_end_matches('\n'),
        printed - 2 * each
    )
}
