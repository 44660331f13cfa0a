use library::{Kind, json};

use crate::support::{Client, assert_has, write};

#[test]
fn questions_are_answered_in_advance_or_when_asked() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    let command =
        "read -p 'Name: ' a; read -sp 'Pin: ' b; echo; read -p 'Sure? ' c; echo $a/${#b}/$c";
    let asked = client.answer(json!({"command": command, "responses": ["$(Ada)", "1234"]}));
    assert_has(&asked, &["Name: $(Ada)\nPin: \nSure? \n", "waiting for input"]);
    assert_has(&client.answer(json!({"responses": ["y"]})), &["Sure? y\n$(Ada)/4/y\n", "status 0"]);
}

#[test]
fn input_that_no_program_read_never_runs() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    let unasked = client.answer(json!({"command": "true", "responses": ["touch unasked"]}));
    assert_has(&unasked, &["1 of the responses were never asked for"]);
    let responses = ["y\ntouch unread\ntouch unread"];
    client.answer(json!({"command": "printf 'Go? '; head -n1", "responses": responses}));
    assert_eq!(client.output("ls"), "mcp_output\n");
    assert!(!sshd.home().join("unread").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_reads_in_silence_is_noticed() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    assert_has(&client.exec("wc -l"), &["the command is waiting for input"]);
    let counted = client.answer(json!({"responses": ["a", "b", "\u{4}"]}));
    assert_has(&counted, &["a\nb\n2\n[web: exit status 0"]);
}

#[test]
fn a_line_that_only_looks_like_a_question_is_reported_once() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    assert_has(&client.exec("printf 'Building: '; sleep 600"), &["seems to be waiting"]);
    assert_has(&client.answer(json!({"timeout": 1})), &["Building: \n[web: still running"]);
}

#[test]
fn a_stalled_command_is_noticed_and_interrupted() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    client.leave_running("kept=yes; sh -c 'echo ready; exec sleep 600'");
    assert_has(&client.answer(json!({"timeout": 1})), &["still running, with no output for"]);
    let next = client.answer(json!({"command": "echo $kept", "force": true}));
    assert_has(&next, &["exit status 130", "yes\n[web: exit status 0"]);
}

#[test]
fn a_flood_of_output_is_interrupted() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    client.leave_running("kept=yes; yes ready-ready-ready-ready-ready-ready-ready-ready");
    let ended = client.answer(json!({"force": true}));
    assert!(ended.len() < 25_000);
    assert_eq!(client.output("echo $kept"), "yes\n");
}

#[test]
fn a_command_that_ignores_ctrl_c_is_killed_and_the_shell_kept() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    write(&sshd.home().join("stubborn"), "trap '' INT; echo ready; sleep 600");
    client.leave_running("kept=yes; sh stubborn; kept=no\nkept=never");
    assert_has(&client.answer(json!({"force": true})), &["exit status"]);
    assert_eq!(client.output("echo $kept"), "yes\n");
}

#[test]
fn an_answer_with_no_question_is_refused() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    client.output("true");
    let refusal = client.call(json!({"responses": ["y"]})).error(Kind::BadInput);
    assert_has(&refusal, &["Nothing is running"]);
}
