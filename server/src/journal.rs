//! Records calls off the call path, and lets defects file themselves.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use tokio::sync::{mpsc, oneshot};
use toolmend_runtime::Toolbox;
use toolmend_runtime::case::Case;
use toolmend_runtime::release::Releases;
use toolmend_runtime::reply::{FAILURE_KEY, Kind, Reply};
use toolmend_runtime::text::{one_line, shorten};
use toolmend_store::{JournalEntry, Origin, Report, Store};

use crate::catalog::{Entry, Source};
use crate::feedback::duplicate_keys;

/// Marks the `pack` of a call to a mounted server.
pub const MOUNT_PREFIX: &str = "mcpServers/";

/// After a tool's first calls, only one in so many is looked at.
const ALWAYS_SAMPLED: u64 = 256;
const SAMPLING_INTERVAL: u64 = 256;

const MAX_SAMPLE_BYTES: usize = 16 << 10;
const MAX_FAILURE_BYTES: usize = 2 << 20;

/// Samples wait this long for company, since each batch is a write to disk.
const BATCH_TIME: Duration = Duration::from_millis(100);

struct Observation {
    pack: String,
    release: String,
    pure: bool,
    call: Case,
    /// A failure's call id and reply.
    failure: Option<(String, Reply)>,
}

enum Message {
    Call(Box<Observation>),
    Flush(oneshot::Sender<()>),
}

pub struct Journal {
    toolbox: Toolbox,
    writer: mpsc::Sender<Message>,
}

impl Journal {
    pub fn start(toolbox: &Toolbox, store: &Store) -> Self {
        let (writer, messages) = mpsc::channel(1024);
        tokio::spawn(Writer { toolbox: toolbox.clone(), store: store.clone() }.run(messages));
        Self { toolbox: toolbox.clone(), writer }
    }

    /// Ends a failure's text with its call id and how to report it.
    pub fn observe(
        &self,
        entry: &Entry,
        release: String,
        arguments: JsonObject,
        result: &mut CallToolResult,
    ) {
        let count = entry.calls.fetch_add(1, Ordering::Relaxed);
        let enabled = || self.toolbox.last_config().settings.journal;
        let failure = if result.is_error == Some(true) {
            let (id, reply) = (
                format!("call-{:.12}", uuid::Uuid::new_v4().simple().to_string()),
                Reply::of(result),
            );
            annotate(result, enabled().then_some(&id), reply.kind);
            Some((id, reply))
        } else if (count < ALWAYS_SAMPLED || count.is_multiple_of(SAMPLING_INTERVAL)) && enabled() {
            None
        } else {
            return;
        };
        let pack = match &entry.source {
            Source::Mount(name) => format!("{MOUNT_PREFIX}{name}"),
            source => source.name().to_owned(),
        };
        // Other calls are only counted, so a password that a tool was given goes no further.
        let arguments = if entry.pure || failure.is_some() { arguments } else { JsonObject::new() };
        let call = Case { tool: entry.own_name.clone(), arguments, ..Case::default() };
        let observation = Observation { pack, release, pure: entry.pure, call, failure };
        // A full queue means a flood, and then an entry is worth less than a prompt answer.
        let _ = self.writer.try_send(Message::Call(Box::new(observation)));
    }

    /// Returns once everything observed so far is in the store.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        if self.writer.send(Message::Flush(done)).await.is_ok() {
            let _ = written.await;
        }
    }
}

fn annotate(result: &mut CallToolResult, id: Option<&String>, kind: Kind) {
    let when = if kind == Kind::Defect {
        "This is a bug in the tool. To have it repaired"
    } else {
        "If the tool is at fault"
    };
    let advice = match id {
        Some(id) => {
            format!("\n\n{when}, use `feedback` with action \"create\" and call_id \"{id}\".")
        }
        None => format!(
            "\n\n{when}, use `feedback` with action \"create\", the tool and its arguments."
        ),
    };
    match result.content.last_mut() {
        Some(ContentBlock::Text(last)) => last.text += &advice,
        _ => result.content.push(ContentBlock::text(advice.trim_start())),
    }
    let mark = result.meta.as_mut().and_then(|meta| meta.0.get_mut(FAILURE_KEY)?.as_object_mut());
    if let Some(mark) = mark {
        // The exchanges are for the fixer, and would only fill the host's context.
        mark.shift_remove("http");
        mark.extend(id.map(|id| ("call_id".to_owned(), id.as_str().into())));
    }
}

