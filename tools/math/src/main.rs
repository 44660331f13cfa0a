//! Tools for exact arithmetic, primes, statistics and units.

mod bases;
mod calculator;
mod limits;
mod numeral;
mod primes;
mod random;
mod statistics;
mod units;

use std::process::ExitCode;

use library::Pack;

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
