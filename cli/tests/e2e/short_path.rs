//! A call gets the same reply on the short path as through rmcp's sessions.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use fastrand::Rng;

use crate::support::*;

const LINES: usize = 400;

const IDS: &[&str] = &[
    "0",
    "-7",
    "9223372036854775807",
    "9223372036854775808",
    "1.0",
    "1e3",
    "\"\"",
    "\"12\"",
    r#""é\u00e9\ud83d\ude00\n\"""#,
    r#""\ud800""#,
    "null",
    "true",
    "[1]",
];
const NAMES: &[&str] = &[r#""mirr\u006fr""#, r#""triple""#, r#""mirorr""#, r#""""#, "5", "null"];
const ARGUMENTS: &[&str] = &[
    r#"{"n": "4"}"#,
    r#"{"a": 1, "a": 2}"#,
    r#"{"text": "\u0000\t\\\/\u2028\ud83d\ude00 é"}"#,
    r#"{"text": "\udc00"}"#,
    r#"{"x": [1.0, -0.0, 1e300, 0.1, 18446744073709551615, 18446744073709551616]}"#,
    r#"{"x": 1e999}"#,
    r#"{"$serde_json::private::RawValue": "1"}"#,
    "null",
    "[]",
    r#""{}""#,
];
const REPLIES: &[&str] = &[
    r#""result": {"content": []}"#,
    r#""result": {"content": [{"type": "text", "text": "\ud83d\ude00\u0001"}], "isError": true}"#,
    r#""result": {"content": [{"type": "text", "text": ""}], "structuredContent": [1, 2.50]}"#,
    r#""result": {"structuredContent": {"b": 1, "a": null}, "_meta": {"own": true}, "more": 1}"#,
    r#""result": {"content": [{"type": "resource_link", "uri": "a:b", "name": "n"}]}"#,
    r#""result": {"content": [{"type": "unheard-of"}]}"#,
    r#""result": {}"#,
    r#""error": {"code": -32602, "message": "No.", "data": [1]}"#,
];
const METAS: &[&str] = &[
    "{}",
    "null",
    "[]",
    r#"{"progressToken": "p"}"#,
    r#"{"progressToken": {}}"#,
    r#"{"io.modelcontextprotocol/protocolVersion": "2026-07-28"}"#,
    r#"{"io.modelcontextprotocol/protocolVersion": 5}"#,
];
const VERSIONS: &[&str] = &["2026-07-28", "2026-07-28", "2025-06-18", "1999-01-01"];
const OTHER_FIELDS: &[&str] =
    &[r#""id": 5"#, r#""result": {}"#, r#""more": 1"#, r#""name": "triple""#, r#""task": {}"#];

fn described(version: &str) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": hello()["clientInfo"],
    })
}

