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

    fn start(&mut self) -> Server {
        let server = self.scratch.serve();
        if self.current.is_none() {
            let id = server.report(triple_report(self.acknowledged.len() as i64 + 1));
            self.acknowledged.push(id.clone());
            self.current = Some(id);
        }
        server
    }

    /// Checks, after a kill, that git, the releases and the store tell one story.
    fn check(&mut self, moment: &str) {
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
fn a_kill_at_each_step_loses_nothing() {
    let mut cycle = Cycle::new();
    for step in [
        "attempt started",
        "request reserved",
        "submitted to the gate",
        "the gate has decided",
        "intent recorded",
        "branch moved",
        "files updated",
        "releases published",
        "outcome stored",
    ] {
        let server = cycle.start();
        server.wait_for_log(step);
        server.kill();
        cycle.check(step);
    }
    cycle.finish();
    cycle.scratch.git(&["fsck", "--strict"]);
}

#[test]
fn a_kill_at_a_hundred_random_moments_loses_nothing() {
    let (mut cycle, mut random) = (Cycle::new(), fastrand::Rng::with_seed(3));
    cycle.finish();
    // The moments are spread over how long a repair takes on this machine.
    let repair = cycle.finish().min(Duration::from_secs(4));
    for round in 0..100 {
        let server = cycle.start();
        if round % 4 == 3 {
            // Landing is brief, and is where most could go wrong.
            server.wait_for_log("the gate has decided");
            std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
        } else {
            std::thread::sleep(repair.mul_f64(random.f64()));
        }
        server.kill();
        cycle.check(&format!("round {round}"));
    }
    cycle.finish();
    cycle.scratch.git(&["fsck", "--strict"]);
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
mount -t tmpfs -o size=600m none "$1" && cp -a . "$1" && cd "$1" || exit 9
toolmend=$0 patch=$2
cat /dev/zero > .toolmend/filler 2>/dev/null
"$toolmend" report "One too many"; echo "report: $?"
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
    // The shared cache holds other packs' crates, which would not fit.
    std::fs::remove_dir_all(scratch.root.join(".toolmend/build/target")).unwrap();

    let mut command = scratch.command("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        ON_A_FULL_DISK,
        env!("CARGO_BIN_EXE_toolmend"),
    ]);
    let ran = Ran::of(command.arg(scratch.beside("small")).arg(patch), "");
    let results: Vec<_> =
        ran.stdout.lines().filter(|line| line.len() < 16 && !line.starts_with("Outcome")).collect();
    assert_eq!(
        results,
        ["report: 1", "fix: 1", "nearly full: 1", "4", "with room: 0", "6"],
        "{ran:#?}"
    );
    assert_has(ran.stdout + &ran.stderr, "is full");
}
