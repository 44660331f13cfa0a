//! One pack, or one mounted server.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use git2::Oid;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use toolmend_core::ItemId;
use toolmend_core::upgrade::short_version;
use toolmend_languages::pack::Pack;
use toolmend_runtime::logs::{self, MOUNT_PREFIX};
use toolmend_runtime::upgrade_trials::saved_origin;
use toolmend_runtime::{Toolbox, git};
use toolmend_sandbox::SandboxMode;
use toolmend_server::mounts;

use super::overview::Asked;
use super::{Page, Screen};
use crate::commands::forks::LocalFix;
use crate::commands::ui::PageError;
use crate::commands::ui::charts::{RANGES, Range};

const SHOWN_LOG_LINES: usize = 200;

/// By pack, with the HEAD that they were read at. Reading them walks the history.
#[derive(Default)]
pub struct LocalFixes(Mutex<BTreeMap<String, (Oid, Vec<FixCommit>)>>);

#[derive(Clone)]
struct FixCommit {
    id: ItemId,
    uuid: String,
    hash: Oid,
    subject: String,
    at: i64,
}

pub async fn pack(
    State(page): State<Arc<Page>>,
    Path(name): Path<String>,
    Query(asked): Query<Asked>,
) -> Screen {
    let toolbox = &page.app.toolbox;
    let pack = toolbox.packs().into_iter().find(|pack| pack.name == name);
    let status = page.app.pack_statuses().into_iter().find(|pack| pack.name == name);
    let (pack, status) = pack.zip(status).ok_or_else(|| missing("pack", &name))?;
    let config = toolbox.config();
    let settings = config.settings.pack(&name);
    let origin = saved_origin(toolbox, &name).map(|origin| {
        json!({
            "source": origin.source.to_string(),
            "version": short_version(&origin.version),
            "repository": origin.repository,
            "pins": origin.pins,
            "unrepairable": origin.unrepairable.map(|why| why.to_string()),
        })
    });
    let own = json!({
        "folder": toolbox.folders().real(&pack.folder),
        "origin": origin,
        "grants": settings.grants(),
        "is_confined": settings.sandbox.unwrap_or(config.settings.sandbox) != SandboxMode::Off,
        "fixes": local_fixes(&page, pack).await?,
    });
    show(&page, &name, &asked, json!({"status": status, "pack": own})).await
}

pub async fn mount(
    State(page): State<Arc<Page>>,
    Path(name): Path<String>,
    Query(asked): Query<Asked>,
) -> Screen {
    let status = mounts::last_statuses(&page.app.toolbox).into_iter().find(|it| it.name == name);
    let status = status.ok_or_else(|| missing("mounted server", &name))?;
    show(&page, &format!("{MOUNT_PREFIX}{name}"), &asked, json!({"status": status, "pack": null}))
        .await
}

fn missing(what: &str, name: &str) -> PageError {
    PageError(StatusCode::NOT_FOUND, format!("there is no {what} named {name}"))
}

async fn show(page: &Page, source: &str, asked: &Asked, mut data: Value) -> Screen {
    let (range, (log, _)) =
        (Range::named(asked.range.as_deref()), logs::read(&page.app.toolbox, source));
    let lines = Vec::from_iter(log.lines().filter_map(|line| line.split_once(' ')));
    data["log"] = json!(lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..]);
    data["tools"] = page.tools(range, Some(source)).await?.into();
    (data["range"], data["ranges"]) = (json!(range), json!(RANGES));
    page.show("source.html", data).await
}

async fn local_fixes(page: &Page, pack: Pack) -> Result<Vec<Value>> {
    let (toolbox, name) = (page.app.toolbox.clone(), pack.name.clone());
    let Ok(head) = git::head(&toolbox) else { return Ok(Vec::new()) };
    let mut known = page.local_fixes.0.lock().await;
    if known.get(&name).is_none_or(|(read_at, _)| *read_at != head) {
        let found =
            tokio::task::spawn_blocking(move || read_fixes(&toolbox, head, &pack)).await??;
        known.insert(name.clone(), (head, found));
    }
    let mut rows = Vec::new();
    for FixCommit { id, uuid, hash, subject, at } in &known[&name].1 {
        // A teammate's fix has an id of their queue.
        let is_ours = page.app.store.item(*id).await.is_ok_and(|item| item.uuid == *uuid);
        let hash = format!("{hash:.10}");
        rows.push(json!({"id": is_ours.then_some(id), "hash": hash, "subject": subject, "at": at}));
    }
    Ok(rows)
}

fn read_fixes(toolbox: &Toolbox, head: Oid, pack: &Pack) -> Result<Vec<FixCommit>> {
    let repository = git::open(toolbox)?;
    let describe = |LocalFix { id, uuid, commit: hash, .. }| {
        let commit = repository.find_commit(hash)?;
        let subject = String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into();
        Ok(FixCommit { id, uuid, hash, subject, at: commit.time().seconds() })
    };
    LocalFix::all(toolbox, head, pack)?.into_iter().map(describe).collect()
}
