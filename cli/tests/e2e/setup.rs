//! From nothing to a connected toolbox, and on to the next version.

use std::fs;
use std::process::Command;

use crate::support::*;

const WORDS: &str = "tools/text/src/words.rs";
const RIGHT: &str = r#"words.join("-")"#;
const WRONG: &str = r#"words.join("_")"#;

/// A toolbox that `init` made, with the `text` pack.
fn initialised() -> Scratch {
    let mut scratch = Scratch::new(&[]);
    let root = scratch.beside("made");
    scratch.run(&["init", root.to_str().unwrap(), "--packs", "text"]).ok();
    scratch.root = root;
    scratch
}

/// As if an older binary had made it, whose sources differed by `change`.
fn older(change: impl FnOnce(&Scratch)) -> Scratch {
    let scratch = initialised();
    change(&scratch);
    scratch.git(&["add", "-A"]);
    scratch.git(&["commit", "-q", "--amend", "--no-edit"]);
    scratch.git(&["branch", "-f", "upstream"]);
    scratch
}

fn shipped(path: &str) -> String {
    fs::read_to_string(repository_root().join(path)).unwrap()
}

fn slug(scratch: &Scratch) -> String {
    scratch.call("slugify", json!({"text": "a b"})).ok()
}

#[test]
fn init_commits_the_chosen_packs_and_nothing_of_the_platform() {
    let scratch = initialised();
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    assert_eq!(scratch.git(&["rev-parse", "upstream"]), scratch.head());
    assert_eq!(scratch.git(&["ls-tree", "--name-only", "main", "tools/"]), "tools/text");
    assert_eq!(scratch.read(WORDS), shipped(WORDS));
    let manifest = scratch.read("Cargo.toml");
    assert!(!manifest.contains("toolmend-") && !manifest.contains("\"cli\""), "{manifest}");
    let settings: Value = serde_json::from_str(&scratch.read("settings.json")).unwrap();
    assert_eq!(settings["packs"].as_object().unwrap().keys().collect::<Vec<_>>(), ["text"]);
    assert_has(scratch.run(&["upgrade"]).ok(), "already");
}

