//! `logs`, and the step in `status`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::support::*;

const PLAIN: &str = include_str!("fixtures/plain/server.py.in");

fn follow(scratch: &Scratch, subject: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    let mut child =
        scratch.toolmend(&["logs", subject, "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (child, lines)
}

#[test]
fn what_a_pack_prints_is_kept_masked_followed_and_bounded() {
    let loud = "    if action == \"say\":\n        return print(target, file=sys.stderr, flush=True)\n    if action == \"key\":";
    let scratch =
        Scratch::with_python_packages(&PLAIN.replace("    if action == \"key\":", loud), &[]);
    scratch.write(".env", &format!("SOME_TOKEN={SECRET}"));
    scratch.run(&["build"]).ok();
    let say = |text: &str| json!({"action": "say", "target": text});
    scratch.call("act", say(HOSTILE)).ok();
    assert_has(scratch.run(&["logs", "demo"]).ok(), &format!("Z {HARMLESS}"));
    assert_has(scratch.run(&["logs"]).ok(), &format!("Z demo: {HARMLESS}"));
    assert!(!scratch.read(".toolmend/logs/demo.log").contains(SECRET));
    scratch.run(&["logs", "dmeo"]).fails(1, "Did you mean `demo`?");
    scratch.run(&["logs", "FB-9"]).fails(1, "there is no item FB-009");

    let (server, (mut follower, mut lines)) =
        (scratch.serve_without_watching(), follow(&scratch, "demo"));
    for round in 0..10 {
        let last = format!("the end of round {round}");
        server.call("act", say(&(format!("{:999}.\n", "").repeat(500) + &last))).ok();
        assert!(lines.any(|line| line.ends_with(&last)));
    }
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert!(toolmend_runtime::disk::size(&scratch.root.join(".toolmend/logs")) < 4 << 20);
    assert_eq!(&scratch.run(&["logs", "demo", "-n", "1"]).ok()[25..], "the end of round 9");
}

#[test]
fn an_attempt_is_followed_step_by_step_to_its_end() {
    let scratch = built(&["probe"]);
    let go_on = scratch.beside("signals").join("go on");
    let model = waiting_mender(go_on.clone());
    scratch.configure(json!({"model": model.settings("openai")}));
    let id = report_triple(&scratch);
    let ((mut follower, mut lines), _server) = (follow(&scratch, &id), scratch.serve());
    assert!(lines.any(|line| line == "## Step: writing a fix"));
    let running = &scratch.run(&["status", "--json"]).json()["running"];
    assert_eq!([&running["id"], &running["step"]], [&id, "writing"]);
    assert_has(scratch.run(&["status"]).ok(), "writing a fix");

    std::fs::write(go_on, "").unwrap();
    let rest = Vec::from_iter(lines).join("\n");
    ["+    n * 3", "running the tests", "## Now resolved"]
        .iter()
        .for_each(|it| assert_has(&rest, it));
    assert!(follower.wait().unwrap().success());
    assert_eq!(scratch.run(&["status", "--json"]).json()["running"], Value::Null);

    let wish = scratch.report(&["--type", "feature", "More"]);
    assert_has(scratch.run(&["logs", &wish, "--follow"]).stderr, "toolmend approve");
}
