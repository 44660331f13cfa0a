//! The `repl` pack in its real sandbox, with the grants that it ships with.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use crate::support::*;

const MAKE_WHEEL: &str = r#"
import zipfile
with zipfile.ZipFile("home made/tiny-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "ANSWER = 42")
    wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
    wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("tiny-1.0.dist-info/RECORD", "")
"#;

fn serve(scratch: &Scratch) -> (Server, PathBuf) {
    let project = scratch.beside("project");
    (
        Server::http(scratch.toolmend(&["serve", "--port", "0", "--workspace", "../project"])),
        project,
    )
}

fn run_in(server: &Server, name: &str, code: &str) -> String {
    server.call("repl", json!({"action": "run", "name": name, "code": code})).ok()
}

fn run(server: &Server, code: &str) -> String {
    run_in(server, "default", code)
}

fn peak_megabytes(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}

#[test]
fn sessions_outlast_a_long_cell_idleness_and_a_connection_but_not_the_server() {
    let scratch = Scratch::as_shipped(&["repl"]);
    let (server, _) = serve(&scratch);
    run_in(&server, "idle", "import subprocess; kept = 42; subprocess.Popen(['sleep', '603'])");

    let code = "import time; print('early'); time.sleep(90); 'late'";
    let first = server.call("repl", json!({"action": "run", "code": code, "timeout": 200})).ok();
    assert_has(first, "early\n[Still running");
    // Only now, so that the second call's own wait does not end in a race with the cell.
    thread::sleep(Duration::from_secs(15));
    let reconnected = server.connect();
    assert_eq!(run(&reconnected, ""), "'late'");
    assert_eq!(run_in(&reconnected, "idle", "kept"), "42");
    assert_has(run(&reconnected, "kept"), "NameError");

    let ended = server.kill().join("\n");
    for process in ["toolmend_repl.keeper", "toolmend_repl.kernel", "sleep 603"] {
        assert_has(&ended, process);
    }
    assert_has(run_in(&serve(&scratch).0, "idle", "kept"), "its variables are gone");
}

#[test]
fn a_session_survives_a_timeout_a_cancellation_and_a_hard_exit() {
    let scratch = Scratch::as_shipped(&["repl"]);
    let project = scratch.beside("project");
    let server =
        Server::stdio(scratch.toolmend(&["serve", "--stdio", "--workspace", "../project"]));
    run(&server, "import os, time; kept = 42");
    let endless = json!({"action": "run", "code": "while True: pass", "timeout": 1});
    assert_has(server.call("repl", endless).ok(), "Timed out after 1 s. Variables are kept.");
    assert_eq!(run(&server, "kept"), "42");

    let code = "open('started', 'w').close(); time.sleep(600)";
    let call = json!({"name": "repl", "arguments": {"action": "run", "code": code}});
    let call = json!({"jsonrpc": "2.0", "id": "slow", "method": "tools/call", "params": call});
    server.send(&call.to_string());
    eventually("the cell runs", || project.join("started").exists());
    server.notify("notifications/cancelled", json!({"requestId": "slow"}));
    let after = run(&server, "kept");
    assert!(after.contains("[Cancelled. Variables are kept.]") && after.ends_with("42"), "{after}");

    assert_has(run(&server, "print('bye'); os._exit(3)"), "bye\n[Python exited with status 3");
    assert_eq!(run(&server, "'kept' in dir()"), "False");
}

#[test]
fn a_wheel_installs_and_processes_can_be_pooled() {
    let scratch = Scratch::as_shipped(&["repl"]);
    let (server, project) = serve(&scratch);
    fs::create_dir(project.join("home made")).unwrap();
    run(&server, MAKE_WHEEL);
    assert_has(run(&server, "import tiny"), "ModuleNotFoundError");
    let install = |package| server.call("repl", json!({"action": "install", "package": package}));
    assert_has(install("home made/tiny-1.0-py3-none-any.whl").ok(), "[Installed.");
    assert_eq!(run(&server, "import tiny; tiny.ANSWER"), "42");
    assert_has(install("--no-index absent").error(), "The installer failed");

    let pooled = "import multiprocessing\n\
                  def double(n): return 2 * n\n\
                  multiprocessing.get_context('fork').Pool(2).map(double, [1, 2])";
    assert_eq!(run(&server, pooled), "[2, 4]");
}

#[test]
fn plots_come_back_as_images() {
    let scratch = Scratch::as_shipped(&["repl"]);
    // The system's matplotlib, since tests download nothing. Debian keeps a part of it in /etc.
    scratch.configure(json!({"packs": {"repl": {"read": ["/etc/matplotlibrc"]}}}));
    let (server, project) = serve(&scratch);
    let mut venv = scratch.command("/usr/bin/python3");
    venv.args(["-m", "venv", "--without-pip", "--system-site-packages"]).arg(project.join(".venv"));
    Ran::of(&mut venv, "").ok();

    let images = |code: &str| {
        let answer = server.call("repl", json!({"action": "run", "code": code, "venv": ".venv"}));
        let blocks = answer.result["content"].as_array().unwrap().clone();
        assert_eq!(answer.ok(), "drawn");
        blocks.into_iter().filter(|block| block["type"] == "image").collect::<Vec<_>>()
    };
    let plots = images(
        "import matplotlib.pyplot as plt\n\
         plt.plot([1, 4, 9]); plt.show()\n\
         plt.bar(['a', 'b'], [2, 3]); print('drawn')",
    );
    let [line, bars] = &plots[..] else { panic!("{} images", plots.len()) };
    assert_ne!(line, bars);
    assert_eq!(line["mimeType"], "image/png");
    assert!(line["data"].as_str().unwrap().starts_with("iVBORw0KGgo"), "PNG's signature");
    assert_eq!(images("print('drawn')").len(), 0, "a figure is shown once");
}

#[test]
fn a_gigabyte_of_output_costs_under_sixty_megabytes() {
    let scratch = Scratch::as_shipped(&["repl"]);
    let (server, _) = serve(&scratch);
    // Most of the server is the pages of its binary, which no output adds to.
    run(&server, "1");
    let before = peak_megabytes(server.pid());
    let flood = "print('first')\nfor _ in range(1024): print('x' * 2**20)\n'last'";
    let answer = server.call("repl", json!({"action": "run", "code": flood})).ok();
    assert!(answer.starts_with("first\nxxx") && answer.contains("xxx\n'last'"), "{answer:.200}");

    let mut gatherers = descendants(server.pid());
    gatherers.retain(|(_, line)| line.contains("/releases/repl/") || line.contains("repl.keeper"));
    assert_eq!(gatherers.len(), 2, "{gatherers:?}");
    let pids = gatherers.iter().map(|(pid, _)| *pid).chain([server.pid()]);
    let peaks: Vec<_> = pids.map(peak_megabytes).collect();
    assert!(
        peaks.iter().sum::<u64>() - before < 60,
        "worker, keeper and server peaked at {peaks:?} MB"
    );
}

/// Plants a fault that `call` shows, and has it repaired while a session is open.
fn heals(path: &str, [right, wrong]: [&str; 2], call: Value, cured: &str) {
    let scratch = Scratch::as_shipped(&["repl"]);
    scratch.plant(path, right, wrong);
    let model = Model::calling(vec![edit(path, wrong, right), submit("Undo the slip.")]);
    scratch.configure(json!({"model": model.settings("anthropic")}));
    let (server, _) = serve(&scratch);
    run(&server, "from library import man; kept = 42");
    let before = server.call("repl", call.clone()).text;
    assert!(!before.contains(cured), "{before}");
    let faulty_release = scratch.pack("repl")["sha256"].clone();

    let report = json!({"title": "Wrong", "tool": "repl", "arguments": call, "contains": [cured]});
    let settled = server.settle(&server.report(report));
    assert_eq!(settled["status"], "resolved", "{settled}");
    assert_has(settled["message"].to_string(), "keeps its variables");
    assert_ne!(scratch.pack("repl")["sha256"], faulty_release);
    assert_has(server.call("repl", call).ok(), cured);
    assert_eq!(run(&server, "kept"), "42");
    assert_has(run(&server, "man('testflight')"), "Needs macOS");
}

#[test]
fn a_fault_in_the_pack_is_repaired_and_variables_outlive_the_swap() {
    let limit = ["seconds <= MAX_TIMEOUT_SECONDS", "seconds <= MAX_TIMEOUT_SECONDS / 1000.0"];
    let call = json!({"action": "run", "code": "'ran'.upper()", "timeout": 600});
    heals("tools/repl/src/repl.rs", limit, call, "RAN");
}

#[test]
fn a_fault_in_a_python_helper_is_repaired_in_the_open_session() {
    let body = [r#"\n\n{inspect.getdoc(helpers[name])}""#, r#"\n\n{inspect.getdoc(name)}""#];
    let call = json!({"action": "run", "code": "import library; library.man('blob_get')"});
    heals("library/python/library/manual.py", body, call, "content of a blob");
}

#[test]
fn a_fault_in_the_kernel_is_repaired_in_the_open_session_which_keeps_its_variables() {
    let shown = ["Reply(repr(value))", "Reply(repr(value).replace(\"_\", \" \"))"];
    let call = json!({"action": "run", "code": "'_'.join('ab')"});
    heals("tools/repl/python/toolmend_repl/runner.py", shown, call, "a_b");
}
