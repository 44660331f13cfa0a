//! Writes what was adopted or mounted to the toolbox, as one commit, and makes it live.

use anyhow::{Context, Result, anyhow, ensure};
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Serialize;
use serde_json::{Map, Value};
use toolmend_core::history::ADOPTED;
use toolmend_core::text::one_line;
use toolmend_core::tree::Tree;
use toolmend_fixer::RepairLock;
use toolmend_languages::pack;
use toolmend_runtime::build::{self, BuildDir, Silent};
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::settings::{JSON_AS_SAVED, MountSettings, PackSettings};
use toolmend_runtime::{Toolbox, git};

use super::secrets::Vault;
use super::trial::Tried;
use super::{names, record};
use crate::commands::App;

pub struct NewPack {
    pub name: String,
    pub settings: PackSettings,
    pub tried: Tried,
    /// Its tools whose names other packs have.
    pub namesakes: Vec<String>,
}

pub struct Additions {
    pub packs: Vec<NewPack>,
    pub mounts: Vec<(String, MountSettings)>,
    pub vault: Vault,
}

/// A table of the settings, a name in it, and what that is set to.
type Entry<'a> = (&'static str, &'a str, Map<String, Value>);

impl Additions {
    /// An agent's next call must reach the server that its last one did, so a new pack gives way.
    pub fn rank_behind_namesakes(&mut self, toolbox: &Toolbox) {
        let (config, live) = (toolbox.config(), Releases::of(toolbox).all_live());
        let rank_of = |release: &Release| config.settings.pack(&release.pack).rank;
        let mut earlier: Vec<_> = live.into_iter().map(|it| (rank_of(&it), it)).collect();
        for new in &mut self.packs {
            let Ok(release) = &new.tried.started else { continue };
            for tool in &release.listing.tools {
                let holders = earlier
                    .iter()
                    .filter(|(_, other)| other.pack != new.name && other.offers(&tool.name));
                if let Some(last) = holders.map(|(rank, _)| *rank).max() {
                    new.settings.rank = new.settings.rank.max(last.saturating_add(1));
                    new.namesakes.push(tool.name.to_string());
                }
            }
            earlier.push((new.settings.rank, release.clone()));
        }
    }

    /// `then` runs straight after the commit, before a signal is heeded.
    pub async fn install(&self, app: &App, then: impl FnOnce() -> Result<()>) -> Result<()> {
        let (toolbox, releases) = (&app.toolbox, Releases::of(&app.toolbox));
        if self.entries().is_empty() {
            return then();
        }
        {
            // No fix may land, and no build may read the files, while they change.
            app.mention_running_repair();
            let _repairs = RepairLock::acquire(toolbox, &app.store).await?;
            let _builds = BuildDir::enter(toolbox).await?;
            for (_, name, _) in self.entries() {
                names::check_free(toolbox, name)?;
            }
            let message = toolbox.config().secrets.mask(&self.message());
            let commit = || record::commit(toolbox, |tree| self.apply(app, tree), &message);
            let commit = self.vault.write_for(commit)?.to_string();
            for NewPack { name, tried, .. } in &self.packs {
                record::record_upstream(&git::open(toolbox)?, name, &tried.files, &tried.origin)?;
                if let Some(release) =
                    tried.started.as_ref().ok().filter(|it| releases.is_intact(it))
                {
                    releases.publish(name, Some(&release.key), Some(&commit))?;
                }
            }
            then()?;
        }
        // A watcher may have pruned a release meanwhile. For one that fails, this records why.
        let is_missing = |name: &str| {
            self.packs.iter().any(|pack| pack.name == name) && releases.live(name).is_none()
        };
        if self.packs.iter().any(|pack| is_missing(&pack.name))
            && let Err(fault) = build::rebuild(toolbox, is_missing, &Silent).await
        {
            tracing::warn!("{fault}");
        }
        Ok(())
    }

