mod renewal;

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use library::testing::{Harness, Reply, run_cases};
use library::{Kind, Pack, Value, json};
use rustix::process::{Pid, test_kill_process};
use tempfile::TempDir;

const LOOP_UNTIL_GO: &str = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)";

/// Keepers end when their folder goes, so a test that fails leaves none behind.
fn pack_in(folder: &Path) -> Pack {
    placed(crate::pack(), folder)
}

fn placed(pack: Pack, folder: &Path) -> Pack {
    let place = folder.to_str().unwrap();
    pack.with_env("TMPDIR", place).with_env("TOOLMEND_DATA", place).with_workspace(folder)
}

struct Repl {
    harness: Harness,
    folder: TempDir,
}

impl Repl {
    fn new() -> Self {
        Self::with_options(json!({}))
    }

    fn with_options(options: Value) -> Self {
        let folder = TempDir::new().unwrap();
        Self { harness: Harness::new(pack_in(folder.path()).with_options(options)), folder }
    }

    fn call(&self, arguments: Value) -> Reply {
        self.harness.call("repl", arguments)
    }

    fn act(&self, action: &str) -> String {
        self.call(json!({"action": action})).answer()
    }

    fn run(&self, code: &str) -> String {
        self.call(json!({"action": "run", "code": code})).answer()
    }

    /// Replaces the worker, as a swap does.
    fn swap(&mut self, options: Value) {
        self.harness = Harness::new(pack_in(self.folder.path()).with_options(options));
    }

    fn kernel(&self) -> Pid {
        Pid::from_raw(self.run("import os; os.getpid()").parse().unwrap()).unwrap()
    }
}

fn wait_until(is_so: impl Fn() -> bool) {
    for _ in 0..1500 {
        if is_so() {
            return;
        }
        thread::sleep(Duration::from_millis(20));
    }
    panic!("it never happened");
}

#[track_caller]
fn assert_ends(text: &str, ending: &str) {
    assert!(text.ends_with(ending), "the answer was: {text}");
}

#[test]
fn cases() {
    let folder = TempDir::new().unwrap();
    run_cases(pack_in(folder.path()));
}

#[test]
fn variables_are_listed_cleared_and_closed() {
    let repl = Repl::new();
    repl.run("words = ['a', 'b']; count = 2");
    assert_eq!(repl.act("vars"), "count: int = 2\nwords: list = ['a', 'b']");
    repl.act("clear");
    assert_eq!(repl.act("vars"), "No variables.");
    let kernel = repl.kernel();
    repl.act("close");
    assert!(test_kill_process(kernel).is_err());
    assert_eq!(repl.run("'os' in dir()"), "False");
}

#[test]
fn parallel_calls_share_one_session_and_take_turns() {
    let repl = Repl::new();
    let code = "import time; time.sleep(0.05); n = globals().get('n', 0) + 1; n";
    let mut counts = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| repl.run(code))).map(|call| call.join().unwrap())
    });
    counts.sort();
    assert_eq!(counts, ["1", "2", "3", "4"]);
}

#[test]
fn tasks_go_on_between_cells_on_one_loop() {
    let repl = Repl::new();
    repl.run(
        "import asyncio\n\
         async def work(): await asyncio.sleep(0.1); open('done', 'w').close(); return 7\n\
         task = asyncio.ensure_future(work())",
    );
    wait_until(|| repl.folder.path().join("done").exists());
    assert_eq!(repl.run("await task"), "7");
}

#[test]
fn a_timeout_interrupts_loops_awaits_and_children() {
    let repl = Repl::new();
    repl.run("import asyncio, subprocess; kept = 1");
    for code in ["while True: pass", "await asyncio.sleep(600)", "subprocess.run(['sleep', '600'])"]
    {
        let answer = repl.call(json!({"action": "run", "code": code, "timeout": 0.3})).answer();
        assert_ends(&answer, "[Timed out after 0.3 s. Variables are kept.]");
    }
    assert_eq!(repl.run("kept, len(asyncio.all_tasks(asyncio.get_event_loop()))"), "(1, 0)");
}

