//! An open session across swaps and rollbacks.

use std::path::PathBuf;
use std::process::Command;

use library::{Answer, Result, context, tool};

use super::*;
use crate::request::{Action, Request};
use crate::session::Session;

/// Runs a cell as the worker of another release would.
#[tool(writes)]
fn run_from(sources: PathBuf, code: String) -> Result<Answer> {
    let (action, options) = (Action::Run, context::options()?);
    let request = Request { action, input: code, timeout: 60.0, venv: None, sources, options };
    Session::named("default")?.connect_or_start(&request)?.ask(&request)
}

/// A file, a passage in it, and what replaces that.
type Edit = [&'static str; 3];

const SHOUTING_KERNEL: Edit = ["toolmend_repl/runner.py", "repr(value))", "repr(value).upper())"];
const TERSE_KEEPER: Edit = ["toolmend_repl/session.py", "[No output]", "[Nothing]"];
const OTHER_HELPER: Edit =
    ["library/manual.py", "    package = ", "    return 'new'\n    package = "];

impl Repl {
    /// The folder of this kind, of which there is one so far.
    fn only(&self, kind: &str) -> PathBuf {
        let own = format!("repl-{}/{kind}", rustix::process::geteuid().as_raw());
        let entries = fs::read_dir(self.folder.path().join(own)).unwrap().flatten();
        entries.map(|entry| entry.path()).find(|path| path.is_dir()).unwrap()
    }

    /// Runs cells with the Python of a release that has these edits.
    fn release(&self, edits: &[Edit]) -> impl Fn(&str) -> String + use<> {
        let (own, sources) = (self.only("sources"), self.only("sources").with_file_name("next"));
        assert!(Command::new("cp").arg("-R").args([&own, &sources]).status().unwrap().success());
        for [file, old, new] in edits {
            let text = fs::read_to_string(own.join(file)).unwrap();
            assert!(text.contains(old), "{old:?} is not in {file}");
            fs::write(sources.join(file), text.replace(old, new)).unwrap();
        }
        let harness = Harness::new(placed(library::pack![run_from], self.folder.path()));
        move |code| harness.call("run_from", json!({"sources": sources, "code": code})).answer()
    }
}

#[test]
fn a_swap_and_its_rollback_change_the_code_and_keep_all_that_the_user_made() {
    let repl = Repl::new();
    repl.run(
        "import asyncio, inspect, pickle\n\
         class Point: name = 'p'\n\
         def twice(text): return text * 2\n\
         point, task = Point(), asyncio.ensure_future(asyncio.sleep(0.1, 'q'))",
    );
    fs::write(repl.folder.path().join("colorsys.py"), "raise SystemExit").unwrap();
    let new_import = ["toolmend_repl/cells.py", "import ast\n", "import ast, colorsys\n"];
    let next = repl.release(&[SHOUTING_KERNEL, TERSE_KEEPER, new_import]);
    let all = "twice(pickle.loads(pickle.dumps(point)).name) + await task";
    assert_eq!([next(all), next("pass")], ["'PPQ'", "[Nothing]"]);
    assert_eq!(next("print(inspect.getsource(twice))"), "def twice(text): return text * 2");
    assert_eq!([repl.run(all), repl.run("pass")], ["'ppq'", "[No output]"]);
    repl.act("clear");
    assert_eq!(repl.act("vars"), "No variables.");
}

#[test]
fn helpers_are_renewed_wherever_they_are_held_and_the_users_own_stay() {
    let repl = Repl::new();
    fs::write(repl.folder.path().join("mine.py"), "from library import HelperError").unwrap();
    repl.run(
        "import functools, library, mine\n\
         from library import man as alias, blob_get\n\
         held, blob_get = [alias], 'own'\n\
         @functools.wraps(alias)\n\
         def man(): return 'own'",
    );
    let next = repl.release(&[OTHER_HELPER]);
    assert_eq!(next("library.man(), alias(), held[0]()"), "('new', 'new', 'new')");
    assert_eq!(next("man(), blob_get"), "('own', 'own')");
    assert_eq!(next("mine.HelperError is library.HelperError"), "True");
    assert!(repl.run("held[0]('testflight')").contains("Needs macOS"));
}

#[test]
fn a_cell_that_is_running_ends_on_the_old_code_and_the_next_gets_the_new() {
    let repl = Repl::with_options(json!({"wait_seconds": 0}));
    assert!(repl.run(&format!("{LOOP_UNTIL_GO}\n'late'")).contains("Still running"));
    let next = repl.release(&[SHOUTING_KERNEL, TERSE_KEEPER]);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| next(""));
        fs::write(repl.folder.path().join("go"), "").unwrap();
        assert_eq!(waiting.join().unwrap(), "'late'");
    });
    assert_eq!([next("_"), next("pass")], ["'LATE'", "[Nothing]"]);
}

#[test]
fn code_that_does_not_load_leaves_the_session_whole_and_the_answer_says_what_to_do() {
    for file in ["toolmend_repl/cells.py", "toolmend_repl/transcript.py", "library/blob.py"] {
        let repl = Repl::new();
        repl.run("import library; kept = 42");
        let next = repl.release(&[[file, "import annotations\n", "import annotations\n1 / 0\n"]]);
        let answer = next("import library as again; kept, again is library");
        assert!(answer.starts_with("(42, True)\n") && answer.contains("ZeroDivision"), "{answer}");
        assert_ends(&answer, "`close` it.]");
        assert_eq!(repl.run("kept"), "42");
    }
}

#[test]
fn a_session_whose_resident_code_is_of_another_release_says_so_until_it_is_closed() {
    // The first release left no mark.
    for spoil in [|mark| fs::write(mark, "other"), fs::remove_file::<PathBuf>] {
        let repl = Repl::new();
        repl.run("from library import man; kept = 'a'");
        spoil(repl.only("sessions").join("started-with")).unwrap();
        let answer = repl.release(&[SHOUTING_KERNEL, OTHER_HELPER])("kept, man()");
        assert!(answer.starts_with("('a', 'new')\n"), "{answer}");
        assert_ends(&answer, "`close` it.]");
        repl.act("close");
        assert_eq!(repl.run("1"), "1");
    }
}
