//! `upgrade NAME` and `export`, on a server whose repository is local and on a published one.

use std::fs;
use std::path::{Path, PathBuf};

use crate::in_place::{MANIFEST, SERVER, SHOUT, report};
use crate::support::*;

pub const CODE: &str = "tools/demo/src/index.js";
pub const GREET: (&str, &str) = ("Helo", "Hello");

/// A server's own repository, and a toolbox that has adopted its first release.
pub struct Fork {
    pub scratch: Scratch,
    pub upstream: PathBuf,
}

impl Fork {
    pub fn of(server: &str) -> Self {
        let scratch = Scratch::without_packs();
        let fork = Self { upstream: scratch.beside("upstream"), scratch };
        fs::create_dir(fork.upstream.join("src")).unwrap();
        fork.git(&["init", "-q", "-b", "main"]);
        fork.release("v1", server, MANIFEST);
        let url = format!("file://{}", fork.upstream.display());
        fork.scratch.run(&["adopt", &url, "--name", "demo"]).ok();
        fork
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.scratch.git(&[&["-C", self.upstream.to_str().unwrap()], arguments].concat())
    }

    pub fn release(&self, tag: &str, server: &str, manifest: &str) {
        fs::write(self.upstream.join("src/index.js"), server).unwrap();
        fs::write(self.upstream.join("package.json"), manifest).unwrap();
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "-m", tag]);
        self.git(&["tag", tag]);
    }

    pub fn fix(&self, tool: &str, expected: &str, (old, new): (&str, &str)) -> String {
        let id = report(&self.scratch, tool, expected);
        self.scratch.fix(&id, &self.scratch.diff(|scratch| scratch.replace(CODE, old, new))).ok();
        id
    }

    pub fn answer(&self, tool: &str) -> String {
        self.scratch.call(tool, json!({"text": "ab"})).ok()
    }

    /// The branches, the files and the live release.
    pub fn state(&self) -> [String; 3] {
        let live = self.scratch.read(".toolmend/releases/demo/state.json");
        [self.scratch.git(&["show-ref"]), self.scratch.git(&["status", "--porcelain"]), live]
    }
}

fn apply(scratch: &Scratch, folder: &Path, command: &[&str], patch: &str) {
    let mut tool = scratch.command(command[0]);
    tool.args(&command[1..]).current_dir(folder);
    tool.env("GIT_COMMITTER_NAME", "Test").env("GIT_COMMITTER_EMAIL", "test@localhost");
    Ran::of(&mut tool, patch).ok();
}

#[test]
fn an_upgrade_drops_the_fix_that_the_release_has_and_keeps_all_else() {
    let fork = Fork::of(SERVER);
    let scratch = &fork.scratch;
    assert_has(scratch.run(&["upgrade", "demo"]).ok(), "already");
    let (shout, greet) = (fork.fix("shout", "AB!", SHOUT), fork.fix("greet", "Hello ab", GREET));
    scratch.replace(CODE, "\"done\"", "\"touched\"");
    scratch.run(&["upgrade", "demo", "--to", "v1"]).fails(1, "uncommitted work in tools/demo/");
    scratch.commit("My own edit");
    scratch.write("notes.txt", "staged");
    scratch.git(&["add", "notes.txt"]);

    let theirs = SERVER.replace(SHOUT.0, "return `${text.toUpperCase()}!`;");
    fork.release("v2", &theirs, &MANIFEST.replace("1.0.0", "2.0.0"));
    let said = scratch.run(&["upgrade", "demo"]).ok();
    assert_has(&said, &format!("Dropped the fix of {shout}"));
    assert_has(&said, &format!("Kept the fix of {greet}"));
    let merged = theirs.replace(GREET.0, GREET.1).replace("\"done\"", "\"touched\"");
    assert_eq!(scratch.read(CODE), merged);
    assert_eq!(scratch.git(&["show", &format!("upstream-demo:{CODE}")]), theirs.trim());
    assert_eq!(scratch.git(&["status", "--porcelain"]), "A  notes.txt");
    assert_eq!([scratch.status_of(&shout), scratch.status_of(&greet)], ["resolved"; 2]);
    assert_eq!([fork.answer("shout"), fork.answer("greet")], ["AB!", "Hello ab"]);
    scratch.run(&["rollback", &shout]).fails(1, "an upgrade dropped it");

    // The dropped fix's case still guards against the bug, and the kept fix follows the release.
    scratch.run(&["upgrade", "demo", "--to", "v1"]).fails(1, "fails cases that pass now");
    apply(scratch, &fork.upstream, &["git", "am"], &scratch.run(&["export", &greet]).stdout);
    let said = scratch.run(&["upgrade", "demo"]).ok();
    assert!(said.contains(&format!("Dropped the fix of {greet}")) && !said.contains(&shout));
    assert_eq!(scratch.read(CODE), merged);
}

