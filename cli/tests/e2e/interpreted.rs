//! Python and Node packs: served, confined, swapped and repaired. Most are written without an SDK,
//! so that they install and start at once.

use std::fs;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

pub const SERVER_PY: &str = "tools/demo/server.py";
const INDEX_JS: &str = "tools/demo/index.js";

pub fn python() -> Scratch {
    Scratch::with_python_packages(include_str!("fixtures/plain/server.py.in"), &[])
}

pub fn node() -> Scratch {
    Scratch::with_node_packages(include_str!("fixtures/plain/index.js.in"), json!({}))
}

/// Each with the path of its code.
fn both() -> [(Scratch, &'static str); 2] {
    [(python(), SERVER_PY), (node(), INDEX_JS)]
}

pub fn act(action: &str, target: &str) -> Value {
    json!({"action": action, "target": target})
}

pub fn report_doubling(scratch: &Scratch) -> String {
    scratch.run(&["build"]).ok();
    let arguments = act("triple", "5").to_string();
    scratch.report(&["--tool", "act", "--arguments", &arguments, "--expected", "15"])
}

#[test]
fn a_new_pack_is_served_repaired_reviewed_and_rolled_back_with_no_cargo() {
    for (language, source) in [("python", "server.py"), ("typescript", "src/greet.ts")] {
        let scratch = Scratch::without_packs();
        let path = scratch
            .command("sh")
            .get_envs()
            .find(|(name, _)| *name == "PATH")
            .map(|found| found.1.unwrap().to_owned());
        let folders = std::env::split_paths(&path.unwrap())
            .filter(|folder| !folder.join("cargo").exists())
            .collect::<Vec<_>>();
        let run = |arguments: &[&str], input: &str| {
            let mut command = scratch.toolmend(arguments);
            command
                .env("PATH", std::env::join_paths(&folders).unwrap())
                .env("CARGO_HOME", "/absent");
            Ran::of(&mut command, input)
        };
        run(&["new", "my-own", "--language", language], "").ok();
        let source = format!("tools/my-own/{source}");
        scratch.replace(&source, "Hello, ", "Hallo, ");
        scratch.commit("Add a pack with a fault");
        let greet = || run(&["call", "my_own_greet", r#"{"name": "Bo"}"#], "").ok();
        assert_eq!(greet(), "Hallo, Bo!");

        let call = ["--tool", "my_own_greet", "--arguments", r#"{"name": "Bo"}"#];
        let id = scratch.report(&[&call[..], &["--expected", "Hello, Bo!"]].concat());
        let patch = scratch.diff(|scratch| scratch.replace(&source, "Hallo, ", "Hello, "));
        run(&["fix", &id, "--patch", "-"], &patch).ok();
        assert_has(scratch.git(&["log", "-1"]), "1 passed, 0 of them new; 2 cases");
        assert_eq!(greet(), "Hello, Bo!");
        run(&["review", "HEAD~1..HEAD"], "").ok();
        assert_has(run(&["doctor"], "").ok(), "starts; tools: 1");
        run(&["rollback", &id], "").ok();
        assert_eq!(
            (greet(), scratch.git(&["status", "--porcelain"])),
            ("Hallo, Bo!".into(), "".into())
        );
    }
}

#[test]
fn a_server_reaches_only_its_grants_and_may_read_its_key_at_import() {
    for (scratch, _) in both() {
        let (home, listener) = (scratch.beside("home"), TcpListener::bind("127.0.0.1:0").unwrap());
        fs::write(scratch.beside("home/.ssh").join("id"), "private").unwrap();
        scratch.write(".env", "DEMO_KEY=dummy-4f9a1c7e2b");
        let grant = |mut grants: Value| {
            (grants["args"], grants["env"]) = (json!(["--needs-key"]), json!(["DEMO_KEY"]));
            scratch.configure(json!({"packs": {"demo": grants}}));
        };
        grant(json!({"read": [home, scratch.root]}));
        scratch.run(&["build"]).ok();
        let mut serve = scratch.toolmend(&["serve", "--stdio", "--no-watch"]);
        serve.env("HOME", &home);
        let server = Server::stdio(serve);
        assert_eq!(server.call("act", act("key", "")).ok(), "dummy-4f9a1c7e2b");

        let (port, at) = (listener.local_addr().unwrap().port().to_string(), |path: &str| {
            home.join(path).display().to_string()
        });
        let environment = fs::read_dir(scratch.root.join(".toolmend/environments"))
            .unwrap()
            .flatten()
            .find(|entry| entry.path().is_dir());
        let attempts = [
            ("read", scratch.root.join("settings.json").display().to_string()),
            ("write", at("file")),
            ("connect", port),
            ("read", at("../box/.env")),
            ("read", at(".ssh/id")),
            ("write", environment.unwrap().path().join("file").display().to_string()),
        ];
        let can = || {
            attempts
                .each_ref()
                .map(|(action, target)| !server.call("act", act(action, target)).is_error)
        };
        assert_eq!(can(), [true, false, false, false, false, false]);
        grant(
            json!({"read": [scratch.root], "write": [scratch.beside("home/open")], "network": true}),
        );
        assert_eq!(can(), [true, false, true, false, false, false]);
        server.call("act", act("write", &at("open/file"))).ok();
    }
}

#[test]
fn swaps_fail_no_call_a_syntax_error_changes_nothing_and_data_beside_the_code_stays() {
    for ((scratch, source), swaps) in both().into_iter().zip([20, 3]) {
        scratch.run(&["build"]).ok();
        let (server, done) = (scratch.serve(), AtomicBool::new(false));
        let version = || server.call("act", act("version", "")).ok();
        assert_eq!(server.call("act", act("note", "a")).ok(), "a");
        let mut last = "one".to_owned();
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| {
                    while !done.load(Ordering::Relaxed) {
                        version();
                        std::thread::sleep(std::time::Duration::from_millis(10));
                    }
                });
            }
            let swapped = threads.spawn(|| {
                for next in (0..swaps).map(|swap| format!("swap {swap}")) {
                    scratch.replace(source, &format!("{last:?}"), &format!("{next:?}"));
                    eventually("the save is live", || version() == next);
                    last = next;
                }
            });
            let swapped = swapped.join();
            done.store(true, Ordering::Relaxed);
            swapped.unwrap();
        });

        let working = scratch.read(source);
        for (mistake, problem) in [(")\n", "SyntaxError"), ("undefined_name\n", "does not serve")] {
            scratch.write(source, &format!("{mistake}{working}"));
            eventually("status shows it", || {
                scratch.pack("demo")["problem"].to_string().contains(problem)
            });
            assert_eq!(version(), last);
        }
        assert_eq!(server.call("act", act("note", "b")).ok(), "ab");
        let workers = || {
            descendants(server.pid())
                .iter()
                .filter(|(_, line)| line.contains("data/demo/app"))
                .count()
        };
        eventually("only the last worker is left", || workers() == 1);
    }
}