struct Writer {
    toolbox: Toolbox,
    store: Store,
}

impl Writer {
    async fn run(self, mut messages: mpsc::Receiver<Message>) {
        while let Some(mut message) = messages.recv().await {
            let (mut batch, mut waiter) = (Vec::new(), None);
            let deadline = tokio::time::Instant::now() + BATCH_TIME;
            loop {
                match message {
                    Message::Call(observation) => batch.push(*observation),
                    Message::Flush(done) => waiter = Some(done),
                }
                let urgent =
                    batch.last().is_some_and(|last| last.failure.is_some()) && messages.is_empty();
                if waiter.is_some() || urgent || batch.len() >= 512 {
                    break;
                }
                let Ok(Some(next)) = tokio::time::timeout_at(deadline, messages.recv()).await
                else {
                    break;
                };
                message = next;
            }
            if let Err(error) = self.write(batch).await {
                tracing::warn!("cannot write the journal: {error:#}");
            }
            drop(waiter);
        }
    }

    async fn write(&self, batch: Vec<Observation>) -> Result<()> {
        let config = self.toolbox.config();
        let (mut entries, mut counts) = (Vec::new(), BTreeMap::new());
        for Observation { pack, release, pure, mut call, failure } in batch {
            *counts.entry(release.clone()).or_default() += 1;
            if !pure && failure.is_none() {
                continue;
            }
            let (id, reply) = failure.unzip();
            call.http = reply.as_ref().map(|reply| reply.http.clone()).unwrap_or_default();
            let call = config.secrets.mask_all(&call)?;
            let stored = serde_json::to_value(&call)?;
            if stored.to_string().len()
                > if id.is_some() { MAX_FAILURE_BYTES } else { MAX_SAMPLE_BYTES }
            {
                continue;
            }
            let defect = reply.as_ref().filter(|reply| reply.kind == Kind::Defect);
            entries.push(JournalEntry {
                id: id.unwrap_or_else(|| format!("{pack}/{}", call.call_key())),
                pack,
                release,
                tool: call.tool,
                pure,
                call: stored,
                cause: defect
                    .map(|reply| config.secrets.mask(reply.cause.as_deref().unwrap_or("unknown"))),
                failure: reply.map(|reply| shorten(&config.secrets.mask(&reply.text), 4000)),
            });
        }
        if config.settings.journal && !counts.is_empty() {
            self.store.journal(&entries, &counts).await?;
        }
        for entry in entries.iter().filter(|entry| entry.cause.is_some()) {
            self.file_defect(entry).await?;
        }
        Ok(())
    }

    /// A crash in code that its author has not committed is the author's to mend.
    async fn file_defect(&self, entry: &JournalEntry) -> Result<()> {
        let Some(release) = Releases::of(&self.toolbox).get(&entry.pack, &entry.release) else {
            return Ok(());
        };
        let toolbox = self.toolbox.clone();
        let uncommitted =
            tokio::task::spawn_blocking(move || toolbox.uncommitted(&release.folders)).await?;
        if !uncommitted.is_ok_and(|paths| paths.is_empty()) {
            return Ok(());
        }
        let cause = entry.cause.as_deref();
        let report = Report {
            kind: toolmend_store::Kind::Bug,
            origin: Origin::Defect,
            title: one_line(
                &format!("{} has a defect: {}", entry.tool, cause.unwrap_or_default()),
                120,
            ),
            description: entry.failure.clone().unwrap_or_default(),
            context: String::new(),
            evidence: Some(entry.call.clone()),
            states_answer: false,
            beyond_repair: None,
            keys: duplicate_keys(&serde_json::from_value(entry.call.clone())?, cause),
        };
        let filed = self.store.file(&report).await?;
        if !filed.duplicate {
            tracing::info!("{}: filed by itself: {}", filed.item.id, report.title);
        }
        Ok(())
    }
}
