//! One pack's trouble is not another's, and one call's is not its neighbours'.

use crate::support::*;

fn items(server: &Server) -> Vec<Value> {
    server.call("feedback", json!({"action": "list"})).json().as_array().unwrap().clone()
}

/// A script's line that waits for, or reads, a file which a served pack can see and a replay too.
fn with_gate_file(scratch: &Scratch, action: &str) -> (std::path::PathBuf, String) {
    let folder = scratch.beside("signals");
    let file = folder.join("go");
    scratch.configure(json!({"packs": {"probe": {"read": [folder]}}}));
    std::fs::write(&file, "go").unwrap();
    (
        file.clone(),
        format!("start late\n    {action} {}\npure version\n    \"two\"", file.display()),
    )
}

#[test]
fn a_pack_that_is_slow_to_start_holds_up_no_other_packs_swap() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write("tools/quick/pack.script", "pure spare\n    1\n");
    let (file, slow) = with_gate_file(&scratch, "await");
    scratch.run(&["build"]).ok();
    let working = scratch.read(PROBE);
    // Built while it can start, and made live only once it cannot.
    scratch.replace(PROBE, "pure version\n    \"one\"", &slow);
    let slowed = scratch.read(PROBE);
    for script in [&slowed, &working] {
        scratch.write(PROBE, script);
        scratch.run(&["build"]).ok();
    }
    let server = scratch.serve_without_watching();
    assert_eq!(
        (server.call("version", json!({})).ok(), server.call("spare", json!({})).ok()),
        ("one".into(), "1".into())
    );
    std::fs::write(&file, "").unwrap();
    scratch.write(PROBE, &slowed);
    scratch.write("tools/quick/pack.script", "pure spare\n    2\n");
    scratch.run(&["build"]).ok();

    eventually("the quick pack swaps", || server.call("spare", json!({})).ok() == "2");
    assert_eq!(server.call("version", json!({})).ok(), "one");
    std::fs::write(&file, "go").unwrap();
    eventually("the slow pack swaps", || server.call("version", json!({})).ok() == "two");
    assert!(!server.log().contains("did not start"), "{}", server.log());
}

#[test]
fn a_release_that_failed_to_start_is_not_called_live_and_is_tried_again() {
    let scratch = built(&["probe"]);
    let (file, needy) = with_gate_file(&scratch, "read");
    let server = scratch.serve_without_watching();
    server.call("version", json!({})).ok();
    let id = scratch.report(&["--tool", "version", "--expected", "two"]);
    let mut fix = scratch.toolmend(&["fix", &id, "--patch", "-"]);
    fix.env("FAILPOINT", "GateDecided").env("FAILPOINT_SHELL", "rm ../signals/go");
    Ran::of(&mut fix, &scratch.diff(|s| s.replace(PROBE, "pure version\n    \"one\"", &needy)))
        .ok();
    assert_eq!(
        (server.settle(&id)["retry"].clone(), server.call("version", json!({})).ok()),
        (json!(false), "one".into())
    );

    std::fs::write(file, "go").unwrap();
    eventually("it is resolved", || server.settle(&id)["retry"] == true);
    assert_eq!(server.call("version", json!({})).ok(), "two");
}

#[test]
fn one_crash_among_parallel_calls_is_one_bug_and_the_others_are_told_to_retry() {
    let scratch = Scratch::new(&["probe"]);
    scratch.plant(PROBE, "n - 1\n", "n - 1\nwrites a\n    sleep 60000\npure b\n    sleep 60000\n");
    let server = scratch.serve_without_watching();
    server.call("version", json!({})).ok();
    for tool in ["a", "b"] {
        let params = json!({"name": tool, "arguments": {}});
        server.send(
            &json!({"jsonrpc": "2.0", "id": tool, "method": "tools/call", "params": params})
                .to_string(),
        );
    }
    // Calls go out in order, so once this is answered the other two are in the worker.
    server.call("version", json!({})).ok();
    assert_has(server.call("attempt", json!({"action": "abort"})).error(), "filed as FB-001");
    for tool in ["a", "b"] {
        let told = server.receive(|message| message["id"] == tool).unwrap().to_string();
        assert!(told.contains("Retry it") && !told.contains("bug in the tool"), "{told}");
    }
    assert_eq!(items(&server).len(), 1);
}

#[test]
fn a_hang_that_its_caller_cancels_is_ended_and_files_itself() {
    let scratch = Scratch::new(&["probe"]);
    scratch.plant(PROBE, "n * 2", "sleep 600000");
    scratch.configure(json!({"call_timeout_seconds": 4}));
    let server = scratch.serve_without_watching();
    server.call("version", json!({})).ok();
    let stuck = descendants(server.pid())
        .into_iter()
        .find(|(_, line)| line.contains("releases/probe/"))
        .unwrap()
        .0;
    let params = json!({"name": "triple", "arguments": {"n": 1}});
    server.send(
        &json!({"jsonrpc": "2.0", "id": "stuck", "method": "tools/call", "params": params})
            .to_string(),
    );
    server.call("version", json!({})).ok();
    server.notify("notifications/cancelled", json!({"requestId": "stuck"}));

    eventually("the hang is filed", || !items(&server).is_empty());
    eventually("its worker has ended", || !is_running(stuck));
    assert_eq!(server.call("version", json!({})).ok(), "one");
    assert_has(items(&server)[0]["title"].to_string(), "hang");
}

#[test]
fn an_idle_server_does_not_read_the_sources_again() {
    const BULK: usize = 900_000;
    let scratch = Scratch::new(&["probe"]);
    scratch.write("tools/probe/bulk.txt", &"x".repeat(BULK));
    scratch.commit("Add a large file");
    scratch.run(&["build"]).ok();
    let server = scratch.serve();
    let bytes_read = || {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", server.pid())).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    // Longer than the time between two looks for saves that went unnoticed.
    eventually("a look reads little", || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        let before = bytes_read();
        std::thread::sleep(std::time::Duration::from_secs(16));
        bytes_read() - before < BULK
    });
}

#[test]
fn nothing_that_a_tool_does_to_standard_input_and_output_reaches_the_session() {
    let (scratch, main) = (Scratch::new(&["sample"]), "tools/sample/src/main.rs");
    let meddling = r#"
        print!("{}", "{".repeat(5000));
        std::mem::forget(std::io::stdout().lock());
        let mut unblock = std::process::Command::new("dd");
        assert!(unblock.args(["iflag=nonblock", "oflag=nonblock", "count=0"]).status()?.success());
        Ok(text + &std::io::read_to_string(std::io::stdin())?)"#;
    scratch.replace(main, "Ok(text.to_ascii_uppercase())", meddling);
    scratch.run(&["build"]).ok();
    let server = scratch.serve_without_watching();
    assert_eq!(server.call("shout", json!({"text": "alone"})).ok(), "alone");
    for n in 0..20 {
        assert_eq!(server.call("next", json!({"n": n})).ok(), (n + 1).to_string());
    }
}
