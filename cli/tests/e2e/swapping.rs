//! Releases, workers and several servers on one toolbox.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::support::*;

#[test]
fn fifty_swaps_under_sixteen_callers_fail_no_call() {
    let scratch = built(&["probe"]);
    let server = scratch.serve();
    let (done, calls) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|threads| {
        for _ in 0..16 {
            threads.spawn(|| {
                // Each call lasts a while, so that every swap finds some in flight.
                while !done.load(Ordering::Relaxed) {
                    assert_eq!(
                        server.call("attempt", json!({"action": "sleep", "target": "40"})).ok(),
                        "done"
                    );
                    calls.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        let swaps = threads.spawn(|| {
            let mut version = "one".to_owned();
            for swap in 0..50 {
                let next = format!("swap {swap}");
                scratch.replace(PROBE, &format!("{version:?}"), &format!("{next:?}"));
                eventually("the save is live", || server.call("version", json!({})).ok() == next);
                version = next;
            }
        });
        let swapped = swaps.join();
        done.store(true, Ordering::Relaxed);
        swapped.unwrap();
    });
    assert!(calls.into_inner() > 16 * 50);
    let workers = || {
        descendants(server.pid())
            .iter()
            .filter(|(_, line)| line.contains("releases/probe/"))
            .count()
    };
    eventually("only the last worker is left", || workers() == 1);
    let releases =
        || std::fs::read_dir(scratch.root.join(".toolmend/releases/probe")).unwrap().count();
    eventually("only ten releases and their state are left", || releases() == 11);
}

#[test]
fn a_save_that_does_not_compile_or_start_leaves_the_old_tool_serving() {
    let scratch = built(&["probe", "sample"]);
    let (server, sample) = (scratch.serve(), scratch.pack("sample"));
    let working = scratch.read(PROBE);
    for (broken, problem) in
        [("nonsense", "malformed"), ("start badly\n    fail\npure version", "does not serve MCP")]
    {
        scratch.write(PROBE, &working.replace("pure version", broken));
        eventually("status shows the problem", || {
            scratch.pack("probe")["problem"].to_string().contains(problem)
        });
        assert_eq!(server.call("version", json!({})).ok(), "one");
    }
    scratch.write(PROBE, &working.replace("one", "two"));
    eventually("a good save goes live", || server.call("version", json!({})).ok() == "two");
    assert_eq!(
        (scratch.pack("probe")["problem"].clone(), scratch.pack("sample")),
        (Value::Null, sample)
    );
}

#[test]
fn a_worker_that_dies_or_hangs_costs_its_calls_and_a_committed_defect_files_itself_once() {
    let scratch = built(&["probe", "sample"]);
    scratch.configure(json!({"call_timeout_seconds": 5}));
    let server = scratch.serve();
    assert_has(server.call("attempt", json!({"action": "abort"})).error(), "signal 6");
    assert_has(
        server.call("attempt", json!({"action": "sleep", "target": "600000"})).error(),
        "no answer in 5 s",
    );
    assert_eq!(server.call("version", json!({})).ok(), "one");
    server.call("attempt", json!({"action": "unmarked error"})).error();
    assert_eq!(server.call("metres", json!({"value": 1, "unit": "?"})).mark()["kind"], "bad_input");

    let crashes = [1, 2].map(|a| server.call("divide", json!({"a": a, "b": 0})));
    let call_id = crashes[1].mark()["call_id"].as_str().unwrap();
    assert!(crashes[1].text.ends_with(&format!("call_id \"{call_id}\".")), "{}", crashes[1].text);
    assert_eq!(server.report(json!({"title": "It crashes", "call_id": call_id})), "FB-003");

    scratch.write("tools/sample/notes.txt", "work in progress");
    server.call("first_word", json!({"text": ""})).error();
    let items = server.call("feedback", json!({"action": "list"})).json();
    assert_eq!((items.as_array().unwrap().len(), &items[0]["reports"]), (3, &json!(3)), "{items}");
}

#[test]
fn a_server_answers_before_its_packs_are_built_and_says_so() {
    let scratch = Scratch::new(&["probe"]);
    let workshop =
        toolmend_runtime::disk::FileLock::acquire_now(&scratch.root.join(".toolmend/build.lock"))
            .unwrap();
    let server = scratch.serve();
    assert_has(server.call("version", json!({})).error(), "still being built");
    drop(workshop);
    server.receive(|message| message["method"] == "notifications/tools/list_changed").unwrap();
    assert_eq!(server.call("version", json!({})).ok(), "one");
}

#[test]
fn four_servers_make_one_attempt_all_swap_and_one_takes_over_the_watch() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    scratch.configure(json!({"model": model.settings("anthropic")}));
    let mut servers: Vec<Server> = (0..4).map(|_| scratch.serve()).collect();
    let is_watcher = |server: &Server| server.log().contains("watching");
    for n in [5, 6] {
        for server in &servers {
            eventually("the fault is live", || server.call("triple", json!({"n": 1})).ok() == "2");
        }
        let ids: Vec<_> = servers.iter().map(|server| server.report(triple_report(n))).collect();
        for server in &servers {
            assert_eq!(server.settle(&ids[0])["status"], "resolved");
            assert_eq!(server.call("triple", json!({"n": 1})).ok(), "3");
        }
        assert!(ids.iter().all(|id| *id == ids[0]));
        assert_eq!(scratch.outcomes(&ids[0]), json!(["resolved"]));
        assert_eq!(servers.iter().filter(|server| is_watcher(server)).count(), 1);

        servers.remove(servers.iter().position(is_watcher).unwrap()).kill();
        scratch.git(&["revert", "--no-edit", "HEAD"]);
    }
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_new_pack_works_and_passes_its_test() {
    let scratch = built(&["sample"]);
    scratch.run(&["new", "Bad Name"]).fails(2, "cannot name a pack");
    scratch.run(&["new", "my-pack"]).ok();
    scratch.run(&["new", "my-pack"]).fails(2, "exists already");
    assert_eq!(scratch.call("my_pack_greet", json!({"name": "you"})).ok(), "Hello, you!");
    Ran::of(scratch.command("cargo").args(["tree", "--offline", "--locked"]), "").ok();
    // In the build folder's copy of the sources, the library is compiled already.
    let mut test = scratch.command("cargo");
    test.args("test --offline --profile pack -p pack-my-pack --target-dir ../target".split(' '));
    test.current_dir(scratch.root.join(".toolmend/build/src"));
    assert_has(Ran::of(&mut test, "").ok(), "1 passed");
}

#[test]
fn a_library_feature_that_a_pack_does_not_use_is_no_part_of_its_release() {
    let scratch = built(&["sums"]);
    let before = scratch.pack("sums")["release"].clone();
    append(&scratch, "library/src/python.rs", "// A change.\n");
    scratch.run(&["build"]).ok();
    assert_eq!(scratch.pack("sums")["release"], before);
}
