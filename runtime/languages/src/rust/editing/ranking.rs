//! Turns which spots ran in which calls into an order of lines.

use serde_json::Value;
use syn::spanned::Spanned;
use toolmend_core::case::Case;
use toolmend_core::reply::{Reply, ReplyKind};

use crate::editing::{Spectrum, Spot, SuspectLine};
use crate::rust::syntax::served_files;

impl Spectrum<'_> {
    pub(super) fn rank(&self, report: &Case, reply: &Reply) -> Vec<SuspectLine> {
        let mut suspects = Vec::new();
        for (path, text) in served_files(self.sources, self.folder) {
            let ran = lines(path, text)
                .filter_map(|line| Some(SuspectLine { score: self.score(&line, reply)?, ..line }));
            suspects.extend(ran);
        }
        let clues = Clues::of(report, reply);
        suspects.iter_mut().for_each(|line| line.score *= clues.weight(line));
        blame_definitions(&mut suspects);
        let constants = self.constants_used_by(&suspects).into_iter();
        suspects.extend(
            constants.map(|line| SuspectLine { score: line.score * clues.weight(&line), ..line }),
        );
        suspects.retain(|line| has_logic(&line.text));
        suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
        suspects
    }

    /// `None` if the reported call did not run the line.
    fn score(&self, line: &SuspectLine, reply: &Reply) -> Option<f64> {
        let covers = |spot: &Spot| spot.path == line.path && spot.span.contains(&line.span.start);
        let own = self.spots.iter().rposition(covers)?;
        let lateness =
            self.failing.iter().position(|spot| *spot == own)? as f64 / self.failing.len() as f64;
        // A call that fails mostly does so soon after its fault.
        let nearness = if reply.kind == ReplyKind::Answer { 1.0 } else { 0.3 + lateness };
        // A condition is as suspect as the branch that it chose.
        let decides =
            ["if ", "else", "match ", "while "].iter().any(|word| line.text.contains(word));
        let is_branch =
            |spot: &usize| self.spots.get(*spot).is_some_and(|spot| spot.parent == Some(own));
        let branches = self.failing.iter().copied().filter(|spot| decides && is_branch(spot));
        branches.chain([own]).map(|spot| nearness * self.ochiai(spot)).reduce(f64::max)
    }

    /// Ochiai's coefficient, for one failing call.
    fn ochiai(&self, spot: usize) -> f64 {
        let passes = self.passing.iter().filter(|reached| reached.contains(&spot)).count();
        1.0 / (1.0 + passes as f64).sqrt()
    }

    /// A constant's lines share the suspicion of the most suspect line that names it.
    fn constants_used_by(&self, users: &[SuspectLine]) -> Vec<SuspectLine> {
        let mut found = Vec::new();
        for (path, text) in served_files(self.sources, self.folder) {
            for item in syn::parse_file(text).map(|file| file.items).unwrap_or_default() {
                let (name, value) = match &item {
                    syn::Item::Const(constant) => (&constant.ident, &constant.expr),
                    syn::Item::Static(constant) => (&constant.ident, &constant.expr),
                    _ => continue,
                };
                let naming = users.iter().filter(|line| words(&line.text).any(|word| name == word));
                let Some(score) = naming.map(|line| line.score).reduce(f64::max) else { continue };
                let value = value.span().byte_range();
                let overlaps =
                    |line: &SuspectLine| line.span.start < value.end && value.start < line.span.end;
                let own: Vec<_> = lines(path, text).filter(overlaps).collect();
                let score = 0.8 * score / (own.len() as f64).powf(0.25);
                found.extend(own.into_iter().map(|line| SuspectLine { score, ..line }));
            }
        }
        found
    }
}

/// A suspect line may only be using a wrong value, so the `let` that made it shares the blame.
fn blame_definitions(lines: &mut [SuspectLine]) {
    const SHARE: f64 = 0.7;
    const REACH: usize = 25;
    for at in (0..lines.len()).rev() {
        let (earlier, [user, ..]) = lines.split_at_mut(at) else { continue };
        let mut wanted: Vec<_> = words(binding(&user.text).1).collect();
        let is_near =
            |line: &&mut SuspectLine| line.path == user.path && line.number + REACH >= user.number;
        for line in earlier.iter_mut().rev().take_while(is_near) {
            let names: Vec<_> = words(binding(&line.text).0).collect();
            if wanted.extract_if(.., |name| names.contains(name)).count() > 0 {
                line.score = line.score.max(user.score * SHARE);
            }
        }
    }
}

