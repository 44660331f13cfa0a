//! `adopt --from`, in a home folder of the test's own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::support::*;

/// A person with a toolbox, a project, a stand-in for docker and a remote server.
struct Person {
    scratch: Scratch,
    home: PathBuf,
    project: PathBuf,
    remote: Child,
    url: String,
}

fn python() -> PathBuf {
    repository_root().join("target/peers/python/bin/python")
}

fn peer(script: &str) -> PathBuf {
    repository_root().join("cli/tests/peers").join(script)
}

fn write(path: &Path, content: impl ToString) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content.to_string()).unwrap();
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn names(servers: &Value) -> Vec<&str> {
    servers.as_object().unwrap().keys().map(String::as_str).collect()
}

impl Person {
    fn new() -> Self {
        let scratch = Scratch::without_packs();
        let (home, project) = (scratch.beside("home"), scratch.beside("home/project"));
        let docker = home.join("bin/docker");
        write(
            &docker,
            format!(
                "#!/bin/sh\nexec '{}' '{}' \"$@\"\n",
                python().display(),
                peer("bare.py").display()
            ),
        );
        fs::set_permissions(docker, fs::Permissions::from_mode(0o755)).unwrap();
        let mut remote = scratch.command(python().to_str().unwrap());
        remote.arg(peer("bare.py")).arg("http").env("TOOL", "remote");
        let mut remote = remote.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(remote.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { scratch, home, project, remote, url: format!("http://127.0.0.1:{port}/mcp") }
    }

    /// In the project, with the real home's caches and settings for downloads.
    fn command(&self, program: &Path) -> Command {
        let mut command = self.scratch.command(program.to_str().unwrap());
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
        let path = format!("{}:{}", self.home.join("bin").display(), path.display());
        let real = std::env::home_dir().unwrap();
        command.current_dir(&self.project).env("HOME", &self.home).env("PATH", path);
        command
            .env("UV_CACHE_DIR", real.join(".cache/uv"))
            .env("npm_config_cache", real.join(".npm"));
        command.env("npm_config_userconfig", real.join(".npmrc"));
        command
    }

    fn adopt(&self, arguments: &[&str]) -> Ran {
        let mut command = self.command(&self.scratch.binary);
        command.arg("--root").arg(&self.scratch.root).args(["adopt", "--from"]).args(arguments);
        Ran::of(&mut command, "")
    }

    /// The answers that an SDK client gets through a host's entry.
    fn answers(&self, entry: &Value, calls: Value) -> Vec<String> {
        let mut client = self.command(&python());
        client.arg(peer("calls.py")).args([entry.to_string(), calls.to_string()]);
        serde_json::from_value(Ran::of(&mut client, "").json()).unwrap()
    }
}

impl Drop for Person {
    fn drop(&mut self) {
        let _ = self.remote.kill();
        let _ = self.remote.wait();
    }
}

#[test]
fn claude_codes_three_scopes_become_one_working_toolbox() {
    let person = Person::new();
    let (own_file, shared_file) =
        (person.home.join(".claude.json"), person.project.join(".mcp.json"));
    let project = person.project.to_str().unwrap();
    person.scratch.git(&["-C", project, "init", "-q"]);
    let memory = json!({
        "command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory@2026.1.26"],
        "env": {"MEMORY_FILE_PATH": "~/notes/graph.jsonl", "NOTES_KEY": "first-sesame"},
    });
    let git =
        json!({"command": "uvx", "args": ["--with", "mcp==1.30.0", "mcp-server-git@2026.8.18"]});
    let boxed = json!({
        "command": "docker", "args": ["run", "-e", "NOTES_KEY", "-e", "DB_PASSWORD=third-sesame"],
        "env": {"NOTES_KEY": "second-sesame"},
    });
    let wiki = json!({"type": "http", "url": person.url, "headers": {"Authorization": "Bearer fourth-sesame"}});
    let signed_in = json!({"type": "http", "url": person.url});
    let own = json!({
        "theme": "dark", "mcpServers": {"memory": memory, "signed-in": signed_in},
        "projects": {project: {"mcpServers": {"wiki": wiki}, "disabledMcpjsonServers": ["declined"]}},
    });
    let shared =
        json!({"mcpServers": {"git": git, "boxed": boxed, "declined": {"command": "false"}}});
    write(&own_file, &own);
    write(&shared_file, &shared);

    let (head, plan) = (person.scratch.head(), person.adopt(&["claude-code"]).ok());
    assert_has(&plan, "git: adopt mcp-server-git 2026.8.18");
    assert_has(&plan, "grants: write {workspace}; network");
    assert_has(&plan, &format!("grants: write {}/notes; env", person.home.display()));
    assert_has(&plan, "boxed: mount as boxed");
    assert_has(&plan, "declined: stays in the host");
    assert!(!plan.contains("sesame"), "{plan}");
    assert_eq!(
        (person.scratch.head(), read(&own_file), read(&shared_file)),
        (head, own.clone(), shared)
    );
    assert!(!person.scratch.root.join(".env").exists() && !person.home.join("notes").exists());

