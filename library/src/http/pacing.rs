//! Spaces out this process's requests to a service, and stays away when told to.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::exchange::Reply;

/// A call waits this long for its turn at most. Beyond that, the caller is told when to retry.
const LONGEST_WAIT: Duration = Duration::from_secs(6);
const LONGEST_BAN: Duration = Duration::from_secs(24 * 60 * 60);

static SCHEDULE: Mutex<Schedule> = Mutex::new(Schedule::new());

/// When each lane, a service at one address, may next be used.
pub(super) struct Schedule(BTreeMap<String, Instant>);

impl Schedule {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Books the lane's next turn and gives the wait for it. A wait too long is the error.
    pub(super) fn book(
        &mut self,
        lane: &str,
        gap: Duration,
        now: Instant,
    ) -> Result<Duration, Duration> {
        self.0.retain(|_, free| *free > now);
        let turn = self.0.get(lane).copied().unwrap_or(now);
        let wait = turn - now;
        if wait > LONGEST_WAIT {
            return Err(wait);
        }
        self.close(lane, turn + gap);
        Ok(wait)
    }

    pub(super) fn close(&mut self, lane: &str, until: Instant) {
        let free = self.0.entry(lane.to_owned()).or_insert(until);
        *free = until.max(*free);
    }
}

pub(super) async fn take_turn(lane: &str, gap: Duration) -> Result<(), Duration> {
    let booked =
        SCHEDULE.lock().unwrap_or_else(PoisonError::into_inner).book(lane, gap, Instant::now());
    tokio::time::sleep(booked?).await;
    Ok(())
}

pub(super) fn stay_away(lane: &str, time: Duration) {
    SCHEDULE.lock().unwrap_or_else(PoisonError::into_inner).close(lane, Instant::now() + time);
}

/// How long a refusal asks clients to wait, by `Retry-After` or by the reset of a spent quota.
pub(super) fn requested_wait(reply: &Reply) -> Option<Duration> {
    if !matches!(reply.status, 403 | 429 | 503) {
        return None;
    }
    let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
    let wait = match reply.header("retry-after") {
        Some(text) => match text.parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => until(httpdate::parse_http_date(text).ok()?),
        },
        None if reply.header("x-ratelimit-remaining") == Some("0") => {
            let reset = Duration::from_secs(reply.header("x-ratelimit-reset")?.parse().ok()?);
            until(UNIX_EPOCH.checked_add(reset)?)
        }
        None => return None,
    };
    Some(wait.min(LONGEST_BAN))
}

pub(super) fn retry_advice(wait: Duration) -> String {
    match wait.as_millis().div_ceil(1000) {
        0 | 1 => "Retry in a second.".to_owned(),
        seconds @ 2..=120 => format!("Retry in {seconds} seconds."),
        seconds => format!("Retry in {} minutes.", seconds.div_ceil(60)),
    }
}
