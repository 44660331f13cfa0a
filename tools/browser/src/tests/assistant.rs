use library::testing::{Mock, Received};
use library::{Kind, Value, json};

use super::support::{Client, assert_has, ref_of};

fn body(request: &Received) -> Value {
    serde_json::from_str(&request.body).unwrap()
}

fn question(request: &Received) -> String {
    let last = body(request)["messages"].as_array().unwrap().last().cloned();
    last.unwrap()["content"].as_str().unwrap().to_owned()
}

fn options(provider: &str, model: &Mock) -> Value {
    json!({"model": {"provider": provider, "name": "scripted", "base_url": model.url("/v1")}})
}

#[test]
fn act_takes_the_models_steps_and_only_those_it_allows() {
    needs_chromium!();
    let model = Mock::answering(|request| {
        let question = question(request);
        let (asked, page) = question.split_once("\nPage:\n").unwrap();
        let step = if asked.contains("impossible") {
            json!({"action": "fail", "text": "no such control"})
        } else if page.contains("searched otters") {
            json!({"action": "done", "text": "the search ran"})
        } else if asked.contains("no step") {
            let field = ref_of(page, "Query");
            json!({"action": "type", "ref": field, "text": "otters", "submit": true})
        } else {
            json!({"action": "eval", "script": "document.title = 'taken'"})
        };
        let message = json!({"content": format!("Next:\n```json\n{step}\n```")});
        json!({"body": {"choices": [{"finish_reason": "stop", "message": message}]}})
    });
    let client =
        Client::with(options("openai", &model), &[("OPENAI_API_KEY", "not-for-this-host")]);
    client.go("/controls");

    let answer = client.run("act", json!({"text": "Search for otters"}));
    assert_has(&answer, "Page: Controls");
    assert_has(&answer, "done: the search ran");
    assert_has(&answer, "searched otters");
    let requests = model.received();
    assert_eq!(requests[0].target, "/v1/chat/completions");
    assert_has(&question(&requests[0]), "Search for otters");
    assert!(!requests[0].headers.contains_key("authorization"));

    assert_has(&client.refusal("act", json!({"text": "Do the impossible"})), "no such control");
}

#[test]
fn extract_returns_the_models_json_or_says_why_there_is_none() {
    needs_chromium!();
    let model = Mock::answering(|request| {
        let question = question(request);
        let kinds =
            question.lines().filter_map(|line| line.split_once("listitem")?.1.split_once(": "));
        let text = match question.lines().next().unwrap() {
            "Request: an outage" => return json!({"status": 529}),
            "Request: a poem" => "Otters float.".to_owned(),
            _ => json!(kinds.map(|(_, kind)| kind).collect::<Vec<_>>()).to_string(),
        };
        let content = json!([{"type": "thinking", "thinking": ""}, {"type": "text", "text": text}]);
        json!({"body": {"stop_reason": "end_turn", "content": content}})
    });
    let mut client =
        Client::with(options("anthropic", &model), &[("BROWSER_MODEL_KEY", "test-key")]);
    client.go("/article");

    let kinds = client.call("extract", json!({"text": "the kinds of otter"})).json();
    assert_eq!(kinds, json!(["Sea otter", "Giant otter"]));
    let request = &model.received()[0];
    assert_eq!((&*request.target, &*request.headers["x-api-key"]), ("/v1/messages", "test-key"));
    assert_eq!(body(request)["model"], "scripted");

    let failure =
        |client: &Client, text| client.call("extract", json!({"text": text})).error(Kind::Upstream);
    assert_has(&failure(&client, "a poem"), "gave no JSON");
    assert_has(&failure(&client, "an outage"), "down or busy");
    client.replace_pack(json!({}));
    assert_has(&failure(&client, "anything"), "`options.model`");
}