/// A call of which any part may be odd, and now and then a damaged one.
fn random_line(rng: &mut Rng, number: usize, usual_meta: &Value) -> Vec<u8> {
    let or_odd = |rng: &mut Rng, usual: String, odd: &[&str]| match rng.u8(..6) {
        0 => odd[rng.usize(..odd.len())].to_owned(),
        _ => usual,
    };
    let object = |rng: &mut Rng, mut fields: Vec<String>| {
        fields.extend(rng.choice(OTHER_FIELDS).filter(|_| rng.u8(..12) == 0).map(|&it| it.into()));
        rng.shuffle(&mut fields);
        fields.truncate(fields.len() - usize::from(rng.u8(..20) == 0));
        format!("{{{}}}", fields.join(", "))
    };
    let depth = rng.usize(120..130);
    let arguments = match rng.u8(..30) {
        0 => json!({"text": "é\"\n".repeat(rng.usize(..40_000))}).to_string(),
        1 => format!(r#"{{"deep": {}{}}}"#, "[".repeat(depth), "]".repeat(depth)),
        2..12 => json!({"reply": rng.choice(REPLIES)}).to_string(),
        _ => or_odd(rng, json!({"n": number}).to_string(), ARGUMENTS),
    };
    let meta = match rng.u8(..6) {
        0 => described(rng.choice(VERSIONS).unwrap()).to_string(),
        _ => or_odd(rng, usual_meta.to_string(), METAS),
    };
    let params = vec![
        format!(r#""name": {}"#, or_odd(rng, r#""mirror""#.into(), NAMES)),
        format!(r#""arguments": {arguments}"#),
        format!(r#""_meta": {meta}"#),
    ];
    let params = object(rng, params);
    let message = vec![
        format!(r#""jsonrpc": {}"#, or_odd(rng, r#""2.0""#.into(), &[r#""\u0032.0""#, "2.0"])),
        format!(r#""id": {}"#, or_odd(rng, (100 + number).to_string(), IDS)),
        format!(r#""method": {}"#, or_odd(rng, r#""tools/call""#.into(), &[r#""tools\/call""#])),
        format!(r#""params": {}"#, or_odd(rng, params, &[r#"["mirror", {}]"#, "null"])),
    ];
    let mut line = object(rng, message).into_bytes();
    let at = rng.usize(1..line.len());
    match rng.u8(..40) {
        0 => line.truncate(at),
        1 => line[at] = 0xff,
        2 => line.extend(b" {}"),
        3 => line.push(b'\r'),
        _ => {}
    }
    line
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// On the sockets that a host written for Node gives.
    Short,
    /// An indented line is left to rmcp, and so is a server with the newest protocol.
    Rmcp,
}

/// All that toolmend wrote, in sorted lines, and how many calls went through its rmcp session.
fn converse(route: Route, opening: &[Value], lines: &[Vec<u8>]) -> (Vec<String>, usize) {
    let scratch = built(&["probe"]);
    let habit = if route == Route::Rmcp { "modern" } else { "usual" };
    let mirror =
        json!({"command": installed("python/bin/python"), "args": [peer("mirror.py"), habit]});
    scratch.configure(
        json!({"mcpServers": {"m": mirror}, "journal": false, "output_limit_bytes": 1 << 20}),
    );
    let log = scratch.beside("logs").with_extension("txt");
    let mut serve = scratch.toolmend(&["serve", "--stdio", "--no-watch"]);
    serve.env("TOOLMEND_LOG", "trace").stderr(std::fs::File::create(&log).unwrap());
    let ((to_server, its_input), (from_server, its_output)) =
        (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
    let shared = its_input.try_clone().unwrap();
    match route {
        Route::Short => serve.stdin(OwnedFd::from(its_input)).stdout(OwnedFd::from(its_output)),
        Route::Rmcp => serve.stdin(Stdio::piped()).stdout(Stdio::piped()),
    };
    let mut server = serve.spawn().unwrap();
    drop(serve);
    let (mut input, output): (Box<dyn Write>, Box<dyn Read>) = match route {
        Route::Short => (Box::new(&to_server), Box::new(from_server)),
        Route::Rmcp => {
            (Box::new(server.stdin.take().unwrap()), Box::new(server.stdout.take().unwrap()))
        }
    };
    let (mut output, mut written) = (BufReader::new(output).lines(), Vec::new());

    let indent = if route == Route::Rmcp { " " } else { "" };
    let params = json!({"name": "mirror", "_meta": described("2026-07-28")});
    let pause = json!({"jsonrpc": "2.0", "id": "pause", "method": "tools/call", "params": params});
    opening.iter().for_each(|message| writeln!(input, "{message}").unwrap());
    // Some lines get no reply, so each is followed by a call that does.
    for line in lines {
        input.write_all(&[indent.as_bytes(), line, b"\n"].concat()).unwrap();
        writeln!(input, "{indent}{pause}").unwrap();
        let replies = output.by_ref().map(Result::unwrap);
        written.extend(replies.take_while(|reply| !reply.contains(r#""id":"pause""#)));
    }
    drop(input);
    to_server.shutdown(Shutdown::Write).unwrap();
    written.extend(output.map(Result::unwrap));
    assert!(server.wait().unwrap().success());
    // SAFETY: `F_GETFL` takes no pointers.
    assert_eq!(unsafe { libc::fcntl(shared.as_raw_fd(), libc::F_GETFL) } & libc::O_NONBLOCK, 0);
    written.retain(|line| !line.contains("list_changed"));
    written.sort();
    (written, std::fs::read_to_string(log).unwrap().matches("rmcp's session").count())
}

fn check(seed: u64, opening: &[Value], usual_meta: &Value) {
    let mut rng = Rng::with_seed(seed);
    let lines = Vec::from_iter((0..LINES).map(|number| random_line(&mut rng, number, usual_meta)));
    let (short, detours) = converse(Route::Short, opening, &lines);
    let (long, calls) = converse(Route::Rmcp, opening, &lines);
    for (short, long) in short.iter().zip(&long) {
        assert!(short == long, "with seed {seed}:\n{short:.600}\n{long:.600}");
    }
    assert_eq!(short.len(), long.len());
    let results = short.iter().filter(|line| line.contains(r#""result":"#)).count();
    assert!(results > LINES / 4 && short.len() - results > LINES / 10, "{results} results");
    assert!(calls > LINES + LINES / 4 && detours < LINES / 4, "{detours} of {calls} calls");
}

#[test]
fn in_a_session_of_any_version() {
    for (seed, version) in [(1, "2024-11-05"), (2, "2025-11-25")] {
        let mut hello = hello();
        hello["protocolVersion"] = version.into();
        let opening = [
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        ];
        check(seed, &opening, &json!({}));
    }
}

#[test]
fn without_a_session() {
    let meta = described("2026-07-28");
    let params = json!({"_meta": meta});
    let opening = json!({"jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": params});
    check(3, &[opening], &meta);
}
