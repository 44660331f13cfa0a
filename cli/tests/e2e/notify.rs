//! `notify`.

use std::net::TcpListener;

use crate::support::*;

fn failures(scratch: &Scratch) -> String {
    scratch.run(&["status", "--json"]).json()["notify_failures"].to_string()
}

#[test]
fn each_event_reaches_each_receiver_once_whichever_process_caused_it() {
    let (scratch, model, hook) =
        (built(&["probe"]), triple_mender(), Listener::answering(Some(200)));
    scratch.report(&["--type", "feature", "From before anyone listened"]);
    let file = scratch.beside("events").join("all");
    scratch.write(".env", &format!("DB_PASS={SECRET}\nCHAT={}/hook", hook.url));
    let notify = json!({"url": "${CHAT}", "command": ["sh", "-c", "cat >> \"$0$DB_PASS\"", file]});
    scratch.configure(
        json!({"model": model.settings("openai"), "deploy": "review", "notify": notify}),
    );

    let wish = scratch.report(&["--type", "feature", HOSTILE]);
    hook.bodies(1);
    let servers = [scratch.serve(), scratch.serve()];
    let bug = servers[1].report(triple_report(5));
    servers[0].settle(&bug);
    servers[0].report(json!({"type": "feature", "title": HOSTILE}));
    scratch.run(&["approve", &bug]).ok();
    scratch.run(&["rollback", &bug]).ok();
    let foreign =
        servers[0].report(json!({"title": "Finds nothing", "tool": "find_tools", "arguments": {}}));

    let events = hook.bodies(5);
    let told = Vec::from_iter(events.iter().map(|it| json!([it["event"], it["id"], it["branch"]])));
    let branch = fix_branch(&scratch);
    let expected = json!([
        ["needs_approval", wish, null],
        ["needs_review", bug, branch],
        ["resolved", bug, branch],
        ["rolled_back", bug, null],
        ["stalled", foreign, null],
    ]);
    assert_eq!(json!(told), expected);
    assert_eq!(events[0]["title"], HARMLESS);
    assert_has(
        events[0]["text"].as_str().unwrap(),
        "`&lt;img src=x id=planted&gt;\\u{1b}[2J [secret]`",
    );
    let lines = || std::fs::read_to_string(&file).unwrap_or_default();
    eventually("the command has them too", || lines().lines().count() >= 5);
    assert_eq!(lines(), String::from_iter(events.iter().map(|event| format!("{event}\n"))));
    assert_eq!(failures(&scratch), "[]");
}

#[test]
fn a_receiver_that_hangs_holds_up_neither_a_command_nor_the_other_receiver() {
    let (scratch, hook) = (built(&["probe"]), Listener::answering(None));
    let file = scratch.beside("events").join("all");
    let command = json!(["sh", "-c", "cat >> \"$0\"", file]);
    scratch.configure(json!({"notify": {"url": hook.url, "command": command}}));
    for title in ["One", "Two", "Three"] {
        scratch.report(&["--type", "feature", title]);
    }
    eventually("the command has all", || {
        std::fs::read_to_string(&file).is_ok_and(|it| it.contains("Three"))
    });
    assert!(hook.bodies(1).len() < 3);
    eventually("status tells of it", || failures(&scratch).contains("timed out"));
    assert_has(scratch.run(&["status"]).ok(), "`notify.url` failed");
    assert!(!failures(&scratch).contains(&hook.url));
    scratch.configure(json!({}));
}

#[test]
fn a_failure_is_named_and_only_a_notice_that_never_left_is_sent_again() {
    let (scratch, refusing) = (built(&["probe"]), Listener::answering(Some(500)));
    let command = json!(["sh", "-c", "echo no display >&2; exit 3"]);
    scratch.configure(json!({"notify": {"url": refusing.url, "command": command}}));
    scratch.report(&["--type", "feature", "One"]);
    eventually("status tells of both", || {
        let failures = failures(&scratch);
        failures.contains("exited with status 3. no display")
            && failures.contains("it answered 500")
    });

    // Bound and not listening, so that it refuses connections and stays this test's own.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    scratch
        .configure(json!({"notify": {"url": format!("http://{}", socket.local_addr().unwrap())}}));
    scratch.report(&["--type", "feature", "Two"]);
    eventually("status tells of that", || failures(&scratch).contains("needs_approval of FB-002"));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let socket: TcpListener = runtime.block_on(async { socket.listen(8)?.into_std() }).unwrap();
    socket.set_nonblocking(false).unwrap();
    let back = Listener::on(socket, Some(204));
    eventually("it is delivered", || failures(&scratch) == "[]");
    assert_eq!((back.bodies(1).len(), &back.bodies(1)[0]["title"]), (1, &json!("Two")));
    assert_eq!(refusing.requests().len(), 1);
}

#[test]
fn a_delivery_that_is_killed_counts_as_failed() {
    let scratch = built(&["probe"]);
    let started = scratch.beside("signals").join("started");
    let command = json!(["sh", "-c", "touch \"$0\"; sleep 600", started]);
    scratch.configure(json!({"notify": {"command": command}}));
    let server = scratch.serve_without_watching();
    server.report(json!({"type": "feature", "title": "One"}));
    eventually("the command runs", || started.exists());
    let below = descendants(server.pid());
    below.iter().filter(|(_, line)| line.contains(" deliver ")).for_each(|(pid, _)| kill(*pid));
    eventually("status tells of it", || failures(&scratch).contains("FB-001"));
}
