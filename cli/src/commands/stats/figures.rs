//! What `stats`, `status` and the page say about calls, repairs and spending.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use toolmend_core::tally::{Period, Tally};
use toolmend_store::{Counted, Store, timestamp};

#[derive(Serialize)]
pub struct Tool {
    pub name: String,
    /// A pack's name, `mcpServers/NAME`, or `toolmend` for its own tools.
    pub source: String,
    pub calls: i64,
    pub errors: i64,
    pub defects: i64,
    pub bad_input: i64,
    pub called_wrongly: bool,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub p99_ms: f64,
    #[serde(skip)]
    pub periods: Vec<Counted>,
}

#[derive(Default, Serialize)]
pub struct Repairs {
    pub repairs: usize,
    pub median_seconds_to_repair: Option<i64>,
    pub spent_usd: f64,
}

#[derive(Serialize)]
pub struct Day {
    /// In UTC.
    pub date: String,
    #[serde(flatten)]
    pub figures: Repairs,
}

pub fn milliseconds(tally: &Tally, percent: i64) -> f64 {
    tally.percentile(percent).unwrap_or_default().as_micros() as f64 / 1000.0
}

pub fn date(time: i64) -> String {
    format!("{:.10}", timestamp(time))
}

/// The most called first.
pub async fn tools(store: &Store, period: Period, since: i64) -> Result<Vec<Tool>> {
    let mut by_tool = BTreeMap::<_, Vec<_>>::new();
    for counted in store.counts(period, period.start_of(since)).await? {
        by_tool.entry((counted.tool.clone(), counted.source.clone())).or_default().push(counted);
    }
    let sum = |((name, source), periods): (_, Vec<Counted>)| {
        let mut all = Tally::default();
        periods.iter().for_each(|counted| all.add(&counted.tally));
        let Tally { calls, errors, defects, bad_input, .. } = all;
        let [p50_ms, p95_ms, p99_ms] = [50, 95, 99].map(|percent| milliseconds(&all, percent));
        let called_wrongly = all.is_called_wrongly();
        Tool {
            name,
            source,
            calls,
            errors,
            defects,
            bad_input,
            called_wrongly,
            p50_ms,
            p95_ms,
            p99_ms,
            periods,
        }
    };
    let mut tools = Vec::from_iter(by_tool.into_iter().map(sum));
    tools.sort_by_key(|tool| -tool.calls);
    Ok(tools)
}

/// In all, and for each day that had a repair or a charge.
pub async fn repairs(store: &Store, since: i64) -> toolmend_store::Result<(Repairs, Vec<Day>)> {
    let mut days = BTreeMap::<i64, (Vec<i64>, i64)>::new();
    for repair in store.repairs(since).await? {
        days.entry(Period::Day.start_of(repair.at)).or_default().0.push(repair.seconds);
    }
    for (day, spent) in store.spending(since).await?.into_iter().filter(|it| it.1.0 > 0) {
        days.entry(day).or_default().1 = spent.0;
    }
    let figures = |mut seconds: Vec<i64>, micros: i64| {
        seconds.sort_unstable();
        Repairs {
            repairs: seconds.len(),
            median_seconds_to_repair: seconds.get(seconds.len() / 2).copied(),
            spent_usd: micros as f64 / 1e6,
        }
    };
    let all_seconds = days.values().flat_map(|day| day.0.clone()).collect();
    let total = figures(all_seconds, days.values().map(|day| day.1).sum());
    let day =
        |(start, (seconds, micros))| Day { date: date(start), figures: figures(seconds, micros) };
    Ok((total, days.into_iter().map(day).collect()))
}
