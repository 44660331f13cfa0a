//! Tools for exact arithmetic, primes, statistics and units.

mod bases;
mod calculator;
mod numeral;
mod primes;
mod random;
mod statistics;
mod units;

use std::process::ExitCode;
use std::time::Duration;

use library::Pack;

/// The longest number that a tool here takes or makes.
const MAX_DIGITS: usize = 100_000;

/// How long one call may compute.
const WORK_TIME: Duration = Duration::from_secs(3);

fn pack() -> Pack {
    library::pack![
        calculator::calculator,
        statistics::statistics_summary,
        random::random_number,
        bases::base_convert,
        primes::prime_check,
        primes::factorize,
        units::unit_convert,
    ]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