#[test]
fn a_pack_that_is_adopted_again_has_none_of_its_earlier_fixes() {
    let fork = Fork::of(SERVER);
    let (scratch, greet) = (&fork.scratch, fork.fix("greet", "Hello ab", GREET));
    scratch.git(&["rm", "-rq", "tools/demo", "origins"]);
    scratch.commit("Remove it");
    let url = format!("file://{}", fork.upstream.display());
    scratch.run(&["adopt", &url, "--name", "demo"]).ok();
    fork.release("v2", &format!("{SERVER}// Second\n"), MANIFEST);
    let said = scratch.run(&["upgrade", "demo"]).ok();
    assert!(!said.contains(&greet), "{said}");
    assert_eq!(scratch.status_of(&greet), "stalled");
}

#[test]
fn an_upgrade_that_cannot_finish_changes_nothing_and_one_that_is_cut_short_is_completed() {
    let fork = Fork::of(SERVER);
    let (scratch, greet) = (&fork.scratch, fork.fix("greet", "Hello ab", GREET));
    let script =
        r#""scripts": {"postinstall": "node -e 0"}, "dependencies": {"ms": "2.1.3"}, "main""#;
    fork.release("conflict", &SERVER.replace("Helo", "Hi"), MANIFEST);
    fork.release("broken", "console.error('at start'); process.exit(1);", MANIFEST);
    fork.release("more", SERVER, &MANIFEST.replace("\"main\"", script));
    let before = fork.state();
    for (version, message) in [
        ("conflict", format!("{CODE}, changed by {greet}")),
        ("broken", "at start".to_owned()),
        ("more", "package ms".to_owned()),
        ("absent", "absent".to_owned()),
    ] {
        scratch.run(&["upgrade", "demo", "--to", version]).fails(1, &message);
        assert_eq!(fork.state(), before, "{version}");
    }
    scratch.run(&["upgrade", "deom"]).fails(2, "Did you mean `demo`?");

    scratch.write(".git/index.lock", "");
    scratch.run(&["upgrade", "demo", "--yes"]).fails(1, "a landing cannot finish");
    fs::remove_file(scratch.root.join(".git/index.lock")).unwrap();
    scratch.run(&["status"]).ok();
    assert_has(scratch.read("tools/demo/package-lock.json"), "node_modules/ms");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    assert_eq!(fork.answer("greet"), "Hello ab");
}

