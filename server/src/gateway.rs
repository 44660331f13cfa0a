//! Routes a call to its worker, or to a built-in tool.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, ContentBlock, JsonObject, ProgressNotificationParam, ProgressToken,
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::text::{shorten, suggestion};
use toolmend_runtime::listing::is_read_only;
use toolmend_runtime::release::Releases;
use toolmend_runtime::settings::Config;
use toolmend_runtime::worker::{CallControl, CallEnd, Called, ToolCall, Worker};
use toolmend_runtime::{Boxed, Toolbox, build, marks};
use toolmend_store::Store;

use crate::catalog::{Catalog, Entry, Source};
use crate::compat::{Overflow, images};
use crate::counts::Counts;
use crate::feedback::Feedback;
use crate::journal::{Call, Edits, Journal};
use crate::sources::Sources;
use crate::standing::Standing;
use crate::{blame, find_tools};

#[derive(Clone, Copy)]
pub struct Options {
    /// List every tool, whatever the settings say.
    pub all_tools: bool,
    /// Cut long answers and scale images, for a model's sake.
    pub fit_for_hosts: bool,
}

pub struct Gateway {
    toolbox: Toolbox,
    fit_for_hosts: bool,
    sources: Arc<Sources>,
    feedback: Feedback,
    journal: Journal,
    counts: Arc<Counts>,
    edits: Arc<Edits>,
    overflow: Overflow,
}

/// A call's result, and what it counts as. One that its caller cancelled counts as no error.
type Ended = (CallToolResult, ReplyKind);

fn failed(kind: ReplyKind, message: String) -> Ended {
    (marks::failure(kind, message), kind)
}

impl Gateway {
    pub async fn open(toolbox: &Toolbox, store: &Store, options: Options) -> Arc<Self> {
        let sources = Sources::open(toolbox, options.all_tools).await;
        let standing = Arc::new(Standing::new(toolbox, store));
        let edits = Arc::<Edits>::default();
        Arc::new(Self {
            toolbox: toolbox.clone(),
            fit_for_hosts: options.fit_for_hosts,
            feedback: Feedback::new(toolbox, store, sources.clone(), standing.clone())
                .knowing(edits.clone()),
            edits,
            journal: Journal::start(toolbox, store, standing),
            counts: Counts::start(toolbox, store),
            overflow: Overflow::default(),
            sources,
        })
    }

    pub(crate) fn settings(&self) -> Arc<Config> {
        self.toolbox.config()
    }

    pub fn sources(&self) -> &Arc<Sources> {
        &self.sources
    }

    /// A call that nobody follows or cancels.
    pub async fn call_plainly(&self, name: &str, arguments: JsonObject) -> Result<Reply> {
        self.call_until(name, arguments, CancellationToken::new()).await
    }

