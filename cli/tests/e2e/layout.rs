//! The borders between the crates that docs/architecture.md describes.

use toolmend_runtime::files;

use crate::support::repository_root;

/// The path and text of each Rust file below `folder`, up to its tests.
fn product_code(folder: &str) -> Vec<(String, String)> {
    let tree = files::read_folder(&repository_root().join(folder));
    let rust = tree.files.iter().filter(|(path, _)| path.ends_with(".rs"));
    let code: Vec<_> = rust
        .map(|(path, file)| {
            let text = String::from_utf8_lossy(&file.bytes);
            let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            (format!("{folder}/{path}"), before_tests.to_owned())
        })
        .collect();
    assert!(!code.is_empty(), "{folder} has no code");
    code
}

/// The packages that `package` is built from, directly or not.
fn dependencies(package: &str) -> Vec<String> {
    let mut tree = std::process::Command::new("cargo");
    tree.args(["tree", "--offline", "--edges", "normal", "--prefix", "none", "-p", package]);
    let listing = crate::support::Ran::of(tree.current_dir(repository_root()), "").ok();
    listing.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn only_the_language_and_the_writer_of_new_toolboxes_name_cargo() {
    let platform =
        "core/src store/src runtime/src runtime/sandbox fixer server watcher drill cli/src";
    let allowed = ["cli/src/commands/setup/init.rs", "cli/src/commands/setup/sources.rs"];
    for (path, code) in platform.split(' ').flat_map(product_code) {
        let own_build = ["env!(\"CARGO_", "cargo test -p toolmend"];
        let code = own_build.iter().fold(code, |code, words| code.replace(words, ""));
        assert!(!code.to_lowercase().contains("cargo") || allowed.contains(&&*path), "{path}");
    }
}

#[test]
fn the_gate_cannot_reach_a_model() {
    let found = dependencies("toolmend-gate");
    assert!(found.iter().any(|name| name == "toolmend-core"));
    assert!(!found.iter().any(|name| name == "toolmend-model"));
}

#[test]
fn the_core_and_the_languages_run_nothing() {
    for (path, code) in product_code("core/src") {
        for name in ["std::fs", "std::net", "std::env", "tokio", "SystemTime", "process::Command"] {
            assert!(!code.contains(name), "{path} uses {name}");
        }
    }
    for (path, code) in product_code("runtime/languages") {
        let starts_one = code.contains("std::process") || code.contains("tokio::");
        assert!(!starts_one, "{path} starts a process");
    }
}
