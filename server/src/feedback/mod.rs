//! The `feedback` tool.

mod evidence;
pub mod view;
mod wait;

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::{Value, json};
use toolmend_store::{Item, ItemId, Kind, Origin, Report, Status};

pub(crate) use self::evidence::duplicate_keys;
use crate::gateway::Gateway;

const MAX_TITLE_CHARS: usize = 500;
const MAX_TEXT_BYTES: usize = 100_000;
const MAX_REPORTS_PER_MINUTE: usize = 600;
const MAX_LISTED: i64 = 1000;

/// The tool's arguments. `toolmend report` fills them too.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub action: String,
    pub id: Option<String>,
    pub title: String,
    pub description: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub context: String,
    pub call_id: Option<String>,
    pub tool: Option<String>,
    pub arguments: Option<JsonObject>,
    pub expected: Option<Value>,
    pub expected_fields: Option<JsonObject>,
    pub contains: Vec<String>,
    pub error: bool,
    pub status: Option<String>,
    pub resolution_notes: Option<String>,
    pub limit: Option<i64>,
    pub timeout: Option<f64>,
}

impl Arguments {
    fn id(&self) -> Result<ItemId> {
        Ok(given(&self.id)
            .with_context(|| format!("`{}` needs an `id`, such as FB-007", self.action))?
            .parse()?)
    }

    fn status(&self) -> Result<Option<Status>> {
        Ok(given(&self.status).map(str::parse).transpose()?)
    }

    fn check_sizes(&self) -> Result<()> {
        ensure!(
            self.title.chars().count() <= MAX_TITLE_CHARS,
            "the title is over {MAX_TITLE_CHARS} characters. Put the detail in `description`"
        );
        let longest = [&self.description, &self.context]
            .into_iter()
            .chain(&self.resolution_notes)
            .map(String::len)
            .max();
        ensure!(
            longest <= Some(MAX_TEXT_BYTES),
            "a text is over the limit of {MAX_TEXT_BYTES} bytes. Shorten it"
        );
        Ok(())
    }
}

/// Hosts send "" for an argument that they mean to leave out.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// The times of this process's latest reports and updates.
#[derive(Default)]
pub(crate) struct RateLimit(Mutex<VecDeque<Instant>>);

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

impl Gateway {
    pub(crate) async fn feedback(&self, arguments: JsonObject) -> Result<Value> {
        let arguments: Arguments = serde_path_to_error::deserialize(Value::Object(arguments))
            .context("feedback cannot use its arguments")?;
        // What was called before this must be there for `call_id`, the gate and the list.
        self.journal.flush().await;
        match arguments.action.as_str() {
            "create" => self.report(&arguments, Origin::Agent).await,
            "list" => {
                let items = self
                    .store
                    .items(arguments.status()?, arguments.limit.unwrap_or(20).clamp(1, MAX_LISTED))
                    .await?;
                Ok(items.iter().map(view::summary).collect())
            }
            "get" => view::detail(&self.store, &self.store.item(arguments.id()?).await?)
                .await
                .map(view::without_bulk),
            "update" => self.update(&arguments).await,
            "wait" => self.wait(arguments.id()?, arguments.timeout).await,
            "approve" | "resolve" | "retry" => {
                bail!("only a person can do that, with the `toolmend` command")
            }
            other => bail!("`action` must be create, list, get, update or wait, not {other:?}"),
        }
    }

    /// Files a report. It is on disk when this returns.
    pub async fn report(&self, arguments: &Arguments, origin: Origin) -> Result<Value> {
        self.reports.admit()?;
        arguments.check_sizes()?;
        let kind: Kind =
            given(&arguments.kind).map_or(Ok(Kind::Bug), str::parse).context("`type`")?;
        let evidence = self.evidence(arguments, None).await?;
        let title = match (arguments.title.trim(), &evidence) {
            ("", Some(evidence)) => format!("{} is wrong", evidence.case.tool),
            ("", None) => bail!("a report needs a `title`: the problem in one line"),
            (title, _) => title.to_owned(),
        };
        let mask = |text: &str| self.toolbox.config().secrets.mask(text);
        let report = Report {
            kind,
            origin,
            title: mask(&title),
            description: mask(arguments.description.trim()),
            context: mask(arguments.context.trim()),
            evidence: evidence.as_ref().map(|evidence| json!(evidence.case)),
            states_answer: evidence.as_ref().is_some_and(|evidence| evidence.case.states_answer()),
            keys: evidence.as_ref().map(|evidence| evidence.keys.clone()).unwrap_or_default(),
            beyond_repair: evidence.as_ref().and_then(|evidence| evidence.beyond_repair.clone()),
        };
        let filed = self.store.file(&report).await?;
        let item = &filed.item;

        let mut message = vec![if filed.duplicate {
            format!("This joins the earlier report {}.", item.id)
        } else {
            format!("Filed as {}.", item.id)
        }];
        message.push(self.outlook(item));
        message.push(match (&evidence, kind) {
            (Some(evidence), _) if evidence.case.states_answer() || evidence.is_defect => "The evidence will be committed to git with the fix.",
            (Some(_), _) => "If you know the right answer, update the item with `expected`, `contains` or `error`. Evidence is committed to git.",
            (None, _) if item.evidence.is_some() => "",
            (None, _) => "It has no evidence. Update the item with a `call_id`, or with `tool`, `arguments` and `expected`. Evidence is committed to git.",
        }.to_owned());
        Ok(
            json!({"id": item.id, "status": item.status, "duplicate": filed.duplicate, "message": message.join(" ").trim()}),
        )
    }

    async fn update(&self, arguments: &Arguments) -> Result<Value> {
        self.reports.admit()?;
        arguments.check_sizes()?;
        let (before, status) = (self.store.item(arguments.id()?).await?, arguments.status()?);
        let id = before.id;
        ensure!(
            matches!(status, None | Some(Status::Rejected | Status::Reopened | Status::Open)),
            "an agent can set only \"rejected\", to withdraw, or \"reopened\". A person approves with \
             `toolmend approve {id}`, and only a proven fix resolves"
        );
        let evidence = self.evidence(arguments, before.evidence.as_ref()).await?;
        let mask = |text: &str| self.toolbox.config().secrets.mask(text);
        let detail = Some(mask(arguments.description.trim())).filter(|detail| !detail.is_empty());
        ensure!(
            before.description.len() <= 4 * MAX_TEXT_BYTES || detail.is_none(),
            "the description is full. File a new report"
        );
        let change = |item: &mut Item| {
            item.amend(detail.as_deref(), evidence.as_ref().map(|evidence| json!(evidence.case)))?;
            if let Some(notes) = given(&arguments.resolution_notes) {
                item.resolution_notes = mask(notes);
            }
            match status {
                Some(Status::Rejected) => item.withdraw(),
                Some(_) => item.reopen("reopened by its reporter"),
                None => Ok(()),
            }?;
            item.stall_if(evidence.as_ref().and_then(|evidence| evidence.beyond_repair.as_deref()));
            Ok(())
        };
        let item = self.store.change(id, change).await?;
        self.store
            .add_keys(id, &evidence.map(|evidence| evidence.keys).unwrap_or_default())
            .await?;
        Ok(
            json!({"id": id, "status": item.status, "message": format!("Updated. {}", self.outlook(&item))}),
        )
    }
}
