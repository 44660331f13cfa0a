//! The `feedback` tool.

mod arguments;
mod evidence;
mod sighting;
mod spelling;
pub mod view;
mod wait;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::JsonObject;
use serde_json::{Value, json};
use toolmend_core::evidence::Report;
use toolmend_core::item::{Event, Item};
use toolmend_core::{ItemKind, Origin, Status};
use toolmend_runtime::{Toolbox, triage};
use toolmend_store::{Filed, Store};

pub use self::arguments::Arguments;
use self::arguments::{MAX_TEXT_BYTES, given};
use crate::journal::Edits;
use crate::sources::Sources;
use crate::standing::Standing;

const MAX_REPORTS_PER_MINUTE: usize = 600;
const MAX_LISTED: i64 = 1000;

pub struct Feedback {
    toolbox: Toolbox,
    store: Store,
    sources: Arc<Sources>,
    standing: Arc<Standing>,
    reports: RateLimit,
    edits: Arc<Edits>,
}

impl Feedback {
    pub fn new(
        toolbox: &Toolbox,
        store: &Store,
        sources: Arc<Sources>,
        standing: Arc<Standing>,
    ) -> Self {
        let (toolbox, store) = (toolbox.clone(), store.clone());
        Self {
            toolbox,
            store,
            sources,
            standing,
            reports: RateLimit::default(),
            edits: Arc::default(),
        }
    }

    /// For a server, whose own calls may be reported.
    pub(crate) fn knowing(self, edits: Arc<Edits>) -> Self {
        Self { edits, ..self }
    }

    pub(crate) async fn call(&self, arguments: JsonObject) -> Result<Value> {
        let arguments: Arguments = serde_path_to_error::deserialize(Value::Object(arguments))
            .context("feedback cannot use its arguments")?;
        self.standing.check_fixes().await?;
        match arguments.action.as_str() {
            "create" => Ok(self.describe(&self.report(&arguments, Origin::Agent).await?)),
            "list" => {
                let limit = arguments.limit.unwrap_or(20).clamp(1, MAX_LISTED);
                Ok(self
                    .store
                    .items(arguments.status()?, limit)
                    .await?
                    .iter()
                    .map(view::summary)
                    .collect())
            }
            "get" => {
                let item = self.item(&arguments).await?;
                view::detail(&self.store, &item).await.map(view::without_bulk)
            }
            "update" => self.update(&arguments).await,
            "wait" => {
                let parts = (&self.store, &*self.standing, &*self.sources);
                wait::wait(parts, arguments.id()?, arguments.timeout).await
            }
            "approve" | "resolve" | "retry" => {
                bail!("only a person can do that, with the `toolmend` command")
            }
            other => bail!("`action` must be create, list, get, update or wait, not {other:?}"),
        }
    }

    /// Files a report. It is on disk when this returns.
    pub async fn report(&self, arguments: &Arguments, origin: Origin) -> Result<Filed> {
        self.reports.admit()?;
        arguments.check_sizes()?;
        let kind =
            given(&arguments.kind).map_or(Ok(ItemKind::Bug), str::parse).context("`type`")?;
        let found = evidence::gather(self, arguments, None).await?;
        let title = match (arguments.title.trim(), &found) {
            ("", Some((evidence, _))) => format!("{} is wrong", evidence.call.tool),
            ("", None) => bail!("a report needs a `title`: the problem in one line"),
            (title, _) => title.to_owned(),
        };
        let mut report = Report {
            description: self.mask(&arguments.description),
            context: self.mask(&arguments.context),
            ..Report::new(kind, origin, self.mask(&title))
        };
        if let Some((evidence, defect)) = found {
            report = report.with_evidence(evidence, defect.as_ref());
        }
        let Filed { item, duplicate } = self.store.file(&report).await?;
        // A teammate's machine has other grants, and must not close what another has reported.
        let is_others = duplicate && self.store.is_shared();
        Ok(Filed { item: if is_others { item } else { self.triage(item).await }, duplicate })
    }

