//! What this repository ships, as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use toolmend_core::case::Case;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_languages::TestRun;
use toolmend_runtime::files;
use toolmend_runtime::settings::parse_settings;

use crate::hosts::check_tool;
use crate::support::*;

fn packs() -> Vec<String> {
    let folders = fs::read_dir(repository_root().join("tools")).unwrap();
    folders.map(|folder| folder.unwrap().file_name().into_string().unwrap()).collect()
}

fn with_every_pack() -> Scratch {
    with_built(&packs())
}

/// These packs under their shipped grants, from the binaries that cargo built for these tests.
/// Building them all again would take longer than the rest of the tests together.
pub fn with_built(packs: &[impl AsRef<str>]) -> Scratch {
    let shipped = fs::read_to_string(repository_root().join("settings.json")).unwrap();
    let settings = parse_settings("settings.json", shipped.as_bytes()).unwrap();
    let scratch = Scratch::new(&["probe"]);
    fs::remove_dir_all(scratch.root.join("tools/probe")).unwrap();
    scratch.write("settings.json", &shipped);
    for pack in packs.iter().map(AsRef::as_ref) {
        let binary =
            Path::new(env!("CARGO_BIN_EXE_toolmend")).with_file_name(format!("pack-{pack}"));
        assert!(
            binary.exists(),
            "{} is missing. Run the tests with scripts/test",
            binary.display()
        );
        assert!(settings["packs"][pack].is_object(), "settings.json says nothing of {pack}");
        scratch
            .write(&format!("tools/{pack}/pack.script"), &format!("program {}", binary.display()));
    }
    scratch.run(&["build"]).ok();
    scratch
}

#[test]
fn every_tool_has_a_plain_schema_and_the_default_list_is_short() {
    let scratch = with_every_pack();
    let all = Server::stdio(scratch.toolmend(&["serve", "--stdio", "--all-tools"]));
    let count = scratch.run(&["tools", "--json"]).json().as_array().unwrap().len();
    assert_eq!(all.tools().len(), count);
    for tool in all.tools() {
        check_tool(&tool);
        assert!(
            tool["description"].is_string() && tool["annotations"]["readOnlyHint"].is_boolean(),
            "{tool}"
        );
    }
    assert!(!all.log().contains("WARN"), "{}", all.log());
    assert!(count > 70 && scratch.serve().tools().len() < 40);
}

#[test]
fn the_ordinary_cases_pass_through_the_gateway_under_each_packs_own_grants() {
    let (scratch, mut passed) = (with_every_pack(), 0);
    for pack in packs() {
        let cases = repository_root().join(format!("tools/{pack}/cases"));
        let Ok(text) = fs::read_to_string(cases.join("ordinary.jsonl")) else { continue };
        let workspace = scratch.beside(&pack);
        files::mirror(&files::read_all(&cases.join("workspace")), &workspace).unwrap();
        let mut serve = scratch.toolmend(&["serve", "--stdio", "--no-watch", "--workspace"]);
        serve.arg(workspace);
        let server = Server::stdio(serve);
        let cases = text.lines().map(|line| serde_json::from_str::<Case>(line).unwrap());
        for case in cases.filter(|case| case.http.is_empty()) {
            let answer = server.call(&case.tool, case.arguments.clone().into());
            let kind =
                serde_json::from_value(answer.mark()["kind"].clone()).unwrap_or(ReplyKind::Answer);
            let reply = Reply::new(kind, answer.text);
            assert!(case.accepts(&reply), "{case} {reply}");
            passed += 1;
        }
    }
    assert!(passed >= 42);
}

#[test]
fn the_files_packs_own_tests_pass_in_the_gate() {
    let (scratch, path) = (Scratch::as_shipped(&["files"]), "tools/files/src/inspect.rs");
    let id = scratch.report(&["Something is off"]);
    let patch = scratch.diff(|scratch| append(scratch, path, "\nconst _: u8 = 0;\n"));
    let judged = scratch.fix(&id, &patch);

    let runs = files::read_all(&scratch.root.join(".toolmend/build/tests")).files.into_values();
    let runs = runs.map(|file| serde_json::from_slice::<TestRun>(&file.bytes).unwrap());
    let suites: Vec<_> = runs.flat_map(|run| run.suites.into_values()).collect();
    assert!(suites.iter().any(|suite| suite.tests.contains_key("tests::cases")), "{judged:?}");
    for suite in suites {
        assert!(!suite.fails(), "{}", suite.output);
    }
}

#[test]
fn the_tool_reference_is_current() {
    let (path, generated) = (
        repository_root().join("docs/tools.md"),
        with_every_pack().run(&["tools", "--markdown"]).ok() + "\n",
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == generated,
        "docs/tools.md has drifted. Run the tests with UPDATE_DOCS=1"
    );
}

#[test]
fn the_binary_contains_no_code_that_a_fix_can_edit() {
    let mut tree = std::process::Command::new(env!("CARGO"));
    tree.args([
        "tree",
        "--offline",
        "-p",
        "toolmend",
        "--prefix",
        "none",
        "--edges",
        "normal,build",
    ]);
    let crates = Ran::of(tree.current_dir(repository_root()), "").ok();
    assert_has(&crates, "toolmend-fixer");
    for folder in ["library", "tools"].map(|name| repository_root().join(name)) {
        assert!(!crates.contains(folder.to_str().unwrap()), "{crates}");
    }
}

#[test]
fn all_packs_share_one_build_of_the_sdks_large_dependencies() {
    let mut usual = BTreeMap::new();
    for pack in packs() {
        let mut tree = std::process::Command::new(env!("CARGO"));
        tree.args(["tree", "--offline", "--edges", "normal", "--no-dedupe", "--prefix", "depth"]);
        tree.args(["--format", " {p} {f}", "-p", &format!("pack-{pack}")]);
        let lines = Ran::of(tree.current_dir(repository_root()), "").ok();
        let crates = lines.lines().filter_map(|line| line.split_once(' '));
        let crates = crates.map(|(depth, name)| (depth.parse::<u8>().unwrap(), name.to_owned()));
        for top in ["library-wire ", "schemars ", "reqwest "] {
            let mut crates = crates.clone().skip_while(|(_, name)| !name.starts_with(top));
            let Some((level, _)) = crates.next() else { continue };
            let own = BTreeSet::from_iter(crates.take_while(|it| it.0 > level).map(|it| it.1));
            let usual = usual.entry(top).or_insert_with(|| own.clone());
            let odd = Vec::from_iter(own.symmetric_difference(usual));
            assert!(odd.is_empty(), "pin these in library/Cargo.toml, for {pack}: {odd:?}");
        }
    }
    assert_eq!(usual.len(), 3);
}
