//! The cases in a pack's `cases/` folder.

use crate::case::Case;
use crate::tree::Tree;

/// In `cases/`, for those that are not [plain](Case::is_plain). The first `library` fails a pack's
/// tests on a field that it does not know, and does not look here.
const WORLD: &str = "world/";

pub fn is_case_file(folder: &str, path: &str) -> bool {
    let name = path.strip_prefix(folder).and_then(|rest| rest.strip_prefix("/cases/"));
    let name = name.map(|name| name.strip_prefix(WORLD).unwrap_or(name));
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

/// A pack's case files that are not text.
pub fn undecodable_files<'a>(tree: &'a Tree, folder: &'a str) -> impl Iterator<Item = &'a String> {
    let paths = tree.under(folder).map(|(path, _)| path);
    paths.filter(move |path| is_case_file(folder, path) && tree.text(path).is_none())
}

pub const NOT_UTF8: &str = "it is not UTF-8. Save it as that";

/// Each file or line that no check can run, with its place and the reason.
pub fn unreadable_cases(tree: &Tree, folder: &str) -> Vec<String> {
    let files = undecodable_files(tree, folder).map(|path| format!("{path}: {NOT_UTF8}"));
    let lines = written_cases(tree, folder).filter_map(|(place, line)| {
        let error = serde_json::from_str::<Case>(line).err()?;
        Some(match line.trim_end().contains('\r') {
            true => format!("{place}: its lines end in CR alone. Save it with LF or CRLF"),
            false => format!("{place}: {error}. Each line is one JSON object"),
        })
    });
    let cases = format!("{folder}/cases/");
    let misnamed = tree.under(folder).filter_map(|(path, _)| {
        let name = path.strip_prefix(&cases).filter(|name| !name.contains('/'))?.to_lowercase();
        (name.contains(".json") && !is_case_file(folder, path))
            .then(|| format!("{path}: only a file whose name ends in .jsonl holds cases"))
    });
    files.chain(lines).chain(misnamed).collect()
}

/// Where the host keeps the plain reported calls of the item with this slug.
pub fn report_file(folder: &str, slug: &str) -> String {
    format!("{folder}/cases/{slug}.jsonl")
}

/// That file, and the one for its other calls.
pub fn report_files(folder: &str, slug: &str) -> [String; 2] {
    [report_file(folder, slug), format!("{folder}/cases/{WORLD}{slug}.jsonl")]
}

/// Keeps a reported call as a case of the pack in `folder`.
pub fn add_report(tree: &mut Tree, folder: &str, slug: &str, case: &Case) {
    let [plain, world] = report_files(folder, slug);
    add_line(
        tree,
        &if case.is_plain() { plain } else { world },
        &serde_json::json!(case).to_string(),
    );
}

/// Adds a line to a case file that does not have it yet.
pub fn add_line(tree: &mut Tree, path: &str, line: &str) {
    let mut lines: Vec<&str> = tree.text(path).unwrap_or_default().lines().collect();
    if !lines.contains(&line) {
        lines.push(line);
        tree.write(path, lines.join("\n") + "\n");
    }
}

/// Moves each case that is new since `base`, and not plain, to where it fails no pack's tests.
pub fn set_apart_new_cases(base: &Tree, tree: &mut Tree, folder: &str) {
    let cases = format!("{folder}/cases/");
    for path in base.changed_paths(tree).iter().filter(|path| is_case_file(folder, path)) {
        let (name, known) = (&path[cases.len()..], base.text(path).unwrap_or_default());
        let text = tree.text(path).unwrap_or_default().to_owned();
        let (moved, kept): (Vec<&str>, Vec<&str>) = text.split_inclusive('\n').partition(|line| {
            !known.contains(line.trim())
                && serde_json::from_str::<Case>(line).is_ok_and(|case| !case.is_plain())
        });
        if moved.is_empty() || name.starts_with(WORLD) {
            continue;
        } else if kept.is_empty() && !base.files.contains_key(path) {
            tree.files.remove(path);
        } else {
            tree.write(path, kept.concat());
        }
        for line in moved {
            add_line(tree, &format!("{cases}{WORLD}{name}"), line.trim_end());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "{\"tool\": \"t\"}\n";
    const FURTHER: &str = "{\"tool\": \"t\", \"not_contains\": [\"a\"]}\n";

    #[test]
    fn cases_are_in_two_folders_and_a_workspaces_files_are_none() {
        let paths = ["p/cases/a.jsonl", "p/cases/world/a.jsonl", "p/cases/workspace/a.jsonl"];
        assert_eq!(paths.map(|path| is_case_file("p", path)), [true, true, false]);
    }

    #[test]
    fn what_cannot_be_run_is_named_with_its_cause() {
        let misnamed = Tree::from_iter([("p/cases/a.jsonl.txt", PLAIN)]);
        assert!(unreadable_cases(&misnamed, "p").concat().contains("ends in .jsonl"));
        for (saved, cause) in [
            (&b"\xef\xbb\xbf{\"tool\": \"t\"}\r\n\r\n"[..], ""),
            (b"\xff\xfe{\0", "a.jsonl: it is not UTF-8"),
            (b"{\"tool\": \"t\"}\r{\"tool\": \"t\"}\r", "a.jsonl:1: its lines end in CR"),
            (b"\n{\"tool\": \"t\",}", "a.jsonl:2: trailing comma"),
        ] {
            let mut tree = Tree::default();
            tree.write("p/cases/a.jsonl", saved);
            let found = unreadable_cases(&tree, "p").concat();
            assert!(found.contains(cause) && found.is_empty() == cause.is_empty(), "{found}");
        }
    }

    #[test]
    fn only_new_cases_that_are_not_plain_are_set_apart() {
        let base = Tree::from_iter([("p/cases/a.jsonl", PLAIN), ("p/cases/own.jsonl", FURTHER)]);
        let mut tree = Tree::from_iter([
            ("p/cases/a.jsonl", [PLAIN, FURTHER].concat()),
            ("p/cases/b.jsonl", FURTHER.to_owned()),
            ("p/cases/own.jsonl", [FURTHER, PLAIN].concat()),
        ]);
        set_apart_new_cases(&base, &mut tree, "p");
        let sorted = Tree::from_iter([
            ("p/cases/a.jsonl", PLAIN.to_owned()),
            ("p/cases/own.jsonl", [FURTHER, PLAIN].concat()),
            ("p/cases/world/a.jsonl", FURTHER.to_owned()),
            ("p/cases/world/b.jsonl", FURTHER.to_owned()),
        ]);
        assert_eq!(tree, sorted);
    }
}
