//! Who may call over HTTP, and the limits on what they send.

use std::os::unix::process::CommandExt;

use crate::support::*;

fn opening() -> String {
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}});
    json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).to_string()
}

#[test]
fn a_foreign_host_origin_or_user_is_refused() {
    let scratch = Scratch::new(&[]);
    let server = scratch.serve_http();
    let status = |name, value: &str| server.post(&[(name, value)], &opening()).0;
    assert_eq!(status("Origin", &format!("http://localhost:{}", server.port())), 200);
    assert_eq!(status("Origin", "https://elsewhere.example"), 403);
    assert_eq!(status("Host", "elsewhere.example"), 403);
    assert_has(server.post(&[("Host", "proxy.example")], &opening()).2, "`allowed_hosts`");
    scratch.configure(
        json!({"allowed_hosts": ["proxy.example"], "allowed_origins": ["https://page.example"]}),
    );
    let allowed = [("Host", "proxy.example"), ("Origin", "https://page.example")];
    assert_eq!(scratch.serve_http().post(&allowed, &opening()).0, 200);

    // Only root can be someone else.
    if is_root() {
        let script = r#"exec 3<>/dev/tcp/127.0.0.1/$0 && printf 'POST /mcp HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3 && cat <&3"#;
        let mut other = scratch.command("/bin/bash");
        other
            .args(["-c", script, &server.port().to_string()])
            .current_dir("/")
            .uid(NOBODY)
            .gid(NOBODY);
        assert_has(Ran::of(&mut other, "").ok(), "Only the user who runs this server");
    }
}

#[test]
fn a_token_is_required_once_set_and_before_listening_elsewhere() {
    let scratch = Scratch::new(&[]);
    scratch.run(&["serve", "--host", "0.0.0.0", "--port", "0"]).fails(1, "Set TOOLMEND_TOKEN");
    scratch.write(".env", "TOOLMEND_TOKEN=right-token");
    let server = Server::spawn(scratch.toolmend(&["serve", "--port", "0"]));
    assert_eq!(server.post(&[], &opening()).0, 401);
    assert_eq!(server.post(&[("Authorization", "Bearer wrong-token")], &opening()).0, 401);
    assert_eq!(server.post(&[("Authorization", "Bearer right-token")], &opening()).0, 200);
}

fn peak_megabytes(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    status
        .split("VmHWM:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<u64>()
        .unwrap()
        / 1024
}

#[test]
fn oversized_and_deeply_nested_messages_are_refused_in_bounded_memory() {
    let scratch = built(&["probe"]);
    let call = |value: String| {
        format!(
            r#"{{"jsonrpc":"2.0","id":"big","method":"tools/call","params":{{"name":"echo","arguments":{{"list":{value}}}}}}}"#
        )
    };
    let huge = call(format!("\"{}\"", "x".repeat(200 << 20)));
    let deep = call("[".repeat(100_000) + &"]".repeat(100_000));
    let (stdio, http) = (scratch.serve(), scratch.serve_http());
    for (message, problem) in [(&huge, "16 MB"), (&deep, "128 levels")] {
        stdio.send(message);
        assert_has(stdio.receive(|reply| reply["id"] == "big").unwrap().to_string(), problem);
        let (status, ..) = http.post(&[("Mcp-Session-Id", http.session())], message);
        assert!(status == 0 || (400..500).contains(&status), "{status}");
    }
    for server in [stdio, http] {
        assert_eq!(server.call("version", json!({})).ok(), "one");
        assert!(peak_megabytes(&server) < 120, "{} MB", peak_megabytes(&server));
    }
}

#[test]
fn a_flood_of_reports_is_refused_while_reading_goes_on() {
    let scratch = Scratch::new(&[]);
    let server = scratch.serve();
    // Reports that are turned away count too, and need no write to disk.
    let refusals: Vec<_> =
        (0..601).map(|_| server.call("feedback", json!({"action": "create"})).error()).collect();
    assert_has(&refusals[599], "needs a `title`");
    assert_has(&refusals[600], "600 reports a minute");
    assert_eq!(server.call("feedback", json!({"action": "list"})).json(), json!([]));
}
