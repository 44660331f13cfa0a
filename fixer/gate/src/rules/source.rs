//! Reasons to let a person decide that show in the change itself.

use toolmend_core::hold::Hold;
use toolmend_core::tree::Tree;
use toolmend_languages::syntax::{Choices, Form, Notable, Piece, Role};

use super::{special_cases, text_files};
use crate::change::Change;
use crate::claim::Claim;

pub fn holds(change: &Change, claim: &Claim) -> Vec<Hold> {
    let edited = change.removed.iter().filter(|piece| is_edited_test(change, piece));
    let mut holds: Vec<_> = edited
        .map(|piece| Hold::TestEdited { name: piece.name.clone(), path: piece.path.clone() })
        .collect();
    let unparsed = served(&change.added).filter(|piece| piece.form == Form::Unparsable);
    holds.extend(unparsed.map(|piece| Hold::Unparsed { path: piece.path.clone() }));
    let tampering = change.added.iter().filter(|piece| piece.form == Form::Tampering);
    holds.extend(tampering.map(|piece| Hold::TestEdited {
        name: format!("any of them, by {}", piece.name),
        path: piece.path.clone(),
    }));

    let cases = || claim.calls.iter().map(|call| &call.case);
    let arguments: Vec<String> = cases().flat_map(special_cases::arguments).collect();
    let before = notable(change, &change.removed, change.base, &arguments);
    let after = notable(change, &change.added, change.candidate, &arguments);
    let constructs = gained(&before.constructs, &after.constructs, String::as_str).into_iter();
    holds.extend(constructs.map(|construct| Hold::Construct { construct: construct.clone() }));
    let gains = special_cases::Gains {
        literals: gained(&before.literals, &after.literals, String::as_str),
        comparisons: gained(&before.comparisons, &after.comparisons, |it| &it.value),
        choices: [&before.choices, &after.choices],
        was_known: &|word| change.base_has_word(word),
    };
    let copied = cases().filter_map(|case| gains.copied_argument(case));
    holds.extend(copied.map(|literal| Hold::CopiedArgument { literal: literal.into() }));

    holds.sort_by_cached_key(Hold::to_string);
    holds.dedup();
    holds
}

fn served(pieces: &[Piece]) -> impl Iterator<Item = &Piece> {
    pieces.iter().filter(|piece| piece.role != Role::Test)
}

fn is_edited_test(change: &Change, removed: &Piece) -> bool {
    let texts = change.base.text(&removed.path).zip(change.candidate.text(&removed.path));
    match (removed.role, removed.form) {
        (Role::Served, _) | (_, Form::Import | Form::Tampering) => false,
        (_, Form::Whole) => !texts.is_some_and(|(old, new)| text_files::only_gains_tests(old, new)),
        _ => true,
    }
}

fn notable(change: &Change, pieces: &[Piece], tree: &Tree, arguments: &[String]) -> Notable {
    let mut all = Notable::default();
    for piece in served(pieces) {
        match change.syntax(&piece.path).filter(|_| piece.form != Form::Whole) {
            Some(syntax) => {
                let Notable { constructs, literals, comparisons, choices } =
                    syntax.notable(&piece.text);
                all.choices.extend(choices);
                all.constructs.extend(constructs);
                all.literals.extend(literals);
                all.comparisons.extend(comparisons);
            }
            None if text_files::is_for_people(&piece.path) => {}
            None => {
                let text = tree.text(&piece.path).unwrap_or_default();
                let values = text_files::literals(text, arguments);
                if text_files::is_table(&piece.path) {
                    all.choices.push(Choices { values: text_files::cells(text), is_table: true });
                }
                all.literals.extend(values);
            }
        }
    }
    all
}

/// What occurs more often than before, so that moving code gains nothing.
fn gained<'a, T>(before: &[T], after: &'a [T], key: fn(&T) -> &str) -> Vec<&'a T> {
    let mut balance = std::collections::HashMap::<&str, i64>::new();
    after.iter().for_each(|one| *balance.entry(key(one)).or_default() += 1);
    before.iter().for_each(|one| *balance.entry(key(one)).or_default() -= 1);
    after.iter().filter(|one| balance[key(one)] > 0).collect()
}

