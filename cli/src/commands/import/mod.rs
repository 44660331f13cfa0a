//! `import`.

mod reader;

use std::path::Path;

use anyhow::{Context, Result};
use toolmend_runtime::text::one_line;
use toolmend_store::Status;

use self::reader::Reader;
use super::{App, read_input};
use crate::terminal::print_table;

impl App {
    pub(super) async fn import(&self, path: &Path) -> Result<()> {
        let config = self.toolbox.config();
        let mut reader = Reader::new(&config.secrets);
        let (old_ids, items): (Vec<_>, Vec<_>) = reader
            .read(&read_input(path)?)
            .with_context(|| format!("nothing was imported from {}", path.display()))?
            .into_iter()
            .unzip();
        let ids = self.store.import(&items).await?;

        let (mut rows, mut waiting) = (Vec::new(), 0);
        for ((id, old_id), item) in ids.iter().zip(&old_ids).zip(&items) {
            let Some(id) = id else { continue };
            let title = one_line(&item.report.title, 80);
            rows.push(vec![id.to_string(), one_line(old_id, 40), item.status.to_string(), title]);
            waiting += usize::from(matches!(item.status, Status::Open | Status::Reopened));
        }
        let added = rows.len();
        if added > 0 {
            print_table(&["ID", "WAS", "STATUS", "TITLE"], rows);
            say!("");
            reader.guesses.iter().for_each(|guess| say!("{}", one_line(guess, 300)));
        }
        say!("{added} imported, {} here already.", items.len() - added);
        if waiting > 0 {
            say!(
                "{waiting} to decide on: none starts until you approve it in `toolmend queue -i`."
            );
        }
        Ok(())
    }
}
