//! Finds the `data` of each server-sent event in bytes that may be cut anywhere.

#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    data: String,
}

impl Events {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut complete = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                break;
            }
            let line = String::from_utf8_lossy(&self.line);
            if let Some(data) = line.strip_prefix("data:") {
                self.data += data;
            } else if line.trim().is_empty() && !self.data.trim().is_empty() {
                complete.push(std::mem::take(&mut self.data).trim().to_owned());
            }
            self.line.clear();
        }
        complete
    }
}
