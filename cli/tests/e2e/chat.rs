//! `chat`, against a scripted model that streams.

use std::sync::{Mutex, mpsc};

use crate::support::*;

/// The prompt, and the cursor placed right after it.
const PROMPT: &str = "> \r\x1b[2C";

fn toolbox(packs: &[&str], model: &Model, provider: &str) -> Scratch {
    let scratch = Scratch::new(packs);
    scratch.configure(json!({"model": model.settings(provider)}));
    scratch
}

fn last_message(body: &Value) -> String {
    body["messages"].as_array().unwrap().last().unwrap().to_string()
}

fn spent_today(scratch: &Scratch) -> f64 {
    scratch.run(&["status", "--json"]).json()["spent_today_usd"].as_f64().unwrap()
}

/// Makes these calls in one reply to each question, and then says `Done`.
fn model_calling(calls: Vec<(&'static str, Value)>) -> Model {
    Model::new(move |turn| match turn.step % 2 {
        0 => Say::Calls(calls.clone()),
        _ => Say::Text("Done \x1b[2J é".into()),
    })
}

#[test]
fn a_question_is_answered_with_tools_and_paid_for_in_both_wire_formats() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write(".env", "SERVICE_TOKEN=open-sesame\n");
    let mut billed = 0.0;
    for provider in ["anthropic", "openai"] {
        let model = model_calling(vec![
            ("echo", json!({"text": "crème"})),
            ("ehco", json!({})),
            ("echo", json!("{not json")),
            ("feedback", json!({"action": "list"})),
        ]);
        scratch.configure(json!({"model": model.settings(provider)}));
        let ran = scratch.run(&["chat", "-p", "Try open-sesame"]);
        assert_has(&ran.stderr, "-> echo({\"text\":\"crème\"})\n<- {\"text\":\"crème\"}\n");
        assert_has(&ran.stderr, "-> echo(…)\n<- the ");
        assert_has(&ran.stderr, "of $1.00 spent");
        assert!(!ran.stderr.contains("Declined"), "{}", ran.stderr);
        assert_eq!(ran.ok(), r"Done \u{1b}[2J é");

        let told = model.requests()[1].to_string();
        for part in ["Try [secret]", "Did you mean `echo`?"] {
            assert_has(&told, part);
        }
        billed += model.dollars();
        assert!((spent_today(&scratch) - billed).abs() < 1e-4);
    }
}

#[test]
fn without_a_terminal_a_tool_that_writes_needs_yes() {
    let scratch = Scratch::new(&["probe"]);
    let folder = scratch.beside("out");
    let write = json!({"action": "write", "target": folder.join("note")});
    let model = model_calling(vec![
        ("attempt", write.clone()),
        ("call_tool", json!({"name": "attempt", "arguments": write})),
    ]);
    let grants = json!({"probe": {"write": [folder]}});
    scratch.configure(json!({"model": model.settings("openai"), "packs": grants}));

    let piped = Ran::of(&mut scratch.toolmend(&["chat"]), "Write it\ny\n");
    assert_has(&piped.stderr, "--yes allows");
    piped.ok();
    assert!(!folder.join("note").exists());
    scratch.run(&["chat", "--yes", "-p", "Write it"]).ok();
    assert!(folder.join("note").exists());
}

#[test]
fn at_a_terminal_it_asks_first_and_remembers_questions() {
    let model = model_calling(vec![("attempt", json!({"action": "sleep", "target": "1"}))]);
    let scratch = toolbox(&["probe"], &model, "anthropic");
    let mut terminal = Terminal::run(scratch.toolmend(&["chat"]));
    terminal.answer(PROMPT, "Take a nap");
    terminal.answer("Run it?", "n");
    assert_has(terminal.read_until("spent"), "Declined");
    terminal.answer(PROMPT, "Please");
    terminal.answer("Run it?", "a");
    assert_has(terminal.read_until("spent"), "<- done");
    terminal.answer(PROMPT, "Take another");
    assert_has(terminal.read_until("spent"), "<- done");
    terminal.answer(PROMPT, "/quit");
    assert_eq!(terminal.exit_code(), Some(0));

    let mut terminal = Terminal::run(scratch.toolmend(&["chat"]));
    terminal.answer(PROMPT, "\x1b[A, later");
    terminal.read_until("Run it?");
    assert_has(last_message(model.requests().last().unwrap()), "Take another, later");
}

