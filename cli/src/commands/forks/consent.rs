//! Asks a person about what an upgrade brings in, before any of it runs.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use toolmend_core::text::one_line;

use crate::commands::adopt;

pub struct Consent {
    is_given_beforehand: bool,
    agreed: BTreeSet<String>,
    /// How to give a yes, where there is nobody to ask.
    remedy: String,
    may_ask: bool,
}

impl Consent {
    pub fn new(yes: bool) -> Self {
        Self { is_given_beforehand: yes, ..Self::to([], "Run it again with --yes".into()) }
    }

    /// Given to these, and to nothing else yet.
    pub fn to(agreed: impl IntoIterator<Item = String>, remedy: String) -> Self {
        Self {
            is_given_beforehand: false,
            agreed: BTreeSet::from_iter(agreed),
            remedy,
            may_ask: true,
        }
    }

    pub fn asking_only_if(self, may_ask: bool) -> Self {
        Self { may_ask, ..self }
    }

    /// Fails without a yes. Nothing is asked twice.
    pub async fn ask(&mut self, mut news: Vec<String>) -> Result<()> {
        news.retain(|line| !self.agreed.contains(line));
        if news.is_empty() {
            return Ok(());
        }
        say!("New with this upgrade:");
        news.iter().for_each(|line| say!("  {}", one_line(line, 2000)));
        let asked = adopt::ask("Install and run these in the sandbox?", self.is_given_beforehand);
        match if self.may_ask { asked.await? } else { None } {
            Some(true) => self.agreed.extend(news),
            Some(false) => bail!("nothing was changed"),
            None => bail!("nothing was changed, since these need a yes. {}", self.remedy),
        }
        Ok(())
    }
}
