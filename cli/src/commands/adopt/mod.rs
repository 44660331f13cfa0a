//! `adopt`: puts a published server behind toolmend, as a pack.

pub(super) mod fetch;
mod host;
mod install;
mod names;
mod options;
pub(super) mod record;
mod secrets;
mod step;
mod tell;
pub(super) mod trial;

use std::io::IsTerminal;

use anyhow::{Context, Result, anyhow, bail};
use toolmend_languages::registry::Fetched;
use toolmend_runtime::settings::PackSettings;

use self::install::{Additions, NewPack};
use self::secrets::Vault;
use super::{App, WrongUsage, serve};
use crate::arguments::Adopt;
use crate::keyboard::Keyboard;

pub(super) async fn run(app: &App, options: Adopt) -> Result<bool> {
    app.toolbox.check_room_for_packs()?;
    record::check_can_commit(&app.toolbox)?;
    let (stop, mut tried) = (serve::stop_signal()?, Vec::new());
    let work = async {
        match options.from {
            Some(from) => host::take_over(app, from, &options, &mut tried).await,
            None => adopt_one(app, &options, &mut tried).await,
        }
    };
    // The toolbox's files change in one stretch that awaits nothing, so a signal cannot split it.
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = stop => Err(anyhow!("interrupted")),
    };
    trial::discard_unadopted(&app.toolbox, &tried);
    outcome.map(|()| true)
}

/// `None` if there is nobody to ask.
pub(super) async fn ask(question: &str, yes: bool) -> Result<Option<bool>> {
    if yes || !std::io::stdin().is_terminal() {
        return Ok(yes.then_some(true));
    }
    Keyboard::open(None)?.confirm(question).await.map(Some)
}

/// `tried` gets the pack's name before anything is built under it.
async fn adopt_one(app: &App, options: &Adopt, tried: &mut Vec<String>) -> Result<()> {
    let toolbox = &app.toolbox;
    let (wanted, mut settings) = options::read(options)?;
    if let Some(name) = &options.name {
        names::check_given(toolbox, name)?;
    }
    let fetched = fetch::fetch(toolbox, &wanted).await?;
    let (name, renamed) = match &options.name {
        Some(name) => (name.clone(), None),
        None => names::choose(toolbox, &fetched.origin)?,
    };
    choose_entry(&fetched, &mut settings)?;
    let hints = options::hints(toolbox, &settings);
    let mut vault = Vault::open(toolbox)?;
    vault.protect_pack(&name, &mut settings);

    tried.push(name.clone());
    let pack = try_pack(&vault, name, &fetched, settings).await;
    let pack = pack.with_context(|| format!("cannot adopt {}", wanted.source))?;
    let mut additions = Additions { packs: vec![pack], mounts: Vec::new(), vault };
    additions.rank_behind_namesakes(toolbox);
    additions.install(app, || Ok(())).await?;

    let notes = renamed.into_iter().chain(fetched.notes).chain(additions.vault.note()).chain(hints);
    tell::adopted(app, &additions.packs[0], notes).await
}

fn choose_entry(fetched: &Fetched, settings: &mut PackSettings) -> Result<()> {
    settings.entry = settings.entry.take().or_else(|| fetched.entry.clone());
    if settings.entry.is_none() && fetched.scripts.len() > 1 {
        bail!(WrongUsage(format!(
            "{} has several programs: {}. Choose one with --entry",
            fetched.origin.package,
            fetched.scripts.join(", ")
        )));
    }
    Ok(())
}

/// Locks and starts a server with settings and secrets that are not written yet.
async fn try_pack(
    vault: &Vault,
    name: String,
    fetched: &Fetched,
    settings: PackSettings,
) -> Result<NewPack> {
    let tried =
        trial::lock_and_start(&vault.toolbox_with(&name, &settings)?, &name, fetched).await?;
    Ok(NewPack { name, settings, tried, namesakes: Vec::new() })
}
