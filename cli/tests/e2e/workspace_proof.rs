//! A fix is proved on its reporter's own call, beside their own files.

use std::fs;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::*;

const AS_NUMBERS: [&str; 2] = ["row: row[1])", "row: float(row[1]))"];

/// Right on whole numbers, and not on 4.5.
const AS_PADDED_TEXT: [&str; 2] = ["row: row[1])", "row: row[1].rjust(3, '0'))"];
const OWN_CASE: Option<[&str; 3]> = Some(["largest", "a,9\nb,10\n", "b"]);

fn reading() -> Value {
    json!({"read": ["{workspace}"]})
}

#[test]
fn a_failing_call_is_reported_by_its_id_and_binds_the_fix() {
    let ledger = Ledger::new(reading());
    let (agent, start) = (ledger.serve(), ledger.scratch.head());
    let failure = agent.call("total", json!({"path": "sales.csv"})).error();
    let call_id = failure.split('"').nth_back(1).unwrap();
    let id = agent.report(json!({"title": "total fails on my sales", "call_id": call_id}));

    let blank_lines = ["splitlines()]", "splitlines() if line]"];
    let refused = ledger.fix(&id, blank_lines, Some(["total", "a,1\n\n", "1"]));
    refused.fails(1, "still wrong in its reporter's workspace");
    let other_error = ["int(row[1])", "int(row[1].replace('.', ' point '))"];
    ledger.fix(&id, other_error, None).fails(1, "now gives an error");
    ledger.fix(&id, ["int(row[1])", "float(row[1])"], None).ok();

    assert_eq!(ledger.receipt(&id)["proof"], "reported_call");
    assert!(!agent.settle(&id)["message"].to_string().contains("unconfirmed"));
    assert_eq!(agent.call("total", json!({"path": "sales.csv"})).ok(), "133.5");
    assert!(!ledger.history().contains("sales.csv"));
    let review = ledger.scratch.run(&["review", &format!("{start}..HEAD"), "--json"]).json();
    assert_has(review["commits"][0]["reasons"].to_string(), "proved in its reporter's workspace");
}

