//! The figures behind the small charts.

use serde::Serialize;
use toolmend_core::tally::{Period, Tally};
use toolmend_store::{Counted, timestamp};

use crate::commands::stats::figures::milliseconds;
use crate::terminal::latency;

/// A stretch of time up to now, cut into bars.
#[derive(Clone, Copy, Serialize)]
pub struct Range {
    pub name: &'static str,
    bars: i64,
    bar_seconds: i64,
}

pub const RANGES: [Range; 4] = [
    Range { name: "1h", bars: 30, bar_seconds: 120 },
    Range { name: "24h", bars: 24, bar_seconds: 3600 },
    Range { name: "7d", bars: 28, bar_seconds: 6 * 3600 },
    Range { name: "30d", bars: 30, bar_seconds: 86_400 },
];

#[derive(Serialize)]
pub struct Bar {
    index: usize,
    /// In percent of the chart's height, like the next.
    height: u32,
    /// The part of it that went wrong.
    bad: u32,
    label: String,
}

impl Range {
    pub fn named(name: Option<&str>) -> Self {
        RANGES.into_iter().find(|range| Some(range.name) == name).unwrap_or(RANGES[1])
    }

    pub fn period(self) -> Period {
        Period::for_looking_back(self.bars * self.bar_seconds)
    }

    pub fn start(self, now: i64) -> i64 {
        (now / self.bar_seconds + 1 - self.bars) * self.bar_seconds
    }

    /// A tool's calls with their errors, and its median times.
    pub fn charts(self, periods: &[Counted], now: i64) -> [Vec<Bar>; 2] {
        let (start, mut sums) = (self.start(now), vec![Tally::default(); self.bars as usize]);
        for counted in periods {
            let index = (counted.at - start) / self.bar_seconds;
            sums[index.clamp(0, self.bars - 1) as usize].add(&counted.tally);
        }
        let when = |index: i64| {
            format!("{:.16} UTC", timestamp(start + index * self.bar_seconds).replace('T', " "))
        };
        let calls = (0..).zip(&sums).map(|(index, Tally { calls, errors, .. })| {
            (
                *calls as f64,
                *errors as f64,
                format!("{}: calls {calls}, errors {errors}", when(index)),
            )
        });
        let times = (0..).zip(&sums).map(|(index, sum)| {
            let median = milliseconds(sum, 50);
            (median, 0.0, format!("{}: {}", when(index), latency(median)))
        });
        [bars(calls), bars(times)]
    }
}

/// From each bar's value, the part of that which went wrong, and its label.
pub fn bars(values: impl Iterator<Item = (f64, f64, String)>) -> Vec<Bar> {
    /// One error among thousands of calls must still show.
    const LEAST_HEIGHT: f64 = 8.0;
    let values = Vec::from_iter(values);
    let most = values.iter().map(|bar| bar.0).fold(0.0, f64::max);
    let height =
        |value: f64| if value > 0.0 { (100.0 * value / most).max(LEAST_HEIGHT) as u32 } else { 0 };
    let bar =
        |(index, (all, bad, label))| Bar { index, height: height(all), bad: height(bad), label };
    values.into_iter().enumerate().map(bar).collect()
}
