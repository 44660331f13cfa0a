//! `report`, `queue` and `show`.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use console::style;
use toolmend_core::attempt::Attempt;
use toolmend_core::case::Case;
use toolmend_core::evidence::Evidence;
use toolmend_core::item::Item;
use toolmend_core::text::{one_line, printable};
use toolmend_core::upgrade::Upgrade;
use toolmend_core::{ItemId, ItemKind, Origin, Status};
use toolmend_fixer::transcript_path;
use toolmend_server::Sources;
use toolmend_server::feedback::{Arguments, Feedback, view};
use toolmend_store::{Filed, Note};

use super::App;
use crate::arguments::{Format, Report};
use crate::terminal::{age, coloured, indented, print_diff, print_json, print_table};

const SHOWN_NEARBY: usize = 5;

impl App {
    pub(super) async fn report(&self, report: Report) -> Result<()> {
        let arguments = Arguments {
            title: report.title.or(report.named_title).unwrap_or_default(),
            description: report.description,
            kind: Some(report.kind.to_string()),
            context: report.context,
            call_id: report.call_id,
            tool: report.tool,
            arguments: report.arguments,
            expected: report.expected.map(Into::into),
            expected_fields: report.expected_fields,
            contains: report.contains,
            error: report.error,
            ..Arguments::default()
        };
        let arguments = match report.case {
            Some(fields) => arguments.with_case(fields).context("cannot use --case")?,
            None => arguments,
        };
        let sources = Sources::open(&self.toolbox, true).await;
        let feedback = Feedback::new(&self.toolbox, &self.store, sources, self.standing.clone());
        self.send_outbox().await;
        if self.store.is_shared() {
            self.standing.check_fixes().await?;
        }
        let filed = feedback.report(&arguments, Origin::Person).await?;
        if report.format.json {
            print_json(&feedback.describe(&filed));
            return Ok(());
        }
        let Filed { item, duplicate } = filed;
        say!("{} {}.", if duplicate { "This joins" } else { "Filed as" }, item.id);
        if item.status == Status::Rejected {
            say!("{}", indented(&item.reason));
        }
        if item.evidence.is_none() && item.kind == ItemKind::Bug {
            say!(
                "A fix is easier to prove with --tool, --arguments and --expected. They are committed to git."
            );
        }
        say!("{}", self.next_step(&item).await);
        Ok(())
    }

    pub(super) async fn queue(&self, all: bool, format: Format) -> Result<()> {
        self.recover().await;
        let mut items = if all {
            self.store.items(None, i64::MAX).await?
        } else {
            self.store.unfinished().await?
        };
        items.sort_by_key(|item| (!item.needs_person(), item.id));
        if format.json {
            let mut views = Vec::new();
            for item in &items {
                views.push(view::detail(&self.store, item).await?);
            }
            print_json(&views);
            return Ok(());
        }
        if items.is_empty() {
            say!("The queue is empty.");
            return Ok(());
        }

        let mut rows = Vec::new();
        for item in &items {
            let needs = match item.status {
                Status::NeedsReview => "review",
                Status::Stalled => "retry or reject",
                _ if item.needs_person() => "approval",
                _ => "-",
            };
            let kind = if item.kind == ItemKind::Feature {
                "feature".to_owned()
            } else {
                item.kind.to_string()
            };
            let (spent, title) = (self.store.spent_on(item.id).await?, one_line(&item.title, 80));
            rows.push(vec![
                item.id.to_string(),
                kind,
                item.status.to_string(),
                needs.into(),
                age(item.created_at),
                item.reports.to_string(),
                spent.to_string(),
                title,
            ]);
        }
        print_table(&["ID", "TYPE", "STATUS", "NEEDS", "AGE", "REPORTS", "SPENT", "TITLE"], rows);
        if std::io::stdout().is_terminal() && items.iter().any(Item::needs_person) {
            say!("\n`toolmend queue --interactive` takes you through those that need a person.");
        }
        Ok(())
    }

