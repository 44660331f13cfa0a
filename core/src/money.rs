//! Amounts, and the one rule by which caps grant them.

use std::fmt;

/// Millionths of a dollar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Micros(pub i64);

impl Micros {
    pub fn from_usd(dollars: f64) -> Self {
        Self((dollars * 1e6).round() as i64)
    }

    pub fn usd(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// What is left of this after `spent`, and never less than nothing.
    pub fn less(self, spent: Self) -> Self {
        Self((self.0 - spent.0).max(0))
    }
}

impl fmt::Display for Micros {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if (1..10_000).contains(&self.0) { 4 } else { 2 };
        formatter.pad(&format!("${:.digits$}", self.usd()))
    }
}

/// The caps on one spender: an item over its whole life, a chat or a drill.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    pub own: Micros,
    /// For all spenders together.
    pub daily: Micros,
}

/// The cap that has too little left, and what has been spent under it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shortfall {
    Own { spent: Micros },
    Daily { spent: Micros },
}

impl Allowance {
    /// As much of `wanted`'s end as both caps allow, unless that is under its start.
    pub fn grant(
        self,
        spent: Micros,
        spent_today: Micros,
        wanted: std::ops::RangeInclusive<Micros>,
    ) -> Result<Micros, Shortfall> {
        let (left, left_today) = (self.own.less(spent), self.daily.less(spent_today));
        if left < *wanted.start() {
            Err(Shortfall::Own { spent })
        } else if left_today < *wanted.start() {
            Err(Shortfall::Daily { spent: spent_today })
        } else {
            Ok(left.min(left_today).min(*wanted.end()))
        }
    }
}
