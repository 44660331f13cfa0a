//! Turns what programs send to a terminal into the text that a person would read there.

const MASK: &str = "[secret]";
const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;

/// Bounds on what is held back in case it is redrawn, or is an escape sequence.
const MAX_LINE_BYTES: usize = 4096;
const MAX_MESSAGE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Screen {
    secret: Vec<u8>,
    parsing: Parsing,
    finished: Vec<u8>,
    line: Vec<u8>,
    /// After a carriage return, text replaces the line: a progress bar leaves its last state.
    returned: bool,
}

#[derive(Default)]
enum Parsing {
    #[default]
    Text,
    Escape,
    /// Colour or cursor movement.
    Control,
    /// An operating system command, such as a window's title.
    Message(Vec<u8>),
}

impl Screen {
    pub fn hiding(secret: Option<&str>) -> Self {
        Self { secret: secret.unwrap_or_default().into(), ..Self::default() }
    }

    /// Returns the operating system command that this byte completes, if any.
    pub fn feed(&mut self, byte: u8) -> Option<String> {
        self.parsing = match (std::mem::take(&mut self.parsing), byte) {
            // Both end any sequence, so binary output cannot swallow what follows it.
            (_, ESCAPE) => Parsing::Escape,
            (_, b'\n') | (Parsing::Text, _) => {
                self.print(byte);
                Parsing::Text
            }
            (Parsing::Escape, b'[') => Parsing::Control,
            (Parsing::Escape, b']') => Parsing::Message(Vec::new()),
            (Parsing::Escape, b' '..=b'/') => Parsing::Escape,
            (Parsing::Control, b' '..=b'?') => Parsing::Control,
            (Parsing::Message(message), BELL) => return String::from_utf8(message).ok(),
            (Parsing::Message(mut message), _) if message.len() < MAX_MESSAGE_BYTES => {
                message.push(byte);
                Parsing::Message(message)
            }
            _ => Parsing::Text,
        };
        None
    }

    fn print(&mut self, byte: u8) {
        match byte {
            b'\r' => self.returned = true,
            b'\n' => {
                self.finished.append(&mut self.line);
                self.finished.push(b'\n');
            }
            BACKSPACE => while self.line.pop().is_some_and(continues_character) {},
            _ if byte.is_ascii_control() && byte != b'\t' => {}
            _ => self.append(byte),
        }
    }

    fn append(&mut self, byte: u8) {
        if std::mem::take(&mut self.returned) {
            self.line.clear();
        }
        self.line.push(byte);
        if !self.secret.is_empty() && self.line.ends_with(&self.secret) {
            self.line.truncate(self.line.len() - self.secret.len());
            self.line.extend(MASK.bytes());
        }
        // What stays behind is long enough to hold the start of the secret.
        if self.line.len() > MAX_LINE_BYTES + self.secret.len() {
            let half = MAX_LINE_BYTES / 2;
            let cut = (half..half + 4).find(|&at| !continues_character(self.line[at]));
            self.finished.extend(self.line.drain(..cut.unwrap_or(half)));
        }
    }

    /// The text that can no longer change, since it was last taken.
    pub fn take_finished(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.finished)).into_owned()
    }

    /// The line that the cursor is on, where a question would be.
    pub fn current_line(&self) -> String {
        String::from_utf8_lossy(&self.line).into_owned()
    }

    pub fn finish_line(&mut self) {
        if !self.line.is_empty() {
            self.print(b'\n');
        }
    }

    /// All of a finished output.
    pub fn render(mut self, bytes: &[u8]) -> String {
        for &byte in bytes {
            self.feed(byte);
        }
        self.finish_line();
        self.take_finished()
    }
}

pub fn mask(text: &str, secret: Option<&str>) -> String {
    secret.map_or_else(|| text.to_owned(), |secret| text.replace(secret, MASK))
}

fn continues_character(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(sent: &str, seen: &str) {
        assert_eq!(Screen::hiding(Some("hunter2")).render(sent.as_bytes()), seen);
    }

    #[test]
    fn shows_what_a_person_would_read() {
        check("a\r\n\r\nb\r\r\n", "a\n\nb\n");
        check("\x1b[1;31mred\x1b(B\x1b[m\x1b]0;title\x07!\x1b]8;;link\x1b\\", "red!\n");
        check("10%\r50%\r100%\r\n", "100%\n");
        check("né\x08o\0\tx", "no\tx\n");
        check("\x1b]never ended\nnext", "\nnext\n");
    }

    #[test]
    fn the_secret_is_hidden_wherever_it_falls() {
        check("hun\x1b[1mter2", "[secret]\n");
        for length in (MAX_LINE_BYTES / 2 - 8..MAX_LINE_BYTES / 2 + 8).chain(1360..1372) {
            let padding = "漢".repeat(length);
            check(&format!("{padding}hunter2{padding}"), &format!("{padding}[secret]{padding}\n"));
        }
    }
}
