//! toolmend as the life-cycle tests run it. It also knows a language that needs no compiler, and
//! stops at the failpoint that `FAILPOINT` names.

mod language;
mod script;

use std::process::ExitCode;

use toolmend_languages::Rust;
use toolmend_runtime::failpoint::{Failpoint, HOOK};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    if let [_, role, path] = &arguments[..]
        && let Some(role) = role.strip_prefix("--script-")
    {
        return script::run(role, &std::fs::read_to_string(path).unwrap());
    }
    HOOK.set(stop_at).unwrap();
    toolmend::main(&[&Rust, &language::Scripted])
}

/// With `FAILPOINT_SHELL` it runs that there and goes on. Otherwise it dies there.
fn stop_at(point: Failpoint) {
    if std::env::var("FAILPOINT") != Ok(format!("{point:?}")) {
        return;
    }
    if let Ok(line) = std::env::var("FAILPOINT_SHELL") {
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", &line]).env_remove("FAILPOINT").status().unwrap().success());
        return;
    }
    // SAFETY: `raise` takes no pointers.
    unsafe { libc::raise(libc::SIGKILL) };
}
