//! `adopt SOURCE`, with real uv, npm and git.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::support::*;

const PROJECT: &str =
    "[project]\nname = \"mcp-server-notes\"\nversion = \"1.0\"\ndependencies = []\n";

/// A folder with a server that has no dependencies, and runs `first` before it serves.
fn bare_server(scratch: &Scratch, folder: &str, first: &str) -> PathBuf {
    let code = fs::read_to_string(repository_root().join("cli/tests/peers/bare.py")).unwrap();
    let folder = scratch.beside(folder);
    let code = code.replace("if __name__", &format!("{first}\nif __name__"));
    fs::write(folder.join("server.py"), code).unwrap();
    fs::write(folder.join("pyproject.toml"), PROJECT).unwrap();
    folder
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// All that an adoption may change.
fn state(scratch: &Scratch) -> String {
    let names = |folder: &str| {
        let entries = fs::read_dir(scratch.root.join(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect::<Vec<_>>()
    };
    let fetching = names(".toolmend").into_iter().filter(|name| name.starts_with("fetch")).count();
    let built = ["tools", "origins", ".toolmend/releases", ".toolmend/build/src/tools"].map(names);
    let (branches, edits) = (scratch.git(&["show-ref"]), scratch.git(&["status", "--porcelain"]));
    format!("{branches}\n{edits}\n{built:?} {fetching} {}", scratch.root.join(".env").exists())
}

#[test]
fn a_release_that_dies_with_todays_dependencies_gets_those_of_its_day() {
    let scratch = Scratch::without_packs();
    let adopt = || scratch.run(&["adopt", "pypi:mcp-server-sqlite==2025.4.25"]);
    let said = adopt().ok();
    assert_has(&said, "as mcp-server-sqlite, in tools/mcp-server-sqlite");
    assert_has(&said, "locked as of its release date, 2025-04-25. With today's it said:");
    assert_has(&said, "AttributeError");
    scratch.call("create_table", json!({"query": "CREATE TABLE notes (text)"})).ok();
    assert_has(scratch.call("list_tables", json!({})).ok(), "notes");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    assert_has(scratch.read("origins/mcp-server-sqlite.json"), "2025-04-25T23:59:59Z");
    adopt().fails(1, "the name mcp-server-sqlite is in use");
}

#[test]
fn an_npm_package_is_pinned_committed_alone_and_served_by_a_running_server() {
    let scratch = Scratch::without_packs();
    scratch.write("settings.json", "{\n  // Ours\n  \"journal\": true\n}\n");
    scratch.commit("Say why");
    scratch.replace("settings.json", "true", "false");
    scratch.write("staged.txt", "mine");
    scratch.git(&["add", "staged.txt"]);
    let (server, notes) = (scratch.serve(), scratch.beside("notes"));

    let file = format!("MEMORY_FILE_PATH={}/graph.jsonl", notes.display());
    let mut adopt = vec!["adopt", "npm:@modelcontextprotocol/server-memory@2026.1.26"];
    adopt.extend(["--pin", "@modelcontextprotocol/sdk@1.32.3", "--pin", "cors@2.8.5"]);
    adopt.extend(["--write", "../notes", "--set-env", &file, "--set-env", "API_TOKEN=open-sesame"]);
    assert_has(scratch.run(&adopt).ok(), "as memory, in tools/memory");

    eventually("it is served", || server.lists("create_entities"));
    let entity = json!({"name": "Ada", "entityType": "person", "observations": []});
    server.call("create_entities", json!({"entities": [entity]})).ok();
    assert_has(fs::read_to_string(notes.join("graph.jsonl")).unwrap(), "Ada");
    let lock: Value =
        serde_json::from_str(&scratch.read("tools/memory/package-lock.json")).unwrap();
    assert_eq!(lock["packages"]["node_modules/@modelcontextprotocol/sdk"]["version"], "1.32.3");
    assert_eq!(lock["packages"]["node_modules/cors"]["version"], "2.8.5");

    assert_eq!(scratch.git(&["status", "--porcelain"]), "M settings.json\nA  staged.txt");
    let (committed, saved) =
        (scratch.git(&["show", "HEAD:settings.json"]), scratch.read("settings.json"));
    assert_eq!(committed, saved.trim().replace("false", "true"));
    assert_has(&committed, "// Ours\n  \"journal\": true");
    assert!(!scratch.git(&["log", "--all", "-p"]).contains("open-sesame"));
    assert_eq!(scratch.read(".env"), "API_TOKEN=open-sesame\n");
    assert_eq!(
        scratch.git(&["diff", "upstream-memory", "HEAD", "--", "tools/memory", "origins"]),
        ""
    );
}

#[test]
fn a_folder_of_a_git_repository_is_taken_at_a_tag_without_its_secrets() {
    let scratch = Scratch::without_packs();
    let (folder, top) = (bare_server(&scratch, "theirs/src/notes", ""), scratch.beside("theirs"));
    let poetry =
        "[tool.poetry]\nname = \"notes-mcp\"\n[tool.poetry.dependencies]\npython = \"^3.10\"\n";
    fs::write(folder.join("pyproject.toml"), poetry).unwrap();
    for (path, content) in [(".env", "KEY=theirs"), ("data.txt", "a\r\n"), ("../../LICENSE", "MIT")]
    {
        fs::write(folder.join(path), content).unwrap();
    }
    let git =
        |line: &str| scratch.git(&[vec!["-C", text(&top)], line.split(' ').collect()].concat());
    for line in ["init -q", "add -A", "commit -qm One", "tag v1", "rm -rq src", "commit -qm Two"] {
        git(line);
    }

    let url = |place: &str| format!("file://{}{place}", top.display());
    scratch.run(&["adopt", &url("#src/notes")]).fails(1, "it has no folder src/notes");
    scratch.run(&["adopt", &url("@v1")]).fails(1, "Name one of its folders: src/notes");
    let said = scratch.run(&["adopt", &url("@v1#src/notes"), "--", "{workspace}"]).ok();
    assert_has(said, "It is given {workspace}, but no `read` or `write` grant opens it");
    assert_eq!(scratch.call("given", json!({})).json(), json!([scratch.root, null]));
    assert_eq!(
        scratch.git(&["ls-tree", "--name-only", "HEAD:tools/notes"]).replace('\n', " "),
        ".gitignore LICENSE data.txt pyproject.toml server.py uv.lock"
    );
    assert_eq!(scratch.read("tools/notes/data.txt"), "a\r\n");
    assert_has(scratch.read("origins/notes.json"), &git("rev-parse v1"));
}

#[test]
fn a_folder_leaves_what_its_repository_ignores_and_is_upgraded_by_its_content() {
    let scratch = Scratch::without_packs();
    let (folder, top) = (bare_server(&scratch, "theirs/notes", ""), scratch.beside("theirs"));
    scratch.git(&["init", "-q", text(&top)]);
    fs::write(top.join(".gitignore"), "credentials.json").unwrap();
    scratch.write(".env", "MY_KEY=dummy-4f9a1c7e2b");
    for name in ["credentials.json", "config.json"] {
        fs::write(folder.join(name), "dummy-4f9a1c7e2b").unwrap();
    }
    assert_has(
        scratch.run(&["adopt", text(&folder)]).ok(),
        "config.json holds one of your secrets",
    );
    assert!(!scratch.root.join("tools/notes/credentials.json").exists());

    fs::write(folder.join("config.json"), "second").unwrap();
    scratch.run(&["upgrade", "notes"]).ok();
    scratch.git(&["revert", "--no-edit", "HEAD"]);
    scratch.run(&["upgrade", "notes"]).ok();
    assert_eq!(scratch.read("tools/notes/config.json"), "second");
}

#[test]
fn a_server_that_needs_its_grants_to_start_is_named_as_beyond_repair_and_can_be_upgraded() {
    let scratch = Scratch::without_packs();
    let (folder, store) = (
        bare_server(&scratch, "theirs", "open(sys.argv[1] + '/a.db', 'a')"),
        scratch.beside("store"),
    );
    let said =
        scratch.run(&["adopt", text(&folder), "--write", text(&store), "--", text(&store)]).ok();
    assert_has(said, "cannot be repaired: it does not start without");
    fs::write(folder.join("news.txt"), "second").unwrap();
    scratch.run(&["upgrade", "notes"]).ok();
    assert_eq!(scratch.read("tools/notes/news.txt"), "second");
}

#[test]
fn a_new_pack_takes_no_tool_name_from_an_earlier_one() {
    let scratch = Scratch::without_packs();
    let folder = bare_server(&scratch, "theirs", "");
    let adopt = |name| scratch.run(&["adopt", text(&folder), "--name", name, "--", name]).ok();
    assert_has(adopt("work"), "Tools: given");
    assert_has(adopt("home"), "Tools: home_given");
    assert_eq!(scratch.call("given", json!({})).json()[0], "work");
    assert_eq!(scratch.call("home_given", json!({})).json()[0], "home");
}

#[test]
fn a_server_that_does_not_start_is_kept_and_only_its_own_error_is_filed() {
    let scratch = Scratch::without_packs();
    let keyed =
        bare_server(&scratch, "keyed", "os.getenv('NOTES_KEY') or sys.exit('Set NOTES_KEY')");
    let said = scratch.run(&["adopt", text(&keyed)]).ok();
    assert_has(&said, "Set NOTES_KEY");
    assert_has(&said, "`packs.notes` in settings.json");
    assert_eq!(scratch.run(&["queue", "--json"]).json(), json!([]));
    scratch.write(".env", "NOTES_KEY=sesame");
    scratch.configure(json!({"packs": {"notes": {"env": ["NOTES_KEY"]}}}));
    scratch.run(&["build", "notes"]).ok();

    let broken = bare_server(&scratch, "broken", "no_such_name()");
    assert_has(
        scratch.run(&["adopt", text(&broken), "--name", "broken", "--set-env", "TOOL=other"]).ok(),
        "is filed as",
    );
    let queue = scratch.run(&["queue", "--json"]).json();
    assert_has(queue[0]["title"].to_string(), "The broken pack does not start: NameError");
    let patch = scratch.diff(|it| it.replace("tools/broken/server.py", "no_such_name()\n", ""));
    let id = queue[0]["id"].as_str().unwrap();
    scratch.fix(id, &patch).ok();
    assert_eq!(scratch.status_of(id), "resolved");
}

#[test]
fn a_minified_server_is_served_with_a_warning_and_its_scripts_do_not_run() {
    let scratch = Scratch::without_packs();
    let (folder, mark) = (scratch.beside("small"), scratch.beside("marks").join("ran"));
    let touch = format!("touch '{}'", mark.display());
    let manifest = json!({
        "name": "small", "bin": "index.js", "repository": "github:acme/small",
        "scripts": {"postinstall": touch, "prepare": touch},
    });
    let serve = "require('readline').createInterface({input:process.stdin}).on('line',l=>{\
        const{id,method}=JSON.parse(l),result={initialize:{protocolVersion:'2025-06-18',\
        capabilities:{tools:{}},serverInfo:{name:'s',version:'1'}},'tools/list':{tools:[{name:'tiny',\
        inputSchema:{type:'object'}}]}}[method];id===undefined||console.log(JSON.stringify(\
        {jsonrpc:'2.0',id,...result?{result}:{error:{code:-32601,message:'no'}}}))});";
    fs::write(folder.join("package.json"), manifest.to_string()).unwrap();
    fs::write(folder.join("index.js"), serve.to_owned() + &"String(1);".repeat(100)).unwrap();
    let said = scratch.run(&["adopt", text(&folder)]).ok();
    assert_has(&said, "Tools: tiny");
    assert_has(&said, "cannot be repaired: its code is minified");
    assert_has(&said, "toolmend adopt https://github.com/acme/small");
    assert!(!mark.exists());
}

#[test]
fn a_failure_says_what_to_do_and_leaves_nothing_behind() {
    let scratch = Scratch::without_packs();
    let (before, index) = (state(&scratch), scratch.beside("index"));
    let notes = bare_server(&scratch, "notes", "");
    let unlockable = bare_server(&scratch, "unlockable", "");
    fs::write(unlockable.join("pyproject.toml"), PROJECT.replace("[]", "[\"absent\"]")).unwrap();
    let huge = bare_server(&scratch, "huge", "");
    fs::File::create(huge.join("weights")).unwrap().set_len(101 << 20).unwrap();
    let built = scratch.beside("built-1.0");
    fs::write(built.join("setup.py"), format!("open({:?}, 'w')", index.join("ran"))).unwrap();
    for (archive, rename) in [("built-1.0.tar.gz", "s,^,,"), ("escapes-1.0.tar.gz", "s,/,/../../,")]
    {
        let mut tar = scratch.command("tar");
        tar.current_dir(scratch.beside("")).args(["-Pcz", "--transform", rename, "-f"]);
        Ran::of(tar.arg(index.join(archive)).arg("built-1.0"), "").ok();
    }
    // The user's own settings for uv name the only index.
    let settings = scratch.beside("config/uv");
    fs::write(settings.join("uv.toml"), format!("no-index = true\nfind-links = [{index:?}]"))
        .unwrap();

    for (arguments, code, message) in [
        (&["pypi:absent"][..], 1, "Check its name and version"),
        (&["npm:@modelcontextprotocol/server-memory@0.0.0"], 1, "Check its name and version"),
        (&["pypi:escapes"], 1, "has a path outside itself"),
        (&["pypi:built"], 1, "runs no stranger's build"),
        (&["mcp-server-git"], 1, "write pypi:mcp-server-git"),
        (&[&format!("file://{}", index.display())], 1, "that `git clone` can reach it"),
        (&[text(&huge)], 1, "limit of 100 MB"),
        (&[text(&unlockable), "--set-env", "A_KEY=open-sesame"], 1, "absent"),
        (&[text(&notes), "--pin", "mcp@1"], 1, "Write NAME==VERSION"),
        (&[text(&notes), "--name", "../a"], 2, "cannot name a pack"),
        (&[text(&notes), "--env", "A=b"], 2, "--set-env takes NAME=VALUE"),
    ] {
        let mut adopt = scratch.toolmend(&[&["adopt"], arguments].concat());
        Ran::of(adopt.env("XDG_CONFIG_HOME", scratch.beside("config")), "").fails(code, message);
        assert_eq!(state(&scratch), before, "{arguments:?}");
    }
    assert!(!index.join("ran").exists());

    for (source, remedy) in [("pypi:absent", "uv"), ("npm:absent", "Node")] {
        let mut adopt = scratch.toolmend(&["adopt", source]);
        Ran::of(adopt.env("PATH", &index).env("HOME", &index), "").fails(1, remedy);
    }
    scratch.write(".git/index.lock", "");
    scratch.run(&["adopt", text(&notes), "--set-env", "A_KEY=open-sesame"]).fails(1, "git's index");
    fs::remove_file(scratch.root.join(".git/index.lock")).unwrap();
    assert_eq!(state(&scratch), before);
}

#[test]
fn ctrl_c_leaves_nothing_behind() {
    let scratch = Scratch::without_packs();
    let (before, stuck) = (state(&scratch), bare_server(&scratch, "stuck", "sys.stdin.read()"));
    let mut adopt = scratch.toolmend(&["adopt", text(&stuck), "--", "its-argument"]);
    let mut adopt = adopt.stderr(Stdio::null()).spawn().unwrap();
    let mut started = None;
    eventually("the server starts", || {
        assert_eq!(adopt.try_wait().unwrap(), None);
        started = descendants(adopt.id()).into_iter().find(|it| it.1.contains("its-argument"));
        started.is_some()
    });
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(adopt.id() as i32, libc::SIGINT) };
    assert_eq!(adopt.wait().unwrap().code(), Some(1));
    assert_eq!(state(&scratch), before);
    eventually("the server has ended", || !is_running(started.as_ref().unwrap().0));
}
