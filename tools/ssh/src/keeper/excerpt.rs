//! Output of any length in bounded memory: its head and its tail.

const HEAD_BYTES: usize = 6_000;
const TAIL_BYTES: usize = 12_000;

#[derive(Default)]
pub struct Excerpt {
    head: String,
    omitted: usize,
    tail: String,
}

impl Excerpt {
    pub fn push(&mut self, text: &str) {
        let room = if self.tail.is_empty() { HEAD_BYTES - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        self.tail.push_str(tail);
        let excess = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(TAIL_BYTES));
        self.tail.drain(..excess);
        self.omitted += excess;
    }

    /// Empties it. `hint` tells the reader how to get what was left out.
    pub fn take(&mut self, hint: &str) -> String {
        let Self { head, omitted, tail } = std::mem::take(self);
        if omitted == 0 {
            return head + &tail;
        }
        // Half a line could pass for a whole one.
        let whole_head = head.rsplit_once('\n').map_or(&*head, |(lines, _)| lines);
        let after_break = tail.split_once('\n').map(|(_, lines)| lines);
        let whole_tail = after_break.filter(|lines| !lines.is_empty()).unwrap_or(&tail);
        let omitted = omitted + head.len() - whole_head.len() + tail.len() - whole_tail.len();
        format!("{whole_head}\n[{omitted} bytes left out. {hint}]\n{whole_tail}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_output_is_cut_between_characters() {
        let mut excerpt = Excerpt::default();
        excerpt.push("a");
        (0..10_000).for_each(|_| excerpt.push("漢é"));
        let text = excerpt.take("See the log.");
        let [head, gap, tail] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
        assert_eq!(
            gap,
            format!("[{} bytes left out. See the log.]", 50_001 - head.len() - tail.len())
        );
        assert!(head.starts_with("a漢é") && tail.ends_with("漢é"));
        assert_eq!(excerpt.take(""), "");
    }
}
