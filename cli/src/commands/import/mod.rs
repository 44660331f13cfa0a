//! `import`.

mod reader;

use std::path::Path;

use anyhow::{Context, Result};
use toolmend_core::text::one_line;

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
        let stored = self.store.import(&items).await?;

        let (mut rows, mut waiting) = (Vec::new(), 0);
        for (item, old_id) in stored.iter().zip(&old_ids) {
            let Some(item) = item else { continue };
            let title = one_line(&item.title, 80);
            rows.push(vec![
                item.id.to_string(),
                one_line(old_id, 40),
                item.status.to_string(),
                title,
            ]);
            waiting += usize::from(item.needs_person());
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
