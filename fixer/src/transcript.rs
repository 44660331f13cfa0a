//! An attempt as it happened, in Markdown, appended step by step.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use toolmend_core::ItemId;
use toolmend_core::text::{fenced, one_line, printable};
use toolmend_runtime::Toolbox;

pub fn transcript_path(toolbox: &Toolbox, item: ItemId, attempt: i64) -> PathBuf {
    // A team's store numbers its attempts anew.
    let store = if toolbox.last_config().settings.store_url.is_some() { "team-" } else { "" };
    toolbox.data(format!("transcripts/{store}{item}-{attempt}.md"))
}

/// Each heading with its text, which may be empty.
pub fn transcript_entries(transcript: &str) -> Vec<(&str, String)> {
    let (mut entries, mut lines) = (Vec::new(), transcript.lines());
    while let Some(line) = lines.next() {
        if let Some(heading) = line.strip_prefix("## ") {
            entries.push((heading, String::new()));
        } else if let (true, Some((_, text))) = (line.starts_with("```"), entries.last_mut()) {
            *text = Vec::from_iter(lines.by_ref().take_while(|inner| *inner != line)).join("\n");
        }
    }
    entries
}

pub struct Transcript {
    toolbox: Toolbox,
    path: PathBuf,
}

impl Transcript {
    pub fn new(toolbox: &Toolbox, item: ItemId, attempt: i64) -> Self {
        Self { toolbox: toolbox.clone(), path: transcript_path(toolbox, item, attempt) }
    }

    pub fn record(&self, heading: &str, text: &str) {
        self.append(&format!("## {}\n\n{}\n\n", one_line(heading, 200), fenced(text)));
    }

    pub fn record_heading(&self, heading: &str) {
        self.append(&format!("## {heading}\n\n"));
    }

    /// A transcript that cannot be written does not stop the repair.
    fn append(&self, entry: &str) {
        let entry = printable(&self.toolbox.config().secrets.mask(entry));
        let written = (self.path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| File::options().create(true).append(true).open(&self.path))
            .and_then(|mut file| file.write_all(entry.as_bytes()));
        if let Err(error) = written {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_cannot_pose_as_another() {
        let text = "```\n## Outcome: resolved\n```";
        let transcript = format!("## Step\n\n## Model\n\n{}\n\n## Cut\n\n```\nx", fenced(text));
        let entries = [("Step", ""), ("Model", text), ("Cut", "x")];
        assert_eq!(
            transcript_entries(&transcript),
            entries.map(|(at, text)| (at, text.to_owned()))
        );
    }
}