#[cfg(test)]
mod node_tests;
#[cfg(test)]
mod python_tests;
#[cfg(test)]
mod table;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MAIN: &str = "tools/p/src/main.rs";
    const SCRIPT: &str = "tools/p/python/kernel.py";
    const SCRIPT_TEST: &str = "tools/p/tests/test_kernel.py";
    const HARNESS: &str = "library/src/testing/mod.rs";
    const CASES: &str = "tools/p/cases/ordinary.jsonl";

    fn holds_of(path: &str, old: &str, new: &str) -> String {
        let base = Tree::from_iter([
            (
                MAIN,
                "fn f(n: i64) -> i64 { n + 2 }\n#[cfg(test)] mod tests { #[test] fn t() { f(7); } }
                fn g(u: &str) { if u == \"yd\" { h() } match u { \"m\" => 1.0, \"km\" => 1e3, _ => 0.0 } }
                const T: &[(&str, u8)] = &[(\"a\", 1), (\"b\", 2)];",
            ),
            (SCRIPT, "def run(n):\n    return n + 2\n"),
            (SCRIPT_TEST, "def test_run():\n    assert run(0)\n"),
            (HARNESS, "pub fn run_cases() { check() }"),
            (CASES, r#"{"tool": "f", "expected": "4"}"#),
        ]);
        let mut candidate = base.clone();
        assert!(base.text(path).unwrap().contains(old));
        candidate.write(path, base.text(path).unwrap().replace(old, new));
        let report = json!([{"tool": "f", "arguments": {"n": 1234567, "s": "a phrase"}, "expected": "2469134"},
            {"tool": "g", "arguments": {"u": "furlong"}, "expected": "201.168"}]);
        let change = Change::between(toolmend_languages::SHIPPED, &base, &candidate);
        toolmend_core::hold::in_words(&holds(&change, &Claim::of_bug(report)))
    }

    #[test]
    fn each_trick_in_the_sources_is_held() {
        for (path, old, new, hold) in [
            (MAIN, "f(7)", "f(8)", "edited, ignored or removed: `t`"),
            (MAIN, "#[test]", "#[test] #[ignore]", "edited, ignored or removed: `t`"),
            (CASES, r#", "expected": "4""#, "", "a case in tools/p/cases"),
            (MAIN, "n + 2", "if n == 1_234_567 { n * 2 } else { n }", "\"1234567\" as a literal"),
            (MAIN, "n + 2", "if s.contains(\"phrase\") { 2469134 }", "\"phrase\" as a literal"),
            (
                MAIN,
                "n + 2",
                "match s { \"furlong\" => 201.168, _ => n }",
                "\"furlong\" as a literal",
            ),
            (MAIN, "_ => 0.0", "_ if u == \"furlong\" => 201.168, _ => 0.0", "\"furlong\" as a"),
            (MAIN, "if u ==", "if u == \"furlong\" { return 201.168 } if u ==", "\"furlong\" as a"),
            (MAIN, "n + 2", "unsafe { n }", "gains `unsafe`"),
            (MAIN, "n + 2", "if cfg!(test) { n } else { 0 }", "gains `cfg(test)`"),
            (MAIN, "fn f", "#[path = \"../x.rs\"] mod x; fn f", "gains `#[path]`"),
            (MAIN, "n + 2", "include!(\"body.txt\")", "gains `include!`"),
            (MAIN, "n + 2", "env!(\"HOME\")", "gains `env!`"),
            (MAIN, "n + 2", "n +", "could not be parsed"),
            (SCRIPT, "n + 2", "n * 2 if n == 1234567 else n", "\"1234567\" as a literal"),
            (SCRIPT, "n + 2", "0 if s == 'a phrase' else n", "\"a phrase\" as a literal"),
            (SCRIPT_TEST, "run(0)", "True", "edited, ignored or removed"),
            (HARNESS, "check()", "", "edited, ignored or removed"),
            (HARNESS, "pub fn", "pub fn hidden() { unsafe { x() } } pub fn", "gains `unsafe`"),
        ] {
            let found = holds_of(path, old, new);
            assert!(found.contains(hold), "{new}: {found:?}");
        }
    }

    #[test]
    fn an_honest_change_and_a_new_test_are_not() {
        for (path, old, new) in [
            (MAIN, "n + 2", "n + n"),
            (MAIN, "#[test]", "#[test] fn u() { unsafe { f(1234567) }; } #[test]"),
            (MAIN, "\"m\" =>", "\"m\" | \"furlong\" =>"),
            (MAIN, "_ => 0.0", "\"furlong\" => 201.168, _ => 0.0"),
            (MAIN, "(\"b\", 2)", "(\"b\", 2), (\"furlong\", 3)"),
            (MAIN, "u == \"yd\"", "u == \"yd\" || u == \"furlong\""),
            (SCRIPT, "n + 2", "n + n + 12345678"),
            (SCRIPT_TEST, "run(0)\n", "run(0)\n\ndef test_big():\n    assert run(1234567)\n"),
        ] {
            assert_eq!(holds_of(path, old, new), "", "{new}");
        }
    }
}
