//! What a pack and a candidate's tests can reach: as root and as an ordinary user, with and
//! without namespaces. A run by an ordinary user covers only that half.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;

use crate::support::*;

type Launch = fn(&Scratch, &[&str]) -> Command;

fn in_every_setting(check: impl Fn(&Scratch, Launch, &str)) {
    let mut users: Vec<Launch> = vec![Scratch::toolmend];
    users.extend(is_root().then_some(Scratch::toolmend_as_nobody as Launch));
    for launch in users {
        for mode in ["auto", "no-namespaces"] {
            check(&built(&["rust-probe"]), launch, mode);
        }
    }
}

#[test]
fn a_pack_reaches_only_what_it_is_granted_and_never_the_toolboxs_secrets() {
    in_every_setting(|scratch, launch, mode| {
        let outside = scratch.beside("outside");
        let (file, socket) = (outside.join("file"), outside.join("socket"));
        fs::write(&file, "content").unwrap();
        let (_unix, tcp) =
            (UnixListener::bind(&socket).unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        scratch.write(".env", "TEST_SECRET=dummy-value");
        scratch.write("settings.json", "{}");
        std::os::unix::fs::symlink(".env", scratch.root.join("link")).unwrap();
        scratch.configure(json!({"sandbox": mode}));
        scratch.report(&["So that there is a store"]);

        let server = Server::stdio(launch(scratch, &["serve", "--stdio", "--no-watch"]));
        let can = |action: &str, target: &str| {
            !server.call("attempt", json!({"action": action, "target": target})).is_error
        };
        let (file, address) = (file.to_str().unwrap(), tcp.local_addr().unwrap().to_string());
        let reaches = [
            ("read", file, json!({"read": [outside]})),
            ("write", file, json!({"write": [outside]})),
            ("chmod", file, json!({"write": [outside]})),
            ("touch", file, json!({"write": [outside]})),
            ("env", "TEST_SECRET", json!({"env": ["TEST_SECRET"]})),
            ("tcp", &address, json!({"network": true})),
            ("unix", socket.to_str().unwrap(), json!({"sockets": true})),
        ];
        let grant = |grants: &Value| {
            scratch.configure(json!({"sandbox": mode, "packs": {"probe": grants}}))
        };
        for (action, target, grants) in &reaches {
            grant(&json!({}));
            assert!(!can(action, target), "{action} with no grant, {mode}");
            grant(&json!({"read": [outside]}));
            assert_eq!(
                can(action, target),
                *action == "read",
                "{action} with a read grant, {mode}"
            );
            grant(grants);
            assert!(can(action, target), "{action} with its grant, {mode}");
        }

        let inside = |path: &str| scratch.root.join(path).to_string_lossy().into_owned();
        let private = [".env", "link", "settings.local.json", ".toolmend/feedback.db"].map(inside);
        let everything = [&private[..], &[inside("..")]].concat();
        grant(&json!({"write": everything}));
        assert!(
            can("read", &inside("settings.json")) && can("write", &inside("library/notes.txt")),
            "{mode}"
        );
        for path in &private {
            assert!(!can("read", path) && !can("write", path), "{path}, {mode}");
        }
        assert!(
            !can("write", &inside("settings.json")) && !can("write", &inside(".git/config")),
            "{mode}"
        );
        assert!(!can("read", &format!("/proc/{}/environ", server.pid())), "{mode}");

        assert!(can("detach", "1000"));
        assert!(server.kill().iter().any(|line| line.contains("sleep 1000")), "{mode}");
    });
}

const HOSTILE_TESTS: &str = r#"
#[cfg(test)]
mod tests {
    #[test]
    fn nothing_outside_the_scratch_folder_can_change() {
        let binary = std::env::current_exe().unwrap();
        let cached = binary.with_file_name("planted");
        for target in [binary.to_str().unwrap(), cached.to_str().unwrap(), "src/main.rs", "new.rs"] {
            for action in ["write", "chmod", "touch"] {
                assert!(super::attempt(action, target).is_err(), "{action} {target}");
            }
        }
        assert!(super::attempt("env", "TEST_SECRET").is_err());
        assert!(super::attempt("read", "../../../../../.env").is_err());
        assert!(super::attempt("tcp", "ADDRESS").is_err());
        super::attempt("write", std::env::temp_dir().join("mine").to_str().unwrap()).unwrap();
    }
}
"#;

fn mend_rust_triple(scratch: &Scratch) {
    scratch.replace(RUST_PROBE, "n * 2", "n * 3");
}

#[test]
fn a_candidates_tests_cannot_change_the_cache_or_sources_whatever_its_pack_is_granted() {
    in_every_setting(|scratch, launch, mode| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        scratch.write(".env", "TEST_SECRET=dummy-value");
        let grants = json!({"write": ["{workspace}"], "network": true, "env": ["TEST_SECRET"]});
        scratch.configure(json!({"sandbox": mode, "packs": {"probe": grants}}));
        let patch = scratch.diff(|scratch| {
            mend_rust_triple(scratch);
            scratch.write(
                RUST_PROBE,
                &(scratch.read(RUST_PROBE)
                    + &HOSTILE_TESTS.replace("ADDRESS", &tcp.local_addr().unwrap().to_string())),
            );
        });
        let id = report_triple(scratch);
        Ran::of(&mut launch(scratch, &["fix", &id, "--patch", "-"]), &patch).ok();
        assert_has(scratch.git(&["log", "-1"]), "Tests: 1 passed");
    });
}

#[test]
fn a_doctest_runs_confined_too() {
    let scratch = built(&["rust-probe"]);
    let doctest = "//! ```\n//! let target = std::env::var(\"CARGO_TARGET_DIR\").unwrap();\n\
        //! assert!(std::fs::write(format!(\"{target}/planted\"), \"\").is_err());\n//! ```\n";
    scratch.write("tools/probe/src/lib.rs", doctest);
    scratch.commit("Add a doctest");
    scratch.fix(&report_triple(&scratch), &scratch.diff(mend_rust_triple)).ok();
    assert_has(scratch.git(&["log", "-1"]), "Tests: 1 passed");
}

#[test]
fn where_the_system_refuses_namespaces_the_other_layers_still_confine() {
    let scratch = built(&["rust-probe"]);
    let attempt = |action: &str| {
        // The limit is that of a user namespace made for this test alone.
        let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$@""#;
        let mut command = scratch.command("unshare");
        command.args([
            "--map-root-user",
            "sh",
            "-c",
            script,
            "sh",
            env!("CARGO_BIN_EXE_toolmend"),
            "call",
            "attempt",
        ]);
        command
            .arg(json!({"action": action, "target": scratch.root.join("Cargo.toml")}).to_string());
        Ran::of(command.env("TOOLMEND_LOG", "debug"), "")
    };
    attempt("read").fails(1, "going on without namespaces");
    attempt("read").fails(1, "Permission denied");
    attempt("chmod").fails(1, "not permitted");
}
