//! The arguments of `stats`, `logs` and `service`.

use clap::{Args, ValueEnum};
use jiff::{Span, SpanRelativeTo};

use super::Format;

#[derive(Args)]
pub struct Stats {
    /// How far to look back, such as 30m, 24h, 7d or 2w
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = seconds)]
    pub since: i64,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Logs {
    /// A pack, a mounted server or an item; by default all packs and mounted servers
    #[arg(value_name = "PACK|ID")]
    pub subject: Option<String>,
    /// Go on printing; for an item, until it is resolved, rejected or waits for a person
    #[arg(short, long)]
    pub follow: bool,
    /// Start with only the last so many lines; by default 200, or a whole attempt
    #[arg(short = 'n', long, value_name = "N")]
    pub lines: Option<usize>,
}

#[derive(Args)]
pub struct Service {
    pub action: ServiceAction,
    /// Only print the unit, or for remove its path, and change nothing
    #[arg(long)]
    pub print: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ServiceAction {
    Install,
    Remove,
}

fn seconds(text: &str) -> Result<i64, String> {
    let days_alike = SpanRelativeTo::days_are_24_hours();
    let duration = text.parse().and_then(|span: Span| span.to_duration(days_alike));
    let seconds = duration.map(|it| it.as_secs()).ok().filter(|seconds| *seconds > 0);
    seconds.ok_or_else(|| "expected a number and s, m, h, d or w, such as 30m or 7d".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_people_write_it() {
        for (text, is) in
            [("90s", 90), ("30m", 1800), ("1h30m", 5400), ("2 days", 172_800), ("1w", 604_800)]
        {
            assert_eq!(seconds(text), Ok(is));
        }
        for text in ["", "7", "0d", "-1h", "1 month", "soon"] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }
}