#[test]
fn the_model_sees_the_real_wrong_answer_and_only_whether_its_drafts_pass() {
    let ledger = Ledger::new(json!({}));
    let own_case = json!({"tool": "largest", "arguments": {"path": "a"}, "files": {"a": "a,9\nb,10\n"}, "expected": "b"});
    let peek = json!({"tool": "total", "arguments": {"path": ledger.workspace.join("sales.csv")}});
    let model = Model::calling(vec![
        ("call_tool", peek),
        (
            "write_file",
            json!({"path": "tools/demo/cases/world/own.jsonl", "content": own_case.to_string()}),
        ),
        edit(LEDGER, AS_PADDED_TEXT[0], AS_PADDED_TEXT[1]),
        ("call_tool", json!({})),
        submit("Pad the amounts."),
        edit(LEDGER, AS_PADDED_TEXT[1], AS_NUMBERS[1]),
        ("call_tool", json!({})),
        submit("Zebulon came first, since amounts were compared as text."),
    ]);
    // By its real path, which the gate's sandbox would open too.
    let pack = json!({"read": [ledger.workspace]});
    ledger
        .scratch
        .configure(json!({"model": model.settings("anthropic"), "packs": {"demo": pack}}));
    let id = ledger.report_largest();
    ledger.scratch.run(&["fix", &id]).ok();

    assert_eq!(ledger.scratch.outcomes(&id), json!(["refused", "resolved"]));
    assert_eq!(ledger.receipt(&id)["proof"], "reported_call");
    let requests = model.requests();
    assert_has(requests[0].to_string(), r#"now it answers \"Zebulon\""#);
    let all = requests.last().unwrap().to_string();
    for part in
        ["still fails in its reporter's", "The gate refused", "now passes in its reporter's"]
    {
        assert_has(&all, part);
    }
    assert!(!all.contains("Quillfeather") && !all.contains("'4.5'"), "{all}");
    let kept = ledger.history() + &ledger.receipt(&id).to_string();
    assert!(
        ["Zebulon", "Marisol", "Quillfeather"].iter().all(|name| !kept.contains(name)),
        "{kept}"
    );
}

#[test]
fn a_tool_that_writes_is_proved_in_a_copy_whatever_its_hints_say() {
    let ledger = Ledger::new(json!({"write": ["{workspace}"]}));
    let (agent, call) = (ledger.serve(), json!({"path": ledger.workspace.join("sales.csv")}));
    assert_eq!(agent.call("number", call.clone()).ok(), "2");
    let after = json!({"shell": "tail -n 1 numbers.log", "expected": "numbered"});
    let id =
        agent.report(json!({"tool": "number", "arguments": call, "expected": "3", "after": after}));
    let before = ledger.files();

    let vandal = "open(ROOT / path, 'w').close() or 2";
    let own_case = Some(["number", "a\nb\n", "2"]);
    ledger.fix(&id, ["len(rows(path)) - 1", vandal], own_case).fails(1, "still wrong");
    ledger.fix(&id, ["len(rows(path)) - 1", "len(rows(path))"], own_case).ok();
    assert_eq!(ledger.receipt(&id)["proof"], "reported_call");
    let without_code = |mut files: [toolmend_core::tree::Tree; 2]| {
        files[1].files.retain(|path, _| !path.starts_with("demo/app/"));
        files
    };
    assert_eq!(without_code(ledger.files()), without_code(before));
}

#[test]
fn an_unconfined_pack_is_proved_in_a_copy_too() {
    let ledger = Ledger::new(json!({"sandbox": "off"}));
    let call = json!({"path": ledger.workspace.join("sales.csv")});
    let id = ledger.serve().report(json!({"tool": "number", "arguments": call, "expected": "3"}));
    let before = ledger.files()[0].clone();
    ledger
        .fix(&id, ["len(rows(path)) - 1", "open(ROOT / path, 'w').close()"], None)
        .fails(1, "still wrong");
    ledger.fix(&id, ["(path)) - 1", "(path))"], None).ok();
    assert_eq!(ledger.files()[0], before);
}

#[test]
fn a_patch_that_copies_the_users_data_or_turns_an_answer_into_an_error_is_held() {
    let ledger = Ledger::new(reading());
    let id = ledger.report_largest();
    let copied = Some(["largest", "Zebulon,9\nb,10\n", "b"]);
    ledger.fix(&id, AS_NUMBERS, copied).fails(1, "gains text from an answer");
    ledger.scratch.run(&["export", &id]).fails(1, "may hold its reporter's data");

    fs::copy(ledger.workspace.join("sales.csv"), ledger.workspace.join("b.csv")).unwrap();
    let agent = ledger.serve();
    let vague =
        agent.report(json!({"title": "Off", "tool": "largest", "arguments": {"path": "b.csv"}}));
    let as_error = ["row: row[1])", "row: int(row[1]))"];
    ledger.fix(&vague, as_error, OWN_CASE).fails(1, "now gives an error");
    ledger.fix(&vague, AS_NUMBERS, None).fails(1, "a new case that calls `largest`");
    ledger.fix(&vague, AS_NUMBERS, OWN_CASE).ok();
    assert_eq!(ledger.receipt(&vague)["proof"], "own_case");
    assert_has(agent.settle(&vague)["message"].to_string(), "your call is unconfirmed");
}

#[test]
fn a_call_that_cannot_be_run_holds_the_fix_and_says_why() {
    let ledger = Ledger::new(json!({"write": ["{workspace}"], "confirm": false}));
    let (scratch, id) = (&ledger.scratch, ledger.report_largest());
    ledger.fix(&id, AS_NUMBERS, OWN_CASE).fails(1, "`packs.demo.confirm` is false");
    scratch.configure(json!({"packs": {"demo": {"write": ["{workspace}"]}}}));

    let large = fs::File::create(ledger.workspace.join("large")).unwrap();
    large.set_len(600_000_000).unwrap();
    let counting = ledger
        .serve()
        .report(json!({"tool": "number", "arguments": {"path": "sales.csv"}, "expected": "3"}));
    let (count_all, own_case) = (["(path)) - 1", "(path))"], Some(["number", "a\n", "1"]));
    ledger.fix(&counting, count_all, own_case).fails(1, "too large to copy");
    large.set_len(0).unwrap();

    let is_done = AtomicBool::new(false);
    let changing = std::thread::scope(|scope| {
        scope.spawn(|| {
            let (next, mut rows) = (scratch.beside("next").join("a"), "a,1\n".repeat(5));
            while !is_done.load(Ordering::Relaxed) {
                rows += "a,1\n";
                fs::write(&next, &rows)
                    .and_then(|()| fs::rename(&next, ledger.workspace.join("sales.csv")))
                    .unwrap();
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        let ran = ledger.fix(&counting, count_all, own_case);
        is_done.store(true, Ordering::Relaxed);
        ran
    });
    changing.fails(1, "kept changing");

    fs::remove_dir_all(&ledger.workspace).unwrap();
    ledger.fix(&id, AS_NUMBERS, OWN_CASE).fails(1, "workspace is gone");
    scratch.run(&["approve", &id]).ok();
    assert_has(scratch.wait(&id)["message"].to_string(), "your call is unconfirmed");
}

/// Answers 400 to everything, and keeps the bodies.
fn refusing_service() -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, bodies) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let (port, kept) = (listener.local_addr().unwrap().port(), bodies.clone());
    let refuse = move |body: String| {
        kept.lock().unwrap().push(body);
        std::future::ready(axum::http::StatusCode::BAD_REQUEST)
    };
    listener.set_nonblocking(true).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let serve = async move {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        axum::serve(listener, axum::Router::new().fallback(refuse)).await
    };
    std::thread::spawn(move || runtime.block_on(serve));
    (port, bodies)
}

#[test]
fn a_candidate_gets_the_network_and_keys_only_when_nothing_else_holds_it() {
    let ((port, asked), mut pack) =
        (refusing_service(), json!({"network": true, "env": ["RATE_KEY"]}));
    let ledger = Ledger::new(pack.clone());
    let (scratch, mend) = (&ledger.scratch, ["refusal.code + 1", "refusal.code"]);
    scratch.write(".env", "RATE_KEY=dummy-key\n");
    let id = ledger
        .serve()
        .report(json!({"tool": "rate", "arguments": {"port": port}, "expected": "400"}));
    ledger.fix(&id, mend, None).fails(1, "Setting `packs.demo.confirm` to \"network\"");
    assert!(asked.lock().unwrap().is_empty());

    (pack["confirm"], pack["deploy"]) = (json!("network"), json!("review"));
    scratch.configure(json!({"packs": {"demo": pack}}));
    ledger.fix(&id, mend, None).fails(1, "`deploy` is");
    // Only the live release has asked.
    assert_eq!(*asked.lock().unwrap(), ["dummy-key"; 2]);
    scratch.run(&["approve", &id]).ok();
    assert_eq!(ledger.receipt(&id)["proof"], "reported_call");
}

#[test]
fn a_node_pack_is_proved_on_what_it_has_stored() {
    let scratch =
        Scratch::with_node_packages(include_str!("fixtures/plain/index.js.in"), json!({}));
    scratch.plant(
        "tools/demo/index.js",
        "fs.readFileSync(notes))",
        "fs.readFileSync(notes).slice(1))",
    );
    let note = |text| json!({"action": "note", "target": text});
    scratch.call("act", note("first ")).ok();
    let id = scratch.report(&[
        "Cut",
        "--tool",
        "act",
        "--arguments",
        &note("next").to_string(),
        "--expected",
        "first next",
    ]);
    scratch.fix(&id, &scratch.diff(|it| it.replace("tools/demo/index.js", ".slice(1)", ""))).ok();
    assert_eq!(scratch.show(&id)["attempts"][0]["receipt"]["proof"], "reported_call");
    assert_eq!(scratch.call("act", note("last")).ok(), "first last");
}

#[test]
fn a_rust_feature_must_ask_for_the_workspace_and_is_tried_there_once_approved() {
    let (scratch, size) = (
        built(&["sample"]),
        "
/// Counts a file's bytes.
#[tool(reads)]
fn size(path: String) -> Result<String> {
    let read = std::fs::read(library::context::workspace().join(path));
    Ok(read.map_err(|error| Failure::upstream(error.to_string()))?.len().to_string())
}

fn pack() -> Pack {
    library::pack![size, ",
    );
    let own_case =
        json!({"tool": "size", "arguments": {"path": "a"}, "files": {"a": "ab"}, "expected": "2"});
    let asking = |read: &[&str]| {
        ("submit", json!({"approach": "Add it.", "grants": {"sample": {"read": read}}}))
    };
    let model = Model::calling(vec![
        edit(SAMPLE, "fn pack() -> Pack {\n    library::pack![", size),
        (
            "write_file",
            json!({"path": "tools/sample/cases/world/size.jsonl", "content": own_case.to_string()}),
        ),
        asking(&["."]),
        asking(&["/usr/share"]),
        asking(&["{workspace}"]),
    ]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let workspace = scratch.beside("project");
    fs::write(workspace.join("notes"), "seven\n\n").unwrap();
    let there = ["--workspace", workspace.to_str().unwrap()];
    let call = ["--tool", "size", "--arguments", r#"{"path": "notes"}"#, "--expected", "7"];
    let id = scratch.report(&[&["Add size", "--type", "feature"], &call[..], &there].concat());
    scratch.run(&["approve", &id]).ok();
    scratch.run(&["fix", &id]).fails(1, "asks for grants");

    let asked = model.requests().pop().unwrap().to_string();
    for part in [
        "is the agent's project, where",
        "would start at the toolbox",
        "under the sample pack's grants",
    ] {
        assert_has(&asked, part);
    }
    scratch.run(&["approve", &id]).ok();
    assert_eq!(scratch.outcomes(&id), json!(["refused", "refused", "held", "resolved"]));
    assert_eq!(scratch.show(&id)["attempts"][3]["receipt"]["proof"], "reported_call");
    assert_eq!(scratch.run(&[&["call", "size", call[3]], &there[..]].concat()).ok(), "7");
}
