//! A watcher of its own, and what an interrupted attempt costs.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_repair_outlives_its_reporter_even_if_that_was_the_first_to_watch() {
    let scratch = built(&["probe"]);
    let go_on = scratch.beside("signals").join("go on");
    let model = waiting_mender(go_on.clone());
    scratch.configure(json!({"model": model.settings("openai")}));
    let server = scratch.serve();
    server.wait_for_log("watching");
    let watcher = Server::spawn(scratch.toolmend(&["watch"]));
    server.wait_for_log("takes over");
    let id = server.report(triple_report(5));
    eventually("the model is asked", || model.requests().len() == 1);
    server.kill();
    std::fs::write(go_on, "").unwrap();
    eventually("it is resolved", || scratch.status_of(&id) == "resolved");
    assert_eq!((scratch.outcomes(&id), model.requests().len()), (json!(["resolved"]), 1));

    let server = scratch.serve();
    watcher.stop();
    server.wait_for_log("watching");
}

#[test]
fn a_watcher_without_the_key_gives_way_to_a_server_that_has_it() {
    let (scratch, model) = (built(&["probe"]), triple_mender());
    let mut settings = model.settings("openai");
    settings["api_key_env"] = "OWN_KEY".into();
    scratch.configure(json!({"model": settings}));
    let with_key = |arguments: &[&str]| {
        let mut command = scratch.toolmend(arguments);
        command.env("OWN_KEY", SECRET);
        command
    };
    let watcher = Server::spawn(scratch.toolmend(&["watch"]));
    watcher.wait_for_log("watching");
    assert_has(Ran::of(&mut with_key(&["status"]), "").ok(), "the watcher lacks the model's key");
    let server = Server::stdio(with_key(&["serve", "--stdio"]));
    watcher.wait_for_log("takes over");
    assert_eq!(server.settle(&server.report(triple_report(5)))["status"], "resolved");
    server.wait_for_log("attempt started");
}

#[test]
fn an_interrupted_attempt_is_charged_only_for_requests_that_left() {
    let (scratch, silent) = (built(&["probe"]), Listener::answering(None));
    let id = report_triple(&scratch);
    let use_model_at = |url: &str| {
        let mut model = triple_mender().settings("openai");
        model["base_url"] = url.into();
        scratch.configure(json!({"model": model}));
    };
    let spent = || scratch.show(&id)["spent_usd"].as_f64().unwrap();
    use_model_at(&silent.url);
    assert_eq!(
        Ran::of(scratch.toolmend(&["fix", &id]).env("FAILPOINT", "RequestReserved"), "").code,
        None
    );
    assert_eq!(spent(), 0.0);

    // It takes the connection, and never answers TLS's greeting.
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    use_model_at(&format!("https://{}", mute.local_addr().unwrap()));
    let watcher = Server::spawn(scratch.toolmend(&["watch"]));
    let _connection = mute.accept().unwrap();
    watcher.stop();
    assert_eq!(spent(), 0.0);

    use_model_at(&silent.url);
    let watcher = Server::spawn(scratch.toolmend(&["watch"]));
    silent.bodies(1);
    watcher.stop();
    assert!(spent() > 0.0);
    assert_eq!(scratch.outcomes(&id), json!(["interrupted", "interrupted", "interrupted"]));
}

#[test]
fn the_unit_passes_systemds_own_check_and_holds_no_key() {
    let scratch = Scratch::without_packs();
    let root = scratch.beside("odd").join("100% \"$HOME\" \\");
    std::fs::rename(&scratch.root, &root).unwrap();
    std::fs::create_dir(&scratch.root).unwrap();
    let mut print =
        scratch.toolmend(&["service", "install", "--print", "--root", root.to_str().unwrap()]);
    let unit = Ran::of(print.env("OPENAI_API_KEY", SECRET), "").ok();
    assert!(!unit.contains(SECRET));
    scratch.write("toolmend.service", &unit);
    let checked =
        Ran::of(scratch.command("systemd-analyze").args(["verify", "./toolmend.service"]), "");
    assert!(!checked.stderr.contains("toolmend"), "{}", checked.stderr);
    checked.ok();
}

#[test]
fn install_and_remove_tell_the_users_systemd_and_a_refusal_leaves_nothing() {
    let scratch = Scratch::without_packs();
    let (programs, config) = (scratch.beside("bin"), scratch.beside("config"));
    let stand_in = programs.join("systemctl");
    std::fs::write(
        &stand_in,
        "#!/bin/sh\n[ -e told ] || { echo No bus >&2; exit 1; }\necho \"$2 $3\" >> told\n",
    )
    .unwrap();
    std::fs::set_permissions(&stand_in, std::fs::Permissions::from_mode(0o755)).unwrap();
    let service = |action| {
        let mut command = scratch.toolmend(&["service", action]);
        Ran::of(
            command
                .env("PATH", &programs)
                .env("XDG_CONFIG_HOME", &config)
                .env("OPENAI_API_KEY", SECRET),
            "",
        )
    };
    let units = || std::fs::read_dir(config.join("systemd/user")).unwrap().count();
    service("install").fails(1, "No bus. Nothing is installed");
    assert_eq!(units(), 0);

    scratch.write("told", "");
    assert_has(service("install").stderr, "does not get OPENAI_API_KEY from this shell");
    assert_eq!(units(), 1);
    service("remove").ok();
    assert_has(service("remove").ok(), "No service is installed");
    let told = scratch.read("told");
    let verbs = Vec::from_iter(told.lines().filter_map(|line| line.split(' ').next()));
    assert_eq!((verbs, units()), (vec!["daemon-reload", "enable", "restart", "disable"], 0));
}
