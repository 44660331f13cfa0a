//! How commands run and end. What they may touch is the sandbox's doing, and is tested with it.

use library::testing::{Harness, run_cases};
use library::{Kind, Pack, json};
use rustix::process::{Pid, test_kill_process};
use tempfile::TempDir;

fn pack_in(scratch: &TempDir) -> Pack {
    pack_shell::pack()
        .with_env("TOOLMEND_SHELL_KEEPER", env!("CARGO_BIN_EXE_pack-shell"))
        .with_env("TMPDIR", scratch.path().to_str().unwrap())
        .with_workspace(scratch.path())
}

fn bash(harness: &Harness, command: &str) -> String {
    harness.call("read_only_bash", json!({"command": command})).answer()
}

fn is_running(pid: &str) -> bool {
    test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok()
}

#[test]
fn cases() {
    let scratch = TempDir::new().unwrap();
    run_cases(pack_in(&scratch));
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0, "a job's folder was left behind");
}

#[test]
#[cfg(target_os = "linux")]
fn a_timeout_keeps_the_output_and_ends_even_a_detached_child() {
    let scratch = TempDir::new().unwrap();
    let harness = Harness::new(pack_in(&scratch));
    let command = "trap '' TERM; sleep 600 & echo $!; (setsid sleep 600 & echo $!); wait";
    let answer = harness.call("read_only_bash", json!({"command": command, "timeout": 2})).answer();
    let [child, detached, status] = answer.lines().collect::<Vec<_>>()[..] else {
        panic!("the answer was: {answer}")
    };
    assert!(status.starts_with("[timed out after 2 s"), "{status}");
    assert!(!is_running(child) && !is_running(detached));
}

#[test]
fn a_background_child_ends_with_its_shell() {
    let scratch = TempDir::new().unwrap();
    let answer = bash(&Harness::new(pack_in(&scratch)), "sleep 600 & echo $!");
    let (child, status) = answer.split_once('\n').unwrap();
    assert_eq!(status, "[exit status 0]");
    assert!(!is_running(child));
}

#[test]
fn another_worker_collects_the_rest_of_a_long_command() {
    let scratch = TempDir::new().unwrap();
    let hasty = Harness::new(pack_in(&scratch).with_options(json!({"wait_seconds": 0})));
    let mut answer = bash(&hasty, "echo early; until [ -e go ]; do sleep 0.05; done; echo late");
    while !answer.starts_with("early\n") {
        answer = bash(&hasty, "");
    }
    let job = answer.strip_prefix("early\n[still running as job ").unwrap().split(';').next();
    assert_eq!(bash(&Harness::new(pack_in(&scratch)), "echo beside"), "beside\n[exit status 0]");
    drop(hasty);

    std::fs::write(scratch.path().join("go"), "").unwrap();
    let successor = Harness::new(pack_in(&scratch));
    let rest = successor.call("read_only_bash", json!({"command": "", "job": job}));
    assert_eq!(rest.answer(), "late\n[exit status 0]");
    successor.call("read_only_bash", json!({"command": ""})).error(Kind::BadInput);
}

#[test]
fn a_flood_is_cut_to_its_ends_and_counted() {
    let scratch = TempDir::new().unwrap();
    let harness = Harness::new(pack_in(&scratch));
    assert_eq!(bash(&harness, "seq 300000").lines().count(), 300_001);
    let answer = bash(&harness, "seq 1000000");
    assert!(answer.starts_with("1\n2\n"));
    assert!(answer.contains("\n1000000\n[It printed 6888896 bytes, and the middle 597440 were"));
    assert!(json!(bash(&harness, "head -c 9000000 /dev/zero")).to_string().len() < 8 << 20);
}

#[test]
fn a_command_that_kills_its_keeper_is_reported() {
    let scratch = TempDir::new().unwrap();
    assert!(bash(&Harness::new(pack_in(&scratch)), "kill $PPID").contains("was lost"));
}
