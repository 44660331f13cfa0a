//! What an author is given, and why it may hand nothing back.

use std::cell::Cell;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::Instant;
use toolmend_core::ItemKind;
use toolmend_core::attempt::{Attempt, Ticket};
use toolmend_core::fault::Fault;
use toolmend_core::item::Item;
use toolmend_languages::{Language, pack};
use toolmend_runtime::Toolbox;
use toolmend_runtime::git::Base;
use toolmend_store::Store;

use crate::reproduce::Findings;
use crate::transcript::Transcript;

pub struct Job<'a> {
    pub toolbox: &'a Toolbox,
    pub store: &'a Store,
    pub item: &'a Item,
    pub ticket: &'a Ticket,
    pub base: &'a Base,
    pub findings: &'a Findings,
    pub earlier: &'a [Attempt],
    pub transcript: &'a Transcript,
    pub clock: &'a Clock,
}

/// Why an author submitted nothing.
pub enum Halt {
    GaveUp(String),
    NotABug(String),
    /// It ran out of steps, tries or time.
    Exhausted(String),
    OverBudget(String),
    DailyCap,
    /// The item was withdrawn or changed, or the fixer was switched off.
    Unwanted,
    /// The model cannot call tools.
    NoTools(String),
    /// It may pass, and may be this item's alone.
    Outage(Fault),
    /// No item can be worked on, perhaps for the time that the server `asked` for.
    ProviderDown {
        fault: Fault,
        asked: Option<Duration>,
    },
    /// Trying again would only pay for the same failure.
    Lasting(Fault),
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Outage(error.into().into())
    }
}

impl Job<'_> {
    pub fn mask(&self, text: &str) -> String {
        self.toolbox.config().secrets.mask(text)
    }

    /// Ends the item with an explanation for its reporter. The error says why it may not.
    pub fn not_a_bug(&self, explanation: &str) -> anyhow::Result<Halt> {
        ensure!(self.item.kind == ItemKind::Bug, "this is no bug report. Give up, and say why");
        let crashes =
            self.findings.is_binding() && self.findings.reply().is_some_and(|it| it.is_defect());
        ensure!(!crashes, "the reported call crashes, and that is a bug whatever its input");
        ensure!(!explanation.trim().is_empty(), "tell the reporter why, and what to do instead");
        Ok(Halt::NotABug(format!("not a bug, says the fixer: {}", explanation.trim())))
    }

    /// That of the reported pack, or else all that the toolbox uses, or else the usual one.
    pub fn languages(&self) -> Vec<&'static dyn Language> {
        let mut packs = pack::in_tree(self.toolbox.languages(), &self.base.tree);
        if packs.iter().any(|pack| Some(&pack.name) == self.findings.pack.as_ref()) {
            packs.retain(|pack| Some(&pack.name) == self.findings.pack.as_ref());
        }
        let mut languages = self.toolbox.languages().to_vec();
        let name = |language: &dyn Language| language.conventions().name;
        languages.retain(|known| packs.iter().any(|pack| name(pack.language) == name(*known)));
        if languages.is_empty() { vec![self.toolbox.languages()[0]] } else { languages }
    }
}

/// The author's own time. Builds, tests and the wait for their lock are the host's.
pub struct Clock {
    used: Cell<Duration>,
    running_since: Cell<Option<Instant>>,
}

impl Clock {
    pub fn start() -> Self {
        Self { used: Cell::default(), running_since: Cell::new(Some(Instant::now())) }
    }

    /// Until it is turned back.
    pub fn stop(&self) {
        self.used.set(self.elapsed());
        self.running_since.set(None);
    }

    pub fn elapsed(&self) -> Duration {
        self.used.get() + self.running_since.get().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Gives back the time that the provider wasted.
    pub fn turn_back_to(&self, elapsed: Duration) {
        self.used.set(elapsed);
        self.running_since.set(Some(Instant::now()));
    }

    pub async fn paused<T>(&self, work: impl Future<Output = T>) -> T {
        self.stop();
        let done = work.await;
        self.running_since.set(Some(Instant::now()));
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_clock_stands_still_while_the_host_builds() {
        let clock = Clock::start();
        let (before, after) = clock
            .paused(async {
                let before = clock.elapsed();
                tokio::time::sleep(Duration::from_millis(5)).await;
                (before, clock.elapsed())
            })
            .await;
        assert_eq!(before, after);
        tokio::time::sleep(Duration::from_millis(5)).await;
        assert!(clock.elapsed() > after);
        clock.turn_back_to(Duration::from_secs(900));
        clock.turn_back_to(after);
        assert!(clock.elapsed() < Duration::from_secs(900));
    }
}
