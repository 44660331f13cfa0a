//! One bug is paid for once, whatever becomes of the machine that holds it.

use std::fs;

use super::*;

/// Three machines that can all repair report one call at once.
fn is_fixed_once(team: &Team, model: &Model, tool: &str, arguments: Value, right: &str) {
    let clones = ["One", "Two", "Three"].map(|person| team.join(person, Some(model)));
    let report = json!({"title": "Wrong", "tool": tool, "arguments": arguments, "expected": right});
    std::thread::scope(|scope| {
        for server in clones.each_ref().map(Scratch::serve) {
            assert_eq!(server.call(tool, arguments.clone()).ok(), "10");
            let (report, arguments) = (report.clone(), arguments.clone());
            scope.spawn(move || {
                assert_eq!(server.report(report), "FB-001");
                assert_eq!(server.settle("FB-001")["retry"], true, "{}", server.log());
                assert_eq!(server.call(tool, arguments).ok(), right);
                eventually("all have it", || {
                    team.postgres.query("SELECT reports FROM items") == "3"
                });
            });
        }
    });
    assert_eq!(team.landed(), ["Fix FB-001: Wrong"]);
    assert_eq!((clones[0].outcomes("1"), model.requests().len()), (json!(["resolved"]), 2));
    assert!(clones.iter().all(|clone| clone.head() == team.tip()));
    let item = clones[1].show("1");
    let people = item["notes"].as_array().unwrap().iter().map(|note| &note["by"]);
    let mut people = Vec::from_iter(people.chain([&item["reported_by"]]).map(Value::to_string));
    people.sort();
    assert_eq!(people.join(" "), r#""One" "Three" "Two""#);
}

#[test]
fn three_clones_meet_one_bug_at_once() {
    let team = Team { compiled: &["sample"], ..Team::of(Scratch::new(&["sample"]), json!({})) };
    let model = Model::calling(vec![edit(SAMPLE, "add(n, 2)", "add(n, n)"), submit("Twice.")]);
    is_fixed_once(&team, &model, "double", json!({"n": 8}), "16");
}

#[test]
fn so_they_do_in_a_python_server_that_a_fourth_has_adopted() {
    let team = Team::of(Scratch::without_packs(), json!({}));
    let (adopter, source) = (team.join("Four", None), team.founder.beside("demo"));
    let manifest = "[project]\nname = \"demo\"\nversion = \"1\"\nrequires-python = \">=3.10\"\n";
    fs::write(source.join("pyproject.toml"), manifest).unwrap();
    fs::write(source.join("server.py"), include_str!("../fixtures/plain/server.py.in")).unwrap();
    assert_has(
        adopter.run(&["adopt", source.to_str().unwrap(), "--yes"]).ok(),
        "Pushed to origin/main",
    );
    assert_eq!(
        team.git(&["rev-parse", "upstream-demo"]),
        adopter.git(&["rev-parse", "upstream-demo"])
    );

    let model = Model::calling(vec![edit("tools/demo/server.py", "* 2", "* 3"), submit("Thrice.")]);
    is_fixed_once(&team, &model, "act", json!({"action": "triple", "target": "5"}), "15");
    let late = team.join("Five", None);
    assert_has(late.run(&["export", "1"]).ok(), "+        return int(target) * 3");
    fs::write(source.join("pyproject.toml"), manifest.replace("\"1\"", "\"2\"")).unwrap();
    late.run(&["upgrade", "demo", "--yes"]).ok();
    assert_eq!(team.git(&["rev-list", "--count", "upstream-demo"]), "2");
}

#[test]
fn another_machine_finishes_for_one_that_was_killed_or_frozen() {
    for stop in [libc::SIGKILL, libc::SIGSTOP] {
        let team = Team::new(json!({}));
        let go_on = team.founder.beside("signs").join("go on");
        let (slow, quick) = (waiting_mender(go_on.clone()), triple_mender());
        let (first, second) = (team.join("One", Some(&slow)), team.join("Two", Some(&quick)));
        let holder = first.serve();
        let id = holder.report(triple_report(5));
        eventually("the model is asked", || !slow.requests().is_empty());
        second.fix(&id, &second.diff(mend_triple)).fails(1, "is being worked on by One");
        signal(holder.pid(), stop);
        fs::write(go_on, "").unwrap();

        assert_eq!(second.serve().settle(&id)["retry"], true);
        if stop == libc::SIGSTOP {
            signal(holder.pid(), libc::SIGCONT);
            holder.wait_for_log("attempt ended interrupted");
            assert_eq!((&holder.settle(&id)["retry"], &*triple_on(&holder)), (&json!(true), "15"));
        }
        assert_eq!(
            (team.landed().len(), second.outcomes(&id)),
            (1, json!(["interrupted", "resolved"]))
        );
        assert_eq!(second.show(&id)["attempts"][1]["by"], "Two");
    }
}

#[test]
fn a_machine_that_wakes_with_a_proven_fix_does_not_land_it() {
    let team = Team::new(json!({}));
    let (first, second) = (team.join("One", None), team.join("Two", None));
    let (id, sign) = (report_triple(&first), team.founder.beside("signs"));
    let mut fix = first.toolmend(&["fix", &id, "--patch", "-"]);
    let freeze = r#"echo $PPID > "$SIGN/pid"; kill -STOP $PPID"#;
    fix.envs([("FAILPOINT", "GateDecided"), ("FAILPOINT_SHELL", freeze)]).env("SIGN", &sign);
    let patch = first.diff(mend_triple);
    let frozen = std::thread::spawn(move || Ran::of(&mut fix, &patch));
    eventually("its lease has run out", || {
        sign.join("pid").exists() && second.status_of(&id) == "open"
    });

    signal(fs::read_to_string(sign.join("pid")).unwrap().trim().parse().unwrap(), libc::SIGCONT);
    frozen.join().unwrap().fails(1, "Outcome: interrupted");
    assert_eq!((team.landed().len(), first.head()), (0, team.tip()));
}

#[test]
fn a_fix_that_was_pushed_before_its_machine_died_is_not_paid_for_again() {
    let (team, model) = (Team::new(json!({})), triple_mender());
    let (first, second) = (team.join("One", None), team.join("Two", Some(&model)));
    let id = report_triple(&first);
    let mut fix = first.toolmend(&["fix", &id, "--patch", "-"]);
    assert_eq!(Ran::of(fix.env("FAILPOINT", "Pushed"), &first.diff(mend_triple)).code, None);
    let server = second.serve();
    assert_eq!((&server.settle(&id)["retry"], &*triple_on(&server)), (&json!(true), "15"));
    assert_eq!((team.landed().len(), model.requests().len()), (1, 0));
}

#[test]
fn two_fixes_race_to_the_remote_and_a_rollback_reaches_every_clone() {
    let team = Team::new(json!({}));
    let [first, second, third] = ["One", "Two", "Three"].map(|person| team.join(person, None));
    let (triple, take, watching) = (report_triple(&first), report_take(&second), third.serve());
    let patch = second.beside("patches").join("take");
    fs::write(&patch, second.diff(mend_take)).unwrap();
    let overtake =
        r#"cd "$OTHER"; [ -e "$PATCH" ] || exit 0; "$BINARY" fix 2 --patch "$PATCH"; rm "$PATCH""#;
    let mut fix = first.toolmend(&["fix", &triple, "--patch", "-"]);
    fix.envs([("FAILPOINT", "GateDecided"), ("FAILPOINT_SHELL", overtake)]);
    fix.envs([("OTHER", &second.root), ("BINARY", &second.binary), ("PATCH", &patch)]);
    Ran::of(&mut fix, &first.diff(mend_triple)).ok();
    assert_eq!(team.landed(), ["Fix FB-001: triple doubles", "Fix FB-002: take"]);
    let proved = &first.show(&triple)["attempts"][0]["receipt"]["binaries"][0];
    assert_eq!(proved["predecessor"], second.pack("probe")["release"]);
    eventually("the third has both", || triple_on(&watching) == "15");

    second.run(&["rollback", &triple]).ok();
    eventually("the third has the rollback", || triple_on(&watching) == "10");
    first.run(&["follow"]).ok();
    assert_eq!(first.call("triple", json!({"n": 5})).ok(), "10");
    assert_eq!(
        (first.status_of(&triple), first.status_of(&take)),
        (json!("stalled"), json!("resolved"))
    );
    third.run(&["retry", &triple]).ok();
    third.fix(&triple, &third.diff(mend_triple)).fails(1, "the same change failed before");

    team.push("Undo", |founder| drop(founder.git(&["revert", "--no-edit", "HEAD~2"])));
    eventually("a person's revert counts too", || first.status_of(&take) == "stalled");
}

#[test]
fn a_protected_branch_costs_no_attempt_and_no_second_request() {
    let (team, model) = (Team::new(json!({"budget": {"max_attempts": 1}})), triple_mender());
    let (clone, hook) = (team.join("One", Some(&model)), team.protect());
    let (id, before) = (report_triple(&clone), clone.head());
    let said = clone.run(&["fix", &id]).stdout;
    ["main is protected", "set `deploy` to", "toolmend retry"]
        .iter()
        .for_each(|it| assert_has(&said, it));
    assert_eq!(
        (clone.head(), &*team.postgres.query("SELECT attempts_used FROM items")),
        (before, "0")
    );

    fs::remove_file(hook).unwrap();
    clone.run(&["retry", &id]).ok();
    assert_has(clone.run(&["watch", "--until-idle"]).ok(), "Idle: 0 for the fixer");
    assert_eq!((team.landed().len(), model.requests().len()), (1, 2));
}

#[test]
fn a_clone_that_cannot_land_says_why_and_spends_nothing() {
    let (team, model) = (Team::new(json!({})), triple_mender());
    let clone = team.join("One", Some(&model));
    let id = report_triple(&clone);
    let refuses = |why| clone.run(&["watch", "--until-idle"]).fails(1, why);
    mend_triple(&clone);
    refuses("uncommitted edits in tools/probe/pack.script. Commit and push them");
    clone.git(&["checkout", "."]);
    clone.commit("Mine");
    refuses("has commits that origin/main lacks. Push them");
    team.push("Theirs", |_| {});
    refuses("has diverged from origin/main");
    assert_has(status(&clone), "git pull --rebase");
    clone.git(&["reset", "-q", "--hard", "origin/main"]);
    clone.git(&["config", "remote.origin.pushurl", clone.beside("nothing").to_str().unwrap()]);
    refuses("cannot push to origin");
    clone.run(&["doctor"]).fails(1, "credentials");
    assert_eq!(
        (clone.status_of(&id), clone.outcomes(&id), model.requests().len()),
        (json!("open"), json!([]), 0)
    );
}

#[test]
fn a_call_that_is_still_wrong_for_its_reporter_reopens_its_item() {
    let team = Team::of(
        Scratch::with_python_packages(include_str!("../fixtures/ledger/server.py.in"), &[]),
        json!({"packs": {"demo": {"read": ["{workspace}"]}}}),
    );
    let (reporter, fixer) = (team.join("One", None), team.join("Two", None));
    let workspace = reporter.beside("project");
    fs::write(workspace.join("sales.csv"), "Zebulon,9.125\nMarisol,120\n").unwrap();
    let mut serve = reporter.toolmend(&["serve", "--stdio"]);
    serve.current_dir(&workspace).env("TOOLMEND_ROOT", &reporter.root);
    let server = Server::stdio(serve);
    let id = server.report(
        json!({"tool": "largest", "arguments": {"path": "sales.csv"}, "expected": "Marisol"}),
    );

    let by_length = fixer.diff(|it| {
        it.replace(LEDGER, "key=lambda row: row[1]", "key=lambda row: len(row[1])");
        let case = json!({"tool": "largest", "arguments": {"path": "a"}, "files": {"a": "a,9\nb,10\n"}, "expected": "b"});
        it.write("tools/demo/cases/world/own.jsonl", &format!("{case}\n"));
    });
    fixer.fix(&id, &by_length).fails(1, "workspace is on another machine");
    fixer.run(&["approve", &id]).ok();
    eventually("it is reopened", || fixer.status_of(&id) == "reopened");
    assert_eq!(fixer.show(&id)["reason"], "its call is still wrong on the machine of One");
    assert!(!team.postgres.query("SELECT * FROM items, wrong_answers").contains("Zebulon"));
}

#[test]
fn a_machines_broken_model_or_own_cap_fails_its_run_and_delays_no_teammate() {
    let (team, model) = (Team::new(json!({})), triple_mender());
    let broken = Model::new(|_| Say::Status(401, "expired"));
    let [expired, thrifty, healthy] =
        [&broken, &model, &model].map(|it| team.join("One", Some(it)));
    thrifty.configure(json!({"model": model.settings("anthropic"), "budget": {"daily_usd": 0}}));
    let id = report_triple(&healthy);
    expired.run(&["watch", "--until-idle"]).fails(1, "on the machine of One");
    thrifty.run(&["watch", "--until-idle"]).fails(1, "today's budget is spent");
    healthy.run(&["watch", "--until-idle"]).ok();
    assert_eq!(healthy.outcomes(&id), json!(["error", "interrupted", "resolved"]));
}

#[test]
fn a_fix_that_conflicts_with_a_teammates_is_not_left_for_a_person() {
    let team = Team::new(json!({}));
    let go_on = team.founder.beside("signs").join("go on");
    let model = waiting_mender(go_on.clone());
    let clone = team.join("One", Some(&model));
    let server = clone.serve();
    let id = server.report(triple_report(5));
    eventually("the model is asked", || !model.requests().is_empty());
    team.push("By hand", |founder| founder.replace(PROBE, "n * 2", "3 * n"));
    fs::write(go_on, "").unwrap();
    assert_eq!((&server.settle(&id)["retry"], &*triple_on(&server)), (&json!(true), "15"));
    assert_eq!((clone.outcomes(&id), model.requests().len()), (json!(["interrupted"]), 1));
}
