//! `build`, `tools`, `call` and `new`.

use std::io::IsTerminal;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use toolmend_core::reply::ReplyKind;
use toolmend_core::text::{one_line, printable, suggestion};
use toolmend_languages::{Language, pack};
use toolmend_runtime::build::{self, BuildDir, Part};
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Lock, disk, working_tree};
use toolmend_server::Sources;

use super::{App, WrongUsage, read_input};
use crate::arguments::{Format, json_object};
use crate::terminal::{BuildProgress, print_json, print_table};

impl App {
    pub(super) async fn build(&self, packs: &[String]) -> Result<bool> {
        let known = self.toolbox.pack_names();
        if let Some(unknown) = packs.iter().find(|pack| !known.contains(pack)) {
            bail!(WrongUsage(format!(
                "there is no pack {unknown:?}.{}",
                suggestion(unknown, known.iter().map(String::as_str))
            )));
        }
        self.recover().await;
        let wanted = |pack: &str| packs.is_empty() || packs.iter().any(|wanted| wanted == pack);
        build::discard_damaged(&self.toolbox, wanted)?;
        let outcomes = build::rebuild(&self.toolbox, wanted, &BuildProgress::default()).await?;
        let failed: Vec<&str> = outcomes
            .iter()
            .filter(|outcome| outcome.result.is_err())
            .map(|outcome| &*outcome.pack)
            .collect();
        ensure!(
            failed.is_empty(),
            "these packs did not build, so their live releases stay: {}",
            failed.join(", ")
        );
        say!("{} built, {} live.", outcomes.len(), Releases::of(&self.toolbox).all_live().len());
        Ok(true)
    }

    pub(super) async fn tools(&self, format: Format, markdown: bool) -> Result<()> {
        self.build_missing().await?;
        let sources = Sources::open(&self.toolbox, true).await;
        sources.mount_soon().await;
        for name in sources.starting_mounts() {
            tracing::warn!("the mounted server {name} is still starting, and may have more tools");
        }
        let catalog = sources.catalog();
        if markdown {
            say!("{}", super::tool_reference::page(&catalog));
            return Ok(());
        }
        if format.json {
            let describe = |entry: &toolmend_server::Entry| {
                let mut tool = json!(entry.served);
                tool["pack"] = entry.source.name().into();
                tool
            };
            print_json(&catalog.entries().map(describe).collect::<Vec<_>>());
            return Ok(());
        }
        let rows = catalog.entries().map(|entry| {
            let description = entry.served.description.as_deref().unwrap_or_default();
            let first_sentence = description.split_inclusive(". ").next().unwrap_or_default();
            vec![
                entry.served.name.to_string(),
                printable(entry.source.name()),
                one_line(first_sentence, 110),
            ]
        });
        print_table(&["TOOL", "PACK", "WHAT IT DOES"], rows);
        Ok(())
    }

    pub(super) async fn call(&self, tool: &str, arguments: &str) -> Result<bool> {
        let arguments =
            if arguments == "-" { read_input("-".as_ref())? } else { arguments.to_owned() };
        let arguments = json_object(&arguments).map_err(WrongUsage)?;
        if let Err(error) = self.build_for(tool).await {
            tracing::warn!("cannot rebuild: {error:#}");
        }
        let gateway = self.gateway().await;
        let reply = gateway.call_plainly(tool, arguments).await?;
        gateway.close().await;
        ensure!(reply.kind == ReplyKind::Answer, reply.text);
        // A pipe gets the exact answer; a terminal would obey its control characters.
        let text =
            if std::io::stdout().is_terminal() { printable(&reply.text) } else { reply.text };
        say!("{}", text.strip_suffix('\n').unwrap_or(&text));
        Ok(true)
    }

    /// Builds the tool's pack if it has changed, or as few packs as it takes to find the tool.
    async fn build_for(&self, tool: &str) -> Result<()> {
        let releases = Releases::of(&self.toolbox);
        let home = || releases.offering(tool, None, &self.toolbox.config().settings);
        let is_served = Sources::open(&self.toolbox, true).await.catalog().get(tool).is_some();
        // A build or a repair may hold the lock for minutes, and the live release will do.
        if is_served && (home().is_none() || self.toolbox.is_locked(Lock::Build)) {
            return Ok(());
        }
        let (tree, declaration) = (working_tree::read(&self.toolbox), format!(" {tool}("));
        let mentions = |pack: &str| {
            let mut texts =
                tree.under(&pack::folder_of(pack)).filter_map(|(path, _)| tree.text(path));
            texts.any(|text| text.contains(&declaration))
        };
        let is_declared = self.toolbox.pack_names().iter().any(|pack| mentions(pack));
        let wanted = |pack: &str| {
            home().map_or_else(|| mentions(pack) || !is_declared, |release| release.pack == pack)
        };
        self.recover().await;
        Ok(build::rebuild(&self.toolbox, wanted, &BuildProgress::default()).await.map(drop)?)
    }

    pub(super) async fn new_pack(&self, name: &str, keyword: Option<&str>) -> Result<()> {
        self.toolbox.check_room_for_packs()?;
        let (build_dir, languages) =
            (BuildDir::enter(&self.toolbox).await?, self.toolbox.languages());
        let before = working_tree::read(&self.toolbox);
        let is_named = |language: &&&dyn Language| {
            keyword.is_none_or(|word| word == language.conventions().keyword)
        };
        let named: Vec<_> = languages.iter().filter(is_named).collect();
        let usable = named.iter().find(|language| language.scaffold(&before, name).is_ok());
        let language = **usable.or(named.first()).context("this program lacks that language")?;

        let mut tree = before.clone();
        let scaffold =
            pack::add(language, &mut tree, name).map_err(|error| WrongUsage(error.to_string()))?;
        pack::make_room(languages, &mut tree);
        let resolved = build_dir.resolve(tree.clone()).await?;
        let Some(Part { project, unit, .. }) = resolved.pack(name) else {
            bail!("the workspace would not include the pack. {}", scaffold.remedy_if_left_out);
        };
        project.check()?;
        if project.folder == unit.folder || tree.files.contains_key(&project.lock_path()) {
            tree.write(&project.lock_path(), &project.layout.lock);
        }
        for path in before.changed_paths(&tree) {
            let target = self.toolbox.root().join(&path);
            disk::write_atomically(&target, &tree.files[&path].bytes, 0o644)?;
        }
        say!("Created {}. {}", unit.folder, scaffold.guide);
        Ok(())
    }
}