    pub fn entries(&self) -> Vec<Entry<'_>> {
        let packs = self.packs.iter().map(|pack| ("packs", &*pack.name, given(&pack.settings)));
        let mounts = self.mounts.iter().map(|(name, mount)| ("mcpServers", &**name, given(mount)));
        packs.chain(mounts).collect()
    }

    fn apply(&self, app: &App, tree: &mut Tree) -> Result<()> {
        for pack in &self.packs {
            tree.files.extend(pack.tried.files.files.clone());
        }
        if !self.packs.is_empty() {
            pack::make_room(app.toolbox.languages(), tree);
        }
        let name = app.toolbox.settings_file();
        let file = tree.files.get(name);
        ensure!(
            file.is_none_or(|file| !file.is_link()),
            "{name} is a link. Put the file itself there"
        );
        let text = if file.is_some() { tree.text(name) } else { Some("{}\n") };
        let text = text.with_context(|| format!("{name} is not UTF-8. Save it as that"))?;
        let edited =
            with_entries(text, self.entries()).with_context(|| format!("cannot edit {name}"))?;
        tree.write(name, edited);
        Ok(())
    }

    fn message(&self) -> String {
        let entries = self.entries();
        let names: Vec<_> = entries.iter().map(|(_, name, _)| *name).collect();
        let mut message = one_line(&format!("Adopt {}", names.join(", ")), 72) + "\n\n";
        for NewPack { name, tried: Tried { origin, .. }, .. } in &self.packs {
            let dated = origin.locked_as_of.as_ref().map(|time| {
                format!(
                    " It does not start with today's dependencies, so it has those of {time:.10}."
                )
            });
            let line = format!("{name} is {}, from {}.", origin.label(), origin.source);
            message += &(one_line(&(line + &dated.unwrap_or_default()), 500) + "\n");
        }
        message.extend(self.mounts.iter().map(|(name, _)| format!("{name} is mounted.\n")));
        message.push('\n');
        message.extend(self.packs.iter().map(|pack| format!("{ADOPTED}: {}\n", pack.name)));
        message.trim_end().to_owned() + "\n"
    }
}

/// The fields that differ from their defaults.
fn given<T: Serialize + Default>(settings: &T) -> Map<String, Value> {
    let [own, usual] =
        [settings, &T::default()].map(|it| serde_json::to_value(it).unwrap_or_default());
    let fields = own.as_object().cloned().unwrap_or_default().into_iter();
    fields.filter(|(key, value)| usual[key] != *value).collect()
}

/// Comments and layout stay. An entry that an earlier pack left is replaced, grants and all.
fn with_entries(saved: &str, entries: Vec<Entry>) -> Result<String> {
    let text = saved.trim_start_matches('\u{feff}');
    let document = CstRootNode::parse(text, &JSON_AS_SAVED)
        .map_err(|error| anyhow!("line {}: {}", error.line_display(), error.kind()))?;
    for (table, name, fields) in entries {
        let table = document.object_value_or_set().object_value_or_set(table);
        match table.get(name) {
            Some(earlier) => earlier.set_value(input(fields.into())),
            None => drop(table.append(name, input(fields.into()))),
        }
    }
    Ok(format!("{}{document}", &saved[..saved.len() - text.len()]))
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(switch) => CstInputValue::Bool(switch),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.into_iter().map(|(key, it)| (key, input(it))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use toolmend_runtime::settings::parse_settings;

    use super::*;

    #[test]
    fn an_entry_replaces_a_leftover_one_and_any_text_survives() {
        let saved = "{\n  // Ours\n  \"packs\": {\"a\": {\"network\": true}}\n}\n";
        let args = vec!["\"\\\n\u{1b}".to_owned()];
        let fields = given(&PackSettings { args: args.clone(), ..PackSettings::default() });
        let edited = with_entries(saved, vec![("packs", "a", fields)]).unwrap();
        assert!(edited.contains("// Ours"));
        let read = parse_settings("s", edited.as_bytes()).unwrap();
        assert_eq!(read, serde_json::json!({"packs": {"a": {"args": args}}}));
    }
}