    pub(super) async fn show(&self, id: ItemId, with_diff: bool, format: Format) -> Result<()> {
        self.recover().await;
        let item = self.store.item(id).await?;
        if format.json {
            print_json(&view::detail(&self.store, &item).await?);
            return Ok(());
        }
        self.print_item(&item).await?;
        for (number, attempt) in (1..).zip(self.store.attempts(id).await?) {
            self.print_attempt(number, &attempt, with_diff);
        }
        say!("\n{}", self.next_step(&item).await);
        Ok(())
    }

    pub(super) async fn print_item(&self, item: &Item) -> Result<()> {
        let allowance = self.allowance(item);
        let (spent, reports) = (self.store.spent_on(item.id).await?, item.reports);
        say!("{} {}", style(item.id).bold(), style(one_line(&item.title, 500)).bold());
        say!(
            "{}, {}, filed {} ago by {}, reported {reports}×, {spent} of {allowance} spent",
            item.kind,
            coloured(item.status),
            age(item.created_at),
            with_person(&item.origin.to_string(), &item.reported_by)
        );
        let calls = item.evidence.iter().flat_map(Evidence::calls);
        let describe = |call: &Case| {
            let made = if call.brings_world() { call.in_full() } else { call.to_string() };
            format!("{made}\nshould {}", call.expectation())
        };
        let evidence: Vec<_> = calls.map(describe).collect();
        let signed = |Note { by, text, .. }| by.map_or(text.clone(), |by| format!("{by}: {text}"));
        let notes: Vec<String> = self.store.notes(item.id).await?.into_iter().map(signed).collect();
        let sections = [
            ("Reason", &item.reason),
            ("Description", &item.description),
            ("Context", &item.context),
            ("Evidence", &evidence.join("\n")),
            ("Notes", &notes.join("\n")),
            ("Resolution", &item.resolution_notes),
        ];
        for (heading, text) in sections.into_iter().filter(|(_, text)| !text.is_empty()) {
            say!("\n{}\n{}", style(heading).bold(), indented(text));
        }
        Ok(())
    }

    pub(super) fn print_attempt(&self, number: usize, attempt: &Attempt, with_diff: bool) {
        let outcome = attempt.outcome.map_or("running".to_owned(), |outcome| outcome.to_string());
        let heading = style(format!("Attempt {number}: {outcome}")).bold();
        say!(
            "\n{heading} ({}, {}, {} ago)",
            with_person(&attempt.author, &attempt.by),
            attempt.cost,
            age(attempt.started_at)
        );
        [&attempt.approach, &attempt.reason]
            .iter()
            .filter(|text| !text.is_empty())
            .for_each(|text| say!("{}", indented(text)));
        if let Some(receipt) = &attempt.receipt {
            let changes = receipt
                .changed_answers
                .iter()
                .chain(receipt.nearby_changes.iter().take(SHOWN_NEARBY));
            let changes = changes.map(|change| ("Changed", one_line(change, 400)));
            receipt
                .lines()
                .into_iter()
                .chain(changes)
                .for_each(|(label, text)| say!("  {:<11}{text}", style(label).dim()));
        }
        let transcript = transcript_path(&self.toolbox, attempt.item, attempt.id);
        if transcript.exists() {
            say!("  {:<11}{}", style("Transcript").dim(), printable(&transcript.to_string_lossy()));
        }
        if with_diff && !attempt.diff.is_empty() {
            say!("");
            print_diff(&attempt.diff);
        }
    }

    /// What happens next, or what a person can do.
    pub(super) async fn next_step(&self, item: &Item) -> String {
        let attempts = self.store.attempts(item.id).await.unwrap_or_default();
        match Upgrade::held(item, &attempts) {
            Some(upgrade) => one_line(&upgrade.next_step(item.id), 500),
            None => self.standing.for_person(item),
        }
    }
}

/// In a team, with the person on whose machine it was.
pub(super) fn with_person(who: &str, person: &Option<String>) -> String {
    let person = person.as_ref().map(|person| format!(" ({})", one_line(person, 80)));
    one_line(who, 100) + &person.unwrap_or_default()
}
