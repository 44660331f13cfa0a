//! Records what pages log and request.

use library::Value;

use super::state::{Request, State};
use crate::strings::{excerpt, text};

pub(super) fn record(state: &mut State, method: &str, params: &Value) {
    match method {
        "Runtime.consoleAPICalled" => {
            let values = params["args"].as_array().into_iter().flatten();
            let message = values.map(preview).collect::<Vec<_>>().join(" ");
            log(state, text(&params["type"]), &message);
        }
        "Runtime.exceptionThrown" => {
            let details = &params["exceptionDetails"];
            let message = format!("{} {}", text(&details["text"]), preview(&details["exception"]));
            log(state, "error", &message);
        }
        "Log.entryAdded" => {
            let [level, message, url] =
                ["level", "text", "url"].map(|key| text(&params["entry"][key]));
            // Chromium asks for an icon whether or not the page has one.
            if level != "verbose" && !url.ends_with("/favicon.ico") {
                log(state, level, &format!("{message} {url}"));
            }
        }
        "Network.requestWillBeSent" => begin_request(state, params),
        "Network.responseReceived" => receive_response(state, params),
        "Network.loadingFinished" => finish_request(state, params, None),
        "Network.loadingFailed" => finish_request(state, params, params["errorText"].as_str()),
        _ => {}
    }
}

fn log(state: &mut State, level: &str, message: &str) {
    state.unreported_errors += usize::from(level == "error");
    state.console.push(format!("[{level}] {}", excerpt(message, 1000)));
}

/// A logged value, much as the DevTools console shows it.
fn preview(value: &Value) -> String {
    let properties = value["preview"]["properties"].as_array();
    let list = |entry: fn(&Value) -> String| {
        let entries = properties.into_iter().flatten().map(entry);
        let more = (value["preview"]["overflow"] == true).then(|| "…".to_owned());
        entries.chain(more).collect::<Vec<_>>().join(", ")
    };
    match (value.get("value"), value["subtype"].as_str()) {
        (Some(Value::String(text)), _) => text.clone(),
        (Some(plain), _) => plain.to_string(),
        (None, Some("array")) => format!("[{}]", list(|item| text(&item["value"]).to_owned())),
        (None, None) if properties.is_some() => {
            let field =
                |field: &Value| format!("{}: {}", text(&field["name"]), text(&field["value"]));
            format!("{{{}}}", list(field))
        }
        (None, _) => text(value.get("description").unwrap_or(&value["type"])).to_owned(),
    }
}

fn begin_request(state: &mut State, params: &Value) {
    // A redirect goes on under the same id.
    if let Some(status) = params["redirectResponse"]["status"].as_u64() {
        finish_request(state, params, Some(&status.to_string()));
    }
    let url = text(&params["request"]["url"]);
    if url.starts_with("http") {
        state.requests.push(Request {
            id: text(&params["requestId"]).to_owned(),
            method: text(&params["request"]["method"]).to_owned(),
            url: excerpt(url, 300),
            brings_content: matches!(
                text(&params["type"]),
                "Document" | "Script" | "XHR" | "Fetch"
            ),
            outcome: None,
            finished: false,
        });
    }
}

fn receive_response(state: &mut State, params: &Value) {
    let status = params["response"]["status"].as_u64().unwrap_or_default();
    if let Some(request) = request(state, params) {
        request.outcome = Some(status.to_string());
    }
    let is_current = state.tab().is_some_and(|tab| params["frameId"] == tab.target);
    if is_current && params["type"] == "Document" && status >= 400 {
        state.note(format!("The server answered with HTTP {status}."));
    }
}

fn finish_request(state: &mut State, params: &Value, outcome: Option<&str>) {
    if let Some(request) = request(state, params) {
        request.finished = true;
        request.outcome = request.outcome.take().or(outcome.map(str::to_owned));
    }
}

fn request<'a>(state: &'a mut State, params: &Value) -> Option<&'a mut Request> {
    state.requests.entries.iter_mut().rfind(|request| params["requestId"] == request.id)
}
