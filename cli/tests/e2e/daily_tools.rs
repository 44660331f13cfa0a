//! The shipped tools in a user's own set-up.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::shipped::with_built;
use crate::support::*;

fn bash(server: &Server, command: &str) -> String {
    server.call("read_only_bash", json!({"command": command})).ok()
}

fn serve_in(scratch: &Scratch, workspace: &Path) -> Server {
    let mut serve = scratch.toolmend(&["serve", "--stdio", "--no-watch", "--workspace"]);
    serve.arg(workspace);
    Server::stdio(serve)
}

fn script(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// As editors and network managers save.
fn save_by_rename(path: &Path, text: &str) {
    fs::write(path.with_extension("new"), text).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

#[test]
fn the_shell_runs_the_users_toolchains_and_names_what_is_closed() {
    let scratch = Scratch::as_shipped(&["shell"]);
    let own_cargo = Ran::of(scratch.command("cargo").arg("-V"), "").ok();
    let (home, project) = (scratch.beside("home"), scratch.beside("project"));
    assert_has(bash(&serve_in(&scratch, &project), "cargo -V"), &own_cargo);

    script(&home.join(".pyenv/versions/3/bin/python"), "echo pyenv");
    script(&home.join(".nvm/versions/node/v1/bin/node"), "echo nvm");
    script(&home.join("odd/bin/sed"), "echo odd");
    for secret in
        [".cargo/credentials.toml", ".cargo/config.toml", ".nvm/versions/node/v1/etc/npmrc"]
    {
        script(&home.join(secret), "token = 'made-up'");
    }
    symlink(home.join(".pyenv/versions/3/bin/python"), project.join("python")).unwrap();
    let path = format!("{0}/odd/bin:{0}/.nvm/versions/node/v1/bin:/usr/bin:/bin", home.display());
    let mut serve =
        scratch.toolmend(&["serve", "--stdio", "--no-watch", "--workspace", "../project"]);
    serve.env("HOME", &home).env("PATH", path).env_remove("CARGO_HOME");
    let server = Server::stdio(serve);
    assert_eq!(bash(&server, "./python; node"), "pyenv\nnvm\n[exit status 0]");
    let secrets = bash(
        &server,
        &format!(
            "cd '{}'; cat .cargo/{{config,credentials}}.toml .nvm/versions/node/v1/etc/npmrc",
            home.display()
        ),
    );
    assert!(secrets.contains("Permission denied") && !secrets.contains("made-up"), "{secrets}");
    assert_has(bash(&server, "true | timeout 5 sed 1d"), "odd/bin/sed to this tool");

    let grant = |read: Value| {
        let settings = json!({"packs": {"shell": {"read": read}}});
        scratch.write("settings.local.json", &settings.to_string());
    };
    grant(json!(["~/odd"]));
    assert_has(server.call("read_only_bash", json!({"command": "ls"})).error(), "packs.shell.read");
    grant(json!(["...", "~/odd"]));
    assert_eq!(bash(&server, "sed; ./python"), "odd\npyenv\n[exit status 0]");
}

#[test]
fn git_works_in_a_subfolder_and_a_worktree_and_other_files_stay_closed() {
    let scratch = with_built(&["shell"]);
    let (project, sub) = (scratch.beside("project"), scratch.beside("project/sub"));
    let git = |arguments: &[&str]| scratch.git(&[&["-C", "../project"], arguments].concat());
    for (file, text) in [("sub/notes", "a"), ("other", "b"), (".gitignore", "*.log\n")] {
        fs::write(project.join(file), text).unwrap();
    }
    git(&["init", "-q"]);
    git(&["add", "."]);
    git(&["commit", "-qm", "Take notes"]);
    git(&["worktree", "add", "-q", "../linked"]);
    fs::write(project.join("private.log"), "made-up key").unwrap();
    let linked = scratch.beside("linked");
    for workspace in [sub, linked.join("sub"), linked] {
        fs::write(workspace.join("new"), "").unwrap();
        let server = serve_in(&scratch, &workspace);
        let answer = bash(&server, "git log --format=%s; git status --short .");
        assert_eq!(answer, "Take notes\n?? new\n[exit status 0]", "{}", workspace.display());
        assert_has(bash(&server, &format!("cat '{}/private.log'", project.display())), "closes");
        assert_eq!(bash(&server, "git status").contains("`-- .`"), workspace.ends_with("sub"));
        fs::remove_file(workspace.join("new")).unwrap();
    }
}

#[test]
fn long_output_is_cut_once_and_its_middle_can_be_read() {
    let scratch = with_built(&["shell", "repl"]);
    let server = serve_in(&scratch, &scratch.beside("project"));
    let printing = json!({"code": "print(*range(1, 300001), sep='\\n')"});
    for answer in [bash(&server, "seq 300000"), server.call("repl", printing).ok()] {
        assert_eq!(answer.matches("left out").count(), 1);
        assert_has(&answer, " of 1988");
        let id = answer.split('"').nth(1).unwrap();
        let middle = server.call("read_output", json!({"id": id, "offset": 930_000})).ok();
        assert_has(middle, "\n150000\n");
    }
}

#[test]
fn a_replaced_file_is_granted_again_and_sessions_go_on() {
    let scratch = with_built(&["shell", "repl"]);
    let file = scratch.beside("far").join("names");
    save_by_rename(&file, "first");
    let local = json!({"packs": {"repl": {"read": ["...", file]}}});
    scratch.write("settings.local.json", &local.to_string());
    let server = serve_in(&scratch, &scratch.root);
    let run =
        |name: &str, code: &str| server.call("repl", json!({"name": name, "code": code})).ok();
    let reading = format!("(text := open({file:?}).read())");
    assert_eq!(run("old", &reading), "'first'");
    save_by_rename(&file, "second");
    assert_eq!((run("new", &reading), run("old", "text")), ("'second'".into(), "'first'".into()));

    fs::remove_file(&file).unwrap();
    for text in (0..70).map(|number| number.to_string()) {
        assert_eq!(run("new", "text"), "'second'");
        save_by_rename(&file, &text);
    }
    assert_eq!(run("newest", &reading), "'69'");

    // The toolbox is granted entry by entry.
    for text in ["one", "two", "three"] {
        save_by_rename(&scratch.root.join("notes"), text);
        assert_eq!(bash(&server, "cat notes"), format!("{text}\n[exit status 0]"));
    }
}

#[test]
fn a_link_that_a_pack_could_make_widens_no_grant() {
    let scratch = with_built(&["shell", "repl"]);
    let (project, far) = (scratch.beside("project"), scratch.beside("far"));
    fs::write(far.join("notes"), "far away").unwrap();
    let local = json!({"packs": {"shell": {"read": ["...", "{workspace}/out"]}}});
    scratch.write("settings.local.json", &local.to_string());
    let server = serve_in(&scratch, &project);
    assert_has(bash(&server, "cat out/notes"), "No such file");
    server.call("repl", json!({"code": format!("import os; os.symlink({far:?}, 'out')")})).ok();
    assert_has(bash(&server, "cat out/notes"), "Permission denied");
}

#[test]
fn the_list_is_typed_and_short_and_calls_are_read_as_meant() {
    let scratch = with_built(&["ssh", "sqlite", "docs", "files"]);
    let server = serve_in(&scratch, &scratch.beside("project"));
    let listed = |server: &Server, name: &str| {
        server.tools().into_iter().find(|tool| tool["name"] == name).unwrap()
    };
    let arguments = |name| listed(&server, name)["inputSchema"]["properties"].clone();
    assert_eq!(arguments("query")["params"]["items"]["type"], "string");
    assert_eq!(arguments("docs")["action"]["enum"], json!(["query", "resolve"]));
    assert_eq!(server.call("file_summary", json!({"path": "."})).json()["type"], "directory");

    let whole =
        listed(&Server::stdio(scratch.toolmend(&["serve", "--stdio", "--all-tools"])), "ssh");
    assert!(listed(&server, "ssh").to_string().len() < whole.to_string().len() / 5);
    scratch.write("settings.local.json", r#"{"SSH_SERVERS": {"web": {"host": "localhost"}}}"#);
    assert_eq!(listed(&server, "ssh"), whole);
}

#[test]
fn a_report_of_a_call_with_no_arguments_costs_nothing() {
    let (scratch, model) = (with_built(&["repl"]), triple_mender());
    scratch.configure(json!({"model": model.settings("anthropic")}));
    scratch.commit("Add the pack");
    let id = scratch.report(&["It is broken", "--tool", "repl"]);
    scratch.run(&["fix", &id]);
    assert_has(scratch.wait(&id)["message"].to_string(), "missing arguments");
    assert!(model.requests().is_empty());
}
