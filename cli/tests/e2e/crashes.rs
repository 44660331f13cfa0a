//! SIGKILL at any moment, and a full disk.

use std::time::{Duration, Instant};

use crate::support::*;

/// A toolbox whose `triple` is broken again, and reported again, each time that it is repaired.
struct Cycle {
    scratch: Scratch,
    model: Model,
    acknowledged: Vec<String>,
    current: Option<String>,
}

impl Cycle {
    fn new() -> Self {
        let (scratch, model) = (built(&["probe"]), triple_mender());
        scratch.configure(json!({"model": model.settings("anthropic"), "budget": {"bug_usd": 1000, "daily_usd": 1000}}));
        scratch.write("staged.txt", "mine");
        scratch.git(&["add", "staged.txt"]);
        Self { scratch, model, acknowledged: Vec::new(), current: None }
    }

    fn report(&mut self) {
        if self.current.is_none() {
            let mut report = triple_report(self.acknowledged.len() as i64 + 1);
            report["action"] = "create".into();
            let id =
                self.scratch.call("feedback", report).json()["id"].as_str().unwrap().to_owned();
            self.acknowledged.push(id.clone());
            self.current = Some(id);
        }
    }

    fn start(&mut self) -> Server {
        self.report();
        self.scratch.serve()
    }

    /// Checks, after a kill, that git, the releases and the store tell one story, and returns
    /// whether it is that the fix has landed.
    fn check(&mut self, moment: &str) -> bool {
        let (scratch, id) = (&self.scratch, self.current.clone().unwrap());
        let items = scratch.run(&["queue", "--all", "--json"]).json();
        let items = items.as_array().unwrap();
        assert_eq!(
            items.iter().map(|item| &item["id"]).collect::<Vec<_>>(),
            self.acknowledged.iter().collect::<Vec<_>>(),
            "{moment}"
        );
        let spent: f64 = items.iter().map(|item| item["spent_usd"].as_f64().unwrap()).sum();
        assert!(spent + 1e-6 >= self.model.dollars(), "{moment}: a charge was lost");

        let status = &items.last().unwrap()["status"];
        assert!(status == "resolved" || status == "open", "{moment}: {status}");
        let commit = scratch.git(&["log", "-1", "--format=%B"]);
        let is_live = commit.contains(scratch.pack("probe")["sha256"].as_str().unwrap());
        let story = [
            commit.contains(&format!("Feedback: {id} ")),
            scratch.read(PROBE).contains("n * 3"),
            is_live,
        ];
        assert_eq!(story, [status == "resolved"; 3], "{moment}");
        assert_eq!(scratch.git(&["status", "--porcelain"]), "A  staged.txt", "{moment}");

        if status == "resolved" {
            scratch.replace(PROBE, "n * 3", "n * 2");
            let cases = std::fs::read_dir(scratch.root.join("tools/probe/cases")).unwrap();
            cases.for_each(|case| std::fs::remove_file(case.unwrap().path()).unwrap());
            scratch.git(&["commit", "-q", "-m", "Break it again", "--", "tools"]);
            scratch.run(&["build"]).ok();
            self.current = None;
        }
        status == "resolved"
    }

    fn finish(&mut self) -> Duration {
        let (started, server) = (Instant::now(), self.start());
        assert_eq!(server.settle(self.current.as_ref().unwrap())["status"], "resolved");
        let took = started.elapsed();
        server.kill();
        self.check("the end");
        took
    }
}

#[test]
fn a_kill_at_each_step_loses_nothing_and_pays_for_no_submission_twice() {
    let mut cycle = Cycle::new();
    for (step, has_landed, requests) in [
        ("AttemptBegun", false, 0),
        ("RequestReserved", false, 0),
        ("Submitted", false, 2),
        ("GateDecided", false, 2),
        ("IntentRecorded", true, 2),
        ("LandingBegun", true, 4),
        ("BranchMoved", true, 6),
        ("FilesUpdated", true, 8),
        ("ReleasesPublished", true, 10),
        ("OutcomeStored", true, 12),
    ] {
        cycle.report();
        let mut watch = cycle.scratch.toolmend(&["watch"]);
        assert_eq!(Ran::of(watch.env("FAILPOINT", step), "").code, None, "{step}");
        assert_eq!(
            (cycle.check(step), cycle.model.requests().len()),
            (has_landed, requests),
            "{step}"
        );
    }
    cycle.scratch.git(&["fsck", "--strict"]);
}

