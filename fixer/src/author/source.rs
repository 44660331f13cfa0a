//! The reported tool as an author first sees it: its schema, its cases and its source.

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
    let trace = job.findings.reply().filter(|reply| reply.is_defect());
    let trace = trace.map(|reply| reply.cause.unwrap_or_default() + " " + &reply.text);
    let files = passages(tree, &folder, &case.tool, &trace.unwrap_or_default());
    files.iter().fold(text, |text, file| text + &fenced(file) + "\n\n")
}

/// Most telling first: where the `trace` of a crash points, then what names the tool.
fn passages(tree: &Tree, folder: &str, tool: &str, trace: &str) -> Vec<String> {
    let squeezed = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let name = squeezed(tool);
    let mut files = Vec::new();
    for (path, text) in tree.under(folder).filter_map(|(path, _)| Some((path, tree.text(path)?))) {
        let lines = (1_usize..).zip(text.lines());
        let traced = lines.clone().filter(|_| trace.contains(&**path));
        let traced = traced
            .filter(|(at, _)| trace.split([' ', '\n']).any(|it| it == format!("{path}:{at}")));
        let traced: Vec<usize> =
            traced.map(|(at, _)| at.saturating_sub(AROUND_MENTION.1 / 2)).collect();
        let named = lines.filter(|(_, line)| squeezed(line).contains(&name)).map(|(at, _)| at);
        let rank = (traced.is_empty(), named.clone().next().is_none(), text.len());
        files.extend(
            is_served_code(path)
                .then(|| (rank, path, text, traced.into_iter().chain(named).collect())),
        );
    }
    files.sort();

    let (mut shown, mut used) = (Vec::new(), 0);
    for (_, path, text, mentions) in files {
        let mentions: Vec<usize> = mentions;
        let room =
            if mentions.is_empty() { SMALL_PACK_BYTES } else { SOURCE_BYTES }.saturating_sub(used);
        let (before, after) = AROUND_MENTION;
        let is_near = |at: usize| {
            mentions.iter().any(|it| (it.saturating_sub(before)..=it + after).contains(&at))
        };
        let (is_whole, total) = (text.len() <= room, text.lines().count());
        let mut lines = String::new();
        for (at, line) in (1..).zip(text.lines()).filter(|(at, _)| is_whole || is_near(*at)) {
            if is_whole || lines.len() < room {
                lines += &numbered(at, line);
            }
        }
        if !lines.is_empty() {
            let extent = if is_whole { "all" } else { "some" };
            used += lines.len();
            shown.push(format!("{path}, {extent} of its {total} lines:{lines}"));
        }
    }
    shown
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
            ("tools/p/index.js", "case 'read_file':\n"),
            ("tools/p/helper.js", "help();\nfail();\n"),
            ("tools/p/index.test.js", "read_file"),
            ("tools/p/README.md", "read_file"),
        ]);
        let shown =
            passages(&tree, "tools/p", "read_file", "TypeError\n  at tools/p/helper.js:2 in f");
        let headings: Vec<_> =
            shown.iter().filter_map(|file| file.split(" of its").next()).collect();
        assert_eq!(
            headings,
            ["tools/p/helper.js, all", "tools/p/index.js, all", "tools/p/large.js, some"]
        );
        assert!(shown[2].contains("\n3001\tfunction readFile") && shown[2].lines().count() == 51);
    }
}
