//! What a person is told about a server that is now a pack.

use anyhow::Result;
use toolmend_core::evidence::Report;
use toolmend_core::text::{fenced, one_line, shorten};
use toolmend_core::{ItemKind, Origin};
use toolmend_languages::pack;
use toolmend_languages::registry::Source;
use toolmend_runtime::settings::PackSettings;
use toolmend_runtime::worker::StartFailure;

use super::install::NewPack;
use super::trial::gist;
use crate::commands::App;
use crate::terminal::indented;

const SHOWN_BYTES: usize = 4000;

/// Also files the bug of a server that a programming error keeps from starting.
pub async fn adopted(app: &App, new: &NewPack, notes: impl Iterator<Item = String>) -> Result<()> {
    let (NewPack { name, tried, .. }, config) = (new, app.toolbox.config());
    let (origin, folder) = (&tried.origin, pack::folder_of(name));
    let line = |text: &str| say!("{}", one_line(&config.secrets.mask(text), 1000));
    line(&format!("Adopted {} as {name}, in {folder}.", origin.label()));
    if let Ok(release) = &tried.started {
        let served = |tool: String| match new.namesakes.contains(&tool) {
            true => format!("{name}_{tool}"),
            false => tool,
        };
        let tools: Vec<_> =
            release.listing.tools.iter().map(|tool| served(tool.name.to_string())).collect();
        line(&format!(
            "Tools: {}",
            if tools.is_empty() { "none".into() } else { tools.join(", ") }
        ));
    }
    if !new.namesakes.is_empty() {
        line(&format!("Those that start with {name}_ do so because another pack has their name."));
    }
    line(&format!("Grants: {}", grants(&config.settings.pack(name))));
    if let (Some(problem), Some(time)) = (&tried.drift, &origin.locked_as_of) {
        line(&format!(
            "It does not start with today's dependencies, so they are locked as of its release \
             date, {time:.10}. With today's it said:"
        ));
        say!("{}", indented(&one_line(&config.secrets.mask(gist(problem)), 500)));
    }
    let is_checkout = matches!(origin.source, Source::Git { .. });
    let repository = origin.repository.as_ref().filter(|_| !is_checkout);
    match (origin.unrepairable, repository) {
        (Some(why), Some(url)) => {
            let folder = origin.repository_folder.as_ref().map(|folder| format!("#{folder}"));
            line(&format!(
                "It is confined and served, but it cannot be repaired: {why}. \
                 Its repository may have the source: `toolmend adopt {url}{}`",
                folder.unwrap_or_default()
            ));
        }
        (Some(why), None) => line(&format!(
            "It is confined and served, but it cannot be repaired: {why}. \
             Adopt the repository that has its source, if there is one."
        )),
        (None, _) if tried.needs_grants => line(
            "It is confined and served, but it cannot be repaired: it does not start without its \
             real key, its network or its `write` grant, and fixes are tried with none of them.",
        ),
        (None, _) => {}
    }
    notes.for_each(|note| line(&note));

    let Err(failure) = &tried.started else { return Ok(()) };
    let problem = shorten(&config.secrets.mask(&failure.to_string()), SHOWN_BYTES);
    say!("It is kept, but it does not start:\n{}", indented(&problem));
    if let StartFailure::Defect(_) = failure {
        let title = format!("The {name} pack does not start: {}", one_line(gist(&problem), 200));
        let description = format!(
            "The {name} pack, in {folder}, must start and list its tools. It said:\n\n{}",
            fenced(&problem)
        );
        let report = Report { description, ..Report::new(ItemKind::Bug, Origin::Defect, title) };
        let item = app.store.file(&report).await?.item;
        say!("That is an error in its own code, so it is filed as {}.", item.id);
        say!("{}", app.next_step(&item).await);
    } else {
        say!(
            "Give it what it lacks under `packs.{name}` in {}: `args`, a key's name in `env` with \
             its value in .env, a path in `read` or `write`, or `network`. \
             Then run `toolmend build {name}`.",
            app.toolbox.settings_file()
        );
    }
    Ok(())
}

pub fn grants(settings: &PackSettings) -> String {
    let lists = [("read", &settings.read), ("write", &settings.write), ("env", &settings.env)];
    let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
    let mut parts: Vec<_> = lists.map(|(key, list)| format!("{key} {}", list.join(", "))).collect();
    parts.extend(settings.network.then(|| "network".to_owned()));
    parts.extend(settings.sockets.then(|| "sockets".to_owned()));
    if parts.is_empty() { "only its own data folder".to_owned() } else { parts.join("; ") }
}
