//! The team's store when it is away, refuses, or has to prove its name.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::*;

#[test]
fn with_the_store_stopped_under_load_no_call_fails_and_each_report_arrives_once() {
    let mut team = Team::new(json!({}));
    let clones = ["One", "Two"].map(|person| team.join(person, None));
    let servers = clones.each_ref().map(Scratch::serve);
    let counts = [0, 0].map(AtomicUsize::new);
    // The load ends when this is dropped, also by a failed assertion.
    let running = Arc::new(());
    let is_running = Arc::downgrade(&running);
    let load = |n: usize| {
        let (server, mut filed) = (&servers[n], Vec::new());
        while is_running.strong_count() > 0 {
            let title = format!("report {} of server {n}", counts[n].fetch_add(1, SeqCst));
            filed.push((server.report(json!({"title": title})), title));
            assert_eq!(triple_on(server), "10");
            std::thread::sleep(Duration::from_millis(110));
        }
        filed
    };
    // Each on its own: one may still wait for a connection while the other has given up.
    let some_more = || {
        for (count, before) in counts.each_ref().map(|count| (count, count.load(SeqCst))) {
            eventually("more are filed", || count.load(SeqCst) > before + 10);
        }
    };
    let filed = std::thread::scope(|scope| {
        let threads = [0, 1].map(|n| scope.spawn(move || load(n)));
        some_more();
        team.postgres.stop();
        some_more();
        assert_has(servers[0].call("share", json!({"n": 0})).error(), "kept on this machine");
        assert_has(status(&clones[0]), "Outbox    reports kept here");
        assert_eq!(clones[0].wait("FB-001")["status"], "unknown");
        clones[0].run(&["stats"]).ok();
        let overview = Ui::start(&clones[0]).overview();
        ["is away", "Outbox", "probe"].iter().for_each(|part| assert_has(&overview, part));
        team.postgres.start();
        some_more();
        drop(running);
        threads.map(|thread| thread.join().unwrap())
    });

    let total = (filed.concat().len() + 1).to_string();
    eventually("all have arrived", || team.postgres.query("SELECT count(*) FROM items") == total);
    assert_eq!(team.postgres.query("SELECT sum(reports) FROM items"), total);
    for (server, filed) in servers.iter().zip(filed) {
        assert!(filed.iter().any(|(id, _)| id.starts_with("FB-9000")));
        for (id, title) in filed {
            assert_eq!(
                server.call("feedback", json!({"action": "get", "id": id})).json()["title"],
                title
            );
        }
    }
}

/// The outage begins while the model thinks. It gets the reporter's clone, and may let the model answer.
fn assert_one_attempt_outlasts(outage: impl FnOnce(&mut Team, &Scratch, &dyn Fn())) {
    let mut team = Team::new(json!({}));
    let go_on = team.founder.beside("signs").join("go on");
    let model = waiting_mender(go_on.clone());
    let clones = ["One", "Two"].map(|person| team.join(person, Some(&model)));
    let servers = clones.each_ref().map(Scratch::serve);
    let id = servers[0].report(triple_report(5));
    eventually("the model is asked", || !model.requests().is_empty());
    let let_model_answer = || {
        std::fs::write(&go_on, "").unwrap();
        eventually("it has answered", || !model.sent().is_empty());
    };
    outage(&mut team, &clones[0], &let_model_answer);
    let_model_answer();
    assert_eq!(servers[0].settle(&id)["retry"], true);
    assert_eq!((clones[0].outcomes(&id), model.requests().len()), (json!(["resolved"]), 1));
}

#[test]
fn a_repair_outlasts_a_restart_of_the_store() {
    assert_one_attempt_outlasts(|team, clone, let_model_answer| {
        team.postgres.stop();
        assert_has(status(clone), "is away");
        let_model_answer();
        team.postgres.start();
    });
}

#[test]
fn a_store_that_freezes_for_longer_than_a_lease_takes_no_item_from_its_holder() {
    assert_one_attempt_outlasts(|team, _, _| {
        let signal_all = |number| {
            signal(team.postgres.pid(), number);
            descendants(team.postgres.pid()).iter().for_each(|(pid, _)| signal(*pid, number));
        };
        signal_all(libc::SIGSTOP);
        std::thread::sleep(Duration::from_secs(18));
        signal_all(libc::SIGCONT);
        let is_renewed = "SELECT lease_until > unixepoch() FROM items";
        eventually("someone holds it", || team.postgres.query(is_renewed) == "t");
    });
}

#[test]
fn eight_fixers_together_never_pass_the_daily_cap() {
    let team = Team::new(json!({"budget": {"daily_usd": 1}}));
    let model = Model::new(|_| Say::Exhaustively(vec![("read_file", json!({"path": PROBE}))]));
    let clones = [(); 8].map(|()| team.join("One", Some(&model)));
    for (clone, n) in clones.iter().zip(1..) {
        let mut report = triple_report(n);
        report["action"] = "create".into();
        clone.call("feedback", report).ok();
    }
    std::thread::scope(|scope| {
        clones
            .iter()
            .for_each(|clone| drop(scope.spawn(|| clone.run(&["watch", "--until-idle"]).ok())));
    });
    let spent = clones[7].run(&["status", "--json"]).json()["spent_today_usd"].as_f64().unwrap();
    assert!(0.5 < model.dollars() && model.dollars() <= spent + 1e-6 && spent <= 1.0, "{spent}");
}

#[test]
fn a_wrong_address_gets_its_remedy_loses_no_report_and_shows_no_password() {
    let mut team = Team::new(json!({}));
    let (clone, url) = (team.join("One", None), team.postgres.url());
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store -keyout key \
        -out certificate -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Ran::of(
        clone
            .command("openssl")
            .args(make.split_whitespace())
            .current_dir(team.postgres.path("data")),
        "",
    )
    .ok();
    team.postgres.give(&team.postgres.path("data/key"));
    team.postgres.set(&["ssl=on", "ssl_cert_file=certificate", "ssl_key_file=key"]);

    let wrong = [
        (String::new(), "Set TEAM_STORE"),
        (url.replace("postgres://", "mysql://"), "Write it as postgres://"),
        (url.replace('@', "x@"), "Check the user and password"),
        (format!("{url}2"), "Create that database"),
        (format!("{url}?sslmode=verify-full"), "sslrootcert=FILE"),
    ];
    for (address, remedy) in &wrong {
        clone.write(".env", &format!("TEAM_STORE={address}\n"));
        assert!(clone.report(&[remedy]).starts_with("FB-9000"));
        for command in [&["status", "--json"][..], &["doctor", "--json"], &["queue"]] {
            let Ran { stdout, stderr, .. } = clone.run(command);
            assert_has(format!("{stdout}{stderr}"), remedy);
            assert!(!(stdout + &stderr).contains(PASSWORD));
        }
    }
    let issuer = team.postgres.path("data/certificate");
    clone.write(
        ".env",
        &format!("TEAM_STORE={url}?sslmode=verify-full&sslrootcert={}\n", issuer.display()),
    );
    assert_eq!(clone.run(&["queue", "--json"]).json().as_array().unwrap().len(), wrong.len());
    assert_eq!(clone.show("FB-900000002")["id"], "FB-002");
}
