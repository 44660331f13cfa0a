//! `stats`.

pub(super) mod figures;

use anyhow::Result;
use console::style;
use serde::Serialize;
use toolmend_core::money::Micros;
use toolmend_core::tally::Period;
use toolmend_core::text::one_line;
use toolmend_store::{now, timestamp};

use self::figures::{Day, Repairs, Tool};
use toolmend_store::unless_away;

use super::App;
use crate::arguments;
use crate::terminal::{duration, latency, print_json, print_table};

#[derive(Serialize)]
struct Stats {
    since: String,
    tools: Vec<Tool>,
    #[serde(flatten)]
    total: Repairs,
    days: Vec<Day>,
}

impl App {
    pub(super) async fn stats(&self, options: arguments::Stats) -> Result<()> {
        let period = Period::for_looking_back(options.since);
        let since = period.start_of((now() - options.since).max(0));
        let tools = figures::tools(&self.store, period, since).await?;
        let (total, days) = unless_away(figures::repairs(&self.store, since).await)?
            .unwrap_or_else(|| {
                tracing::warn!("the team's store is away, so repairs and spending are left out");
                Default::default()
            });
        let stats = Stats { since: timestamp(since), tools, total, days };
        if options.format.json {
            print_json(&stats);
            return Ok(());
        }
        say!("Since {}\n", stats.since);
        match (stats.tools.is_empty(), self.toolbox.config().settings.stats) {
            (false, _) => print_tools(&stats.tools),
            (true, true) => say!("No tool was called."),
            (true, false) => say!("Calls are not counted, since `stats` is false in the settings."),
        }
        say!("");
        stats.print_days();
        Ok(())
    }
}

fn print_tools(tools: &[Tool]) {
    let row = |tool: &Tool| {
        let names = [&tool.name, &tool.source].map(|name| one_line(name, 70));
        let counts = [tool.calls, tool.errors, tool.defects].map(|count| count.to_string());
        [&names[..], &counts, &[tool.p50_ms, tool.p95_ms, tool.p99_ms].map(latency)].concat()
    };
    let header = ["TOOL", "FROM", "CALLS", "ERRORS", "DEFECTS", "P50", "P95", "P99"];
    print_table(&header, tools.iter().map(row));

    let mut misused = Vec::from_iter(tools.iter().filter(|tool| tool.called_wrongly));
    misused.sort_by_key(|tool| -tool.bad_input);
    if !misused.is_empty() {
        say!("\n{}", style("Often called wrongly, so their descriptions may need mending:").bold());
    }
    for Tool { name, bad_input, calls, .. } in misused {
        say!("  {}: bad input in {bad_input} of {calls} calls", one_line(name, 70));
    }
}

impl Stats {
    fn print_days(&self) {
        if self.days.is_empty() {
            say!("Nothing was repaired or spent.");
            return;
        }
        let row = |(day, figures): (&str, &Repairs)| {
            vec![
                day.to_owned(),
                figures.repairs.to_string(),
                figures.median_seconds_to_repair.map_or("-".into(), duration),
                Micros::from_usd(figures.spent_usd).to_string(),
            ]
        };
        let days = self.days.iter().map(|day| (&*day.date, &day.figures));
        let total = (self.days.len() > 1).then_some(("all", &self.total));
        print_table(&["DAY", "REPAIRS", "MEDIAN TIME", "SPENT"], days.chain(total).map(row));
    }
}
