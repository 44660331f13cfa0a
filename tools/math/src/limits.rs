//! The limits that the tools share.

use std::time::Duration;

/// The longest number that a tool here takes or makes.
pub const MAX_DIGITS: usize = 100_000;

/// How long one call may compute.
pub const WORK_TIME: Duration = Duration::from_secs(3);