    let said = person.adopt(&["claude-code", "--yes"]).ok();
    assert!(said.starts_with(plan.rsplit_once('\n').unwrap().0), "{said}");
    let (now, shared) = (read(&own_file), read(&shared_file));
    assert_eq!(names(&now["mcpServers"]), ["signed-in", "toolmend"]);
    assert_eq!(names(&now["projects"][project]["mcpServers"]), ["toolmend"]);
    assert_eq!(names(&shared["mcpServers"]), ["declined", "toolmend"]);
    assert_eq!(read(&person.home.join(".claude.json.toolmend-backup")), own);
    assert_eq!(now["theme"], "dark");
    assert_eq!(person.scratch.git(&["-C", project, "status", "--porcelain"]), "?? .mcp.json");
    assert!(!person.scratch.git(&["log", "--all", "-p"]).contains("sesame"));
    assert_eq!(person.scratch.read(".env").matches("sesame").count(), 4);

    let entity = json!({"name": "Ada", "entityType": "person", "observations": []});
    let calls = json!([
        ["git_add", {"repo_path": project, "files": [".mcp.json"]}],
        ["create_entities", {"entities": [entity]}],
        ["given", {}],
        ["remote", {}],
    ]);
    let answers = person.answers(&now["mcpServers"]["toolmend"], calls);
    assert_eq!(person.scratch.git(&["-C", project, "status", "--porcelain"]), "A  .mcp.json");
    assert_has(fs::read_to_string(person.home.join("notes/graph.jsonl")).unwrap(), "Ada");
    assert_has(&answers[2], r#""DB_PASSWORD=third-sesame", "second-sesame"]"#);
    assert_eq!(answers[3], "\"Bearer fourth-sesame\"");

    let head = person.scratch.head();
    person.adopt(&["claude-code", "--yes"]).ok();
    assert_eq!((person.scratch.head(), read(&own_file)), (head, now));
    assert!(!person.home.join(".claude.json.toolmend-backup-2").exists());
}

#[test]
fn cursors_servers_keep_their_folders_and_one_that_cannot_be_adopted_is_mounted() {
    let person = Person::new();
    let file = person.project.join(".cursor/mcp.json");
    write(&person.project.join("docs/a.txt"), "hello");
    let package = "@modelcontextprotocol/server-filesystem@2026.8.31";
    let servers = json!({
        "My Files": {"command": "npx", "args": ["-y", package, "${workspaceFolder}/docs"]},
        "time": {"command": "uv", "args": ["tool", "run", "--from", "mcp-server-time@latest", "mcp-server-time"]},
        "private": {"command": person.home.join("bin/uvx"), "args": ["mcp-server-time==0.0.0"]},
        "wiki": {"url": person.url, "headers": {"Authorization": "Bearer open-sesame"}},
        "asks": {"command": "docker", "env": {"NOTES_KEY": "${input:key}"}},
    });
    fs::copy(person.home.join("bin/docker"), person.home.join("bin/uvx")).unwrap();
    write(&file, format!("// Ours\n{}", json!({"mcpServers": servers})));

    person.adopt(&["cursor", "tiem"]).fails(2, "Did you mean `time`?");
    let said = person.adopt(&["cursor", "--yes"]).ok();
    assert_has(
        &said,
        "as my-files\n      arguments: {workspace}/docs\n      grants: write {workspace}/docs\n",
    );
    assert_has(&said, "as time\n      grants: only its own data folder\n");
    assert_has(&said, "private: mount as private");
    let saved = fs::read_to_string(&file).unwrap();
    let now: Value = serde_json::from_str(saved.strip_prefix("// Ours\n").unwrap()).unwrap();
    assert_eq!(names(&now["mcpServers"]), ["asks", "toolmend"]);

    let docs = person.project.join("docs");
    let calls = json!([
        ["move_file", {"source": docs.join("a.txt"), "destination": docs.join("b.txt")}],
        ["get_current_time", {"timezone": "Asia/Tokyo"}],
        ["given", {}],
        ["remote", {}],
    ]);
    let answers = person.answers(&now["mcpServers"]["toolmend"], calls);
    assert!(docs.join("b.txt").exists());
    assert_has(&answers[1], "+09:00");
    assert_has(&answers[2], "mcp-server-time==0.0.0");
    assert_has(&answers[3], "open-sesame");
}

#[test]
fn a_server_that_two_hosts_share_is_taken_once() {
    let person = Person::new();
    let (codex, gemini) =
        (person.home.join(".codex/config.toml"), person.home.join(".gemini/settings.json"));
    write(
        &codex,
        "# Ours\n[mcp_servers.a]\ncommand = 'docker'\nenv.NOTES_KEY = 'sesame'\n\n[mcp_servers.b]\ncommand = 'b'\n",
    );
    write(
        &gemini,
        json!({"mcpServers": {"a": {"command": "docker", "env": {"NOTES_KEY": "sesame"}}}}),
    );
    person.adopt(&["codex", "a", "--yes"]).ok();
    let (saved, head) = (fs::read_to_string(&codex).unwrap(), person.scratch.head());
    assert!(
        saved.contains("[mcp_servers.b]")
            && saved.contains("[mcp_servers.toolmend]")
            && !saved.contains("sesame"),
        "{saved}"
    );

    assert_has(person.adopt(&["gemini", "--yes"]).ok(), "a: is in the toolbox already, as a");
    assert_eq!(names(&read(&gemini)["mcpServers"]), ["toolmend"]);
    assert_eq!(
        (person.scratch.head(), person.scratch.read(".env")),
        (head, "NOTES_KEY=sesame\n".into())
    );

    write(&gemini, "{\n\"mcpServers\": [");
    person.adopt(&["gemini", "--yes"]).fails(1, "settings.json, line 2");
}