#[test]
fn a_new_dependency_is_locked_only_after_a_person_approves() {
    let changes = [
        ("pyproject.toml", "[]", r#"["six==1.17.0"]"#, "uv.lock", "PyPI dependency six"),
        ("package.json", "{}", r#"{"ms": "2.1.3"}"#, "package-lock.json", "npm dependency ms"),
    ];
    for ((scratch, source), (manifest, old, new, lock, hold)) in both().into_iter().zip(changes) {
        let lock = format!("tools/demo/{lock}");
        let id = report_doubling(&scratch);
        scratch.write(&lock, &scratch.read(&format!(".toolmend/build/locking/{lock}")));
        scratch.commit("Keep the lock file");
        let before = scratch.read(&lock);
        let patch = scratch.diff(|scratch| {
            scratch.replace(&format!("tools/demo/{manifest}"), old, new);
            scratch.replace(source, "* 2", "* 3");
            let import = if source == SERVER_PY { "import six\n" } else { "import \"ms\";\n" };
            scratch.write(source, &format!("{import}{}", scratch.read(source)));
        });
        scratch.fix(&id, &patch).fails(1, hold);
        assert_eq!(scratch.read(&format!(".toolmend/build/locking/{lock}")), before);
        scratch.run(&["approve", &id]).ok();
        assert_eq!(scratch.call("act", act("triple", "2")).ok(), "6");
        assert_ne!(scratch.git(&["show", &format!("HEAD:{lock}")]), before.trim());
        assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn both_kinds_of_fixer_get_the_languages_rules_and_can_run_its_tests() {
    let test =
        "from server import answer\n\n\ndef test_one():\n    assert answer('triple', '1') == 3\n";
    let model = Model::calling(vec![edit(SERVER_PY, "* 2", "* 3"), submit("Triple it.")]);
    let script = format!(
        r#"tests=$(grep -o "sh '[^']*'") && ! eval "$tests" && sed -i 's/\* 2/* 3/' {SERVER_PY} && eval "$tests""#
    );
    let scratch = python();
    scratch.write("tools/demo/tests/test_triple.py", test);
    scratch.commit("Add a failing test");
    let id = report_doubling(&scratch);
    let command = json!({"provider": "command", "command": ["sh", "-c", format!("{script} || sed -i s/3/2/ {SERVER_PY}")]});
    scratch.configure(json!({"model": command}));
    scratch.run(&["fix", &id]).ok();
    assert_has(scratch.git(&["log", "-1"]), "1 passed");

    let scratch = python();
    let id = report_doubling(&scratch);
    scratch.configure(json!({"model": model.settings("anthropic")}));
    scratch.run(&["fix", &id]).ok();
    let system = model.requests()[0]["system"].to_string();
    assert!(system.contains("conftest.py") && !system.contains("Cargo"), "{system}");
    assert_eq!(scratch.call("act", act("triple", "4")).ok(), "12");
}

#[test]
fn starting_is_the_proof_for_a_pack_that_did_not() {
    let scratch = python();
    scratch.replace(SERVER_PY, "import socket", "import socket\nsocket.absent()");
    scratch.commit("Plant a fault");
    scratch.run(&["build"]).fails(1, "AttributeError");
    let id = scratch.report(&["The demo pack does not start"]);
    let patch = scratch.diff(|scratch| scratch.replace(SERVER_PY, "\nsocket.absent()", ""));
    scratch.fix(&id, &patch).ok();
    assert_has(scratch.git(&["log", "-1"]), "did not start before");
    assert_eq!(scratch.call("act", act("version", "")).ok(), "one");
}

#[test]
fn a_broken_manifest_or_a_missing_uv_stops_only_its_own_pack() {
    let scratch = node();
    scratch.write("tools/broken/pyproject.toml", "[project");
    scratch.run(&["build"]).fails(1, "tools/broken/pyproject.toml");
    assert_eq!(scratch.call("act", act("version", "")).ok(), "one");

    scratch.write("tools/broken/pyproject.toml", "[project]\nname = 'broken'");
    for command in ["build", "doctor"] {
        let mut bare = scratch.toolmend(&[command]);
        bare.env("PATH", scratch.beside("empty")).env("HOME", scratch.beside("empty"));
        let said = Ran::of(&mut bare, "");
        let is_installed_for_all = ["/usr/local/bin/uv", "/opt/homebrew/bin/uv"]
            .iter()
            .any(|path| fs::exists(path).unwrap());
        said.fails(
            1,
            if is_installed_for_all {
                "broken"
            } else {
                "Install it from https://docs.astral.sh/uv/"
            },
        );
    }
}

#[test]
fn a_pack_that_claims_older_pythons_than_its_packages_is_locked_for_this_one() {
    let scratch = python();
    scratch.replace("tools/demo/pyproject.toml", ">=3.10", ">=3.8");
    scratch.replace("tools/demo/pyproject.toml", "[]", "['click==8.2.1']");
    assert_eq!(scratch.call("act", act("version", "")).ok(), "one");
}

#[test]
fn a_python_pack_among_rust_packs_rebuilds_none_of_them() {
    let scratch = built(&["sample"]);
    let before = scratch.pack("sample");
    scratch.write("tools/demo/pyproject.toml", &python().read("tools/demo/pyproject.toml"));
    scratch.write(SERVER_PY, include_str!("fixtures/plain/server.py.in"));
    assert_has(scratch.run(&["build"]).ok(), "1 built, 2 live");
    scratch.run(&["new", "other", "--language", "python"]).ok();
    assert_has(scratch.run(&["build", "sample"]).ok(), "0 built");
    assert_eq!(scratch.pack("sample"), before);
    Ran::of(scratch.command("cargo").args(["metadata", "--no-deps", "--offline"]), "").ok();
}
