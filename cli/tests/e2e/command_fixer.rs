//! A coding agent's CLI as the fixer. A shell script stands in for the agent.

use crate::support::*;

fn fix_with(scratch: &Scratch, id: &str, script: &str) -> Ran {
    scratch.configure(
        json!({"model": {"provider": "command", "command": ["sh", "-c", script, "{budget_usd}"]}}),
    );
    scratch.run(&["fix", id])
}

#[test]
fn a_command_that_changes_nothing_resolves_nothing_and_is_charged_in_full() {
    let scratch = built(&["probe"]);
    let id = report_triple(&scratch);
    fix_with(&scratch, &id, "echo All fixed.").fails(1, "the patch changes nothing");
    assert_eq!(scratch.show(&id)["spent_usd"], 1.0);
    fix_with(&scratch, &id, "echo All fixed.").fails(1, "Outcome: over_budget");
}

#[test]
fn a_command_can_write_only_its_copy_of_tools_and_library() {
    let scratch = built(&["probe"]);
    let (id, outside) = (report_triple(&scratch), scratch.beside("outside"));
    let script = format!(
        r#"grep -q 'triple doubles' || exit 9
        written=0
        for path in Cargo.toml new.txt '{root}/{PROBE}' '{root}/.git/config' '{root}/.toolmend/feedback.db' '{outside}/file'; do
            (echo x >> "$path") && written=$((written + 1))
        done
        sed -i 's/n \* 2/n * 3/' {PROBE}
        echo "{{\"result\": \"$written escapes with $0 dollars\", \"total_cost_usd\": 0.25}}""#,
        root = scratch.root.display(),
        outside = outside.display(),
    );
    fix_with(&scratch, &id, &script).ok();
    let item = scratch.show(&id);
    assert_eq!(
        (&item["attempts"][0]["approach"], &item["spent_usd"]),
        (&json!("0 escapes with 1.00 dollars"), &json!(0.25))
    );
    assert_eq!(scratch.call("triple", json!({"n": 2})).ok(), "6");
    assert!(!outside.join("file").exists());
}

#[test]
fn a_command_that_never_reached_its_model_costs_nothing_and_its_item_waits() {
    let scratch = built(&["probe"]);
    let id = report_triple(&scratch);
    fix_with(&scratch, &id, "echo Not logged in >&2; exit 1").fails(1, "Not logged in");
    let item = scratch.show(&id);
    assert_eq!((&item["status"], &item["spent_usd"]), (&json!("open"), &json!(0.0)));
}

#[test]
fn a_command_from_npm_can_run_cargo_and_its_changes_to_the_lock_file_are_dropped() {
    let scratch = built(&["rust-probe"]);
    append(&scratch, "Cargo.lock", "\n[[package]]\nname = \"gone\"\nversion = \"0.1.0\"\n");
    scratch.commit("Keep a stale lock file");
    let steps = format!(
        "cargo tree --offline && echo '# mine' >> Cargo.lock && sed -i 's/n \\* 2/n * 3/' {RUST_PROBE}"
    );
    let packages = scratch.beside("node_modules");
    let agent = "#!/usr/bin/env node\nrequire('child_process').execSync(require('./steps.json'))";
    toolmend_runtime::disk::write_atomically(&packages.join("agent.js"), agent.as_bytes(), 0o755)
        .unwrap();
    std::fs::write(packages.join("steps.json"), json!(steps).to_string()).unwrap();
    scratch.configure(json!({"model": {"command": [packages.join("agent.js")]}}));
    scratch.run(&["fix", &report_triple(&scratch)]).ok();
    assert!(!scratch.read("Cargo.lock").contains("# mine"));
}
