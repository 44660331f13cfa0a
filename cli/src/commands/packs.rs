//! `build`, `tools`, `call` and `new`.

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use toolmend_runtime::build::{self, Workshop};
use toolmend_runtime::release::Releases;
use toolmend_runtime::reply::Kind;
use toolmend_runtime::text::{one_line, printable, suggestion};
use toolmend_runtime::tree::Tree;
use toolmend_runtime::{disk, scaffold};

use super::{App, WrongUsage, read_input};
use crate::arguments::{Format, json_object};
use crate::terminal::{BuildProgress, print_json, print_table};

impl App {
    pub(super) async fn build(&self, packs: &[String]) -> Result<bool> {
        let known = build::pack_folders(&self.toolbox);
        if let Some(unknown) = packs.iter().find(|pack| !known.contains(pack)) {
            bail!(WrongUsage(format!(
                "there is no pack {unknown:?}.{}",
                suggestion(unknown, known.iter().map(String::as_str))
            )));
        }
        self.recover().await;
        let wanted = |pack: &str| packs.is_empty() || packs.iter().any(|wanted| wanted == pack);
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
        let gateway = self.gateway().await;
        gateway.mount().await;
        let catalog = gateway.catalog();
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
        ensure!(reply.kind == Kind::Answer, reply.text);
        // A pipe gets the exact answer; a terminal would obey its control characters.
        let text =
            if std::io::stdout().is_terminal() { printable(&reply.text) } else { reply.text };
        say!("{}", text.strip_suffix('\n').unwrap_or(&text));
        Ok(true)
    }

    /// Builds the tool's pack if it has changed, or as few packs as it takes to find the tool.
    async fn build_for(&self, tool: &str) -> Result<()> {
        let releases = Releases::of(&self.toolbox);
        let home =
            || releases.all_live().into_iter().find(|release| release.listing.tool(tool).is_some());
        let is_builtin = self.gateway().await.catalog().get(tool).is_some() && home().is_none();
        // A build or a repair may hold the workshop for minutes, and the live release will do.
        if is_builtin || (home().is_some() && Workshop::try_enter(&self.toolbox)?.is_none()) {
            return Ok(());
        }
        let tree = Tree::read_folder(self.toolbox.root())?;
        let mentions = |pack: &str| {
            tree.under(&format!("tools/{pack}/src")).any(|(path, _)| {
                tree.text(path).is_some_and(|text| text.contains(&format!("fn {tool}(")))
            })
        };
        let is_declared = build::pack_folders(&self.toolbox).iter().any(|pack| mentions(pack));
        let wanted = |pack: &str| {
            home().map_or_else(|| mentions(pack) || !is_declared, |release| release.pack == pack)
        };
        self.recover().await;
        build::rebuild(&self.toolbox, wanted, &BuildProgress::default()).await.map(drop)
    }

    pub(super) async fn new_pack(&self, name: &str) -> Result<()> {
        let root = self.toolbox.root();
        let workshop = Workshop::enter(&self.toolbox).await?;
        let mut tree = Tree::read_folder(root)?;
        let mut paths =
            scaffold::add_pack(&mut tree, name).map_err(|error| WrongUsage(error.to_string()))?;
        let mut loaded = workshop.load(tree).await?;
        ensure!(
            loaded.layout.pack(name).is_some(),
            "the workspace would not include the pack. Add \"tools/*\" to `members` in Cargo.toml"
        );
        if loaded.tree.text("Cargo.lock").is_some() {
            loaded.tree.write("Cargo.lock", &loaded.layout.lock);
            paths.push("Cargo.lock".to_owned());
        }
        for path in &paths {
            disk::write_atomically(&root.join(path), &loaded.tree.files[path].bytes, 0o644)?;
        }
        let tool = format!("{}_greet", name.replace('-', "_"));
        say!("Created tools/{name}. Its tools go in tools/{name}/src/main.rs.\n");
        say!("  toolmend call {tool} '{{\"name\": \"world\"}}'\n  cargo test -p pack-{name}");
        Ok(())
    }
}
