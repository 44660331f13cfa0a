//! The reported tool as an author first sees it: its schema, its cases and its source.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::json;
use toolmend_core::case_files::cases_of;
use toolmend_core::text::{fenced, shorten};
use toolmend_core::tree::Tree;
use toolmend_languages::pack;
use toolmend_runtime::release::Releases;

use super::agent::excerpt::numbered;
use super::job::Job;

const SHOWN_CASES: usize = 3;

/// The source is sent again with each request, and a request to read costs as much.
const SOURCE_BYTES: usize = 24_000;

/// Files that do not name the tool are added while the whole stays below this.
const SMALL_PACK_BYTES: usize = 12_000;

/// Of a file that is too long to show: the lines before and after each mention.
const AROUND_MENTION: (usize, usize) = (4, 45);

const MAX_CALLEES: usize = 100;

const CODE: [&str; 10] = ["rs", "py", "js", "mjs", "cjs", "ts", "mts", "cts", "bash", "script"];

pub fn describe(job: &Job<'_>) -> String {
    let (Some(pack), Some(case)) = (&job.findings.pack, job.findings.case()) else {
        return String::new();
    };
    let (tree, folder, mut text) = (&job.base.tree, pack::folder_of(pack), String::new());
    let live = Releases::of(job.toolbox).live(pack);
    if let Some(tool) = live.as_ref().and_then(|release| release.listing.tool(&case.tool)) {
        let schema = json!({"description": tool.description, "inputSchema": tool.input_schema});
        text += &format!("The tool:\n\n{}\n\n", fenced(&shorten(&schema.to_string(), 3000)));
    }
    let cases = cases_of(tree, &folder).filter(|other| other.tool == case.tool).take(SHOWN_CASES);
    let cases: Vec<_> = cases.map(|case| shorten(&json!(case).to_string(), 600)).collect();
    if !cases.is_empty() {
        text += &format!("Some of its cases:\n\n{}\n\n", fenced(&cases.join("\n")));
    }
    let trace = job.findings.reply().filter(|it| it.is_defect() || it.withheld.is_some());
    let trace = trace.map(|reply| reply.in_full() + " " + &reply.cause.unwrap_or_default());
    let files = passages(tree, &folder, &case.tool, &trace.unwrap_or_default());
    files.iter().fold(text, |text, file| text + &fenced(file) + "\n\n")
}

/// Most telling first: where the `trace` of a crash points, what names the tool, and then the files
/// with the functions that those parts call.
fn passages(tree: &Tree, folder: &str, tool: &str, trace: &str) -> Vec<String> {
    let files = tree.under(folder).filter(|(path, _)| is_served_code(path));
    let files = files.filter_map(|(path, _)| Some(File::new(path, tree.text(path)?, tool, trace)));
    let mut files: Vec<File> = files.collect();
    let called: BTreeSet<&str> = files.iter().flat_map(File::called_near_mentions).collect();
    let callees = |file: &File| called.iter().filter(|name| file.text.contains(**name)).count();
    files.sort_by_cached_key(|file| {
        (!file.is_traced, file.mentions.is_empty(), Reverse(callees(file)), file.text.len())
    });

    let (mut shown, mut used) = (Vec::new(), 0);
    for file in &files {
        let is_related = !file.mentions.is_empty() || callees(file) > 0;
        let room = if is_related { SOURCE_BYTES } else { SMALL_PACK_BYTES }.saturating_sub(used);
        let (is_whole, mut lines) = (file.text.len() <= room, String::new());
        for (at, line) in file.lines().filter(|(at, _)| is_whole || file.is_near_mention(*at)) {
            if is_whole || lines.len() < room {
                lines += &numbered(at, line);
            }
        }
        if !lines.is_empty() {
            let (extent, total) = (if is_whole { "all" } else { "some" }, file.lines().count());
            used += lines.len();
            shown.push(format!("{}, {extent} of its {total} lines:{lines}", file.path));
        }
    }
    shown
}

struct File<'a> {
    path: &'a str,
    text: &'a str,
    is_traced: bool,
    /// The numbers of the lines at which its passages start.
    mentions: Vec<usize>,
}

impl<'a> File<'a> {
    fn new(path: &'a str, text: &'a str, tool: &str, trace: &str) -> Self {
        let squeezed = |text: &str| text.to_lowercase().replace(['_', '-'], "");
        let places =
            trace.split_whitespace().filter_map(|it| it.strip_prefix(path)?.strip_prefix(':'));
        let traced = places.filter_map(|line| line.parse::<usize>().ok());
        let mut mentions: Vec<_> =
            traced.map(|at| at.saturating_sub(AROUND_MENTION.1 / 2)).collect();
        let (is_traced, name) = (!mentions.is_empty(), squeezed(tool));
        let named = (1..).zip(text.lines()).filter(|(_, line)| squeezed(line).contains(&name));
        mentions.extend(named.map(|(at, _)| at));
        Self { path, text, is_traced, mentions }
    }

    fn lines(&self) -> impl Iterator<Item = (usize, &'a str)> + use<'a> {
        (1..).zip(self.text.lines())
    }

    fn is_near_mention(&self, line: usize) -> bool {
        let (before, after) = AROUND_MENTION;
        self.mentions.iter().any(|at| (at.saturating_sub(before)..=at + after).contains(&line))
    }

    /// Short names and methods belong to anything.
    fn called_near_mentions(&self) -> Vec<&'a str> {
        let near = self.lines().filter(|(at, _)| self.is_near_mention(*at));
        let calls = near
            .flat_map(|(_, line)| line.split_inclusive('('))
            .filter_map(|it| it.strip_suffix('('));
        let names = calls
            .filter_map(|it| it.rsplit(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).next());
        names.filter(|name| name.len() >= 8 && !name.contains('.')).take(MAX_CALLEES).collect()
    }
}

fn is_served_code(path: &str) -> bool {
    let is_for_tests = |part: &str| {
        let mut words = part.split(['.', '_', '-']);
        words.any(|word| {
            ["test", "tests", "spec", "cases", "mocks", "examples", "d"].contains(&word)
        })
    };
    path.rsplit_once('.').is_some_and(|(_, ending)| CODE.contains(&ending))
        && !path.split('/').skip(2).any(is_for_tests)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_file_is_shown_whole_and_a_large_one_around_the_tool() {
        let filler = "const x = 1;\n".repeat(3000);
        let large = format!("{filler}function readFile() {{\n{filler}");
        let tree = Tree::from_iter([
            ("tools/p/large.js", &*large),
            ("tools/p/index.js", "case 'read_file': loadWhole(path)\n"),
            ("tools/p/a.js", "other();\n"),
            ("tools/p/lib.js", "function loadWhole(path) {}\n"),
            ("tools/p/helper.js", "help();\nfail();\n"),
            ("tools/p/index.test.js", "read_file"),
            ("tools/p/README.md", "read_file"),
        ]);
        let shown =
            passages(&tree, "tools/p", "read_file", "TypeError\n  at tools/p/helper.js:2 in f");
        let headings: Vec<_> =
            shown.iter().filter_map(|file| file.split(" of its").next()).collect();
        let expected =
            ["helper.js, all", "index.js, all", "large.js, some", "lib.js, all", "a.js, all"];
        assert_eq!(headings, expected.map(|heading| format!("tools/p/{heading}")));
        assert!(shown[2].contains("\n3001\tfunction readFile") && shown[2].lines().count() == 51);
    }
}
