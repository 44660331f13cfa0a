//! Tools that find flights, trains, airports and places to stay or eat.

mod airports;
mod dates;
mod flights;
mod nearby;
mod trains;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![
        flights::search_flights,
        trains::search_trains,
        nearby::search_hotels,
        nearby::search_car_rental,
        nearby::search_restaurants,
        airports::airport_info
    ]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
