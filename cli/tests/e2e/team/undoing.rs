//! Rollbacks and probation, with several machines.

use super::*;

#[test]
fn two_machines_meet_a_fixs_crash_and_both_stop_serving_it() {
    for is_protected in [false, true] {
        let team = Team::new(json!({}));
        let clones = ["One", "Two"].map(|person| team.join(person, None));
        let id = report_triple(&clones[0]);
        let crashing = |it: &Scratch| {
            mend_triple(it);
            it.replace(PROBE, "n - 1", "7 / n");
        };
        clones[0].fix(&id, &clones[0].diff(crashing));
        clones[0].run(&["approve", &id]);
        clones[1].run(&["follow"]).ok();
        if is_protected {
            team.protect();
        }
        clones
            .iter()
            .for_each(|clone| clone.call("take", json!({"n": 0})).fails(1, "bug in the tool"));
        for clone in &clones {
            clone.run(&["watch", "--until-idle"]);
            assert_eq!(clone.call("take", json!({"n": 0})).ok(), "-1");
        }
        let item = clones[1].show(&id);
        assert_eq!(item["status"], if is_protected { "stalled" } else { "reopened" });
        let branches = team.git(&["branch", "--list", "revert/*", "--format=%(refname:short)"]);
        assert_eq!(branches.lines().count(), usize::from(is_protected));
        assert_has(item["reason"].as_str().unwrap(), &branches);
    }
}

#[test]
fn a_rollback_that_died_after_its_push_has_banned_the_fix_and_can_be_run_again() {
    let team = Team::new(json!({}));
    let clone = team.join("One", None);
    let (id, patch) = (report_triple(&clone), clone.diff(mend_triple));
    clone.fix(&id, &patch).ok();
    assert_eq!(
        Ran::of(clone.toolmend(&["rollback", &id]).env("FAILPOINT", "Pushed"), "").code,
        None
    );
    assert_eq!((team.landed().len(), &*team.postgres.query("SELECT count(*) FROM bans")), (2, "1"));
    clone.run(&["rollback", &id]).ok();
    assert_eq!((team.landed().len(), clone.status_of(&id)), (2, json!("stalled")));
    assert_eq!(clone.call("triple", json!({"n": 5})).ok(), "10");
}