#[test]
fn after_an_interrupt_the_conversation_goes_on() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let model = Model::new(move |turn| match turn.number {
        0 => Say::Calls(vec![("find_tools", json!({}))]),
        1 => Say::Text(format!("Too late: {:?}", released.lock().unwrap().recv())),
        _ => Say::Text("Still here".into()),
    });
    let scratch = toolbox(&[], &model, "anthropic");
    let mut terminal = Terminal::run(scratch.toolmend(&["chat"]));
    terminal.answer(PROMPT, "Think hard");
    eventually("the model is thinking", || model.requests().len() == 2);
    terminal.press("\x03");
    terminal.read_until("Stopped");
    drop(release);

    terminal.answer(PROMPT, "Never mind");
    terminal.read_until("Still here");
    terminal.read_until(PROMPT);
    terminal.press("\x04");
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(spent_today(&scratch) > model.dollars(), "the lost request costs its worst case");
}

#[test]
fn a_model_that_never_stops_is_held_to_the_chats_cap_and_the_days() {
    let model = Model::new(|_| Say::Exhaustively(vec![("find_tools", json!({}))]));
    let scratch = toolbox(&[], &model, "openai");
    scratch.run(&["chat", "-p", "Go", "--budget", "0.30"]).fails(1, "higher --budget");
    assert!((0.2..=0.3).contains(&model.dollars()), "{}", model.dollars());

    scratch.configure(json!({"model": model.settings("openai"), "budget": {"daily_usd": 0.5}}));
    scratch.run(&["chat", "-p", "Go"]).fails(1, "budget.daily_usd");
    assert!((0.4..=0.5).contains(&model.dollars()), "{}", model.dollars());
}

#[test]
fn a_failed_request_is_tried_again_or_explained_and_spoils_no_later_question() {
    let start = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Half"}});
    let model = Model::new(move |turn| match turn.number {
        0 => Say::Status(529, "overloaded"),
        1 => Say::Status(401, "bad key"),
        2 => Say::Events(vec![start.clone()]),
        3 => Say::Events(vec![json!({"type": "error", "error": {"message": "mid-stream"}})]),
        _ => Say::Raw(r#"{"content": [{"type": "text", "text": "In one piece"}]}"#),
    });
    let scratch = toolbox(&[], &model, "anthropic");
    let ran = Ran::of(&mut scratch.toolmend(&["chat"]), "One\nTwo\nThree\n");
    for part in ["overloaded", "`model.api_key_env`", "ended early", "mid-stream"] {
        assert_has(&ran.stderr, part);
    }
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(1), "Half\nIn one piece\n"));
    assert_eq!(model.requests()[4]["messages"], json!([{"role": "user", "content": "Three"}]));
}

#[test]
fn a_fault_that_the_chat_reports_is_repaired_while_it_waits() {
    let call = ("triple", json!({"n": 2}));
    let report = json!({"action": "create", "title": "Doubles", "tool": "triple", "arguments": {"n": 2}, "expected": "6"});
    let model = Model::new(move |turn| {
        let (is_chat, last) = (turn.body["stream"] == true, last_message(turn.body));
        Say::Calls(match turn.step {
            _ if !is_chat => {
                vec![edit(PROBE, "n * 2", "n * 3"), submit("Multiply by 3.")]
            }
            0 => vec![call.clone(), ("feedback", report.clone())],
            _ if last.contains("The fix is live") => vec![call.clone()],
            _ if last.contains("FB-001") => {
                vec![("feedback", json!({"action": "wait", "id": "FB-001"}))]
            }
            _ => return Say::Text(last),
        })
    });
    let ran = toolbox(&["probe"], &model, "openai").run(&["chat", "-p", "Triple 2"]);
    assert_has(&ran.stderr, "<- 4\n");
    assert_has(ran.ok(), r#""content":"6""#);
}

#[test]
fn without_a_usable_model_it_says_what_to_set() {
    let scratch = Scratch::new(&[]);
    scratch.run(&["chat", "-p", "Hello"]).fails(1, "ANTHROPIC_API_KEY");
    scratch.configure(json!({"model": {"provider": "command", "command": ["true"]}}));
    scratch.run(&["chat", "-p", "Hello"]).fails(1, "toolmend connect");
}
