//! Records calls off the call path, and lets defects file themselves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use toolmend_core::case::Case;
use toolmend_core::evidence::{DefectPlace, Evidence, Owner, Report};
use toolmend_core::item::Item;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::text::{one_line, shorten};
use toolmend_core::{ItemKind, Origin};
use toolmend_runtime::marks::{self, FAILURE_KEY};
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::settings::Config;
use toolmend_runtime::{Toolbox, git};
use toolmend_store::{JournalEntry, Store};

use crate::catalog::{Entry, Source};
use crate::standing::Standing;

/// Marks the `pack` of a call to a mounted server.
const MOUNT_PREFIX: &str = "mcpServers/";

/// After a tool's first calls, only one in so many is looked at.
const ALWAYS_SAMPLED: u64 = 256;
const SAMPLING_INTERVAL: u64 = 256;

const MAX_SAMPLE_BYTES: usize = 16 << 10;
const MAX_FAILURE_BYTES: usize = 2 << 20;

/// Samples wait this long for company, since each batch is a write to disk.
const BATCH_TIME: Duration = Duration::from_millis(100);

/// How long a crash's caller waits to be told its item.
const FILING_PATIENCE: Duration = Duration::from_secs(5);

/// A call, and who took it.
pub struct Call {
    pub pack: String,
    pub release: Option<Arc<Release>>,
    pub pure: bool,
    pub case: Case,
}

struct Observation {
    call: Call,
    /// A failure's call id and reply.
    failure: Option<(String, Reply)>,
    /// Is sent the item that a defect was filed as.
    filed: Option<oneshot::Sender<Item>>,
}

enum Message {
    Call(Box<Observation>),
    Flush(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Journal {
    toolbox: Toolbox,
    standing: Arc<Standing>,
    writer: mpsc::Sender<Message>,
}

impl Call {
    pub fn to(entry: &Entry, release: Option<Arc<Release>>, arguments: JsonObject) -> Self {
        let pack = match &entry.source {
            Source::Mount(name) => format!("{MOUNT_PREFIX}{name}"),
            source => source.name().to_owned(),
        };
        let case = Case { tool: entry.own_name.clone(), arguments, ..Case::default() };
        Self { pack, release, pure: entry.pure, case }
    }
}

impl Journal {
    pub fn start(toolbox: &Toolbox, store: &Store, standing: Arc<Standing>) -> Self {
        let (writer, messages) = mpsc::channel(1024);
        tokio::spawn(Writer { toolbox: toolbox.clone(), store: store.clone() }.run(messages));
        Self { toolbox: toolbox.clone(), standing, writer }
    }

    pub fn answered(&self, entry: &Entry, release: Option<Arc<Release>>, arguments: JsonObject) {
        let count = entry.calls.fetch_add(1, Ordering::Relaxed);
        if (count < ALWAYS_SAMPLED || count.is_multiple_of(SAMPLING_INTERVAL)) && self.is_on() {
            // Other calls are only counted, so a password that a tool was given goes no further.
            let call =
                Call::to(entry, release, if entry.pure { arguments } else { JsonObject::new() });
            self.send(Observation { call, failure: None, filed: None });
        }
    }

    /// Ends a failure's text with its item, or with how to report it.
    pub async fn failed(&self, call: Call, result: &mut CallToolResult) {
        let id = format!("call-{:.12}", uuid::Uuid::new_v4().simple().to_string());
        let reply = marks::reply_of(result);
        let (kind, (sender, filed)) = (reply.kind, oneshot::channel());
        let sender = Some(sender).filter(|_| reply.is_defect());
        self.send(Observation { call, failure: Some((id.clone(), reply)), filed: sender });
        let item = tokio::time::timeout(FILING_PATIENCE, filed).await.ok().and_then(Result::ok);
        let id = self.is_on().then_some(id);
        annotate(result, &self.advice(kind, id.as_deref(), item.as_ref()), id, item);
    }

    /// Returns once everything observed so far is in the store.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        if self.writer.send(Message::Flush(done)).await.is_ok() {
            let _ = written.await;
        }
    }

    fn is_on(&self) -> bool {
        self.toolbox.last_config().settings.journal
    }

    /// A full queue means a flood, and then an entry is worth less than a prompt answer.
    fn send(&self, observation: Observation) {
        let _ = self.writer.try_send(Message::Call(Box::new(observation)));
    }

    fn advice(&self, kind: ReplyKind, call_id: Option<&str>, item: Option<&Item>) -> String {
        let occasion = match (item, kind) {
            (Some(item @ Item { id, .. }), _) => format!(
                "This is a bug in the tool, and it is filed as {id}. {} To follow it, use \
                 `feedback` with action \"wait\" and id \"{id}\". To add the right answer",
                self.standing.outlook(item).for_agent(item)
            ),
            (None, ReplyKind::Defect) => "This is a bug in the tool. To have it repaired".into(),
            (None, _) => "If the tool is at fault".into(),
        };
        let call = call_id
            .map_or(", the tool and its arguments".into(), |id| format!(" and call_id \"{id}\""));
        format!("\n\n{occasion}, use `feedback` with action \"create\"{call}.")
    }
}

