//! From nothing to a connected toolbox, and on to the next version.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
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
    assert_eq!(check(&doctor, "pack text")["status"], "ok");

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

/// Runs `connect` in a project beside the toolbox, with a home folder of its own.
fn connect(scratch: &Scratch, arguments: &[&str]) -> Ran {
    let mut command = scratch.toolmend(&["connect", "--root", "../box"]);
    command.args(arguments).current_dir(scratch.beside("project"));
    Ran::of(command.env("HOME", scratch.beside("home")), "")
}

fn read_json(path: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn connect_writes_an_entry_that_starts_from_anywhere() {
    let scratch = Scratch::new(&[]);
    let (project, home) = (scratch.beside("project"), scratch.beside("home"));
    let applications = home.join(if cfg!(target_os = "macos") {
        "Library/Application Support"
    } else {
        ".config"
    });
    for (host, file, key) in [
        ("claude-code", project.join(".mcp.json"), "mcpServers"),
        ("cursor", project.join(".cursor/mcp.json"), "mcpServers"),
        ("vscode", project.join(".vscode/mcp.json"), "servers"),
        ("claude-desktop", applications.join("Claude/claude_desktop_config.json"), "mcpServers"),
        ("cline", home.join(".cline/data/settings/cline_mcp_settings.json"), "mcpServers"),
        ("gemini", home.join(".gemini/settings.json"), "mcpServers"),
    ] {
        let printed = connect(&scratch, &[host, "--print"]).json();
        assert!(!file.exists(), "{host}");
        connect(&scratch, &[host]).ok();
        assert_eq!(read_json(&file), printed, "{host}");
        let args = printed[key]["toolmend"]["args"].as_array().unwrap();
        assert_eq!(args.contains(&json!(project)), host != "gemini", "{host}");
    }

    let entry = &read_json(&project.join(".mcp.json"))["mcpServers"]["toolmend"];
    let mut command = scratch.command(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().filter_map(Value::as_str));
    command.current_dir(&home);
    assert!(Server::stdio(command).lists("feedback"));
}

#[test]
fn connect_keeps_what_the_user_wrote() {
    let scratch = Scratch::new(&[]);
    let json = "\u{feff}{\r\n  // mine\r\n  \"mcpServers\": {\r\n    \"other\": {\"command\": \"x\"},\r\n    \
                \"toolmend\": {\"url\": \"stale\", \"env\": {\"A\": \"b\"}},\r\n  },\r\n}\r\n";
    let toml = "# mine\r\nmodel = 'm'\r\n\r\n[mcp_servers.toolmend]\r\n# why\r\ncommand = 'stale' # note\r\n\
                env = { A = 'b' }\r\n\r\n[mcp_servers.other]\r\ncommand = 'x'\r\n";
    let inline = "mcp_servers = { other = { command = 'x' } }\n";
    for (number, (host, saved, kept)) in [
        (
            "cursor",
            json,
            &["\u{feff}{\r\n  // mine\r\n", r#"{"command": "x"}"#, r#"{"A": "b"}"#][..],
        ),
        ("codex", toml, &["# mine\r\nmodel = 'm'", "# why", "# note", "{ A = 'b' }", "other]"]),
        ("codex", inline, &["other = { command = 'x' }"]),
    ]
    .into_iter()
    .enumerate()
    {
        let file = scratch.beside("dotfiles").join(number.to_string());
        let link = scratch.beside("links").join(number.to_string());
        fs::write(&file, saved).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&file, &link).unwrap();
        let connected = || {
            connect(&scratch, &[host, "--file", link.to_str().unwrap()]).ok();
            fs::read_to_string(&file).unwrap()
        };
        let merged = connected();
        kept.iter().chain(&["--stdio"]).for_each(|part| assert_has(&merged, part));
        assert!(!merged.contains("stale"), "{merged}");
        assert_eq!(connected(), merged);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn connect_refuses_a_broken_file_with_its_line() {
    let scratch = Scratch::new(&[]);
    let gemini = scratch.beside("home/.gemini").join("settings.json");
    let codex = scratch.beside("home/.codex").join("config.toml");
    for (host, file, saved, message) in [
        ("gemini", &gemini, "{\n\"a\": 1,\n\"b\" 2}", "settings.json, line 3"),
        ("gemini", &gemini, "{\n\"mcpServers\": []}", "line 2: `mcpServers` is not a JSON object"),
        ("gemini", &gemini, "[]", "expected a JSON object"),
        ("codex", &codex, "a = 1\nb = \n", "config.toml, line 2"),
        ("codex", &codex, "\nmcp_servers = 1\n", "line 2: `mcp_servers` is not a table"),
    ] {
        fs::write(file, saved).unwrap();
        connect(&scratch, &[host]).fails(1, message);
        assert_eq!(fs::read_to_string(file).unwrap(), saved);
    }
}

#[track_caller]
fn check<'a>(doctor: &'a Value, name: &str) -> &'a Value {
    let found = doctor["checks"].as_array().unwrap().iter().rfind(|check| check["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {doctor:#}"))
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
