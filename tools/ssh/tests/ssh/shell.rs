use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::thread;
use std::time::{Duration, SystemTime};

use library::{Kind, json};

use crate::sshd::Sshd;
use crate::support::{Client, assert_has, eventually, logs, write};

#[test]
fn reports_status_and_folder_and_keeps_state() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    let home = sshd.home().display().to_string();
    write(&sshd.home().join(".profile"), "echo welcome; export FROM_PROFILE=yes\n");
    assert_eq!(
        client.exec("mkdir 'a; é' && cd 'a; é'; x=1; f() { echo \"f$x\"; }; printf out; (exit 3)"),
        format!("[Opened a new shell on web.]\nout\n[web: exit status 3, in {home}/a; é]")
    );
    assert_eq!(client.output("echo $? $FROM_PROFILE; f >&2; test -t 0 -a -t 1"), "3 yes\nf1\n");
    let other = client.answer(json!({"name": "other", "command": "echo \"<$x>\""}));
    assert_has(&other, &["<>\n", &format!("in {home}]")]);
}

fn check_awkward_commands(client: &Client) {
    assert_eq!(
        client.output("cat <<'E'\n\ta!! \\n $x 'é'\n~.\nE\n# end"),
        "\ta!! \\n $x 'é'\n~.\n"
    );
    assert_eq!(client.output(&format!("printf {} | wc -c", "x".repeat(20_000))).trim(), "20000");
    assert_has(&client.exec("kept=yes; echo 'unclosed"), &["exit status 2"]);
    client.output("kept=yes; PS1='$ '; PROMPT_COMMAND='echo noise'; stty raw -echo; set -eu");
    assert_has(&client.exec("false"), &["exit status 1"]);
    client.output("path=$PATH; PATH=/nowhere");
    client.output("PATH=$path; head -c 9999 /dev/urandom; printf '\\033]'");
    client.leave_running("sh -c 'echo ready; exec sleep 600'; kept=no\nkept=never");
    assert_has(&client.answer(json!({"force": true})), &["exit status 130"]);
    assert_eq!(client.output("echo $kept"), "yes\n");
}

#[test]
fn awkward_commands_do_not_confuse_bash() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    check_awkward_commands(&client);
}

#[test]
fn a_server_without_bash_gets_sh() {
    needs_sshd!();
    let programs = tempfile::tempdir().unwrap();
    for name in "sh cat date find mkdir od stty tr tty wc head sleep".split(' ') {
        let found = ["/usr/bin", "/bin"].map(|folder| format!("{folder}/{name}"));
        let found = found.iter().find(|path| fs::exists(path).unwrap()).unwrap();
        symlink(found, programs.path().join(name)).unwrap();
    }
    let sshd = Sshd::start();
    sshd.set_variable("PATH", programs.path());
    let client = Client::new(json!({"web": sshd.entry()}));
    assert_eq!(client.output("echo $0"), "sh\n");
    check_awkward_commands(&client);
}

#[test]
fn a_long_command_is_collected_by_a_later_call() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    let first = client.leave_running("echo ready; until [ -e go ]; do sleep 0.1; done; echo done");
    assert_has(&first, &["still running"]);
    assert_has(&client.call(json!({"command": "touch no"})).error(Kind::BadInput), &["not run"]);
    write(&sshd.home().join("go"), "");
    assert!(client.answer(json!({})).starts_with("done\n[web: exit status 0"));
    assert_has(&client.call(json!({})).error(Kind::BadInput), &["Nothing is running"]);
    assert!(!sshd.home().join("no").exists());
}

#[test]
fn a_result_that_nobody_collected_comes_with_the_next() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    client.leave_running("echo ready; until [ -e go ]; do sleep 0.1; done; echo first; (exit 4)");
    write(&sshd.home().join("go"), "");
    eventually("it ends", || client.answer(json!({"action": "servers"})).contains("idle in"));
    assert_has(&client.exec("echo second"), &["first\n[web: exit status 4", "call:]\nsecond\n"]);
}

#[test]
fn calls_made_together_take_turns() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    thread::scope(|scope| {
        for number in 0..4 {
            let client = &client;
            scope.spawn(move || {
                assert_eq!(client.output(&format!("echo {number}")), format!("{number}\n"));
            });
        }
    });
    assert_eq!(client.keepers().len(), 1);
}

#[test]
fn exit_ends_the_shell_and_the_next_command_gets_another() {
    needs_sshd!();
    let (_sshd, client) = Client::with_server();
    client.output("mkdir app; cd app");
    assert_has(&client.exec("exit 7"), &["exit status 7. The shell has ended"]);
    assert_has(&client.exec("echo \"<$unset>\""), &["variables are gone", "<>\n", "/app]"]);
}

#[test]
fn long_output_is_cut_and_the_log_has_it_all() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    let aged = |name: &str, days: u64| {
        let file = sshd.home().join("mcp_output").join(name);
        write(&file, "");
        let then = SystemTime::now() - Duration::from_secs(days * 86_400 + 60);
        File::open(&file).unwrap().set_modified(then).unwrap();
        file
    };
    let files = [aged("session_old.log", 7), aged("session_new.log", 6), aged("notes.log", 30)];

    let output = client.output("seq 100000");
    assert!(output.len() < 20_000 && output.starts_with("1\n") && output.ends_with("\n100000\n"));
    assert_has(&output, &["bytes left out", "/mcp_output/session_"]);
    let all: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    let whole = format!("$ seq 100000\n{all}[exit status 0]\n");
    eventually("the log is whole", || logs(&sshd) == whole);
    assert_eq!(files.map(|file| file.exists()), [false, true, true]);
}
