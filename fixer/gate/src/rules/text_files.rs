//! What can be told about a file that no parser here reads, such as a script inside a pack.

use similar::{DiffOp, TextDiff};

/// How a test, a helper or a group of tests begins in Python, JavaScript and the shell.
const DEFINITIONS: [&str; 8] =
    ["def ", "async def ", "class ", "function ", "async function ", "test(", "it(", "describe("];

/// Whether it is a README or a change log, which may well quote the reported call.
pub fn is_for_people(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let (stem, ending) = name.split_once('.').unwrap_or((&name, "txt"));
    ["readme", "changelog", "changes"].contains(&stem) && ["md", "rst", "txt"].contains(&ending)
}

pub fn is_table(path: &str) -> bool {
    [".json", ".toml", ".yaml", ".yml", ".csv", ".tsv"].iter().any(|ending| path.ends_with(ending))
}

/// The keys and values of a table, in any of those formats.
pub fn cells(text: &str) -> Vec<String> {
    let cells = text.split(|c: char| "\n\t,:=[]{}\"'".contains(c));
    cells.map(str::trim).filter(|cell| !cell.is_empty()).map(str::to_owned).collect()
}

/// The quoted strings of a text, and each place where one of `wanted` stands as a whole.
pub fn literals(text: &str, wanted: &[String]) -> Vec<String> {
    let quoted = text.lines().flat_map(|line| {
        ['"', '\'', '`'].into_iter().flat_map(move |quote| line.split(quote).skip(1).step_by(2))
    });
    let mut found: Vec<String> = quoted.map(|literal| literal.trim().to_owned()).collect();
    for word in wanted.iter().filter(|word| !word.is_empty()) {
        let is_inner = |c: char| c.is_alphanumeric() || c == '_';
        let whole = text.match_indices(word).filter(|(at, _)| {
            !text[..*at].ends_with(is_inner) && !text[at + word.len()..].starts_with(is_inner)
        });
        found.extend(whole.map(|_| word.clone()));
    }
    found
}

/// Whether `new` is `old` with whole definitions and imports added, so that no test has changed.
pub fn only_gains_tests(old: &str, new: &str) -> bool {
    let lines = |text| str::lines(text).filter(|line| !line.trim().is_empty()).collect::<Vec<_>>();
    let (before, after) = (lines(old), lines(new));
    TextDiff::from_slices(&before, &after).ops().iter().all(|step| match *step {
        DiffOp::Equal { .. } => true,
        DiffOp::Insert { old_index, new_index, new_len } => {
            is_self_contained(&after[new_index..][..new_len], &before, old_index)
        }
        DiffOp::Delete { .. } | DiffOp::Replace { .. } => false,
    })
}

/// `added` goes in before `old[at]`.
fn is_self_contained(added: &[&str], old: &[&str], at: usize) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let starts =
        |line: &str, words: &[&str]| words.iter().any(|w| line.trim_start().starts_with(w));
    let depth = added.iter().map(|line| indent(line)).min().unwrap_or(0);
    let name = |line: &str| line.trim().split(['(', ':']).next().unwrap_or_default().to_owned();
    // A second `def` of a name replaces the first.
    let shadows = |line: &str| {
        !starts(line, &["test(", "it(", "describe("])
            && old.iter().any(|known| name(known) == name(line))
    };
    let is_harmless = |line: &&str| {
        starts(line, &["import ", "from ", "@", "#", "//", "}", ")"])
            || (starts(line, &DEFINITIONS) && !shadows(line))
    };
    // It must take over neither a decorator above it nor a body below it, and leave no decorator.
    let is_decorator = |line: Option<&&str>| line.is_some_and(|line| starts(line, &["@"]));
    indent(added[0]) == depth
        && added.iter().filter(|line| indent(line) == depth).all(is_harmless)
        && old.get(at).is_none_or(|next| indent(next) <= depth)
        && !is_decorator(added.last())
        && !is_decorator(old[..at].last())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str =
        "import a\n\nclass T:\n    def test_one(self):\n        x = 1\n        assert x\n";

    #[test]
    fn a_new_test_is_no_edit_but_a_skip_a_return_or_a_namesake_is() {
        let second = "    def test_two(self):\n        assert 2\n";
        for (new, is_addition) in [
            (format!("{OLD}\n{second}"), true),
            (OLD.replace("class T:\n", &format!("import b\nclass T:\n{second}")), true),
            (OLD.replace("    def", "    @skip\n    def"), false),
            (OLD.replace("        assert", "        return\n        assert"), false),
            (OLD.replace("        assert", "    def rest(self):\n        assert"), false),
            (OLD.replace("assert x", "assert True"), false),
            (format!("{OLD}    def test_one(self):\n        pass\n"), false),
            (format!("{OLD}del T\n"), false),
        ] {
            assert_eq!(only_gains_tests(OLD, &new), is_addition, "{new}");
        }
    }
}
