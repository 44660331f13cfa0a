//! Tools that give the weather and find places.

mod forecast;
mod places;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![forecast::get_weather, places::geocode, places::reverse_geocode]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