#[test]
fn a_cell_that_holds_the_interpreter_is_killed() {
    let repl = Repl::with_options(json!({"grace_seconds": 1}));
    repl.run("lost = 1");
    let stubborn = json!({"action": "run", "code": "sum(range(10**15))", "timeout": 1});
    let answer = repl.call(stubborn).answer();
    assert!(answer.contains("would not stop") && answer.contains("Variables are gone"), "{answer}");
    assert_eq!(repl.run("'lost' in dir()"), "False");
}

#[test]
fn another_worker_collects_a_long_cell() {
    let mut repl = Repl::with_options(json!({"wait_seconds": 0}));
    // One write, so that no answer can fall between the word and its line break.
    let mut answer = repl.run(&format!("print('early\\n', end='')\n{LOOP_UNTIL_GO}\n'late'"));
    while !answer.starts_with("early\n[Still running") {
        answer = repl.run("");
    }
    assert!(repl.call(json!({"action": "vars"})).error(Kind::BadInput).contains("busy"));
    repl.swap(json!({}));
    fs::write(repl.folder.path().join("go"), "").unwrap();
    assert_eq!(repl.run(""), "'late'");
    assert!(repl.call(json!({"action": "run"})).error(Kind::BadInput).contains("Nothing is"));
}

#[test]
fn interrupt_and_close_reach_a_call_that_is_waiting() {
    let repl = Repl::new();
    for (action, ending) in [("interrupt", "Variables are kept.]"), ("close", "afresh.]")] {
        thread::scope(|scope| {
            let waiting =
                scope.spawn(|| repl.run(&format!("open('{action}', 'w')\n{LOOP_UNTIL_GO}")));
            wait_until(|| repl.folder.path().join(action).exists());
            repl.act(action);
            assert_ends(&waiting.join().unwrap(), ending);
        });
    }
}

#[test]
fn a_death_between_calls_is_told_with_the_next_answer() {
    let repl = Repl::new();
    let kernel = repl.kernel();
    rustix::process::kill_process(kernel, rustix::process::Signal::KILL).unwrap();
    wait_until(|| test_kill_process(kernel).is_err());
    assert!(repl.run("1").starts_with("[Python was ended by signal 9"));
    assert_eq!(repl.run("2"), "2");
}

#[test]
fn an_idle_session_ends_and_its_successor_says_so() {
    let repl = Repl::with_options(json!({"idle_seconds": 1}));
    let kernel = repl.kernel();
    wait_until(|| test_kill_process(kernel).is_err());
    assert_ends(&repl.run("1"), "its variables are gone.]\n1");
}

#[test]
fn the_workspace_cannot_shadow_the_sessions_own_modules() {
    let repl = Repl::new();
    for module in ["json.py", "asyncio.py", "traceback.py"] {
        fs::write(repl.folder.path().join(module), "raise SystemExit").unwrap();
    }
    assert_ends(&repl.run("1 / 0"), "ZeroDivisionError: division by zero");
}

#[test]
fn a_session_keeps_the_environment_that_it_started_in() {
    let repl = Repl::new();
    repl.run("import venv; venv.create('mine', symlinks=True)");
    let mut call = json!({"action": "run", "code": "import sys; sys.prefix", "venv": "mine"});
    assert!(repl.call(call.clone()).error(Kind::BadInput).contains("`close` it first"));
    call["name"] = "other".into();
    assert_ends(&repl.call(call).answer(), "/mine'");
}

#[test]
fn a_python_that_does_not_work_is_passed_over_or_explained() {
    let folder = TempDir::new().unwrap();
    let shim = folder.path().join("python3");
    // Not executable, as a shim is to a sandbox that cannot read it.
    fs::write(&shim, "").unwrap();
    let run_with = |path: String| {
        let harness = Harness::new(pack_in(folder.path()).with_env("PATH", &path));
        harness.call("repl", json!({"action": "run", "code": "1"}))
    };
    let only_shim = folder.path().display().to_string();
    assert!(run_with(only_shim.clone()).error(Kind::Upstream).contains("Install Python"));
    assert_eq!(run_with(format!("{only_shim}:{}", std::env::var("PATH").unwrap())).answer(), "1");
}
