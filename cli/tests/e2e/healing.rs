//! Report, repair, prove, swap.

use crate::support::*;

const WORDS: &str = "tools/text/src/words.rs";
const RIGHT: &str = r#"words.join("-")"#;
const WRONG: &str = r#"words.join("_")"#;

fn heals(
    model: Model,
    settings: impl Fn(&Model) -> Value,
    serve: fn(&Scratch) -> Server,
) -> Vec<Value> {
    let scratch = Scratch::new(&["text"]);
    scratch.write("NOTES.md", "committed\n");
    scratch.plant(WORDS, RIGHT, WRONG);
    scratch.write("NOTES.md", "edited\n");
    scratch.write("staged.txt", "staged\n");
    scratch.git(&["add", "staged.txt"]);
    scratch.configure(json!({"model": settings(&model)}));
    let (before, status) = (scratch.head(), scratch.git(&["status", "--porcelain"]));

    let server = serve(&scratch);
    let arguments = json!({"text": "Crème brûlée"});
    assert_eq!(server.call("slugify", arguments.clone()).ok(), "creme_brulee");
    let id = server.report(json!({"title": "Underscores", "tool": "slugify", "arguments": arguments, "expected": "creme-brulee"}));
    let settled = server.settle(&id);
    assert_eq!(
        (&settled["status"], &settled["retry"]),
        (&json!("resolved"), &json!(true)),
        "{settled}"
    );
    assert_eq!(server.call("slugify", arguments).ok(), "creme-brulee");
    assert_eq!(
        server.call("slugify", json!({"text": "never once reported"})).ok(),
        "never-once-reported"
    );

    let item = scratch.show(&id);
    let slug = format!("FB-001-{:.8}", item["uuid"].as_str().unwrap());
    assert_eq!(scratch.git(&["rev-parse", "HEAD~1"]), before);
    assert_eq!(scratch.git(&["rev-parse", &format!("fix/{slug}")]), scratch.head());
    assert_eq!(
        scratch.git(&["diff", "--name-only", "HEAD~1", "HEAD"]),
        format!("tools/text/cases/{slug}.jsonl\n{WORDS}")
    );
    assert_eq!(
        scratch.git(&["log", "-1", "--format=%(trailers:key=Feedback)"]),
        format!("Feedback: FB-001 {}", item["uuid"].as_str().unwrap())
    );
    assert_eq!(
        (scratch.git(&["status", "--porcelain"]), scratch.read("NOTES.md")),
        (status, "edited\n".into())
    );
    // The binary that was proved is the one that serves, and building again does not replace it.
    scratch.run(&["build"]).ok();
    assert_has(scratch.git(&["log", "-1"]), scratch.pack("text")["sha256"].as_str().unwrap());
    assert!((item["spent_usd"].as_f64().unwrap() - model.dollars()).abs() < 1e-4, "{item}");
    model.requests()
}

fn careful_model() -> Model {
    Model::calling(vec![
        ("search", json!({"pattern": "fn slugify"})),
        ("read_file", json!({"path": WORDS})),
        edit(WORDS, "Ok( words.join(\"_\") )", "Ok(words.join(\"-\"))"),
        ("call_tool", json!({})),
        ("run_tests", json!({})),
        submit("Join with hyphens."),
    ])
}

#[test]
fn a_wrong_answer_is_repaired_over_anthropic_messages() {
    let requests = heals(careful_model(), |model| model.settings("anthropic"), Scratch::serve);
    let conversation = requests.last().unwrap().to_string();
    for seen in ["words.rs:", r#"answers \"creme-brulee\""#, "tests pass"] {
        assert_has(&conversation, seen);
    }
}

#[test]
fn a_wrong_answer_is_repaired_over_chat_completions_and_http() {
    assert_eq!(
        heals(careful_model(), |model| model.settings("openai"), Scratch::serve_http).len(),
        6
    );
}

#[test]
fn a_model_without_tools_repairs_in_direct_mode_and_learns_from_the_compiler() {
    let model = Model::new(|turn| {
        if turn.body.get("tools").is_some() {
            return Say::Status(400, "scripted does not support tools");
        }
        let prompt = turn.body["messages"][1]["content"].as_str().unwrap();
        let code = prompt.split("```").nth(1).unwrap();
        Say::Text(format!(
            "```{}```",
            code.replace(
                WRONG,
                if prompt.contains("did not work") { RIGHT } else { "words.jion()" }
            )
        ))
    });
    let requests = heals(model, |model| model.settings("openai"), Scratch::serve);
    assert_has(requests[2].to_string(), "no method named `jion`");
    assert!(!requests[1].to_string().contains("count_words"), "only the tool's own code is shown");
}

