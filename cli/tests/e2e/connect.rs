//! `connect` writes what each host reads.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::*;

/// Runs `connect` in a project beside the toolbox, with a home folder of its own.
fn connect(scratch: &Scratch, arguments: &[&str]) -> Ran {
    connect_with(scratch, arguments, &[])
}

fn connect_with(scratch: &Scratch, arguments: &[&str], variables: &[(&str, &str)]) -> Ran {
    let mut command = scratch.toolmend(&["connect", "--root", "../box"]);
    command.args(arguments).current_dir(scratch.beside("project"));
    Ran::of(command.env("HOME", scratch.beside("home")).envs(variables.iter().copied()), "")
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

#[test]
fn a_project_entry_works_for_a_teammate_and_a_user_entry_in_every_project() {
    let scratch = Scratch::new(&[]);
    let (project, top) = (scratch.beside("project"), scratch.root.parent().unwrap());
    let entry = |file: &Path| read_json(file)["mcpServers"]["toolmend"].clone();
    assert_has(connect(&scratch, &["claude-code"]).ok(), "--scope project");
    let mut shared = scratch.toolmend(&["connect", "claude-code", "--scope", "project"]);
    Ran::of(shared.args(["--workspace", "../project"]).env("HOME", top), "").ok();
    let shared = entry(&project.join(".mcp.json"));
    assert!(shared["command"] == "toolmend" && !shared.to_string().contains("\"/"), "{shared}");

    connect(&scratch, &["claude-code", "--all-tools"]).ok();
    assert_eq!(entry(&project.join(".mcp.json"))["command"], "toolmend");

    let teammate = Scratch::new(&[]);
    let mut command = teammate.toolmend(&[]);
    command.args(shared["args"].as_array().unwrap().iter().filter_map(Value::as_str));
    command.current_dir(teammate.beside("a/clone")).env("HOME", teammate.root.parent().unwrap());
    let id = Server::stdio(command).report(json!({"title": "It works"}));
    assert_eq!(teammate.show(&id)["id"], id);

    let home = scratch.beside("home");
    for (host, file, last) in [
        ("claude-code", ".claude.json", scratch.root.to_str().unwrap()),
        ("cursor", ".cursor/mcp.json", "${workspaceFolder}"),
    ] {
        connect(&scratch, &[host, "--scope", "user"]).ok();
        assert_eq!(entry(&home.join(file))["args"].as_array().unwrap().last().unwrap(), last);
    }
    connect(&scratch, &["cline", "--scope", "project"]).fails(2, "--scope user");
}

#[test]
fn each_host_is_found_where_its_variables_put_it() {
    let scratch = Scratch::new(&[]);
    scratch.beside("home/.config/Code/User/globalStorage/saoudrizwan.claude-dev");
    for (host, variable, file) in [
        ("cline", "UNRELATED", "home/.cline/data/settings/cline_mcp_settings.json"),
        ("cline", "CLINE_DIR", "CLINE_DIR/data/settings/cline_mcp_settings.json"),
        ("cline", "CLINE_DATA_DIR", "CLINE_DATA_DIR/settings/cline_mcp_settings.json"),
        ("cline", "CLINE_MCP_SETTINGS_PATH", "CLINE_MCP_SETTINGS_PATH\n"),
        ("gemini", "GEMINI_CLI_HOME", "GEMINI_CLI_HOME/.gemini/settings.json"),
    ] {
        let place = scratch.beside("moved").join(variable);
        let said = connect_with(&scratch, &[host], &[(variable, place.to_str().unwrap())]).ok();
        assert_has(&said, file);
        assert_eq!(said.contains("gemini trust"), host == "gemini");
    }

    let wsl = [("WSL_DISTRO_NAME", "Debian")];
    connect_with(&scratch, &["claude-desktop"], &wsl).fails(1, "--file /mnt/c/Users/");
    let printed = connect_with(&scratch, &["claude-desktop", "--print"], &wsl).json();
    assert_has(printed.to_string(), r#""wsl.exe","args":["--distribution","Debian","--exec","/"#);
}
