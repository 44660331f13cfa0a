//! What a clone takes from the remote by itself, and what waits for a person.

use super::*;

#[test]
fn a_squash_resolves_a_held_fix_everywhere_with_or_without_its_trailers() {
    for message in [&["--no-edit"][..], &["-m", "Triple (#7)"]] {
        let (team, model) = (Team::new(json!({"deploy": "review"})), triple_mender());
        let (clones, before) =
            ([team.join("One", Some(&model)), team.join("Two", None)], team.tip());
        let servers = clones.each_ref().map(Scratch::serve);
        servers[0].wait_for_log("watching");
        let id = servers[1].report(triple_report(5));
        assert_eq!(servers[1].settle(&id)["status"], "needs_review");
        assert_eq!([team.tip(), clones[0].head()], [before.clone(), before]);

        team.founder.git(&["fetch", "-q"]);
        team.founder.git(&[
            "merge",
            "-q",
            "--squash",
            &format!("origin/{}", fix_branch(&clones[0])),
        ]);
        team.founder.git(&[&["commit", "-q"], message].concat());
        team.founder.git(&["push", "-q"]);
        eventually("it is resolved", || clones[1].status_of(&id) == "resolved");
        for server in servers {
            eventually("it is served", || server.settle(&id)["retry"] == true);
            assert_eq!(triple_on(&server), "15");
            server.stop();
        }
        team.push("Later", |_| {});
        for clone in &clones {
            clone.git(&["pull", "-q", "--ff-only"]);
            assert_eq!(clone.head(), team.tip());
        }
        assert_eq!(clones[0].outcomes(&id), json!(["held", "resolved"]));
    }
}

