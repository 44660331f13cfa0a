//! Files and diffs from other systems: CRLF, and whatever made the diff.

use crate::support::*;

const ADDED: &str = "tools/probe/notes.txt";

fn crlf(text: &str) -> String {
    text.replace('\n', "\r\n")
}

#[test]
fn a_landing_and_its_rollback_keep_the_line_ends_that_git_checked_out() {
    type SetUp = fn(&Scratch);
    let set_ups: [(SetUp, &str); 4] = [
        (|s| drop(s.git(&["config", "core.autocrlf", "true"])), "new\r\n"),
        (|s| s.write(".gitattributes", "* text eol=crlf\n*.txt -text\n"), "new\n"),
        (|s| s.write(".gitattributes", "* text=auto eol=crlf\n"), "new\r\n"),
        (|s| s.write(PROBE, &crlf(&s.read(PROBE))), "new\n"),
    ];
    for (set_up, added) in set_ups {
        let scratch = Scratch::new(&["probe"]);
        let faulty = crlf(&scratch.read(PROBE));
        set_up(&scratch);
        scratch.commit("Choose line ends");
        std::fs::remove_dir_all(scratch.root.join("tools")).unwrap();
        scratch.git(&["checkout", "--", "tools"]);
        assert_eq!(scratch.read(PROBE), faulty);
        scratch.run(&["build"]).ok();
        let model = Model::calling(vec![
            edit(PROBE, "pure triple\n    n * 2\n", "pure triple\n    n * 3\n"),
            ("write_file", json!({"path": ADDED, "content": "new\n"})),
            submit("Multiply by three."),
        ]);
        scratch.configure(json!({"model": model.settings("openai")}));
        let id = report_triple(&scratch);
        let is_settled_on = |file: &str, answer: &str| {
            assert_eq!(scratch.read(PROBE), file);
            assert_has(scratch.run(&["build"]).ok(), "0 built");
            assert_eq!(scratch.git(&["status", "--porcelain"]), "");
            assert_eq!(scratch.call("triple", json!({"n": 5})).ok(), answer);
        };

        scratch.run(&["fix", &id]).ok();
        is_settled_on(&faulty.replace("n * 2", "n * 3"), "15");
        assert_eq!(scratch.read(ADDED), added);
        assert_eq!(scratch.wait(&id)["status"], "resolved");
        scratch.run(&["rollback", &id]).ok();
        is_settled_on(&faulty, "10");
    }
}

#[test]
fn a_patch_applies_whatever_made_and_saved_it() {
    const RECIPES: [&str; 7] = [
        r"git diff | sed 's/\r*$/\r/'",
        r"git diff | tr -d '\r'",
        "diff -u $0.orig $0",
        "git diff --no-prefix",
        "git diff -U0",
        r#"printf %s "$(git diff)""#,
        "git -c user.name=A -c user.email=a@b commit -qam Fix; git format-patch -1 --stdout",
    ];
    for line_end in ["\n", "\r\n"] {
        let scratch = Scratch::new(&["probe"]);
        let faulty = scratch.read(PROBE).replace('\n', line_end);
        scratch.write(PROBE, &faulty);
        scratch.commit("Choose line ends");
        scratch.run(&["build"]).ok();
        scratch.configure(json!({"deploy": "review"}));
        let (start, id) = (scratch.head(), report_triple(&scratch));
        for (number, recipe) in RECIPES.into_iter().enumerate() {
            let mended = faulty.replace("n * 2", &format!("n * 3{}", " + 0".repeat(number)));
            scratch.write(&format!("{PROBE}.orig"), &faulty);
            scratch.write(PROBE, &mended);
            let patch = Ran::of(scratch.command("sh").args(["-c", recipe, PROBE]), "").stdout;
            std::fs::remove_file(scratch.root.join(format!("{PROBE}.orig"))).unwrap();
            scratch.git(&["reset", "-q", "--hard", &start]);

            scratch.fix(&id, &patch).fails(1, "Outcome: held");
            let held = format!("{}:{PROBE}", fix_branch(&scratch));
            assert_eq!(scratch.git(&["show", &held]), mended.trim(), "{recipe}");
        }
    }
}

#[test]
fn a_patch_may_change_a_files_line_ends() {
    let scratch = built(&["probe"]);
    scratch.write("tools/probe/notes.txt", "one\r\ntwo\r\n");
    scratch.commit("Add notes");
    let patch = scratch.diff(|it| {
        mend_triple(it);
        it.write("tools/probe/notes.txt", "one\ntwo\n");
    });
    scratch.fix(&report_triple(&scratch), &patch).ok();
    assert_eq!(scratch.read("tools/probe/notes.txt"), "one\ntwo\n");
}

#[test]
fn a_patch_that_head_already_has_is_told_so() {
    let scratch = built(&["probe"]);
    let backwards =
        scratch.diff(mend_triple).replace("-    n * 2\n+    n * 3", "-    n\n+    n * 2");
    scratch.fix(&report_triple(&scratch), &backwards).fails(1, "HEAD already has");
}
