//! What would become of one of a host's servers.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;
use toolmend_core::text::one_line;
use toolmend_languages::registry::launcher::{self, Launched};
use toolmend_languages::registry::{Fetched, plain_name};
use toolmend_runtime::Toolbox;
use toolmend_runtime::settings::{MountSettings, PackSettings};

use super::entry::Entry;
use super::grants::Places;
use crate::commands::adopt::options::WORKSPACE;
use crate::commands::adopt::secrets::{Vault, references, used_variables};
use crate::commands::adopt::{choose_entry, fetch, names, tell};

pub enum Plan {
    /// With why it is left in the host.
    Stay(String),
    /// The toolbox has it already, under this name.
    Present(String),
    Take(Box<Taken>),
}

pub struct Taken {
    /// In the toolbox.
    pub name: String,
    /// How it is served if it does not become a pack.
    pub mount: MountSettings,
    /// An error says why it is mounted.
    pub pack: Result<Candidate>,
}

pub struct Candidate {
    pub fetched: Fetched,
    pub settings: PackSettings,
    /// Folders that are granted, and must exist for that.
    pub missing: Vec<PathBuf>,
    notes: Vec<String>,
}

impl Plan {
    /// It downloads the server to read its code, and runs none of it. `taken` are names to avoid.
    pub async fn make(
        toolbox: &Toolbox,
        vault: &mut Vault,
        name: &str,
        entry: &Value,
        taken: &[&str],
    ) -> Self {
        let own = plain_name(name);
        let entry = match Entry::read(toolbox, vault, &own, entry) {
            Ok(entry) => entry,
            Err(why) => return Self::Stay(format!("{why:#}")),
        };
        let (mount, config) = (entry.as_mount(toolbox, vault, &own), toolbox.config());
        if let Some((name, _)) = config.settings.mcp_servers.iter().find(|(_, it)| **it == mount) {
            return Self::Present(name.clone());
        }
        let pack = Candidate::of(toolbox, vault, &own, &entry).await;
        if let Some(name) = pack.as_ref().ok().and_then(|pack| pack.twin(toolbox)) {
            return Self::Present(name);
        }
        let numbered = (2..).map(|number| format!("{own:.28}-{number}"));
        let is_free =
            |name: &String| !taken.contains(&&**name) && names::holder(toolbox, name).is_none();
        let name = [own.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        Self::Take(Box::new(Taken { name, mount, pack }))
    }

    /// A heading and its details. No secret is in them.
    pub fn describe(&self, toolbox: &Toolbox) -> Vec<String> {
        let Taken { name, mount, pack } = match self {
            Self::Stay(why) => return vec![format!("stays in the host, since {why}")],
            Self::Present(name) => return vec![format!("is in the toolbox already, as {name}")],
            Self::Take(taken) => &**taken,
        };
        match pack {
            Ok(Candidate { fetched: Fetched { origin, .. }, settings, notes, .. }) => {
                let heading = format!("adopt {} from {} as {name}", origin.label(), origin.source);
                let args = (!settings.args.is_empty())
                    .then(|| format!("arguments: {}", settings.args.join(" ")));
                let grants = format!("grants: {}", tell::grants(settings));
                let unrepairable =
                    origin.unrepairable.map(|why| format!("it cannot be repaired: {why}"));
                [heading]
                    .into_iter()
                    .chain(args)
                    .chain([grants])
                    .chain(unrepairable)
                    .chain(notes.clone())
                    .collect()
            }
            Err(why) => {
                let heading = format!("mount as {name}, with no sandbox and no repairs");
                let words = mount.command.iter().chain(&mount.args).chain(&mount.url);
                let line = words.clone().map(String::as_str).collect::<Vec<_>>().join(" ");
                let texts = words.chain(mount.env.values()).chain(mount.headers.values());
                let mut variables: Vec<_> = texts.flat_map(|text| references(text)).collect();
                variables.dedup();
                let variables =
                    (!variables.is_empty()).then(|| format!("from .env: {}", variables.join(", ")));
                let why = one_line(&toolbox.config().secrets.mask(&format!("why: {why:#}")), 400);
                [heading, line, why].into_iter().chain(variables).collect()
            }
        }
    }
}

impl Candidate {
    async fn of(toolbox: &Toolbox, vault: &mut Vault, name: &str, entry: &Entry) -> Result<Self> {
        let Entry { server, folder } = entry;
        ensure!(server.url.is_none(), "it is a remote server");
        let launched = launcher::read(server.command.as_deref().unwrap_or_default(), &server.args);
        let Launched { wanted, entry, args } = launched
            .unwrap_or_else(|| Err(anyhow::anyhow!("it is not started from PyPI or npm")))?;
        let mut set_env = server.env.clone();
        // A host's PATH is there to find the launcher, and would hide the pack's own programs.
        set_env.remove("PATH");
        ensure!(
            !set_env.keys().any(|name| launcher::chooses_registry(name)),
            "its variables name a registry of its own"
        );
        let fetched = fetch::fetch(toolbox, &wanted).await?;

        let mut settings = PackSettings { entry, args, set_env, ..PackSettings::default() };
        if let Some(entry) = settings.entry.take() {
            // With one program there is nothing to choose, but it must be that one.
            let is_own =
                fetched.scripts.contains(&entry) || fetched.origin.package.ends_with(&entry);
            ensure!(
                is_own || fetched.scripts.is_empty(),
                "it starts {entry}, which is another package's"
            );
            settings.entry =
                Some(entry).filter(|it| fetched.scripts.len() > 1 && fetched.scripts.contains(it));
        }
        choose_entry(&fetched, &mut settings)?;
        let (config, needs) = (toolbox.config(), fetched.needs());
        let current = Path::new(WORKSPACE)
            .join(folder.as_deref().unwrap_or("").trim_start_matches("{workspace}/"));
        let current = if folder.as_deref() == Some(WORKSPACE) {
            WORKSPACE.into()
        } else {
            current.to_string_lossy()
        };
        let home = config.home().unwrap_or_default();
        let places = Places { workspace: toolbox.workspace(), home: &home, current: &current };
        let missing = places.grant(&mut settings, needs)?;

        settings.env = used_variables(&settings);
        settings.env.sort();
        settings.env.dedup();
        vault.protect_pack(name, &mut settings);
        let mut notes: Vec<_> =
            missing.iter().map(|it| format!("creates {}", it.display())).collect();
        if needs.current_folder && settings.args.is_empty() {
            notes.push(
                "it will start in its own data folder, so calls should give full paths".into(),
            );
        }
        Ok(Self { fetched, settings, missing, notes })
    }

    /// The pack that is this same server with the same arguments and variables.
    fn twin(&self, toolbox: &Toolbox) -> Option<String> {
        let (config, own) = (toolbox.config(), &self.fetched.origin);
        toolbox.pack_names().into_iter().find(|pack| {
            let PackSettings { args, set_env, env, .. } = config.settings.pack(pack);
            (args, set_env) == (self.settings.args.clone(), self.settings.set_env.clone())
                && self.settings.env.iter().all(|name| env.contains(name))
                && names::origin_of(toolbox, pack).is_some_and(|known| {
                    known.source == own.source
                        && (!own.version_given || known.version == own.version)
                })
        })
    }
}
