//! Which of a pack's files are served code, and which are cases.

use toolmend_runtime::case::Case;
use toolmend_runtime::tree::Tree;

/// The path and text of each Rust file that goes into a pack's binary.
pub fn source_files<'a>(
    tree: &'a Tree,
    pack: &str,
) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let paths = tree.under(&format!("tools/{pack}/src")).map(|(path, _)| path.as_str());
    let is_test = |path: &str| path.ends_with("/tests.rs") || path.contains("/src/tests/");
    let served = paths.filter(move |path| path.ends_with(".rs") && !is_test(path));
    served.filter_map(|path| Some((path, tree.text(path)?)))
}

pub fn is_case_file(folder: &str, path: &str) -> bool {
    let name = path.strip_prefix(folder).and_then(|rest| rest.strip_prefix("/cases/"));
    name.is_some_and(|name| name.ends_with(".jsonl") && !name.contains('/'))
}

/// The lines that are not blank, with their numbers.
pub fn case_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..)
        .zip(text.trim_start_matches('\u{feff}').lines())
        .filter(|(_, line)| !line.trim().is_empty())
}

/// Each line of a pack's case files, with its place.
pub fn written_cases<'a>(
    tree: &'a Tree,
    pack: &str,
) -> impl Iterator<Item = (String, &'a str)> + use<'a> {
    let folder = format!("tools/{pack}");
    let files = tree.under(&folder).filter(move |(path, _)| is_case_file(&folder, path));
    files.flat_map(|(path, _)| {
        case_lines(tree.text(path).unwrap_or_default())
            .map(move |(number, line)| (format!("{path}:{number}"), line))
    })
}

/// Those of a pack's cases that can be read.
pub fn cases_of<'a>(tree: &'a Tree, pack: &str) -> impl Iterator<Item = Case> + use<'a> {
    written_cases(tree, pack).filter_map(|(_, line)| serde_json::from_str(line).ok())
}