#[test]
fn a_feature_waits_for_a_person_and_then_adds_a_tool() {
    let scratch = Scratch::new(&["sample"]);
    let model =
        Model::calling(vec![("new_pack", json!({"name": "hello"})), submit("Add a greeting.")]);
    scratch.configure(json!({"model": model.settings("anthropic")}));
    scratch.run(&["build"]).ok();
    let server = scratch.serve();
    let request = json!({"title": "Greet", "type": "feature", "tool": "hello_greet", "arguments": {"name": "you"}, "expected": "Hello, you!"});
    let id = server.report(request.clone());

    for status in ["approved", "in_progress", "needs_review", "resolved"] {
        assert_has(
            server
                .call("feedback", json!({"action": "update", "id": id, "status": status}))
                .error(),
            "toolmend approve",
        );
    }
    server.call("feedback", json!({"action": "approve", "id": id})).error();
    for status in ["rejected", "reopened"] {
        server.call("feedback", json!({"action": "update", "id": id, "status": status})).ok();
    }
    assert_eq!(server.report(json!({"type": "bug", "title": "Greet", "tool": "hello_greet", "arguments": {"name": "you"}})), id);
    // A later bug that the watcher has dealt with shows that it passed over the feature.
    let later = server
        .report(json!({"title": "Fine", "tool": "double", "arguments": {"n": 2}, "expected": "4"}));
    assert_has(server.settle(&later).to_string(), "not reproduced");
    assert_has(
        server.call("feedback", json!({"action": "wait", "id": id, "timeout": 0.1})).ok(),
        "toolmend approve",
    );
    assert!(model.requests().is_empty() && !server.lists("hello_greet"));

    scratch.run(&["approve", &id]).ok();
    assert_eq!(server.settle(&id)["status"], "resolved");
    server.receive(|message| message["method"] == "notifications/tools/list_changed").unwrap();
    assert!(server.lists("hello_greet"));
    assert_eq!(server.call("hello_greet", json!({"name": "all"})).ok(), "Hello, all!");
    assert_has(scratch.git(&["show", "HEAD:Cargo.lock"]), "pack-hello");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_separate_watcher_repairs_a_regression_on_top_of_a_commit_made_meanwhile() {
    let scratch = std::sync::Arc::new(built(&["probe"]));
    scratch.plant(PROBE, "\"one\"", "\"won\"");
    let user = scratch.clone();
    let model = Model::new(move |_| {
        user.write("NOTES.md", "meanwhile");
        user.commit("Work on");
        Say::Calls(vec![edit(PROBE, "\"won\"", "\"one\""), submit("Spell it as before.")])
    });
    scratch.configure(json!({"model": model.settings("openai")}));
    let server = Server::stdio(scratch.toolmend(&["serve", "--stdio", "--no-watch"]));
    let _watcher = Server::spawn(scratch.toolmend(&["watch"]));

    let id = server.report(json!({"title": "Misspelt", "tool": "version", "expected": "one"}));
    assert_eq!(server.settle(&id)["status"], "resolved");
    assert_eq!(server.call("version", json!({})).ok(), "one");
    assert_eq!(scratch.git(&["log", "-2", "--format=%s"]), "Fix FB-001: Misspelt\nWork on");
    let task = model.requests()[0]["messages"][1]["content"].clone();
    assert_has(task.as_str().unwrap(), "-    \"one\"");
}

#[test]
fn a_report_that_is_withdrawn_during_its_attempt_lands_nothing() {
    let scratch = built(&["probe"]);
    let server = std::sync::Arc::new(scratch.serve());
    let reporter = std::sync::Arc::downgrade(&server);
    let model = Model::new(move |_| {
        let withdrawal = json!({"action": "update", "id": "FB-001", "status": "rejected"});
        reporter.upgrade().unwrap().call("feedback", withdrawal).ok();
        Say::Calls(vec![edit(PROBE, "n * 2", "n * 3"), submit("Multiply by three.")])
    });
    scratch.configure(json!({"model": model.settings("openai")}));
    let (head, id) = (scratch.head(), server.report(triple_report(5)));
    eventually("the attempt ends", || scratch.outcomes(&id) == json!(["interrupted"]));
    assert_eq!((scratch.head(), scratch.show(&id)["status"].clone()), (head, json!("rejected")));
    assert_eq!(server.call("triple", json!({"n": 5})).ok(), "10");
}
