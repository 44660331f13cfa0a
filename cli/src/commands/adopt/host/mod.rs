//! `adopt --from`: moves a host's servers into the toolbox, and points the host at toolmend.

mod entry;
mod grants;
mod plan;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use toolmend_core::text::{one_line, suggestion};
use toolmend_runtime::http;
use toolmend_runtime::settings::MountSettings;
use toolmend_sandbox::NETWORK_VARIABLES;
use toolmend_server::Sources;

use self::plan::{Candidate, Plan, Taken};
use super::install::{Additions, NewPack};
use super::secrets::{Vault, keep_out_of_git};
use super::step::Step;
use super::{ask, tell, trial, try_pack};
use crate::arguments::{Adopt, Host};
use crate::commands::setup::connect::Scope;
use crate::commands::{App, WrongUsage};

/// One of the host's servers.
struct Server<'a> {
    name: &'a str,
    entry: &'a Value,
    /// The indexes of the scopes that define it in this same way.
    scopes: Vec<usize>,
    plan: Plan,
}

/// `tried` gets each pack's name before anything is built under it.
pub async fn take_over(
    app: &App,
    host: Host,
    options: &Adopt,
    tried: &mut Vec<String>,
) -> Result<()> {
    let (host, scopes) = Scope::all_of(app, host, options.file.as_deref())?;
    let mut vault = Vault::open(&app.toolbox)?;
    let mut servers = plan_all(app, &mut vault, &scopes, &options.sources).await?;
    if servers.is_empty() {
        let mut files: Vec<_> = scopes.iter().map(|it| it.file.display().to_string()).collect();
        files.sort();
        files.dedup();
        say!("{host} has no other server in {}. Nothing was changed.", files.join(" or "));
        return Ok(());
    }
    for (index, scope) in scopes.iter().enumerate() {
        if !leaving(&servers, index).is_empty() {
            scope.check_toolbox(app.toolbox.root())?;
        }
    }
    show(app, host, &scopes, &servers);
    if servers.iter().all(|server| matches!(server.plan, Plan::Stay(_))) {
        say!("Nothing was changed.");
        return Ok(());
    }
    match ask("Go ahead?", options.yes).await? {
        Some(true) => {}
        Some(false) => {
            say!("Nothing was changed.");
            return Ok(());
        }
        None => {
            say!("Nothing was changed. Run it again with --yes, or in a terminal.");
            return Ok(());
        }
    }

    let mut additions = Additions { packs: Vec::new(), mounts: Vec::new(), vault };
    let mut notes = BTreeMap::new();
    for server in &mut servers {
        let Plan::Take(taken) = &server.plan else { continue };
        let Taken { name, mount, pack } = &**taken;
        if let Ok(candidate) = pack {
            tried.push(name.clone());
            match try_candidate(&additions.vault, name, candidate).await {
                Ok(pack) => {
                    notes.insert(name.clone(), candidate.fetched.notes.clone());
                    additions.packs.push(pack);
                    continue;
                }
                Err(why) => {
                    let why = app.toolbox.config().secrets.mask(&format!("{why:#}"));
                    say!("{name} is mounted instead: {}", one_line(&why, 400));
                }
            }
        }
        if wants_sign_in(app, mount).await {
            say!(
                "{name} stays in the host, which holds its sign-in. To move it, copy its entry to \
                 `mcpServers`, and run `toolmend login {name}`."
            );
            server.plan = Plan::Stay(String::new());
        } else {
            additions.mounts.push((name.clone(), mount.clone()));
        }
    }
    additions.rank_behind_namesakes(&app.toolbox);
    let settings = serde_json::to_string(&additions.entries())?;
    additions.vault.keep_only_those_in(&settings);
    additions.install(app, || point_at_toolmend(app, &scopes, &servers)).await?;

    for pack in &additions.packs {
        tell::adopted(app, pack, notes.remove(&pack.name).into_iter().flatten()).await?;
    }
    additions.mounts.iter().for_each(|(name, _)| say!("Mounted {name}."));
    additions.vault.note().iter().for_each(|note| say!("{note}"));
    if !additions.mounts.is_empty() {
        let _step = Step::begin("Trying the mounted servers");
        // It logs each one that does not answer.
        Sources::open(&app.toolbox, true).await.mount().await;
    }
    if let Err(error) = app.make_ready().await {
        tracing::warn!("{error:#}");
    }
    app.tell_what_is_next(host);
    Ok(())
}

