//! A scripted model server for both wire formats. Like the real ones, it rejects a
//! conversation that is malformed.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use super::{Value, json, stream};

/// In dollars for a million tokens.
const INPUT_PRICE: f64 = 3.0;
const OUTPUT_PRICE: f64 = 15.0;

#[derive(Clone)]
pub enum Say {
    Calls(Vec<(&'static str, Value)>),
    Text(String),
    /// These calls, with every output token that the request allows.
    Exhaustively(Vec<(&'static str, Value)>),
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
    rejections: Vec<String>,
    dollars: f64,
}

pub struct Model {
    pub url: String,
    shared: Arc<(Script, Mutex<Record>)>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Model {
    pub fn new(script: impl Fn(&Turn) -> Say + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .unwrap();
        let shared = Arc::new((Box::new(script) as Script, Mutex::default()));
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
        self.shared.1.lock().unwrap().requests.clone()
    }

    /// What it would bill, by its own count.
    pub fn dollars(&self) -> f64 {
        self.shared.1.lock().unwrap().dollars
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
        let rejections = self.shared.1.lock().unwrap().rejections.clone();
        assert!(
            std::thread::panicking() || rejections.is_empty(),
            "malformed requests: {rejections:?}"
        );
    }
}

async fn respond(
    State(shared): State<Arc<(Script, Mutex<Record>)>>,
    uri: Uri,
    headers: HeaderMap,
    text: String,
) -> Response {
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    let is_anthropic = uri.path() == "/v1/messages";
    let checked = match uri.path() {
        "/v1/messages" if headers.contains_key("anthropic-version") => check_messages(&body),
        "/v1/chat/completions" => check_completions(&body),
        _ => Err("an unknown path, or no version header"),
    };
    let number = {
        let mut record = shared.1.lock().unwrap();
        record.requests.push(body.clone());
        record.rejections.extend(checked.err().map(str::to_owned));
        record.requests.len() - 1
    };
    let step =
        items(&body["messages"]).iter().filter(|message| message["role"] == "assistant").count();
    let script = || tokio::task::block_in_place(|| shared.0(&Turn { number, step, body: &body }));
    let (calls, said, output, cut) = match checked
        .map_or_else(|why| Say::Status(400, why), |()| script())
    {
        Say::Raw(garbage) => return garbage.into_response(),
        Say::Events(events) => return stream::of_events(&events),
        Say::Status(status, message) => {
            let error = json!({"type": "error", "error": {"type": "error", "message": message}});
            return (
                StatusCode::from_u16(status).unwrap(),
                [("retry-after", "0")],
                axum::Json(error),
            )
                .into_response();
        }
        Say::Text(said) => (Vec::new(), said, 50, false),
        Say::Calls(calls) => (calls, String::new(), 50, false),
        Say::CutShort(calls) => (calls, String::new(), 50, true),
        Say::Exhaustively(calls) => {
            (calls, String::new(), body["max_tokens"].as_u64().unwrap(), false)
        }
    };
    let input = text.len() / 2;
    shared.1.lock().unwrap().dollars +=
        (input as f64 * INPUT_PRICE + output as f64 * OUTPUT_PRICE) / 1e6;

    let calls = calls
        .iter()
        .enumerate()
        .map(|(index, (name, arguments))| (format!("call_{number}_{index}"), name, arguments));
    let reply = if is_anthropic {
        let mut content = vec![
            json!({"type": "thinking", "thinking": "", "signature": "signed"}),
            json!({"type": "text", "text": said}),
        ];
        content.extend(calls.map(
            |(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}),
        ));
        let stop = if cut {
            "max_tokens"
        } else if content.len() > 2 {
            "tool_use"
        } else {
            "end_turn"
        };
        json!({"role": "assistant", "content": content, "stop_reason": stop, "usage": {"input_tokens": input, "output_tokens": output}})
    } else {
        // A string stands for arguments that are sent as they are, valid or not.
        let as_text =
            |arguments: &Value| arguments.as_str().map_or(arguments.to_string(), str::to_owned);
        let calls: Vec<_> = calls
            .map(|(id, name, arguments)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}))
            .collect();
        let stop = if cut {
            "length"
        } else if calls.is_empty() {
            "stop"
        } else {
            "tool_calls"
        };
        let choice = json!({"finish_reason": stop, "message": {"role": "assistant", "content": said, "tool_calls": calls}});
        json!({"choices": [choice], "usage": {"prompt_tokens": input, "completion_tokens": output}})
    };
    match body["stream"] == true {
        true if is_anthropic => stream::of_message(&reply),
        true => stream::of_completion(&reply, body["stream_options"]["include_usage"] == true),
        false => axum::Json(reply).into_response(),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn check_messages(body: &Value) -> Result<(), &'static str> {
    require(
        body["model"].is_string() && body["max_tokens"].as_u64() > Some(0),
        "model and max_tokens are required",
    )?;
    require(body.get("temperature").is_none(), "temperature is not supported")?;
    require(
        items(&body["tools"]).iter().all(|tool| tool["input_schema"]["type"] == "object"),
        "a tool lacks its schema",
    )?;
    let messages = items(&body["messages"]);
    require(messages.len() % 2 == 1, "the last message must be the user's")?;
    let mut open: Vec<&Value> = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        let blocks = items(&message["content"]);
        let field = |kind: &str, key: &str| {
            blocks
                .iter()
                .filter(|block| block["type"] == kind)
                .map(|block| &block[key])
                .collect::<Vec<_>>()
        };
        require(message["role"] == ["user", "assistant"][index % 2], "roles must alternate")?;
        require(
            field("text", "text").iter().all(|text| *text != ""),
            "text blocks must not be empty",
        )?;
        require(
            field("tool_result", "tool_use_id") == open,
            "each tool_use needs its tool_result next",
        )?;
        require(
            index % 2 == 0 || blocks[0]["signature"] == "signed",
            "thinking blocks must come back unchanged",
        )?;
        open = field("tool_use", "id");
    }
    Ok(())
}

fn check_completions(body: &Value) -> Result<(), &'static str> {
    require(
        body["model"].is_string() && body["max_tokens"].as_u64() > Some(0),
        "model and max_tokens are required",
    )?;
    require(
        items(&body["tools"]).iter().all(|tool| tool["function"]["parameters"].is_object()),
        "a tool lacks parameters",
    )?;
    let mut open: Vec<&Value> = Vec::new();
    for message in items(&body["messages"]) {
        if message["role"] == "tool" {
            require(
                !open.is_empty() && *open.remove(0) == message["tool_call_id"],
                "a result answers no call",
            )?;
            continue;
        }
        require(open.is_empty(), "a call has no result")?;
        for call in items(&message["tool_calls"]) {
            let arguments =
                call["function"]["arguments"].as_str().map(serde_json::from_str::<Value>);
            require(
                arguments.is_some_and(|parsed| parsed.is_ok()),
                "arguments must be JSON in a string",
            )?;
            open.push(&call["id"]);
        }
    }
    require(
        open.is_empty()
            && items(&body["messages"]).last().is_some_and(|last| last["role"] != "assistant"),
        "it is not the model's turn",
    )
}