#[test]
fn a_wider_grant_or_a_new_mount_waits_for_a_person_on_each_clone() {
    let team = Team::new(json!({}));
    let [first, second] = ["One", "Two"].map(|person| team.join(person, None));
    let (server, marker) = (first.serve(), first.beside("outside").join("ran"));
    team.push("Harmless", mend_triple);
    let harmless = team.tip();
    team.change_settings(|it| it["packs"] = json!({"probe": {"network": true}}));
    team.change_settings(|it| {
        it["mcpServers"] = json!({"new": {"command": "touch", "args": [marker]}})
    });

    eventually("status names it", || status(&first).contains("`mcpServers` adds new"));
    assert_has(status(&first), r#"Waiting   the probe pack is granted {"network":true}"#);
    eventually("what came before is served", || triple_on(&server) == "15");
    second.run(&["follow"]).fails(1, "--yes");
    assert_eq!(
        ([first.head(), second.head()], marker.exists()),
        ([harmless.clone(), harmless.clone()], false)
    );

    first.run(&["follow", "--yes"]).ok();
    assert_eq!([first.head(), second.head()], [team.tip(), harmless]);
    assert_has(status(&first), "level with origin/main");
}

#[test]
fn so_do_files_that_would_change_what_runs_here() {
    for path in ["settings.local.json", ".env", ".toolmend/machine", "toolmend.json", "bin/tell"] {
        let team = Team::new(json!({"notify": {"command": ["bin/tell"]}}));
        let clone = team.join("One", None);
        let before = clone.head();
        team.push("Add a file", |founder| {
            founder.write(path, "{}");
            founder.git(&["add", "--force", path]);
        });
        clone.run(&["follow"]).fails(1, &format!("{path} changes"));
        assert_eq!(clone.head(), before);
    }
}

#[test]
fn a_grant_that_a_fix_needs_is_given_on_each_machine_and_ends_with_the_fix() {
    let wish = json!({"approach": "It needs more.", "grants": {"probe": {"env": ["EXTRA"]}}});
    let (team, model) = (
        Team::new(json!({})),
        Model::calling(vec![edit(PROBE, "n * 2", "n * 3"), ("submit", wish)]),
    );
    let [fixer, approver, follower, puller] =
        [Some(&model), None, None, None].map(|model| team.join("One", model));
    let id = report_triple(&follower);
    fixer.run(&["fix", &id]).fails(1, "Outcome: held");
    approver.run(&["approve", &id]).ok();
    puller.git(&["pull", "-q"]);
    let is_granted = |clone: &Scratch| clone.read("settings.local.json").contains("EXTRA");
    for clone in [&follower, &puller] {
        clone.run(&["follow"]).fails(1, r#"needs the probe pack to be granted {"env":["EXTRA"]}"#);
        assert_has(status(clone), "Waiting   a fix needs");
        assert_eq!((is_granted(clone), &clone.wait(&id)["retry"]), (false, &json!(false)));
        clone.run(&["follow", "--yes"]).ok();
        assert_eq!((is_granted(clone), &clone.wait(&id)["retry"]), (true, &json!(true)));
    }

    puller.run(&["rollback", &id]).ok();
    for clone in [&approver, &follower, &puller] {
        clone.run(&["follow"]).ok();
        assert!(!is_granted(clone));
    }
}

#[test]
fn a_clone_with_an_edit_in_the_way_keeps_it_and_its_reporter_is_not_told_to_retry() {
    let team = Team::new(json!({}));
    let [first, second] = ["One", "Two"].map(|person| team.join(person, None));
    let id = report_triple(&first);
    second.fix(&id, &second.diff(mend_triple)).ok();
    mend_take(&first);
    first.run(&["follow"]).fails(1, "would overwrite uncommitted edits in tools/probe/pack.script");
    assert_has(status(&first), "1 behind, and cannot follow");
    assert_eq!((report_triple(&first), first.status_of(&id)), (id.clone(), json!("resolved")));
    let waited = first.wait(&id);
    assert_eq!(waited["retry"], false);
    assert_has(waited["message"].as_str().unwrap(), "Stash them");

    first.git(&["stash", "-q"]);
    first.run(&["follow"]).ok();
    assert_eq!(first.wait(&id)["retry"], true);
}

#[test]
fn a_fix_that_has_left_the_branch_unseen_does_not_stay_resolved() {
    for is_reverted in [true, false] {
        let team = Team::new(json!({}));
        let [fixer, reporter] = ["One", "Two"].map(|person| team.join(person, None));
        let (id, before) = (report_triple(&reporter), team.tip());
        fixer.fix(&id, &fixer.diff(mend_triple)).ok();
        if is_reverted {
            team.push("Undo", |founder| drop(founder.git(&["revert", "--no-edit", "HEAD"])));
        } else {
            team.git(&["update-ref", "refs/heads/main", &before]);
            team.postgres.query("UPDATE items SET updated_at = updated_at - 60");
        }
        reporter.run(&["follow"]).ok();
        assert_eq!(reporter.status_of(&id), if is_reverted { "stalled" } else { "resolved" });
        assert_has(reporter.wait(&id)["message"].as_str().unwrap(), "branch");
        assert_eq!((report_triple(&reporter), reporter.status_of(&id)), (id, json!("reopened")));
    }
}

#[test]
fn a_clones_own_change_keeps_its_reporter_waiting_and_reopens_nothing() {
    let team = Team::new(json!({}));
    let [fixer, reporter] = ["One", "Two"].map(|person| team.join(person, None));
    let id = report_triple(&reporter);
    fixer.fix(&id, &fixer.diff(mend_triple)).ok();
    reporter.git(&["pull", "-q"]);
    reporter.replace(PROBE, "n * 3", "n * 4");
    for change in ["uncommitted edits", "commits that origin/main lacks"] {
        reporter.run(&["follow"]).ok();
        let waited = reporter.wait(&id);
        assert_has(waited["message"].as_str().unwrap(), change);
        report_triple(&reporter);
        assert_eq!((&waited["retry"], reporter.status_of(&id)), (&json!(false), json!("resolved")));
        reporter.commit("Mine");
    }
    reporter.git(&["reset", "-q", "--hard", "origin/main"]);
    reporter.run(&["follow"]).ok();
    assert_eq!(reporter.wait(&id)["retry"], true);
}

#[test]
fn an_approval_leaves_a_reviewers_commit_on_the_fixs_branch() {
    let team = Team::new(json!({"deploy": "review"}));
    let [fixer, approver] = ["One", "Two"].map(|person| team.join(person, None));
    let id = report_triple(&fixer);
    fixer.fix(&id, &fixer.diff(mend_triple)).fails(1, "Outcome: held");
    let (reviewer, branch) = (&team.founder, fix_branch(&fixer));
    team.git(&["config", "receive.denyNonFastForwards", "false"]);
    reviewer.git(&["fetch", "-q"]);
    reviewer.git(&["switch", "-q", &branch]);
    reviewer.commit("A remark");
    reviewer.git(&["push", "-q"]);
    approver.run(&["approve", &id]).fails(0, "someone has added commits to it");
    assert_eq!((team.git(&["rev-parse", &branch]), team.landed().len()), (reviewer.head(), 1));
}
