//! Fills the prompts in `prompts/`. Other people's text goes only inside fences or quotes.

use toolmend_runtime::text::{fenced, shorten};
use toolmend_store::{Attempt, Outcome};

use super::Job;

pub const RULES: &str = include_str!("../../prompts/rules.md");

const SHOWN_ATTEMPTS: usize = 5;

/// Replaces each `{{name}}` in one pass, so that a value cannot bring in another.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split("{{");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let (name, rest) = piece.split_once("}}").expect("prompts close their placeholders");
        let value =
            values.iter().find(|(key, _)| *key == name).expect("each placeholder has a value");
        text + value.1 + rest
    })
}

impl Job<'_> {
    pub(super) fn mask(&self, text: &str) -> String {
        self.toolbox.config().secrets.mask(text)
    }

    /// The latest attempts that tried something.
    pub(super) fn lessons(&self) -> Vec<&Attempt> {
        let instructive = |attempt: &&Attempt| {
            attempt.outcome != Some(Outcome::Interrupted)
                && !(attempt.diff.is_empty() && attempt.approach.is_empty())
        };
        let lessons: Vec<_> = self.earlier.iter().filter(instructive).collect();
        lessons[lessons.len().saturating_sub(SHOWN_ATTEMPTS)..].to_vec()
    }

    pub(super) fn task(&self) -> String {
        let item = self.item;
        let report = format!("{}\n\n{}\n\n{}", item.title, item.description, item.context);
        let task = fill(
            include_str!("../../prompts/task.md"),
            &[
                ("id", &item.id.to_string()),
                ("kind", &item.kind.to_string().replace('_', " ")),
                ("report", &fenced(&shorten(&report, 8000))),
                ("findings", &self.describe_findings()),
                ("history", &self.describe_history()),
                ("files", &fenced(&self.describe_files())),
            ],
        );
        self.mask(&task)
    }

    fn describe_findings(&self) -> String {
        let findings = self.findings;
        let Some(case) = &findings.case else {
            return "The report gives no call. Write a case that fails now and passes after your change.".into();
        };
        let mut facts = format!("call: {case}");
        if let Some(reply) = &findings.reply {
            facts += &format!("\nnow it {reply}");
        }
        if case.states_answer() {
            facts += &format!("\nit should {}", case.wish());
        }
        for exchange in &case.http {
            facts += &format!("\nrecorded HTTP exchange: {}", shorten(&exchange.to_string(), 4000));
        }
        let verdict = match findings.binding {
            true => "The gate will make this call, and it must come out right:",
            false => {
                "The sandbox may be unable to show the fault with this call, so add a case that does:"
            }
        };
        let mut text = format!("{verdict}\n\n{}", fenced(&facts));
        if let Some(diff) = &findings.regression {
            text += &format!(
                "\n\nAn earlier release got it right. What changed since:\n\n{}",
                fenced(diff)
            );
        }
        text
    }

    fn describe_history(&self) -> String {
        let describe = |attempt: &&Attempt| {
            let outcome = attempt.outcome.map(|outcome| outcome.to_string()).unwrap_or_default();
            let (reason, diff) = (shorten(&attempt.reason, 1500), shorten(&attempt.diff, 3000));
            fenced(&format!("approach: {}\n{outcome}: {reason}\n{diff}", attempt.approach))
        };
        let lessons: Vec<_> = self.lessons().iter().map(describe).collect();
        match lessons.is_empty() {
            true => "This is the first attempt.".to_owned(),
            false => {
                format!("Earlier attempts, which you must not repeat:\n\n{}", lessons.join("\n\n"))
            }
        }
    }

    /// The reported pack file by file, and the rest by folder.
    fn describe_files(&self) -> String {
        let own = self.findings.pack.as_ref().map(|pack| format!("tools/{pack}/"));
        let paths = self.base.tree.under("library/src").chain(self.base.tree.under("tools"));
        let mut lines: Vec<String> = paths
            .filter_map(|(path, _)| match path.strip_prefix("tools/") {
                Some(rest) if !own.as_ref().is_some_and(|own| path.starts_with(own)) => {
                    Some(format!("tools/{}/", rest.split_once('/')?.0))
                }
                _ => Some(path.clone()),
            })
            .collect();
        lines.dedup();
        shorten(&lines.join("\n"), 4000)
    }
}
