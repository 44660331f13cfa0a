//! The circuit breaker: while a provider is down, the whole queue waits, and one item at a time
//! asks whether it is back.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolmend_runtime::{Toolbox, disk};
use toolmend_store::now;

/// After so many failures in a row, nobody is watching for the end of it.
const EAGER_TRIES: u32 = 12;

#[derive(Serialize, Deserialize)]
pub struct Outage {
    provider: String,
    failures: u32,
    /// When the next item may ask.
    pub until: i64,
    pub reason: String,
}

fn path(toolbox: &Toolbox) -> PathBuf {
    toolbox.data("outage.json")
}

fn last(toolbox: &Toolbox, provider: &str) -> Option<Outage> {
    let outage: Outage = serde_json::from_slice(&std::fs::read(path(toolbox)).ok()?).ok()?;
    (outage.provider == provider).then_some(outage)
}

/// The outage that keeps the queue from this provider now.
pub fn open_for(toolbox: &Toolbox, provider: &str) -> Option<Outage> {
    last(toolbox, provider).filter(|outage| outage.until > now())
}

/// Whether the provider has failed, and not answered since.
pub fn is_tripped(toolbox: &Toolbox, provider: &str) -> bool {
    last(toolbox, provider).is_some()
}

/// Notes a failure, and returns when to ask again. `asked` is the provider's own wish.
pub fn trip(toolbox: &Toolbox, provider: &str, reason: &str, asked: Option<Duration>) -> i64 {
    let failures = last(toolbox, provider).map_or(0, |outage| outage.failures);
    let until = now() + wait_seconds(failures, asked);
    let (provider, reason) = (provider.to_owned(), toolbox.config().secrets.mask(reason));
    let outage = Outage { provider, failures: failures + 1, until, reason };
    let text = serde_json::json!(outage).to_string();
    if let Err(error) = disk::write_atomically(&path(toolbox), text.as_bytes(), 0o600) {
        tracing::warn!("{error:#}");
    }
    until
}

/// The provider has answered, or the settings have changed.
pub fn close(toolbox: &Toolbox) {
    let _ = disk::remove(&path(toolbox));
}

fn wait_seconds(earlier_failures: u32, asked: Option<Duration>) -> i64 {
    let usual = if earlier_failures < EAGER_TRIES { (5 << earlier_failures).min(60) } else { 600 };
    usual.max(asked.unwrap_or_default().as_secs().min(86_400) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_to_a_minute_and_is_at_least_what_the_provider_asks() {
        assert_eq!(
            [0, 1, 3, 4, 11, 12, 9000].map(|n| wait_seconds(n, None)),
            [5, 10, 40, 60, 60, 600, 600]
        );
        assert_eq!(wait_seconds(0, Some(Duration::from_secs(90))), 90);
    }
}
