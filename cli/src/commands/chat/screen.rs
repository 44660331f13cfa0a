//! What a chat shows. Only the model's words go to standard output, so a pipe gets the answer.

use std::io::{self, Write};

use console::{StyledObject, style};
use toolmend_core::text::{one_line, printable};

const RESULT_CHARS: usize = 160;

/// Text that appears as it arrives, and ends its line when it is dropped.
#[derive(Default)]
pub struct StreamedText {
    is_mid_line: bool,
}

impl StreamedText {
    pub fn show(&mut self, piece: &str) {
        if !piece.is_empty() {
            self.is_mid_line = !piece.ends_with('\n');
            let mut output = io::stdout();
            let _ = output.write_all(printable(piece).as_bytes()).and_then(|()| output.flush());
        }
    }
}

impl Drop for StreamedText {
    fn drop(&mut self) {
        if self.is_mid_line {
            say!("");
        }
    }
}

pub fn remark(text: impl AsRef<str>) {
    aside(style(printable(text.as_ref())).dim());
}

pub fn show_call(name: &str, arguments: &str) {
    aside(style(format!("-> {}({})", one_line(name, 100), printable(arguments))).cyan());
}

pub fn show_result(result: &Result<String, String>) {
    let (Ok(text) | Err(text)) = result;
    let line = style(format!("<- {}", one_line(text, RESULT_CHARS)));
    aside(if result.is_ok() { line.dim() } else { line.red() });
}

fn aside(line: StyledObject<String>) {
    let _ = writeln!(io::stderr(), "{}", line.for_stderr());
}