#[test]
fn a_kill_at_random_moments_loses_nothing() {
    let (mut cycle, mut random) = (Cycle::new(), fastrand::Rng::with_seed(3));
    // The moments are spread over how long a repair takes on this machine.
    let repair = cycle.finish().min(Duration::from_secs(4));
    for round in 0..15 {
        let server = cycle.start();
        std::thread::sleep(repair.mul_f64(random.f64()));
        server.kill();
        cycle.check(&format!("round {round}"));
    }
    cycle.finish();
    cycle.scratch.git(&["fsck", "--strict"]);
}

#[test]
fn a_landing_that_cannot_finish_can_be_aborted() {
    let scratch = built(&["probe"]);
    scratch.run(&["abort"]).fails(1, "nothing to abort");
    let (id, patch) = (report_triple(&scratch), scratch.diff(mend_triple));
    scratch.write(".git/index.lock", "");
    scratch.fix(&id, &patch).fails(1, "toolmend abort");
    assert_has(scratch.run(&["abort"]).ok(), "is stalled");
    scratch.replace(PROBE, "\"one\"", "\"two\"");
    assert_eq!(scratch.call("version", json!({})).ok(), "two");
    assert_eq!(scratch.call("triple", json!({"n": 2})).ok(), "4");
}

#[test]
fn a_landing_that_git_blocks_is_completed_later_and_can_no_longer_be_withdrawn() {
    let scratch = built(&["probe"]);
    let (id, patch) = (report_triple(&scratch), scratch.diff(mend_triple));
    scratch.write(".git/index.lock", "");
    scratch.fix(&id, &patch).fails(1, "another git process");
    let server = Server::stdio(scratch.toolmend(&["serve", "--stdio", "--no-watch"]));
    assert_has(
        server
            .call("feedback", json!({"action": "update", "id": id, "status": "rejected"}))
            .error(),
        "landing now",
    );
    assert_eq!(server.call("triple", json!({"n": 2})).ok(), "4");

    std::fs::remove_file(scratch.root.join(".git/index.lock")).unwrap();
    assert_eq!(scratch.show(&id)["status"], "resolved");
    assert_eq!(server.call("triple", json!({"n": 2})).ok(), "6");
}

/// Moves the toolbox to a small file system in a private namespace, and fills that.
const ON_A_FULL_DISK: &str = r#"
mount -t tmpfs -o size=60m none "$1" && cp -a . "$1" && cd "$1" || exit 9
toolmend=$0 patch=$2
cat /dev/zero > .toolmend/filler 2>/dev/null
"$toolmend" report "One too many"; echo "report: $?"
"$toolmend" doctor >&2; echo "doctor: $?"
"$toolmend" fix FB-001 --patch "$patch"; echo "fix: $?"
truncate -s -3M .toolmend/filler
"$toolmend" fix FB-001 --patch "$patch"; echo "nearly full: $?"
"$toolmend" call triple '{"n": 2}'
rm .toolmend/filler
git fsck --strict && git status --porcelain && "$toolmend" fix FB-001 --patch "$patch" >&2; echo "with room: $?"
"$toolmend" call triple '{"n": 2}'
"#;

#[test]
fn a_full_disk_gives_an_error_and_corrupts_nothing() {
    let scratch = built(&["probe"]);
    report_triple(&scratch);
    let patch = scratch.beside("patches").join("fix.diff");
    std::fs::write(&patch, scratch.diff(mend_triple)).unwrap();

    let mut command = scratch.command("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        ON_A_FULL_DISK,
        scratch.binary.to_str().unwrap(),
    ]);
    let ran = Ran::of(command.arg(scratch.beside("small")).arg(patch), "");
    let results: Vec<_> =
        ran.stdout.lines().filter(|line| line.len() < 16 && !line.starts_with("Outcome")).collect();
    assert_eq!(
        results,
        ["report: 1", "doctor: 1", "fix: 1", "nearly full: 1", "4", "with room: 0", "6"],
        "{ran:#?}"
    );
    assert_has(ran.stdout + &ran.stderr, "is full");
}

#[test]
fn a_fix_lands_where_the_data_folder_is_on_another_file_system() {
    let scratch = built(&["probe"]);
    let patch = scratch.beside("patches").join("fix.diff");
    std::fs::write(&patch, scratch.diff(mend_triple)).unwrap();
    let script = r#"mount -t tmpfs none .toolmend && "$0" report --tool version --expected one &&
        "$0" build && "$0" report --tool triple --arguments '{"n": 1}' --expected 3 &&
        "$0" fix FB-002 --patch "$1""#;
    let mut command = scratch.command("unshare");
    command
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .args([&scratch.binary, &patch]);
    Ran::of(&mut command, "").ok();
    assert_has(scratch.read(PROBE), "n * 3");
}
