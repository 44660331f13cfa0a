//! An attempt as it happened, in Markdown, appended step by step.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use toolmend_core::ItemId;
use toolmend_core::text::{fenced, printable};
use toolmend_runtime::Toolbox;

pub fn transcript_path(toolbox: &Toolbox, item: ItemId, attempt: i64) -> PathBuf {
    toolbox.data(format!("transcripts/{item}-{attempt}.md"))
}

pub struct Transcript {
    toolbox: Toolbox,
    path: PathBuf,
}

impl Transcript {
    pub fn new(toolbox: &Toolbox, item: ItemId, attempt: i64) -> Self {
        Self { toolbox: toolbox.clone(), path: transcript_path(toolbox, item, attempt) }
    }

    /// A transcript that cannot be written does not stop the repair.
    pub fn record(&self, heading: &str, text: &str) {
        let entry = format!("## {heading}\n\n{}\n\n", fenced(text));
        let entry = printable(&self.toolbox.config().secrets.mask(&entry));
        let written = (self.path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| File::options().create(true).append(true).open(&self.path))
            .and_then(|mut file| file.write_all(entry.as_bytes()));
        if let Err(error) = written {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
    }
}
