//! Counts of a tool's calls, in a size that does not grow with them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::reply::ReplyKind;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tally {
    pub calls: i64,
    /// Of any kind, so with the next two.
    pub errors: i64,
    pub defects: i64,
    pub bad_input: i64,
    pub latencies: Latencies,
}

/// How many calls fell in each bucket. Each doubling of the time has eight buckets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies(BTreeMap<u32, i64>);

/// The length of the periods in which calls are counted. Shorter ones are kept less long.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Period {
    Minute = 60,
    Hour = 3600,
    Day = 86_400,
}

impl Tally {
    pub fn count(&mut self, kind: ReplyKind, took: Duration) {
        self.calls += 1;
        self.errors += i64::from(kind != ReplyKind::Answer);
        self.defects += i64::from(kind == ReplyKind::Defect);
        self.bad_input += i64::from(kind == ReplyKind::BadInput);
        *self.latencies.0.entry(bucket_of(took.as_micros() as u64)).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.defects += other.defects;
        self.bad_input += other.bad_input;
        for (bucket, calls) in &other.latencies.0 {
            *self.latencies.0.entry(*bucket).or_default() += calls;
        }
    }

    /// The time within which so many percent of the calls ended, to within 7%.
    pub fn percentile(&self, percent: i64) -> Option<Duration> {
        let mut missing = (self.calls * percent + 99) / 100;
        let (bucket, _) = self.latencies.0.iter().find(|(_, calls)| {
            missing -= **calls;
            missing <= 0
        })?;
        Some(Duration::from_micros(middle_of(*bucket)))
    }

    /// Whether its callers get it wrong too often for that to be chance: thrice, and one in ten.
    pub fn is_called_wrongly(&self) -> bool {
        self.bad_input >= 3 && self.bad_input * 10 >= self.calls
    }
}

fn bucket_of(micros: u64) -> u32 {
    let shift = micros.max(8).ilog2() - 3;
    shift * 8 + (micros >> shift) as u32
}

fn middle_of(bucket: u32) -> u64 {
    let shift = (bucket / 8).saturating_sub(1);
    (u64::from(bucket - shift * 8) << shift) + (1 << shift) / 2
}

impl Period {
    pub const ALL: [Self; 3] = [Self::Minute, Self::Hour, Self::Day];

    pub fn seconds(self) -> i64 {
        self as i64
    }

    pub fn kept_seconds(self) -> i64 {
        let periods = match self {
            Self::Minute => 3 * 60,
            Self::Hour => 8 * 24,
            Self::Day => 400,
        };
        periods * self.seconds()
    }

    /// The shortest that is kept for so many seconds.
    pub fn for_looking_back(seconds: i64) -> Self {
        Self::ALL.into_iter().find(|it| it.kept_seconds() >= seconds).unwrap_or(Self::Day)
    }

    pub fn start_of(self, time: i64) -> i64 {
        time - time.rem_euclid(self.seconds())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_within_seven_percent_of_the_true_one() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..200 {
            let most = 1 << random.u32(1..40);
            let mut times = Vec::from_iter((0..random.usize(1..300)).map(|_| random.u64(..most)));
            let mut halves = [Tally::default(), Tally::default()];
            for &micros in &times {
                halves[random.usize(..2)].count(ReplyKind::Answer, Duration::from_micros(micros));
            }
            let [mut whole, other] = halves;
            whole.add(&other);
            times.sort_unstable();
            for percent in [50, 95, 99] {
                let exact = times[(times.len() * percent).div_ceil(100) - 1];
                let found = whole.percentile(percent as i64).unwrap().as_micros() as u64;
                assert!(found.abs_diff(exact) * 100 <= exact * 7, "{found} for {exact}");
            }
        }
        assert_eq!(Tally::default().percentile(50), None);
    }

    #[test]
    fn a_tool_is_called_wrongly_when_that_is_both_repeated_and_common() {
        for (calls, bad_input, is) in [(2, 2, false), (3, 3, true), (30, 3, true), (31, 3, false)] {
            assert_eq!(Tally { calls, bad_input, ..Tally::default() }.is_called_wrongly(), is);
        }
    }
}