/// The names that a line binds, and the rest of it.
fn binding(line: &str) -> (&str, &str) {
    let halves = line.strip_prefix("let ").and_then(|rest| rest.split_once(" ="));
    halves.map_or(("", line), |(names, rest)| (names.split(':').next().unwrap_or(names), rest))
}

/// What the report itself says about where to look.
struct Clues<'a> {
    crash: &'a str,
    wrong_fields: Vec<&'a str>,
    /// The arguments' words, quoted as they would be in a table or a pattern.
    quoted_words: Vec<String>,
}

impl<'a> Clues<'a> {
    fn of(report: &'a Case, reply: &'a Reply) -> Self {
        let mut wrong_fields = Vec::new();
        if let (Some(expected), Ok(answer)) = (&report.expected, serde_json::from_str(&reply.text))
        {
            differing_fields(expected, &answer, &mut wrong_fields);
        }
        let texts = report.arguments.values().filter_map(Value::as_str);
        let quoted_words = texts.flat_map(words).map(|word| format!("\"{}\"", word.to_lowercase()));
        Self { crash: &reply.text, wrong_fields, quoted_words: quoted_words.collect() }
    }

    fn weight(&self, line: &SuspectLine) -> f64 {
        let lower = line.text.to_lowercase();
        let signs = [
            (self.crash.contains(&format!("{}:{}:", line.path, line.number)), 5.0),
            (words(&line.text).any(|word| self.wrong_fields.contains(&word)), 2.0),
            (self.quoted_words.iter().any(|word| lower.contains(word)), 2.0),
        ];
        signs.iter().filter(|(holds, _)| *holds).map(|(_, factor)| factor).product()
    }
}

fn differing_fields<'a>(expected: &'a Value, answer: &Value, found: &mut Vec<&'a str>) {
    for (name, right) in expected.as_object().into_iter().flatten() {
        if answer[name] != *right {
            found.push(name);
            differing_fields(right, &answer[name], found);
        }
    }
}

fn lines<'a>(path: &'a str, text: &'a str) -> impl Iterator<Item = SuspectLine> {
    let mut next = 0;
    (1..).zip(text.split_inclusive('\n')).map(move |(number, line)| {
        let start = next + line.len() - line.trim_start().len();
        next += line.len();
        let (span, text) = (start..start + line.trim().len(), line.trim().to_owned());
        SuspectLine { path: path.to_owned(), number, span, text, score: 0.0 }
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// False for comments, brackets and messages.
fn has_logic(line: &str) -> bool {
    let starts = ["//", "return Err(", "Failure::", "Err(Failure::"];
    let is_prose = line.ends_with(['"', ',']) && line.split(' ').count() > 5 && !line.contains('(');
    !(starts.iter().any(|start| line.starts_with(start))
        || is_prose
        || line.ends_with('\\')
        || words(line).all(|word| word == "else"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolmend_core::tree::Tree;

    use super::super::probes::instrument;
    use super::*;

    const FILE: &str = r#"const STEP: i64 = 2;
const UNUSED: i64 = 3;
fn tool(n: i64) -> Value {
    let size = n.abs();
    let mut total = size;
    if n < 0 {
        // Below zero.
        total += STEP;
    } else {
        total -= UNUSED;
    }
    json!({"size": size, "total": total})
}
"#;

    fn ranked(expected: Value, text: &str) -> Vec<usize> {
        let mut sources = Tree::default();
        sources.write("tools/p/src/main.rs", FILE);
        let spots = instrument(&sources, "tools/p").1;
        let (failing, passing) = ([0, 1, 2, 3, 5].into(), vec![[0, 1, 2, 4, 5].into(); 8]);
        let report = Case { expected: Some(expected), ..Case::default() };
        let reply = Reply::new(ReplyKind::Answer, text);
        let spectrum = Spectrum { sources: &sources, folder: "tools/p", spots, failing, passing };
        spectrum.rank(&report, &reply).iter().map(|line| line.number).collect()
    }

    #[test]
    fn what_only_the_failing_call_ran_comes_first_and_what_it_did_not_run_is_left_out() {
        assert_eq!(ranked(json!("1"), "2"), [6, 8, 1, 5, 4, 12]);
    }

    #[test]
    fn a_wrong_field_and_the_place_of_a_panic_raise_their_lines() {
        assert_eq!(ranked(json!({"total": 1}), r#"{"total": 2}"#), [8, 1, 5, 6, 4, 12]);
        assert_eq!(ranked(json!("1"), "Panic at tools/p/src/main.rs:4:16: overflow")[0], 4);
    }
}