    async fn item(&self, arguments: &Arguments) -> Result<Item> {
        Ok(self.store.item(self.store.resolve(arguments.id()?).await?).await?)
    }

    /// Closes an item that no patch can help. If the fixer has it already, that does the same.
    async fn triage(&self, item: Item) -> Item {
        let remedy = item.is_queued().then(|| triage::remedy(&self.toolbox, &item)).flatten();
        let Some(remedy) = remedy else { return item };
        let closed = Event::NoPatchHelps { seen: item.seen(), remedy: self.mask(&remedy) };
        self.store.apply(item.id, closed).await.unwrap_or(item)
    }

    /// The answer to `create`.
    pub fn describe(&self, Filed { item, duplicate }: &Filed) -> Value {
        let filed = match duplicate {
            true => format!("This joins the earlier report {}.", item.id),
            false => format!("Filed as {}.", item.id),
        };
        let advice = match &item.evidence {
            _ if item.status == Status::Rejected => "",
            Some(evidence) if evidence.call.states_answer() || item.origin == Origin::Defect => {
                "The evidence is committed to git with a fix that it proves."
            }
            Some(_) => {
                "If you know the right answer, update the item with `expected`, `contains`, \
                 `error` or `after`. Evidence is committed to git."
            }
            None => {
                "It has no evidence. Update the item with a `call_id`, or with `tool`, \
                 `arguments` and `expected`. Evidence is committed to git."
            }
        };
        let message = format!("{filed} {} {advice}", self.standing.for_agent(item));
        let status = self.standing.as_here(item.clone()).status;
        json!({"id": item.id, "status": status, "duplicate": duplicate, "message": message.trim_end()})
    }

    async fn update(&self, arguments: &Arguments) -> Result<Value> {
        self.reports.admit()?;
        arguments.check_sizes()?;
        let before = self.item(arguments).await?;
        let id = before.id;
        let decision = match arguments.status()? {
            None => None,
            Some(Status::Rejected) => Some(Event::Withdrawn),
            Some(Status::Reopened | Status::Open) => Some(Event::Reopened),
            Some(_) => bail!(
                "an agent can set only \"rejected\", to withdraw, or \"reopened\". A person \
                 approves with `toolmend approve {id}`, and only a proven fix resolves"
            ),
        };
        let found = evidence::gather(self, arguments, before.evidence.as_ref()).await?;
        let keys = found.as_ref().map(|(evidence, defect)| evidence.keys(defect.as_ref()).0);
        let description =
            Some(self.mask(&arguments.description)).filter(|detail| !detail.is_empty());
        ensure!(
            before.description.len() <= 4 * MAX_TEXT_BYTES || description.is_none(),
            "the description is full. File a new report"
        );
        let notes = given(&arguments.resolution_notes).map(|notes| self.mask(notes));
        let amended = Event::Amended { description, evidence: found.map(|found| found.0), notes };
        let events = [amended].into_iter().chain(decision).collect();
        let item = self.store.apply_all(id, events, &keys.unwrap_or_default()).await?;
        let item = self.triage(item).await;
        let message = format!("Updated. {}", self.standing.for_agent(&item));
        Ok(json!({"id": id, "status": item.status, "message": message}))
    }

    fn mask(&self, text: &str) -> String {
        self.toolbox.config().secrets.mask(text.trim())
    }
}

/// The times of this process's latest reports and updates.
#[derive(Default)]
struct RateLimit(Mutex<VecDeque<Instant>>);

impl RateLimit {
    fn admit(&self) -> Result<()> {
        let mut times = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        times.retain(|time| time.elapsed() < Duration::from_secs(60));
        ensure!(
            times.len() < MAX_REPORTS_PER_MINUTE,
            "the limit is {MAX_REPORTS_PER_MINUTE} reports a minute. Wait, then file it again"
        );
        times.push_back(Instant::now());
        Ok(())
    }
}
