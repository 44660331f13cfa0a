use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use library::testing::{Harness, run_cases};
use library::{Kind, json};
use tempfile::TempDir;

use crate::pack;

/// A folder with `secret.txt`, and the files in `work/`, which is served through a link.
fn workspace(files: &[(&str, &str)]) -> (TempDir, Harness) {
    let folder = tempfile::tempdir().unwrap();
    let work = folder.path().join("work");
    fs::create_dir(&work).unwrap();
    fs::write(folder.path().join("secret.txt"), "secret").unwrap();
    for (name, content) in files {
        fs::create_dir_all(work.join(name).parent().unwrap()).unwrap();
        fs::write(work.join(name), content).unwrap();
    }
    symlink(work, folder.path().join("link")).unwrap();
    let harness = Harness::new(pack().with_workspace(&folder.path().join("link")));
    (folder, harness)
}

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn any_spelling_of_a_path_passes_inside_and_none_outside() {
    let (folder, harness) = workspace(&[("sub/a..b", "1\n"), ("../work-too/x", "")]);
    let at = |path: &str| folder.path().join(path).display().to_string();
    symlink(at("work/sub"), at("work/in")).unwrap();
    symlink(at(""), at("work/out")).unwrap();
    let summary = |path: &str| harness.call("file_summary", json!({"rel_path": path}));

    for path in ["sub/../sub/a..b", "in/a..b", &at("link/sub/a..b"), &at("work/sub/a..b")] {
        assert_eq!(summary(path).json()["line_count"], 1, "{path}");
    }
    for path in ["../secret.txt", "../absent", "out/secret.txt", "../work-too/x", &at("secret.txt")]
    {
        assert!(summary(path).error(Kind::BadInput).contains("outside the workspace"), "{path}");
    }
    let listing = harness.call("list_directory", json!({"rel_path": "out"}));
    assert!(listing.error(Kind::BadInput).contains("outside the workspace"));
    let find = |pattern: &str| harness.call("find_files", json!({"pattern": pattern})).answer();
    assert_eq!(find("secret*"), "");
    assert_eq!(find(&at("link/sub/*")), "sub/a..b");
}

#[test]
fn finding_obeys_gitignore_and_sees_hidden_files() {
    let rules = [(".gitignore", "target/\n*.log\n!keep.log"), ("sub/.gitignore", "b.rs")];
    let files = [".git/HEAD", "target/a.rs", "a.log", "keep.log", "b.rs", "sub/b.rs", ".ci/c.rs"];
    let above = [("../.gitignore", "*.rs")];
    let (_folder, harness) =
        workspace(&[&rules[..], &files.map(|name| (name, "")), &above].concat());
    let found = harness.call("find_files", json!({"pattern": "*"})).answer();
    assert_eq!(found, ".ci/c.rs\n.gitignore\nb.rs\nkeep.log\nsub/.gitignore");
}

#[test]
fn a_long_listing_comes_in_pages_with_one_line_an_entry() {
    let names: Vec<String> = (0..1001).map(|number| format!("{number:04}\t\n")).collect();
    let (_folder, harness) = workspace(&Vec::from_iter(names.iter().map(|name| (&**name, "x"))));
    let page = |offset: usize| harness.call("list_directory", json!({"offset": offset})).answer();
    assert_eq!(page(0).lines().count(), 1002);
    assert!(page(0).ends_with("offset=1000.]\n"));
    assert!(page(1000).starts_with("name\ttype\tsize\tmtime\n1000\\t\\n\tfile\t1\t2"));
    assert_eq!(page(1000).lines().count(), 2);
}

#[test]
fn only_text_of_a_sensible_size_has_its_lines_counted() {
    let long = "line\r\n".repeat(50_000);
    let (folder, harness) = workspace(&[("empty", ""), ("long", &long), ("binary", "a\n\0")]);
    let work = folder.path().join("work");
    fs::set_permissions(work.join("empty"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::File::create(work.join("huge")).unwrap().set_len(1 << 30).unwrap();
    assert!(Command::new("mkfifo").arg(work.join("pipe")).status().unwrap().success());
    let summary = |path: &str| harness.call("file_summary", json!({"rel_path": path})).json();

    let counts =
        ["empty", "long", "binary", "huge", "pipe"].map(|f| summary(f)["line_count"].as_u64());
    assert_eq!(counts, [Some(0), Some(50_000), None, None, None]);
    assert_eq!(summary("empty")["mode"], "0640");
    assert_eq!(summary("pipe")["type"], "special");
    assert!(summary("huge")["note"].to_string().contains("256 MB"));
}

#[test]
fn a_missing_workspace_is_an_error_and_not_an_empty_answer() {
    let harness = Harness::new(pack().with_workspace(Path::new("cases/absent")));
    let reply = harness.call("find_files", json!({"pattern": "*"}));
    assert!(reply.error(Kind::Upstream).contains("grant"));
}

#[test]
fn no_argument_panics_a_tool() {
    let pieces = ["a", ".", "./", "*", "**", "?", "[", "]", "{", "}", ",", "!", "\\", "\0", "é"];
    let (_folder, harness) = workspace(&[("a/a", "")]);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let text: String = (0..rng.usize(..8)).map(|_| rng.choice(pieces).unwrap()).collect();
        let number = rng.choice([0, 1, 50, u64::MAX]);
        for (tool, arguments) in [
            ("list_directory", json!({"rel_path": text, "offset": number})),
            ("file_summary", json!({"rel_path": text})),
            ("find_files", json!({"pattern": text, "max_depth": number})),
        ] {
            let reply = harness.call(tool, arguments.clone());
            assert_ne!(reply.failure, Some(Kind::Defect), "{arguments}: {}", reply.text);
        }
    }
}
