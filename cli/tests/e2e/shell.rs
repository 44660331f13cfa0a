//! The `shell` pack in its real sandbox, with the grants that it ships with.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use crate::support::*;

fn bash(server: &Server, command: &str) -> String {
    server.call("read_only_bash", json!({"command": command})).ok()
}

/// A file's change time moves with its name, mode and times, and a folder's with its entries.
fn fingerprint(path: &Path) -> (i64, i64, Option<Vec<u8>>) {
    let found = path.metadata().unwrap();
    (found.ctime(), found.ctime_nsec(), fs::read(path).ok())
}

fn looks_but_cannot_touch(sandbox: &str) {
    let scratch = Scratch::as_shipped(&["shell"]);
    scratch.configure(json!({"sandbox": sandbox}));
    let (project, home) = (scratch.beside("project"), scratch.beside("project/home"));
    let git = |arguments: &[&str]| scratch.git(&[&["-C", "../project"], arguments].concat());
    fs::write(project.join("notes"), "first\n").unwrap();
    git(&["init", "-q"]);
    git(&["add", "notes"]);
    git(&["commit", "-q", "-m", "Take notes"]);
    fs::write(project.join("notes"), "first\nsecond\n").unwrap();
    fs::create_dir(home.join(".ssh")).unwrap();
    fs::write(home.join(".ssh/key"), "made-up key").unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let unix = UnixListener::bind(project.join("socket")).unwrap();
    let watched = || ["", "notes", ".git"].map(|name| fingerprint(&project.join(name)));
    let before = watched();

    let mut serve = scratch.toolmend(&["serve", "--stdio", "--no-watch", "--workspace"]);
    serve.arg(&project).env("HOME", &home).env("MADE_UP_TOKEN", "made-up token");
    let server = Server::stdio(serve);
    for (command, output) in [
        ("git log --format=%s", "Take notes"),
        ("git status --short --untracked-files=no", " M notes"),
        ("grep -h sec notes 2>/dev/null | tr a-z A-Z", "SECOND"),
        ("f=$(mktemp) && echo kept > $f && cat $f", "kept"),
        ("python3 -c 'print(6 * 7)'", "42"),
        ("echo ${MADE_UP_TOKEN-unset}", "unset"),
    ] {
        assert_eq!(bash(&server, command), format!("{output}\n[exit status 0]"), "{command}");
    }
    for command in [
        "echo more >> notes",
        "echo new > new",
        "mkdir new",
        "mv notes renamed",
        "rm notes",
        "truncate -s 0 notes",
        "chmod 600 notes",
        "touch notes",
        "git add notes",
        "cat home/.ssh/key",
        &format!("echo hello > /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port()),
        "python3 -c 'import socket as s; s.socket(s.AF_UNIX).connect(\"socket\")'",
    ] {
        let answer = bash(&server, command);
        let refusals = ["Read-only file", "not permitted", "Permission denied", "refused"];
        assert!(refusals.iter().any(|words| answer.contains(words)), "{command}: {answer}");
        assert!(!answer.ends_with("[exit status 0]"), "{command}: {answer}");
    }

    assert_eq!(watched(), before);
    tcp.set_nonblocking(true).unwrap();
    unix.set_nonblocking(true).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(unix.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_shell_reads_and_changes_nothing() {
    looks_but_cannot_touch("auto");
}

#[test]
fn the_shell_reads_and_changes_nothing_without_namespaces() {
    looks_but_cannot_touch("no-namespaces");
}

#[test]
fn a_command_outlives_its_worker_but_not_a_cancellation_or_the_server() {
    let scratch = Scratch::as_shipped(&["shell"]);
    let wait_for = |seconds: u32| {
        scratch.configure(json!({"packs": {"shell": {"options": {"wait_seconds": seconds}}}}));
    };
    wait_for(1);
    let project = scratch.beside("project");
    let server =
        Server::stdio(scratch.toolmend(&["serve", "--stdio", "--workspace", "../project"]));
    let process = |part: &str| {
        let mut below = descendants(server.pid()).into_iter();
        below.find(|(_, line)| line.contains(part)).map(|(pid, _)| pid)
    };
    assert_has(bash(&server, "sleep 601"), "still running");
    assert_has(bash(&server, "until [ -e go ]; do sleep 0.1; done; echo late"), "running");

    // New options take a new worker.
    let old_worker = process("/releases/shell/").unwrap();
    wait_for(45);
    eventually("the worker is replaced", || {
        bash(&server, "true");
        !is_running(old_worker)
    });
    fs::write(project.join("go"), "").unwrap();
    assert_eq!(bash(&server, ""), "late\n[exit status 0]");

    let call = json!({"name": "read_only_bash", "arguments": {"command": "sleep 602"}});
    let call = json!({"jsonrpc": "2.0", "id": "slow", "method": "tools/call", "params": call});
    server.send(&call.to_string());
    eventually("the command runs", || process("sleep 602").is_some());
    server.notify("notifications/cancelled", json!({"requestId": "slow"}));
    eventually("the command ends", || process("sleep 602").is_none());

    assert_has(server.kill().join("\n"), "sleep 601");
}