#[test]
fn an_export_applies_to_the_pristine_source_whatever_was_fixed_before_it() {
    let pristine = SERVER.replace('\n', "\r\n");
    let fork = Fork::of(&pristine);
    let scratch = &fork.scratch;
    scratch.run(&["export", &report(scratch, "twice", "abab")]).fails(1, "no fix to export");
    fork.fix("shout", "AB!", SHOUT);
    let greet = fork.fix("greet", "Hello ab", GREET);
    scratch.write(".env", "API_KEY=\"greet is wrong\"\n");
    let patch = scratch.run(&["export", &greet]).stdout;
    assert!(!patch.contains("greet is wrong") && !patch.contains("cases/"), "{patch}");
    for part in ["> greet({\"text\":\"ab\"})", "without the patch:\n> Helo ab\n", "> Hello ab\n"] {
        assert_has(&patch, part);
    }
    let source = || fs::read_to_string(fork.upstream.join("src/index.js")).unwrap();
    for command in [&["git", "am", "--keep-cr"][..], &["git", "apply"], &["patch", "-p1"]] {
        apply(scratch, &fork.upstream, command, &patch);
        assert_eq!(source(), pristine.replace(GREET.0, GREET.1), "{command:?}");
        fork.git(&["reset", "-q", "--hard", "v1"]);
    }

    // This one changes a line that an earlier fix wrote.
    let id = scratch.report(&["greets nobody", "--tool", "greet", "--expected", "Hello you"]);
    let nobody =
        scratch.diff(|s| s.replace(CODE, "Hello \" + text", "Hello \" + (text ?? \"you\")"));
    scratch.fix(&id, &nobody).ok();
    let patch = scratch.run(&["export", &id]).stdout;
    assert_has(&patch, "builds on earlier local changes");
    apply(scratch, &fork.upstream, &["git", "apply"], &patch);
    assert_eq!(source(), scratch.read(CODE));
}

#[test]
fn a_published_server_is_upgraded_past_its_real_bug() {
    let scratch = Scratch::without_packs();
    let source = "pypi:mcp-server-time==2025.9.25";
    let options = ["--name", "clock", "--pin", "mcp==1.30.0", "--", "--local-timezone", "UTC"];
    scratch.run(&[&["adopt", source][..], &options].concat()).ok();
    let code = scratch.git(&["ls-files", "tools/clock/*/server.py"]);
    let fix = |mut report: Value, edits: &[(&str, &str)]| {
        (report["action"], report["type"]) = ("create".into(), "bug".into());
        let id = scratch.call("feedback", report).json()["id"].as_str().unwrap().to_owned();
        let edit = |s: &Scratch| edits.iter().for_each(|(old, new)| s.replace(&code, old, new));
        scratch.fix(&id, &scratch.diff(edit)).ok();
        id
    };
    let zone = fix(
        json!({"title": "An unknown zone", "tool": "get_current_time", "error": true,
            "arguments": {"timezone": "Mars/Olympus"}, "contains": ["Invalid timezone"]}),
        &[("raise McpError(f\"Invalid timezone", "raise ValueError(f\"Invalid timezone")],
    );
    let hint = fix(
        json!({"title": "No example", "tool": "convert_time", "error": true, "contains": ["14:30"],
            "arguments": {"source_timezone": "UTC", "target_timezone": "UTC", "time": "noon"}}),
        &[("[24-hour format]", "[24-hour format], such as 14:30")],
    );

    let said = scratch.run(&["upgrade", "clock", "--to", "2026.1.26", "--yes"]).ok();
    assert_has(&said, &format!("Dropped the fix of {zone}"));
    let merged = scratch.read(&code);
    assert!(merged.contains("such as 14:30") && !merged.contains("ValueError(f\"Invalid timezone"));
    assert_eq!([scratch.status_of(&zone), scratch.status_of(&hint)], ["resolved"; 2]);
    assert_has(scratch.read("tools/clock/pyproject.toml"), "mcp==1.30.0");
    assert_has(scratch.run(&["export", &hint]).ok(), "The patch is for mcp-server-time 2026.1.26");

    // With no name it is toolmend's own upgrade, which leaves the adopted pack as it is.
    let settings = scratch.read("settings.json");
    assert_has(scratch.run(&["upgrade"]).ok(), "`toolmend upgrade clock`");
    assert_eq!((scratch.read("settings.json"), scratch.read(&code)), (settings, merged));
}
