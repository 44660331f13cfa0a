//! The cases in a pack's `cases/` folder.

use crate::case::Case;
use crate::tree::Tree;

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
    folder: &str,
) -> impl Iterator<Item = (String, &'a str)> + use<'a> {
    let folder = folder.to_owned();
    let files = tree.under(&folder).filter(move |(path, _)| is_case_file(&folder, path));
    files.flat_map(|(path, _)| {
        case_lines(tree.text(path).unwrap_or_default())
            .map(move |(number, line)| (format!("{path}:{number}"), line))
    })
}

/// Those of a pack's cases that can be read.
pub fn cases_of<'a>(tree: &'a Tree, folder: &str) -> impl Iterator<Item = Case> + use<'a> {
    written_cases(tree, folder).filter_map(|(_, line)| serde_json::from_str(line).ok())
}

/// Where the host keeps the reported calls of the item with this slug.
pub fn report_file(folder: &str, slug: &str) -> String {
    format!("{folder}/cases/{slug}.jsonl")
}