    /// A call that nobody follows, and that the token cancels.
    pub fn call_until<'a>(
        &'a self,
        name: &'a str,
        arguments: JsonObject,
        cancellation: CancellationToken,
    ) -> Boxed<'a, Result<Reply>> {
        Box::pin(async move {
            let result = self
                .call(name, arguments, cancellation, None)
                .await
                .map_err(|error| anyhow::anyhow!(error.message))?;
            Ok(marks::reply_of(&result))
        })
    }

    pub(crate) fn deadline(&self, source: &Source) -> Duration {
        let config = self.toolbox.last_config();
        match source {
            Source::Pack(pack) => config.settings.call_timeout_of(pack),
            Source::Mount(name) => config.settings.call_timeout_of_mount(name),
            Source::Builtin => config.settings.call_timeout(),
        }
    }

    /// A call whose progress goes to `tell` under the caller's token, if there is one.
    pub(crate) async fn call_and_tell<Told: Future>(
        &self,
        name: &str,
        arguments: JsonObject,
        cancellation: CancellationToken,
        token: Option<ProgressToken>,
        tell: impl Fn(ProgressNotificationParam) -> Told,
    ) -> Result<CallToolResult, ErrorData> {
        let (sender, updates) =
            token.is_some().then(|| mpsc::channel::<ProgressNotificationParam>(32)).unzip();
        let relay = async {
            let Some((token, mut updates)) = token.zip(updates) else { return };
            while let Some(mut update) = updates.recv().await {
                update.progress_token = token.clone();
                tell(update).await;
            }
        };
        tokio::join!(self.call(name, arguments, cancellation, sender), relay).0
    }

    /// Only an unknown tool is a protocol error. All else is a result that a model can read.
    async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        cancellation: CancellationToken,
        progress: Option<mpsc::Sender<ProgressNotificationParam>>,
    ) -> Result<CallToolResult, ErrorData> {
        let inner = arguments.get("name").filter(|_| name == "call_tool");
        let catalog =
            self.sources.catalog_for(inner.and_then(|inner| inner.as_str()).unwrap_or(name)).await;
        let Some(entry) = catalog.get(name) else {
            return match self.unknown(&catalog, name) {
                (ReplyKind::BadInput, message) => Err(ErrorData::invalid_params(message, None)),
                (kind, message) => Ok(marks::failure(kind, message)),
            };
        };
        let (entry, arguments) = self.prepare(&catalog, entry, arguments);
        let stopwatch = self.counts.begin(entry);
        let (mut result, kind) = match arguments {
            Ok(arguments) => {
                let deadline = self.deadline(&entry.source);
                let control = CallControl { deadline, cancellation, progress };
                match entry.source {
                    // Boxed, or every call would carry room for the largest built-in tool.
                    Source::Builtin => Box::pin(self.answer(entry, arguments, control)).await,
                    _ => self.forward(entry, arguments, control).await,
                }
            }
            Err((kind, message)) => failed(kind, message),
        };
        if self.fit_for_hosts && entry.served.name != "read_output" {
            self.overflow.fit(&mut result, self.toolbox.last_config().settings.output_limit_bytes);
            images::fit(&mut result).await;
        }
        stopwatch.into_iter().for_each(|stopwatch| stopwatch.end(kind));
        Ok(result)
    }

    /// Looks through `call_tool` to the tool that it names, and coerces the arguments.
    fn prepare<'a>(
        &self,
        catalog: &'a Catalog,
        entry: &'a Entry,
        arguments: JsonObject,
    ) -> (&'a Entry, Result<JsonObject, (ReplyKind, String)>) {
        let arguments = entry.coerce(arguments).map_err(|message| (ReplyKind::BadInput, message));
        if entry.served.name != "call_tool" {
            return (entry, arguments);
        }
        match arguments.and_then(|arguments| self.inner_call(catalog, arguments)) {
            Ok((target, inner)) => self.prepare(catalog, target, inner),
            Err(refusal) => (entry, Err(refusal)),
        }
    }

    fn inner_call<'a>(
        &self,
        catalog: &'a Catalog,
        mut arguments: JsonObject,
    ) -> Result<(&'a Entry, JsonObject), (ReplyKind, String)> {
        let bad_input = |message: String| (ReplyKind::BadInput, message);
        let inner = arguments.remove("arguments").unwrap_or_else(|| JsonObject::new().into());
        let (Some(name), serde_json::Value::Object(inner)) =
            (arguments.get("name").and_then(|name| name.as_str()), inner)
        else {
            return Err(bad_input(
                "call_tool needs a tool's `name`, and its `arguments` as an object.".into(),
            ));
        };
        let target = catalog.get(name).ok_or_else(|| self.unknown(catalog, name))?;
        if !is_read_only(&target.served) {
            return Err(bad_input(format!(
                "`{name}` can change things, so call it directly. It is in your tool list."
            )));
        }
        Ok((target, inner))
    }

    async fn answer(&self, builtin: &Entry, arguments: JsonObject, control: CallControl) -> Ended {
        let answer = self.call_builtin(&builtin.own_name, arguments);
        match control.cancellation.run_until_cancelled(answer).await {
            Some(Ok(text)) => {
                (CallToolResult::success(vec![ContentBlock::text(text)]), ReplyKind::Answer)
            }
            Some(Err(error)) => failed(ReplyKind::BadInput, format!("{error:#}")),
            None => (marks::cancelled(), ReplyKind::Answer),
        }
    }

    async fn call_builtin(&self, name: &str, arguments: JsonObject) -> Result<String> {
        let text = |key: &str| arguments.get(key).and_then(|value| value.as_str());
        match name {
            "find_tools" => {
                find_tools::find(&self.sources.catalog(), text("query").unwrap_or_default())
            }
            "read_output" => {
                let offset = arguments.get("offset").map_or(Some(0), |offset| offset.as_u64());
                let offset = offset.context("`offset` must be a whole number from 0")? as usize;
                let id = text("id").context("give the `id` of the answer")?;
                self.overflow.read(id, offset, self.toolbox.config().settings.output_limit_bytes)
            }
            _ => {
                // What was called before this must be there for `call_id`, the gate and the list.
                self.journal.flush().await;
                Ok(self.feedback.call(arguments).await?.to_string())
            }
        }
    }

    async fn forward(&self, entry: &Entry, arguments: JsonObject, control: CallControl) -> Ended {
        let (worker, release) = match self.sources.worker(&entry.source).await {
            Ok(serving) => serving,
            Err(error) => {
                let mut result = marks::failure(ReplyKind::Upstream, format!("{error:#}"));
                Box::pin(self.journal.failed(Call::to(entry, None, arguments), &mut result)).await;
                return (result, ReplyKind::Upstream);
            }
        };
        let watched = Edits::watch(&self.toolbox, entry, &arguments).await;
        // Its server may have taken seconds to start.
        if control.cancellation.is_cancelled() {
            return (marks::cancelled(), ReplyKind::Answer);
        }
        let call = ToolCall { name: &entry.own_name, arguments: &arguments, http: None };
        let mut called = worker.call(call, control).await;
        let files = self.edits.finish(watched).await;
        if called.result.is_error != Some(true) {
            self.journal.check_answer(entry, &release, &arguments, &called.result);
            self.journal.answered(entry, release, arguments, (&called.result, files));
            return (called.result, ReplyKind::Answer);
        }
        // Connecting again tells why the connection was lost, such as a token that was revoked.
        if worker.is_remote()
            && !worker.is_usable()
            && let Err(error) = self.sources.worker(&entry.source).await
        {
            return failed(ReplyKind::Upstream, format!("{error:#}"));
        }
        if let Some(excuse) = entry.contract.excuse(&arguments, &called.result) {
            called.result = excuse;
        }
        let counted_as = match (marks::kind_of(&called.result), called.end) {
            (ReplyKind::BadInput, CallEnd::Cancelled) => Some(ReplyKind::Answer),
            (ReplyKind::Unmarked, _) if entry.contract.refuses(&arguments) => {
                Some(ReplyKind::BadInput)
            }
            _ => None,
        };
        let call = Call::to(entry, release, arguments);
        let result = Box::pin(self.explain_failure(call, worker, called)).await;
        let kind = counted_as.unwrap_or_else(|| marks::kind_of(&result));
        (result, kind)
    }

    async fn explain_failure(
        &self,
        call: Call,
        worker: Arc<Worker>,
        called: Called,
    ) -> CallToolResult {
        let Called { mut result, end } = called;
        if call.release.is_some() && matches!(end, CallEnd::Cancelled | CallEnd::TimedOut) {
            blame::replace(worker);
        }
        match (end, call.release.clone()) {
            (CallEnd::Cancelled, None) => return result,
            (CallEnd::Cancelled, Some(release)) => {
                let (toolbox, journal) = (self.toolbox.clone(), self.journal.clone());
                let deadline = toolbox.last_config().settings.call_timeout_of(&release.pack);
                tokio::spawn(async move {
                    if call.pure && blame::hangs(&toolbox, &release, &call.case).await {
                        journal.failed(call, &mut marks::hang(deadline)).await;
                    }
                });
                return result;
            }
            (CallEnd::Died { in_company: true }, Some(release))
                if !blame::crashes_alone(&self.toolbox, &release, &call.case).await =>
            {
                return marks::bystander();
            }
            (CallEnd::Stuck, _) => return result,
            _ => {}
        }
        self.journal.failed(call, &mut result).await;
        result
    }

    /// A name may be unknown only because its pack is not built yet.
    fn unknown(&self, catalog: &Catalog, name: &str) -> (ReplyKind, String) {
        let known = catalog.entries().map(|entry| &*entry.served.name);
        let mut message =
            format!("There is no tool named `{}`.{}", shorten(name, 100), suggestion(name, known));
        let settings = &self.toolbox.config().settings;
        let packs = self.toolbox.pack_names().into_iter().filter(|pack| settings.is_enabled(pack));
        let missing = packs
            .map(|pack| (Releases::of(&self.toolbox).state(&pack), pack))
            .filter(|(state, _)| state.live.is_none());
        let (broken, building): (Vec<_>, Vec<_>) = missing.partition(|(state, _)| {
            state.problem.is_some() || build::workspace_problem(&self.toolbox).is_some()
        });
        let names = |packs: &[(_, String)]| {
            packs.iter().map(|(_, pack)| &**pack).collect::<Vec<_>>().join(", ")
        };
        if !broken.is_empty() {
            message += &format!(
                " These packs do not build, and `toolmend status` says why: {}.",
                names(&broken)
            );
        }
        let starting = self.sources.starting_mounts();
        if !starting.is_empty() {
            message += &format!(" These servers are still starting: {}.", starting.join(", "));
        }
        if building.is_empty() {
            return (ReplyKind::BadInput, message + " `find_tools` shows every tool.");
        }
        (
            ReplyKind::Upstream,
            format!(
                "{message} These packs are still being built, so try again shortly: {}.",
                names(&building)
            ),
        )
    }

    /// Writes out what the journal and the counts still hold.
    pub async fn close(&self) {
        self.journal.flush().await;
        self.counts.write().await;
    }
}
