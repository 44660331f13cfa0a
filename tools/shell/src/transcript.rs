//! The start and the end of a command's output, in bounded memory.

use std::collections::VecDeque;

/// How much of each end is kept.
const KEPT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Transcript {
    head: Vec<u8>,
    left_out: u64,
    tail: VecDeque<u8>,
}

impl Transcript {
    pub fn push(&mut self, bytes: &[u8]) {
        let (for_head, for_tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(for_head);
        self.tail.extend(for_tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
    }

    /// The text so far, which is then forgotten.
    pub fn take(&mut self) -> String {
        let Self { head: mut bytes, left_out, tail } = std::mem::take(self);
        if left_out > 0 {
            let gap = format!("\n[{left_out} bytes left out; filter the output to see them]\n");
            bytes.extend(gap.as_bytes());
        }
        bytes.extend(tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
