//! The text before an exported patch. Other people's words stand behind a label or a `>`, so that
//! no tool takes them for a header or a diff.

use anyhow::Result;
use git2::Repository;
use serde_json::{Value, json};
use toolmend_core::attempt::Attempt;
use toolmend_core::case::Case;
use toolmend_core::item::Item;
use toolmend_core::reply::{Reply, ReplyKind};
use toolmend_core::text::{one_line, printable, shorten};
use toolmend_languages::pack::Pack;
use toolmend_runtime::Toolbox;
use toolmend_runtime::secrets::Secrets;

use super::local_fix::LocalFix;
use super::proof::{release_of, replayer};

/// More calls than this say nothing new.
const SHOWN_CALLS: usize = 3;

/// What a case does before its call, by its field.
const PREPARATIONS: [(&str, &str); 3] = [
    ("files", "With these files in a folder, called {workspace} here"),
    ("setup", "After these shell commands in a folder, called {workspace} here"),
    ("calls", "After these calls"),
];

/// A label of ours, and the text that it introduces.
type Section = (String, String);

pub struct Description<'a> {
    pub item: &'a Item,
    pub made: Option<&'a Attempt>,
    /// The pack's folder here, where the patch's paths leave it out.
    pub folder: Option<String>,
    pub calls: Vec<Section>,
    pub notes: Vec<String>,
}

/// Makes the fix's calls in the sandbox, without the fix and with it.
pub async fn calls(toolbox: &Toolbox, fix: &LocalFix, pack: &Pack) -> Result<Vec<Section>> {
    let mut cases = fix.cases(pack, &fix.after);
    cases.splice(..0, fix.unchecked_call.clone());
    let old = release_of(toolbox, &pack.name, &fix.before).await;
    let mut sections = Vec::new();
    match &old {
        Ok(Ok(_)) => {}
        Ok(Err(fault)) => {
            let output = fault.problem.replace(&*toolbox.data("").to_string_lossy(), "");
            sections.push(("Without the patch, the server does not start".to_owned(), output));
        }
        Err(error) => tracing::warn!("the wrong answer cannot be shown: {error:#}"),
    }
    let new = release_of(toolbox, &pack.name, &fix.after).await;
    let [mut old, mut new] =
        [old, new].map(|release| replayer(toolbox, release.ok().and_then(Result::ok)));
    for case in cases.iter().take(SHOWN_CALLS) {
        sections.extend(preparations(case));
        sections.push(("The call".to_owned(), format!("{}({})", case.tool, json!(case.arguments))));
        if old.offers(&case.tool) {
            sections.extend(answer(
                "The wrong answer, without the patch",
                case,
                &old.call_afresh(case).await?,
            ));
        }
        sections.push(("It should".to_owned(), case.expectation()));
        if new.offers(&case.tool) {
            sections.extend(answer(
                "The right answer, with the patch",
                case,
                &new.call_afresh(case).await?,
            ));
        }
    }
    Ok(sections)
}

fn preparations(case: &Case) -> Vec<Section> {
    let plainly = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let lines = |value: &Value| match value {
        Value::Array(items) => items.iter().map(plainly).collect::<Vec<_>>().join("\n"),
        other => plainly(other),
    };
    let case = json!(case);
    let section = |(field, label): (&str, &str)| Some((label.to_owned(), lines(case.get(field)?)));
    PREPARATIONS.into_iter().filter_map(section).collect()
}

fn answer(label: &str, case: &Case, reply: &Reply) -> Vec<Section> {
    let kind = if reply.kind == ReplyKind::Answer { "" } else { " (an error)" };
    let mut sections = vec![(format!("{label}{kind}"), reply.text.clone())];
    if reply.types != ["text"] {
        sections.push(("Its content has the types".to_owned(), reply.types.join(", ")));
    }
    if let Some(structured) = reply.structured.as_ref().filter(|_| case.structured.is_some()) {
        sections.push(("Its structured content is".to_owned(), structured.to_string()));
    }
    if let (Some(after), Some(printed)) = (&case.after, &reply.after) {
        sections.push(("This command then".to_owned(), after.shell.clone()));
        sections.push(("prints".to_owned(), printed.clone()));
    }
    sections
}

impl Description<'_> {
    /// As `git format-patch` writes it, up to the diff.
    pub fn as_mail(&self, repository: &Repository, secrets: &Secrets) -> String {
        let line = |text: &str, most| one_line(&secrets.mask(text), most);
        let sender = repository.signature().map(|sender| sender.to_string());
        let mut mail = format!(
            "From {} Mon Sep 17 00:00:00 2001\nFrom: {}\nDate: {}\nSubject: [PATCH] Fix: {}\n\
             MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\n\
             Content-Transfer-Encoding: 8bit\n\n",
            "0".repeat(40),
            line(sender.as_deref().unwrap_or("toolmend <toolmend@localhost>"), 200),
            jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S +0000"),
            line(&self.item.title, 120)
        );
        for (label, text) in &self.calls {
            mail += &format!("{label}:\n{}\n", quoted(&secrets.mask(text)));
        }
        if let Some(Attempt { approach, author, .. }) = self.made {
            let approach =
                self.folder.iter().fold(approach.clone(), |text, at| text.replace(at, ""));
            mail += &format!("The change: {}\n", line(&approach, 1000));
            mail += &format!("Made by: {}, and proved by toolmend\n\n", line(author, 100));
        }
        mail.extend(self.notes.iter().map(|note| line(note, 1000) + "\n"));
        mail + "---\n"
    }
}

fn quoted(text: &str) -> String {
    let text = printable(&shorten(if text.is_empty() { "(nothing)" } else { text }, 3000));
    text.lines().map(|line| format!("> {line}").trim_end().to_owned() + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_cannot_pose_as_a_diff() {
        assert_eq!(quoted("---\n\ndiff --git\r\x1b"), "> ---\n>\n> diff --git\\r\\u{1b}\n");
    }
}