#[test]
fn init_overwrites_nothing() {
    let scratch = Scratch::new(&[]);
    scratch.run(&["init", "."]).fails(1, "is a toolbox already");
    scratch.run(&["init", "library"]).fails(1, "is not empty");
    scratch.run(&["init", "Cargo.toml"]).fails(1, "Name a new or empty folder");
    scratch.run(&["init", "new", "--packs", "text,tiem"]).fails(2, "Did you mean `time`?");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn an_archive_serves_without_cargo_and_an_upgrade_keeps_its_repair() {
    let warm = Scratch::new(&["text"]);
    let (cache, unpacked) = (warm.beside("cache/toolmend-build"), warm.beside("unpacked"));
    fs::rename(warm.root.join(".toolmend/build"), &cache).unwrap();
    let mut package = warm.command(repository_root().join("scripts/package").to_str().unwrap());
    package.args(["--packs", "text", "--binary", env!("CARGO_BIN_EXE_toolmend"), "--out", "out"]);
    let archive = Ran::of(package.args(["--cache", "../cache"]), "").ok();
    let mut tar = warm.command("tar");
    Ran::of(tar.args(["-xzf", &archive, "--strip-components=1", "-C"]).arg(&unpacked), "").ok();

    let mut scratch = Scratch::new(&[]);
    scratch.root = scratch.beside("made");
    let without_cargo = |arguments: &[&str]| {
        let mut command = Command::new(unpacked.join("toolmend"));
        command.env_clear().env("PATH", &unpacked).env("HOME", scratch.beside("home"));
        command.args(arguments).current_dir(&scratch.root);
        command
    };
    assert_has(Ran::of(&mut without_cargo(&["init", ".", "--packs", "text"]), "").ok(), "prebuilt");
    assert_eq!(Ran::of(&mut without_cargo(&["build"]), "").ok(), "0 built, 1 live.");
    let server = Server::stdio(without_cargo(&["serve", "--stdio"]));
    assert_eq!(server.call("slugify", json!({"text": "a b"})).ok(), "a-b");
    drop(server);
    let doctor = Ran::of(&mut without_cargo(&["doctor", "--json"]), "").json();
    assert_eq!(check(&doctor, "cargo")["status"], "warning");
    assert_has(check(&doctor, "cargo")["detail"].to_string(), "only to change or repair");
    assert_eq!(check(&doctor, "pack text")["status"], "ok");

    // As in a new clone, which has none of it.
    for first in [
        &["build"][..],
        &["doctor"],
        &["connect", "cursor", "--file", "../mcp.json"],
        &["call", "slugify", r#"{"text": "a"}"#],
    ] {
        toolmend_runtime::disk::remove(&scratch.root.join(".toolmend")).unwrap();
        Ran::of(&mut without_cargo(first), "").ok();
        assert_eq!(Ran::of(&mut without_cargo(&["build"]), "").ok(), "0 built, 1 live.");
    }

    // As a wheel is installed.
    let (bin, share) = (scratch.beside("prefix/bin"), scratch.beside("prefix/share"));
    std::os::unix::fs::symlink(&unpacked, share.join("toolmend")).unwrap();
    fs::hard_link(unpacked.join("toolmend"), bin.join("toolmend")).unwrap();
    let mut installed = scratch.command(bin.join("toolmend").to_str().unwrap());
    assert_has(
        Ran::of(installed.args(["init", "../other", "--packs", "text"]), "").ok(),
        "prebuilt",
    );

    // The older version had a fault, and lacked a line at the far end of the same file.
    for folder in ["src", "target"] {
        fs::rename(cache.join(folder), scratch.root.join(".toolmend/build").join(folder)).unwrap();
    }
    scratch.replace(WORDS, RIGHT, WRONG);
    scratch.replace(WORDS, "/// Counts the words", "/// Counted the words");
    scratch.git(&["commit", "-qa", "--amend", "--no-edit"]);
    scratch.git(&["branch", "-f", "upstream"]);
    assert_eq!(slug(&scratch), "a_b");
    let call = ["--tool", "slugify", "--arguments", r#"{"text": "a b"}"#, "--expected", "a-b"];
    let id = scratch.report(&call);
    scratch.fix(&id, &scratch.diff(|files| files.replace(WORDS, WRONG, RIGHT))).ok();
    let fix = scratch.head();

    Ran::of(&mut without_cargo(&["upgrade"]), "").ok();
    assert_eq!(scratch.git(&["rev-parse", "HEAD^1"]), fix);
    assert_has(scratch.git(&["ls-files", "tools/text/cases"]), &id);
    assert_has(scratch.run(&["tools"]).ok(), "Counts the words");
    assert_eq!(slug(&scratch), "a-b");
}

#[test]
fn upgrade_keeps_commits_and_uncommitted_work() {
    let scratch = older(|old| {
        old.replace(WORDS, "/// Counts the words", "/// Counted the words");
        old.write("library/retired.txt", "gone in the new version\n");
        old.write("Cargo.lock", "# old\n");
    });
    scratch.replace(WORDS, RIGHT, WRONG);
    scratch.write("Cargo.lock", "# rewritten by cargo\n");
    scratch.commit("Prefer underscores");
    scratch.git(&["branch", "-D", "upstream"]);
    scratch.write("LICENSE", "edited\n");
    scratch.write("staged.txt", "staged\n");
    scratch.git(&["add", "staged.txt"]);
    let status = scratch.git(&["status", "--porcelain"]);

    scratch.write("library/retired.txt", "in the way\n");
    scratch.run(&["upgrade"]).fails(1, "uncommitted work in library/retired.txt");
    assert_eq!(scratch.read("library/retired.txt"), "in the way\n");
    scratch.git(&["checkout", "library/retired.txt"]);

    assert_has(scratch.run(&["upgrade"]).ok(), "Files changed: 3");
    assert_eq!(scratch.read(WORDS), shipped(WORDS).replace(RIGHT, WRONG));
    assert_eq!(scratch.read("Cargo.lock"), shipped("Cargo.lock"));
    assert!(!scratch.root.join("library/retired.txt").exists());
    assert_eq!(scratch.git(&["status", "--porcelain"]), status);
    assert_eq!(scratch.git(&["rev-parse", "HEAD^2"]), scratch.git(&["rev-parse", "upstream"]));
}

#[test]
fn a_conflict_changes_no_file_and_its_markers_are_never_built() {
    let scratch = older(|old| old.replace(WORDS, RIGHT, WRONG));
    scratch.replace(WORDS, WRONG, r#"words.join("+")"#);
    scratch.commit("Prefer plus signs");
    let head = scratch.head();
    scratch.run(&["upgrade"]).fails(1, &format!("both changed {WORDS}"));
    assert_eq!((scratch.head(), scratch.git(&["status", "--porcelain"])), (head, String::new()));

    let mut merge = scratch.command("git");
    merge.args(["-c", "user.name=Test", "-c", "user.email=test@localhost", "merge", "upstream"]);
    Ran::of(&mut merge, "").fails(1, "CONFLICT");
    scratch.run(&["build"]).fails(1, "unresolved conflicts");
    scratch.run(&["upgrade"]).fails(1, "in progress");
    scratch.git(&["checkout", "--ours", WORDS]);
    scratch.commit("Keep plus signs");
    assert_has(scratch.run(&["upgrade"]).ok(), "already");
}

#[test]
fn upgrade_adds_a_pack_with_its_settings() {
    let scratch = initialised();
    // Without cargo, only the build that follows the merge fails.
    let mut upgrade = scratch.toolmend(&["upgrade", "--add", "files"]);
    upgrade.env_clear().env("PATH", scratch.beside("bin")).env("HOME", scratch.beside("home"));
    Ran::of(&mut upgrade, "").fails(1, "the sources are merged");
    assert_eq!(scratch.read("tools/files/src/main.rs"), shipped("tools/files/src/main.rs"));
    assert_has(scratch.read("settings.json"), "{workspace}");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn upgrade_refuses_what_it_did_not_make_and_what_is_newer() {
    Scratch::new(&[]).run(&["upgrade"]).fails(1, "did not make this toolbox");
    let scratch = initialised();
    scratch.commit("Work of my own");
    scratch.git(&["branch", "-f", "upstream"]);
    scratch.run(&["upgrade"]).fails(1, "git branch -m upstream");
    scratch.commit("Take newer sources\n\nToolmend-Sources: 999.0.0");
    scratch.run(&["upgrade"]).fails(1, "Install a newer toolmend");
}

#[test]
fn doctor_names_each_remedy_and_asks_no_model() {
    let (scratch, model) = (initialised(), Model::calling(vec![]));
    let fresh = scratch.run(&["doctor", "--json"]).json();
    assert_eq!(check(&fresh, "cargo")["status"], "ok");
    assert_has(check(&fresh, "model").to_string(), "ANTHROPIC_API_KEY");

    scratch.write(".toolmend/feedback.db", &"not a database\n".repeat(100));
    scratch.configure(json!({
        "model": model.settings("openai"),
        "packs": {"txet": {}, "text": {"programs": ["sh|absent-a", "absent-b|absent-c"], "read": [".."]}},
        "mcpServers": {"other": {"command": "absent-server"}},
    }));
    let ran = scratch.run(&["doctor", "--json"]);
    let doctor: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.code, &doctor["ok"]), (Some(1), &json!(false)));
    assert!(!ran.stdout.contains("absent-a"), "{doctor:#}");
    for (name, status, part) in [
        ("model", "ok", "$1 a bug"),
        ("store", "failed", "move it away"),
        ("settings", "warning", "Did you mean `text`?"),
        ("pack text", "warning", "Install absent-b or absent-c"),
        ("grants", "warning", "outside your project"),
        ("mcpServers", "failed", "other is unavailable"),
    ] {
        assert_eq!(check(&doctor, name)["status"], status, "{doctor:#}");
        assert_has(check(&doctor, name).to_string(), part);
    }
    assert_eq!(model.requests().len(), 0);

    scratch.write("settings.local.json", "{\n\"deploy\" 1}");
    scratch.run(&["doctor"]).fails(1, "settings.local.json, line 2");
}

#[test]
fn completions_complete_in_bash_without_a_toolbox() {
    let scratch = Scratch::new(&[]);
    let mut command = scratch.toolmend(&["completions", "bash"]);
    let script = Ran::of(command.current_dir(scratch.beside("empty")), "").ok();
    let typed = "COMP_WORDS=(toolmend connect cu); COMP_CWORD=2\n\
                 _toolmend toolmend cu connect; echo ${COMPREPLY[@]}";
    assert_eq!(Ran::of(&mut scratch.command("bash"), &format!("{script}\n{typed}")).ok(), "cursor");
}

#[track_caller]
fn check<'a>(doctor: &'a Value, name: &str) -> &'a Value {
    let found = doctor["checks"].as_array().unwrap().iter().rfind(|check| check["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {doctor:#}"))
}
