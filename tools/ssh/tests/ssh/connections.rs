use std::{fs, thread};

use library::testing::Harness;
use library::{Kind, json};

use crate::sshd::{Sshd, make_key};
use crate::support::{Client, assert_has, eventually, write};

#[test]
fn each_command_goes_to_the_server_named() {
    needs_sshd!();
    let (web, db) = (Sshd::start(), Sshd::start());
    let client = Client::new(json!({"web": web.entry(), "db": db.entry()}));
    // Each waits for the other, so both must be running at once.
    thread::scope(|scope| {
        for (alias, other) in [("web", &db), ("db", &web)] {
            let other = other.home().join("name");
            let command =
                format!("echo {alias} >name; until [ -e {other:?} ]; do sleep 0.1; done; cat name");
            let client = &client;
            scope.spawn(move || {
                let answer = client.answer(json!({"server": alias, "command": command}));
                assert_has(&answer, &[&format!("\n{alias}\n[{alias}: exit status 0")]);
            });
        }
    });
    assert_eq!(fs::read_to_string(db.home().join("name")).unwrap(), "db\n");

    assert_has(&client.answer(json!({"action": "close", "server": "db"})), &["Closed"]);
    let listed = client.call(json!({"action": "servers"})).json();
    let idle = json!([{"name": "default", "state": format!("idle in {}", web.home().display())}]);
    assert_eq!(
        (&listed["servers"][0]["shells"], &listed["servers"][1]["shells"]),
        (&json!([]), &idle)
    );
    let unknown = client.call(json!({"server": "wbe", "command": "true"})).error(Kind::BadInput);
    assert_has(&unknown, &["db, web"]);
}

#[test]
fn a_change_of_settings_reaches_an_open_session() {
    needs_sshd!();
    let (_old, mut client) = Client::with_server();
    client.output("true");
    let new = Sshd::start();
    client.servers["web"] = new.entry();
    assert_has(&client.exec("pwd"), &["new shell", &format!("\n{}\n", new.home().display())]);
}

#[test]
fn reconnects_after_a_restart_and_says_what_was_lost() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    client.output("mkdir 'my app'; cd 'my app'; build=out");
    sshd.restart();
    assert_has(
        &client.exec("echo back"),
        &["Reconnected", "variables are gone", "back\n", "/my app]"],
    );

    client.output("build=out");
    sshd.restart();
    assert_has(&client.exec("touch \"./$build-made\""), &["build: unbound variable"]);

    client.leave_running("echo once >>runs; echo ready; sleep 600");
    sshd.stop();
    assert_has(&client.call(json!({})).error(Kind::Upstream), &["cut off"]);
    assert_has(&client.call(json!({"command": "true"})).error(Kind::Upstream), &["Cannot connect"]);
    sshd.restart();
    assert_has(&client.exec("ls; cat runs"), &["]\nruns\nonce\n[web: exit status 0"]);
}

#[test]
fn a_command_does_not_run_in_the_wrong_folder() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    client.output("mkdir app; cd app");
    fs::remove_dir(sshd.home().join("app")).unwrap();
    sshd.restart();
    let refusal = client.call(json!({"command": "touch made"})).error(Kind::Upstream);
    assert_has(&refusal, &["nothing was run"]);
    assert_eq!(client.output("ls"), "mcp_output\n");
}

#[test]
fn a_changed_host_key_is_refused() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    assert_has(&client.answer(json!({"action": "connect"})), &["Connected to web"]);
    assert!(client.path("100% data/known_hosts").exists());
    for kind in ["ed25519", "ecdsa"] {
        sshd.change_host_key(kind);
        let refusal = client.call(json!({"command": "touch ran", "force": true}));
        assert_has(&refusal.error(Kind::Upstream), &["host key has changed", "known_hosts"]);
    }
    assert!(!sshd.home().join("ran").exists());
}

#[test]
fn only_allowed_hosts_of_the_users_config_are_reached() {
    needs_sshd!();
    let sshd = Sshd::start();
    let mut client = Client::new(json!({}));
    client.options["config_hosts"] = json!(["web"]);
    let config = format!(
        "Host web other\nHostName 127.0.0.1\nPort {}\nUser {}\nIdentityFile {:?}\n\
         IdentitiesOnly yes\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n",
        sshd.port,
        sshd.user,
        sshd.key_file()
    );
    write(&client.path("home/.ssh/config"), &config);
    assert_eq!(client.output("echo hello"), "hello\n");
    client.call(json!({"server": "other", "command": "true"})).error(Kind::BadInput);
    sshd.change_host_key("ed25519");
    let refusal = client.call(json!({"command": "true"})).error(Kind::Upstream);
    assert_has(&refusal, &["host key has changed"]);
}

#[test]
fn faults_in_the_set_up_name_their_remedy() {
    needs_sshd!();
    let (_sshd, mut client) = Client::with_server();
    let connect = json!({"action": "connect", "server": "web"});
    let without_programs = Harness::new(client.pack().with_env("PATH", "/nowhere"));
    assert_has(&without_programs.call("ssh", connect.clone()).error(Kind::Upstream), &["Install"]);
    client.answer(json!({"action": "close"}));

    client.servers["web"]["key_file"] = "~/key".into();
    assert_has(&client.call(connect.clone()).error(Kind::Upstream), &["`read` grant"]);
    make_key(&client.path("home/key"), "ed25519");
    assert_has(
        &client.call(connect.clone()).error(Kind::Upstream),
        &["Check `user` and `key_file`"],
    );
    client.servers["web"]["hostname"] = "127.0.0.1".into();
    assert_has(&client.call(connect).error(Kind::Upstream), &["SSH_SERVERS.web", "`hostname`"]);
}

#[test]
fn a_forgotten_session_ends() {
    needs_sshd!();
    let (_sshd, mut client) = Client::with_server();
    client.options["idle_seconds"] = 1.into();
    let shell = client.output("echo $$").trim().parse().unwrap();
    let shell = rustix::process::Pid::from_raw(shell).unwrap();
    eventually("the keeper ends", || client.keepers().is_empty());
    eventually("the shell ends", || rustix::process::test_kill_process(shell).is_err());
    assert_has(&client.exec("true"), &["Opened a new shell"]);
}
