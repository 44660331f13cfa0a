use std::fs;

use library::{Kind, json};

use crate::support::{Client, assert_has, eventually, write};

fn start(client: &Client, command: &str) -> String {
    let started = client.answer(json!({"command": command, "background": true}));
    let (_, rest) = started.split_once("Started job ").expect(&started);
    rest.split(' ').next().unwrap().to_owned()
}

#[test]
fn a_job_inherits_from_the_shell_and_outlives_it() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    assert_has(&client.answer(json!({"action": "jobs"})), &["no jobs"]);
    client.output("mkdir app; cd app; export WORD=\"it's\"");
    let id = start(&client, "until [ -e go ]; do sleep 0.1; done\necho \"$WORD\" 'done'; exit 5");
    let listed = client.answer(json!({"action": "jobs"}));
    assert_has(&listed, &[&format!("{id}\trunning\tuntil [ -e go ]")]);

    client.answer(json!({"action": "close"}));
    sshd.restart();
    write(&sshd.home().join("app/go"), "");
    let ended = format!("it's done\n[web: job {id}, exit status 5]");
    eventually("the job ends", || client.answer(json!({"action": "jobs", "job": id})) == ended);
}

#[test]
fn a_job_does_not_run_on_with_variables_that_were_lost() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    client.output("export build=out");
    sshd.restart();
    let id = start(&client, "touch \"./$build-made\"");
    let state = || client.answer(json!({"action": "jobs", "job": id}));
    eventually("the job ends", || state().contains("exit status"));
    assert_has(&state(), &["build: unbound variable"]);
}

#[test]
fn force_stops_a_job_and_its_children() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    let id = start(&client, "seq 9999; sleep 600 & echo $! >child; wait");
    let child = || fs::read_to_string(sshd.home().join("child")).unwrap_or_default();
    eventually("it has a child", || child().ends_with('\n'));
    let stopped = client.answer(json!({"action": "jobs", "job": id, "force": true}));
    assert_has(&stopped, &["48888 bytes", &format!("\n9999\n[web: job {id}, stopped]")]);
    assert!(!client.exec(&format!("ps -o args= -p {}", child())).contains("sleep 600"));
    let unknown = client.call(json!({"action": "jobs", "job": "j0"})).error(Kind::BadInput);
    assert_has(&unknown, &["no job `j0`"]);
}