/// A journalled failure as evidence, and for a defect its place.
pub fn evidence_of(toolbox: &Toolbox, entry: &JournalEntry) -> (Evidence, Option<DefectPlace>) {
    let owner = match entry.pack.strip_prefix(MOUNT_PREFIX) {
        Some(mount) => Owner::Foreign(mount.to_owned()),
        None => Owner::Pack(entry.pack.clone()),
    };
    let place = entry.cause.as_deref().map(|cause| {
        let releases = Releases::of(toolbox);
        let release = releases.get(&entry.pack, &entry.release);
        let sources = release.map(|release| releases.sources(&release)).unwrap_or_default();
        DefectPlace::of(cause, |path| sources.text(path))
    });
    (Evidence::new(owner, entry.call.clone()), place)
}

fn annotate(
    result: &mut CallToolResult,
    advice: &str,
    call_id: Option<String>,
    item: Option<Item>,
) {
    match result.content.last_mut() {
        Some(ContentBlock::Text(last)) => last.text += advice,
        _ => result.content.push(ContentBlock::text(advice.trim_start())),
    }
    let mark = result.meta.as_mut().and_then(|meta| meta.0.get_mut(FAILURE_KEY)?.as_object_mut());
    if let Some(mark) = mark {
        // The exchanges are for the fixer, and would only fill the host's context.
        mark.shift_remove("http");
        mark.extend(call_id.map(|id| ("call_id".to_owned(), id.into())));
        mark.extend(item.map(|item| ("item".to_owned(), item.id.to_string().into())));
    }
}

struct Writer {
    toolbox: Toolbox,
    store: Store,
}

/// A batch as it is stored.
#[derive(Default)]
struct Batch {
    entries: Vec<JournalEntry>,
    calls_by_pack: BTreeMap<String, i64>,
    defects: Vec<(Report, Option<oneshot::Sender<Item>>)>,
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
                let urgent = messages.is_empty() && batch.iter().any(|seen| seen.failure.is_some());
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

    async fn write(&self, observations: Vec<Observation>) -> Result<()> {
        if observations.is_empty() {
            return Ok(());
        }
        // Masking megabytes and asking git would hold up the thread that takes the calls.
        let toolbox = self.toolbox.clone();
        let batch = spawn_blocking(move || Batch::of(&toolbox, observations)).await??;
        if self.toolbox.config().settings.journal {
            self.store.journal(&batch.entries, &batch.calls_by_pack).await?;
        }
        for (report, caller) in batch.defects {
            let filed = self.store.file(&report).await?;
            if !filed.duplicate {
                tracing::info!("{}: filed by itself: {}", filed.item.id, report.title);
            }
            caller.into_iter().for_each(|caller| drop(caller.send(filed.item.clone())));
        }
        Ok(())
    }
}

impl Batch {
    fn of(toolbox: &Toolbox, observations: Vec<Observation>) -> Result<Self> {
        let (config, mut batch) = (toolbox.config(), Self::default());
        for Observation { call, failure, filed } in observations {
            *batch.calls_by_pack.entry(call.pack.clone()).or_default() += 1;
            let release = call.release.clone();
            let Some(entry) = entry_of(&config, call, failure)? else { continue };
            if entry.cause.is_some()
                && release.is_some_and(|release| is_ours_to_mend(toolbox, &release))
            {
                batch.defects.push((report_of(toolbox, &entry), filed));
            }
            batch.entries.push(entry);
        }
        Ok(batch)
    }
}

fn entry_of(
    config: &Config,
    call: Call,
    failure: Option<(String, Reply)>,
) -> Result<Option<JournalEntry>> {
    let Call { pack, release, pure, mut case } = call;
    let limit = match (&failure, pure) {
        (Some(_), _) => MAX_FAILURE_BYTES,
        (None, true) => MAX_SAMPLE_BYTES,
        (None, false) => return Ok(None),
    };
    let (id, reply) = failure.unzip();
    case.http = reply.as_ref().map(|reply| reply.http.clone()).unwrap_or_default();
    if serde_json::to_vec(&case)?.len() > limit {
        return Ok(None);
    }
    let (call, defect) =
        (config.secrets.mask_all(&case)?, reply.as_ref().filter(|reply| reply.is_defect()));
    Ok(Some(JournalEntry {
        id: id.unwrap_or_else(|| format!("{pack}/{}", call.call_key())),
        pack,
        release: release.map(|release| release.key.clone()).unwrap_or_default(),
        tool: call.tool.clone(),
        pure,
        call,
        cause: defect.map(|reply| config.secrets.mask(reply.cause.as_deref().unwrap_or("unknown"))),
        failure: reply.map(|reply| shorten(&config.secrets.mask(&reply.text), 4000)),
    }))
}

/// A crash in code that is not committed is its author's to mend, and one in a worker that is only
/// finishing its last calls may be mended already.
fn is_ours_to_mend(toolbox: &Toolbox, release: &Release) -> bool {
    Releases::of(toolbox).state(&release.pack).live.as_ref() == Some(&release.key)
        && git::uncommitted(toolbox, &release.folders).is_ok_and(|paths| paths.is_empty())
}

fn report_of(toolbox: &Toolbox, entry: &JournalEntry) -> Report {
    let cause = entry.cause.as_deref().unwrap_or_default();
    let title = one_line(&format!("{} has a defect: {cause}", entry.tool), 120);
    let (evidence, place) = evidence_of(toolbox, entry);
    let report =
        Report::new(ItemKind::Bug, Origin::Defect, title).with_evidence(evidence, place.as_ref());
    Report { description: entry.failure.clone().unwrap_or_default(), ..report }
}