async fn plan_all<'a>(
    app: &App,
    vault: &mut Vault,
    scopes: &'a [Scope],
    only: &[String],
) -> Result<Vec<Server<'a>>> {
    let known = || scopes.iter().flat_map(|scope| scope.servers.keys()).map(String::as_str);
    let (config, packs) = (app.toolbox.config(), app.toolbox.pack_names());
    let is_moved =
        |name: &String| packs.contains(name) || config.settings.mcp_servers.contains_key(name);
    if let Some(unknown) =
        only.iter().find(|name| !known().any(|it| it == *name) && !is_moved(name))
    {
        bail!(WrongUsage(format!(
            "the host has no server {unknown:?}.{}",
            suggestion(unknown, known())
        )));
    }
    let mut servers = Vec::<Server>::new();
    for (index, scope) in scopes.iter().enumerate() {
        for (name, entry) in
            scope.servers.iter().filter(|it| only.is_empty() || only.contains(it.0))
        {
            let plan = match servers.iter_mut().find(|earlier| earlier.name == name.as_str()) {
                Some(earlier) if earlier.entry == entry => {
                    earlier.scopes.push(index);
                    continue;
                }
                Some(_) => Plan::Stay("another server of that name hides it here".into()),
                None => {
                    let taken = servers.iter().filter_map(|server| match &server.plan {
                        Plan::Take(taken) => Some(&*taken.name),
                        _ => None,
                    });
                    Plan::make(&app.toolbox, vault, name, entry, &taken.collect::<Vec<_>>()).await
                }
            };
            servers.push(Server { name, entry, scopes: vec![index], plan });
        }
    }
    Ok(servers)
}

/// The servers that toolmend takes out of a scope.
fn leaving<'a>(servers: &[Server<'a>], scope: usize) -> Vec<&'a str> {
    let leaves = |it: &&Server| it.scopes.contains(&scope) && !matches!(it.plan, Plan::Stay(_));
    servers.iter().filter(leaves).map(|server| server.name).collect()
}

fn show(app: &App, host: &str, scopes: &[Scope], servers: &[Server]) {
    let workspace = app.toolbox.workspace().display();
    for (index, scope) in scopes.iter().enumerate() {
        let mut own = servers.iter().filter(|server| server.scopes[0] == index).peekable();
        if own.peek().is_some() {
            let reach = if scope.is_for_all_projects { "all projects" } else { "this project" };
            say!("{host}'s servers for {reach}, in {}:", scope.file.display());
        }
        for server in own {
            let lines = server.plan.describe(&app.toolbox);
            say!("  {}: {}", one_line(server.name, 80), one_line(&lines[0], 400));
            lines[1..].iter().for_each(|line| say!("      {}", one_line(line, 2000)));
        }
        if scope.is_for_all_projects && scope.pins_workspace && !leaving(servers, index).is_empty()
        {
            say!("  Their workspace will be {workspace} in every project. --workspace changes it.");
        }
    }
    say!(
        "\n{{workspace}} is the agent's project, here {workspace}.\n\
         A server that does not start in the sandbox is mounted instead.\n\
         A pack's home is .toolmend/data/NAME: copy there what its server kept in yours.\n\
         Secrets move to the toolbox's .env, and each of the host's files gets a backup."
    );
}

/// A server that worked in the host must work afterwards, so one that does not start is not kept.
async fn try_candidate(vault: &Vault, name: &str, candidate: &Candidate) -> Result<NewPack> {
    for folder in &candidate.missing {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let pack =
        try_pack(vault, name.to_owned(), &candidate.fetched, candidate.settings.clone()).await?;
    let failure = pack.tried.started.as_ref().err().map(ToString::to_string).unwrap_or_default();
    ensure!(
        pack.tried.started.is_ok(),
        "it does not start in the sandbox: {}",
        trial::gist(&failure)
    );
    Ok(pack)
}

/// Whether a remote server with no key in its entry refuses a request. Its host then holds a token.
async fn wants_sign_in(app: &App, mount: &MountSettings) -> bool {
    let url = mount.url.as_ref().filter(|_| mount.headers.is_empty());
    let Some(Ok(url)) = url.map(|url| url.parse::<reqwest::Url>()) else { return false };
    let status = async {
        let client = http::client_for(&url, &app.toolbox.config().variables(NETWORK_VARIABLES))?;
        let request = client.timeout(Duration::from_secs(15)).build()?.post(url);
        let request = request.header("Accept", "application/json, text/event-stream");
        let ping = serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
        anyhow::Ok(request.json(&ping).send().await?.status())
    };
    status.await.is_ok_and(|status| status == reqwest::StatusCode::UNAUTHORIZED)
}

fn point_at_toolmend(app: &App, scopes: &[Scope], servers: &[Server]) -> Result<()> {
    let mut backed_up = Vec::new();
    for (index, scope) in scopes.iter().enumerate() {
        let names = leaving(servers, index);
        if names.is_empty() {
            continue;
        }
        let mut hand_over = || {
            if !backed_up.contains(&&scope.file) {
                let backup = scope.back_up()?;
                keep_out_of_git(&backup)?;
                say!("Kept a backup of {} as {}", scope.file.display(), backup.display());
                backed_up.push(&scope.file);
            }
            scope.hand_over(app, &names)
        };
        hand_over().context("the toolbox has the servers, but the host does not point at it yet. Mend this, and run the command again")?;
    }
    Ok(())
}
