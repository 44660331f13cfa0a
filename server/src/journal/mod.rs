//! Records calls off the call path, and lets defects file themselves.

mod edits;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolmend_core::case::Case;
use toolmend_core::digest;
use toolmend_core::evidence::{DefectPlace, Evidence, Owner};
use toolmend_core::item::Item;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::sighting::{Sighting, Symptom};
use toolmend_runtime::logs::MOUNT_PREFIX;
use toolmend_runtime::marks::{self, FAILURE_KEY, WITHHELD_KEY};
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::worker::Contract;
use toolmend_runtime::{Toolbox, granted, team};
use toolmend_store::{JournalEntry, Store};

pub use self::edits::Edits;
use self::writer::Writer;
use crate::catalog::Entry;
use crate::standing::Standing;

/// After a tool's first calls, only one in so many is looked at.
const ALWAYS_SAMPLED: u64 = 256;
const SAMPLING_INTERVAL: u64 = 256;

/// More of an answer than its hash covers.
const HASHED_BYTES: usize = 8000;
const HASHED_BLOCKS: usize = 500;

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
    /// The start of an answer's text, and the stamp of its call's files. Only hashes are stored.
    answer: Option<(String, Option<String>)>,
    /// Is sent the item that a defect was filed as.
    filed: Option<oneshot::Sender<Item>>,
}

/// An answer that has yet to be checked against its tool's output schema.
struct Unchecked {
    call: Call,
    contract: Arc<Contract>,
    structured: Option<Value>,
}

enum Message {
    Call(Box<Observation>),
    Answer(Box<Unchecked>),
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
        let case = Case { tool: entry.own_name.clone(), arguments, ..Case::default() };
        Self { pack: entry.source.key(), release, pure: entry.pure, case }
    }
}

impl Journal {
    pub fn start(toolbox: &Toolbox, store: &Store, standing: Arc<Standing>) -> Self {
        let (writer, messages) = mpsc::channel(1024);
        tokio::spawn(Writer { toolbox: toolbox.clone(), store: store.clone() }.run(messages));
        Self { toolbox: toolbox.clone(), standing, writer }
    }

    pub fn answered(
        &self,
        entry: &Entry,
        release: Option<Arc<Release>>,
        arguments: JsonObject,
        (result, files): (&CallToolResult, Option<String>),
    ) {
        let count = entry.calls.fetch_add(1, Ordering::Relaxed);
        let is_sampled = count < ALWAYS_SAMPLED || count.is_multiple_of(SAMPLING_INTERVAL);
        // A replay may find other files or data than the call did.
        let is_hashed = (!entry.pure || files.is_some()) && release.is_some() && self.has_room();
        if (is_sampled || is_hashed) && self.is_on() {
            let (call, answer) =
                (Call::to(entry, release, arguments), is_hashed.then(|| (start_of(result), files)));
            self.send(Observation { call, failure: None, answer, filed: None });
        }
    }

    /// In a flood, the rest of the queue is kept for failures.
    fn has_room(&self) -> bool {
        self.writer.capacity() > self.writer.max_capacity() / 2
    }

    /// Has a pack's answer checked later, so that its caller does not wait.
    pub fn check_answer(
        &self,
        entry: &Entry,
        release: &Option<Arc<Release>>,
        arguments: &JsonObject,
        result: &CallToolResult,
    ) {
        let is_promised = release.is_some() && entry.contract.has_output_schema();
        if is_promised && self.has_room() {
            let call = Call::to(entry, release.clone(), arguments.clone());
            let (contract, structured) =
                (entry.contract.clone(), result.structured_content.clone());
            let unchecked = Unchecked { call, contract, structured };
            let _ = self.writer.try_send(Message::Answer(Box::new(unchecked)));
        }
    }

    /// Ends a failure's text with its item, or with how to report it.
    pub async fn failed(&self, call: Call, result: &mut CallToolResult) {
        let (id, reply) = (new_call_id(), marks::reply_of(result));
        // Nobody is told to have a mounted server repaired.
        let kind = if call.release.is_some() { reply.kind } else { ReplyKind::Unmarked };
        let (sender, filed) = oneshot::channel();
        let sender = Some(sender).filter(|_| reply.is_defect());
        self.send(Observation {
            call,
            failure: Some((id.clone(), reply)),
            answer: None,
            filed: sender,
        });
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
                self.standing.for_agent(item)
            ),
            (None, ReplyKind::Defect) => "This is a bug in the tool. To have it repaired".into(),
            (None, _) => "If the tool is at fault".into(),
        };
        let call = call_id
            .map_or(", the tool and its arguments".into(), |id| format!(" and call_id \"{id}\""));
        format!("\n\n{occasion}, use `feedback` with action \"create\"{call}.")
    }
}

fn start_of(result: &CallToolResult) -> String {
    let texts = result.content.iter().filter_map(|block| Some(&*block.as_text()?.text));
    let starts =
        texts.take(HASHED_BLOCKS).map(|text| &text[..text.floor_char_boundary(HASHED_BYTES)]);
    starts.collect::<Vec<_>>().join("\n")
}

/// Names a call, whose secrets are masked, in the store's answers.
pub fn answer_key(pack: &str, workspace: &str, call: &Case) -> String {
    digest([pack, workspace, &call.call_key()])
}

fn new_call_id() -> String {
    format!("call-{:.12}", uuid::Uuid::new_v4().simple().to_string())
}

impl Unchecked {
    fn into_defect(self) -> Option<Observation> {
        let reply = marks::reply_of(&self.contract.breach(self.structured.as_ref())?);
        Some(Observation {
            call: self.call,
            failure: Some((new_call_id(), reply)),
            answer: None,
            filed: None,
        })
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
    let evidence = Evidence::new(owner, entry.call.clone());
    (evidence.seen_as(sighting(toolbox, &entry.pack, Some(entry))), place)
}

/// Where a call was made: as its entry says, or else in this server's workspace.
pub fn sighting(toolbox: &Toolbox, pack: &str, entry: Option<&JournalEntry>) -> Sighting {
    let grants = granted::grants(toolbox, pack);
    let here = || toolbox.workspace().to_string_lossy().into_owned();
    let workspace = entry.and_then(|it| it.workspace.clone()).unwrap_or_else(here);
    let symptom =
        |it: &JournalEntry| Some(Symptom { text: it.failure.clone()?, cause: it.cause.clone() });
    let (failure, machine) = (entry.and_then(symptom), team::own_mark(toolbox));
    Sighting { failure, machine, ..Sighting::new(workspace, grants.has_paths()) }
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
    result.meta.take_if(|meta| meta.0.shift_remove(WITHHELD_KEY).is_some() && meta.0.is_empty());
    let mark = result.meta.as_mut().and_then(|meta| meta.0.get_mut(FAILURE_KEY)?.as_object_mut());
    if let Some(mark) = mark {
        // The exchanges are for the fixer, and would only fill the host's context.
        mark.shift_remove("http");
        mark.extend(call_id.map(|id| ("call_id".to_owned(), id.into())));
        mark.extend(item.map(|item| ("item".to_owned(), item.id.to_string().into())));
    }
}
