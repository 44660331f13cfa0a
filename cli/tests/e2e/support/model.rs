//! A scripted model server for all three APIs. Like the real ones, it rejects a
//! conversation that is malformed.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use super::wire::{self, Said};
use super::{Provider, Value, json, stream};

/// In dollars for a million tokens.
const INPUT_PRICE: f64 = 3.0;
const OUTPUT_PRICE: f64 = 15.0;

#[derive(Clone)]
pub enum Say {
    Calls(Vec<(&'static str, Value)>),
    Text(String),
    /// These calls, with every output token that the request allows.
    Exhaustively(Vec<(&'static str, Value)>),
    /// These calls, with so many output tokens.
    AfterThinking(u64, Vec<(&'static str, Value)>),
    /// These calls, with the stop reason of a reply that hit its cap.
    CutShort(Vec<(&'static str, Value)>),
    Status(u16, &'static str),
    Raw(&'static str),
    /// A stream of exactly these events.
    Events(Vec<Value>),
}

pub fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({"path": path, "old": old, "new": new}))
}

pub fn submit(approach: &str) -> (&'static str, Value) {
    ("submit", json!({"approach": approach}))
}

/// A request, as a script sees it.
pub struct Turn<'a> {
    /// How many requests came before it, in all.
    pub number: usize,
    /// How many replies its conversation holds.
    pub step: usize,
    pub body: &'a Value,
}

type Script = Box<dyn Fn(&Turn) -> Say + Send + Sync>;

#[derive(Default)]
struct Record {
    requests: Vec<Value>,
    rejections: Vec<&'static str>,
    /// Those of a provider's own.
    refusals: Vec<&'static str>,
    sent: Vec<Value>,
    dollars: f64,
    /// The last prompt's tokens, and the output tokens so far.
    conversation: (u64, u64),
}

struct Shared {
    script: Script,
    provider: Option<Provider>,
    record: Mutex<Record>,
}

pub struct Model {
    pub url: String,
    shared: Arc<Shared>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Model {
    pub fn new(script: impl Fn(&Turn) -> Say + Send + Sync + 'static) -> Self {
        Self::start(None, Box::new(script))
    }

    /// As strict as that provider, and with its additions.
    pub fn of(provider: Provider, script: impl Fn(&Turn) -> Say + Send + Sync + 'static) -> Self {
        Self::start(Some(provider), Box::new(script))
    }

    fn start(provider: Option<Provider>, script: Script) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .unwrap();
        let shared = Arc::new(Shared { script, provider, record: Mutex::default() });
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router =
            axum::Router::new().fallback(axum::routing::post(respond)).with_state(shared.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url, shared, runtime: Some(runtime) }
    }

    /// Makes one call in each reply, from the start in each attempt.
    pub fn calling(calls: Vec<(&'static str, Value)>) -> Self {
        Self::new(move |turn| Say::Calls(calls.get(turn.step).cloned().into_iter().collect()))
    }

    /// The value of `model` in the settings. `provider` is `anthropic` or `openai`.
    pub fn settings(&self, provider: &str) -> Value {
        json!({
            "provider": provider, "base_url": self.url, "name": "scripted",
            "input_usd_per_mtok": INPUT_PRICE, "output_usd_per_mtok": OUTPUT_PRICE,
        })
    }

    pub fn requests(&self) -> Vec<Value> {
        self.shared.record().requests.clone()
    }

    pub fn refusals(&self) -> Vec<&'static str> {
        self.shared.record().refusals.clone()
    }

    /// Each reply with its `api`, and its `events` if it was streamed.
    pub fn sent(&self) -> Vec<Value> {
        self.shared.record().sent.clone()
    }

    /// What it would bill, by its own count.
    pub fn dollars(&self) -> f64 {
        self.shared.record().dollars
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
        let rejections = self.shared.record().rejections.clone();
        assert!(
            std::thread::panicking() || rejections.is_empty(),
            "malformed requests: {rejections:?}"
        );
    }
}

async fn respond(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    text: String,
) -> Response {
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    let (api, provider) = (uri.path().rsplit('/').next().unwrap(), shared.provider);
    let error = |status: u16, message: &str| {
        let error = provider.unwrap_or(Provider::Anthropic).error(status, message);
        (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], axum::Json(error))
            .into_response()
    };
    if let Some(Err(refusal)) = provider.map(|it| it.check(&uri, &headers, &body)) {
        shared.record().refusals.push(refusal);
        return error(400, refusal);
    }
    let checked = match api {
        "messages" if headers.contains_key("anthropic-version") => wire::check_messages(&body),
        "completions" => wire::check_completions(&body),
        "responses" => wire::check_responses(&body),
        _ => Err("an unknown path, or no version header"),
    };
    let number = {
        let mut record = shared.record();
        record.requests.push(body.clone());
        record.rejections.extend(checked.err());
        record.requests.len() - 1
    };
    let history = items(body.get("messages").unwrap_or(&body["input"])).iter();
    let is_reply = |it: &&Value| {
        it["type"] == "reasoning" || (it["role"] == "assistant" && it["type"].is_null())
    };
    let step = history.filter(is_reply).count();
    let script =
        || tokio::task::block_in_place(|| (shared.script)(&Turn { number, step, body: &body }));
    let most = wire::output_cap(&body).unwrap_or_default();
    let (calls, said, output, is_cut) =
        match checked.map_or_else(|why| Say::Status(400, why), |()| script()) {
            Say::Raw(garbage) => return garbage.into_response(),
            Say::Events(events) => return stream::of_events(&events),
            Say::Status(status, message) => return error(status, message),
            Say::Text(said) => (Vec::new(), said, 50, false),
            Say::Calls(calls) => (calls, String::new(), 50, false),
            Say::CutShort(calls) => (calls, String::new(), 50, true),
            Say::Exhaustively(calls) => (calls, String::new(), most, false),
            Say::AfterThinking(tokens, calls) => (calls, String::new(), tokens.min(most), false),
        };
    let with_id = |(index, (name, arguments))| (format!("call_{number}_{index}"), name, arguments);
    let calls = calls.into_iter().enumerate().map(with_id).collect();
    let (input, cached) = shared.bill(&body, text.len() as u64, step, output);
    let said = Said { calls, text: said, is_cut, input, output };
    let mut reply = match api {
        "messages" => said.as_message(),
        "responses" => said.as_response(),
        _ => said.as_completion(),
    };
    provider.inspect(|provider| provider.adorn(&mut reply, cached));
    let events = (body["stream"] == true).then(|| match api {
        "messages" => stream::of_message(&reply),
        "responses" => stream::of_response(&reply),
        _ => stream::of_completion(&reply, &body, provider),
    });
    shared.record().sent.push(json!({"api": api, "reply": reply, "events": events}));
    events.map_or_else(|| axum::Json(reply).into_response(), |events| stream::of_events(&events))
}

impl Shared {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    /// Returns the prompt's tokens, and how many of them were cached.
    fn bill(&self, body: &Value, bytes: u64, step: usize, output: u64) -> (u64, u64) {
        let mut record = self.record();
        let Some(provider) = self.provider else {
            record.dollars +=
                ((bytes / 2) as f64 * INPUT_PRICE + output as f64 * OUTPUT_PRICE) / 1e6;
            return (bytes / 2, 0);
        };
        // Earlier thinking counts as input, though its text is not sent.
        let (last, thought) = if step == 0 { (0, 0) } else { record.conversation };
        let is_cached = !matches!(provider, Provider::Anthropic | Provider::OpenRouter)
            || body.get("cache_control").is_some();
        let (input, cached) = (bytes * 3 / 10 + thought, if is_cached { last } else { 0 });
        record.conversation = (input, thought + output);
        let tokens = [output, input - cached, cached];
        record.dollars +=
            (0..3).map(|at| tokens[at] as f64 * provider.rates()[at] / 1e6).sum::<f64>();
        (input, cached)
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}
