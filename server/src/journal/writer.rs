//! Stores what the journal observed, in batches, and files the defects.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use toolmend_core::case::name_workspace;
use toolmend_core::evidence::Report;
use toolmend_core::item::Item;
use toolmend_core::reply::Reply;
use toolmend_core::sighting::{AnswerHash, KEPT_OF_FAILURE};
use toolmend_core::text::{one_line, shorten};
use toolmend_core::{ItemKind, Origin};
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::settings::Config;
use toolmend_runtime::{Toolbox, git};
use toolmend_store::{JournalEntry, Store};

use super::{Call, Message, Observation, Unchecked, answer_key, evidence_of};

const MAX_SAMPLE_BYTES: usize = 16 << 10;
const MAX_FAILURE_BYTES: usize = 2 << 20;

/// Samples wait this long for company, since each batch is a write to disk.
const BATCH_TIME: Duration = Duration::from_millis(100);

pub(super) struct Writer {
    pub toolbox: Toolbox,
    pub store: Store,
}

/// A batch as it is stored.
#[derive(Default)]
struct Batch {
    entries: Vec<JournalEntry>,
    answers: Vec<(String, Option<AnswerHash>)>,
    calls_by_pack: BTreeMap<String, i64>,
    defects: Vec<(Report, Option<oneshot::Sender<Item>>)>,
}

impl Writer {
    pub async fn run(self, mut messages: mpsc::Receiver<Message>) {
        while let Some(mut message) = messages.recv().await {
            let (mut batch, mut answers, mut waiter) = (Vec::new(), Vec::new(), None);
            let deadline = tokio::time::Instant::now() + BATCH_TIME;
            loop {
                match message {
                    Message::Call(observation) => batch.push(*observation),
                    Message::Answer(unchecked) => answers.push(*unchecked),
                    Message::Flush(done) => waiter = Some(done),
                }
                let urgent = messages.is_empty() && batch.iter().any(|seen| seen.failure.is_some());
                if waiter.is_some() || urgent || batch.len() + answers.len() >= 512 {
                    break;
                }
                let Ok(Some(next)) = tokio::time::timeout_at(deadline, messages.recv()).await
                else {
                    break;
                };
                message = next;
            }
            if let Err(error) = self.write(batch, answers).await {
                tracing::warn!("cannot write the journal: {error:#}");
            }
            drop(waiter);
        }
    }

    async fn write(
        &self,
        mut observations: Vec<Observation>,
        answers: Vec<Unchecked>,
    ) -> Result<()> {
        if !answers.is_empty() {
            let check =
                move || Vec::from_iter(answers.into_iter().filter_map(Unchecked::into_defect));
            observations.extend(spawn_blocking(check).await.unwrap_or_default());
        }
        if observations.is_empty() {
            return Ok(());
        }
        // Masking megabytes and asking git would hold up the thread that takes the calls.
        let toolbox = self.toolbox.clone();
        let batch = spawn_blocking(move || Batch::of(&toolbox, observations)).await??;
        if self.toolbox.config().settings.journal {
            self.store.journal(&batch.entries, &batch.calls_by_pack).await?;
            if !batch.answers.is_empty() {
                self.store.note_answers(&batch.answers).await?;
            }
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
        for Observation { call, failure, answer, filed } in observations {
            *batch.calls_by_pack.entry(call.pack.clone()).or_default() += 1;
            let (release, workspace) =
                (call.release.clone(), toolbox.workspace().to_string_lossy());
            if let Some(release) =
                release.as_ref().filter(|_| answer.is_some() || failure.is_some())
            {
                let key = answer_key(&call.pack, &workspace, &config.secrets.mask_all(&call.case)?);
                let hash = |(text, files): (String, _)| {
                    let text = config.secrets.mask(&name_workspace(&text, &workspace));
                    AnswerHash::of(&release.key, &text).beside(files)
                };
                batch.answers.push((key, answer.map(hash)));
            }
            let Some(entry) = entry_of(&config, toolbox.workspace(), call, failure)? else {
                continue;
            };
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
    workspace: &Path,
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
        failure: reply
            .map(|reply| shorten(&config.secrets.mask(&reply.in_full()), KEPT_OF_FAILURE)),
        workspace: workspace.to_str().map(str::to_owned),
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
