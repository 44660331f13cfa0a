//! The fixer and `chat` against a strict stand-in for each provider.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn configure(scratch: &Scratch, provider: Provider, model: &Model) {
    scratch.write(".env", &format!("PROVIDER_KEY={KEY}\nOPENAI_API_KEY=dummy-usual-key\n"));
    scratch.configure(json!({"model": provider.settings(model.url.trim_end_matches("/v1"))}));
}

fn read_probe() -> (&'static str, Value) {
    ("read_file", json!({"path": PROBE}))
}

fn mend() -> Say {
    Say::Calls(vec![edit(PROBE, "n * 2", "n * 3"), submit("Multiply by three.")])
}

#[track_caller]
fn assert_billed_alike(scratch: &Scratch, model: &Model) {
    let spent = scratch.run(&["status", "--json"]).json()["spent_today_usd"].as_f64().unwrap();
    assert!((spent - model.dollars()).abs() < 0.001, "{spent}, and {} billed", model.dollars());
}

#[test]
fn a_repair_and_a_chat_pass_on_each_provider_whose_replies_fit_its_sdk() {
    let mut sent = Vec::new();
    for provider in Provider::ALL {
        let model = Model::of(provider, |turn| match (turn.body["stream"] == true, turn.step) {
            (false, 0) => Say::Calls(vec![read_probe(), read_probe()]),
            (false, 1) => Say::Text("It doubles.".into()),
            (false, 2) => Say::Calls(vec![read_probe()]),
            (false, _) => mend(),
            (true, 0 | 2) => {
                Say::Calls(vec![("triple", json!({"n": 2})), ("triple", json!({"n": 3}))])
            }
            (true, _) => Say::Text("Six, and nine é".into()),
        });
        let scratch = built(&["probe"]);
        configure(&scratch, provider, &model);
        scratch.run(&["fix", &report_triple(&scratch)]).ok();
        let chat = Ran::of(&mut scratch.toolmend(&["chat"]), "One\nTwo\n").ok();
        assert_eq!(chat.matches("Six, and nine é").count(), 2, "{provider:?}: {chat}");
        assert_billed_alike(&scratch, &model);

        // On loopback, only a first refusal can tell these two from any other server.
        let is_unknown = matches!(provider, Provider::OpenAi | Provider::Azure);
        assert_eq!(
            model.refusals().len(),
            if is_unknown { 2 } else { 0 },
            "{:?}",
            model.refusals()
        );
        let asks_for_cache = model.requests()[0].get("cache_control").is_some();
        assert_eq!(asks_for_cache, matches!(provider, Provider::Anthropic | Provider::OpenRouter));
        // Gemini's streams lack a field of the SDK that it tells its users to take.
        let fits = |reply: &Value| provider != Provider::Gemini || reply["events"].is_null();
        sent.extend(model.sent().into_iter().filter(fits));
    }
    let mut python = std::process::Command::new(installed("python/bin/python"));
    python.arg(peer("provider_types.py"));
    assert_eq!(Ran::of(&mut python, &json!(sent).to_string()).ok().trim(), "52");
}

#[test]
fn a_growing_conversation_can_use_most_of_a_cap_and_never_more() {
    for provider in [Provider::Anthropic, Provider::OpenAi, Provider::OpenRouter] {
        let model = Model::of(provider, |_| Say::AfterThinking(4000, vec![read_probe()]));
        let scratch = built(&["probe"]);
        configure(&scratch, provider, &model);
        let server = scratch.serve();
        assert_eq!(server.settle(&server.report(triple_report(5)))["status"], "stalled");
        assert!((0.8..=1.0).contains(&model.dollars()), "{provider:?}: {}", model.dollars());
        assert_billed_alike(&scratch, &model);
    }
}

#[test]
fn an_outage_or_a_lack_of_credit_holds_the_whole_queue_for_nothing_and_ends_by_itself() {
    let outages = [
        Say::Status(500, "oops"),
        Say::Status(502, "bad gateway"),
        Say::Raw("<html>502 Bad gateway</html>"),
        Say::Raw(r#"{"error": {"code": 502, "message": "provider returned error"}}"#),
        Say::Raw(r#"{"choices": [{"finish_reason": "error", "message": {"content": ""}}]}"#),
    ];
    for failures in [&outages[..], &[Say::Status(400, "Your credit balance is too low")]] {
        let (is_back, failures) = (Arc::new(AtomicBool::new(false)), failures.to_vec());
        let seen_back = is_back.clone();
        let model =
            Model::of(Provider::OpenRouter, move |turn| match seen_back.load(Ordering::Relaxed) {
                true => mend(),
                false => failures[turn.number % failures.len()].clone(),
            });
        let scratch = built(&["probe"]);
        configure(&scratch, Provider::OpenRouter, &model);
        let ids = [5, 6, 7].map(|n| scratch.serve_without_watching().report(triple_report(n)));
        let server = scratch.serve();
        eventually("the last item waits", || scratch.show(&ids[2])["reason"] != "");
        assert_eq!(scratch.outcomes(&ids[2]), json!([]));
        assert_billed_alike(&scratch, &model);

        is_back.store(true, Ordering::Relaxed);
        eventually("all are fixed", || ids.iter().all(|id| scratch.status_of(id) == "resolved"));
        assert_billed_alike(&scratch, &model);
        drop(server);
    }
}

#[test]
fn replies_that_are_lost_at_once_are_charged_once_for_a_whole_outage() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let _ = std::io::Read::read(&mut connection, &mut [0; 100]);
        }
    });
    let scratch = built(&["probe"]);
    let model = json!({"base_url": base_url, "name": "m", "input_usd_per_mtok": 2, "output_usd_per_mtok": 10});
    scratch.configure(json!({"model": model}));
    let (id, _server) = (report_triple(&scratch), scratch.serve());
    let spent_after = |attempts: usize| {
        eventually("it has asked again", || {
            scratch.outcomes(&id).as_array().unwrap().iter().filter(|it| it.is_string()).count()
                >= attempts
                && scratch.status_of(&id) == "open"
        });
        scratch.run(&["status", "--json"]).json()["spent_today_usd"].as_f64().unwrap()
    };
    let first = spent_after(1);
    assert!(first > 0.0);
    assert_eq!(spent_after(2), first);
}

#[test]
fn a_local_server_that_drops_the_task_stops_the_attempt_and_names_the_remedy() {
    let model = Model::new(|turn| match turn.step {
        0 => Say::Calls(vec![read_probe()]),
        _ => Say::Raw(
            r#"{"choices": [{"message": {"content": "Hello"}}], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}"#,
        ),
    });
    let scratch = built(&["probe"]);
    configure(&scratch, Provider::Ollama, &model);
    let id = report_triple(&scratch);
    scratch.run(&["fix", &id]).fails(1, "OLLAMA_CONTEXT_LENGTH");
    assert_eq!((model.requests().len(), scratch.status_of(&id)), (2, json!("open")));
}
