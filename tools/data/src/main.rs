//! Tools that make identifiers, passwords, filler text, colours and random picks.

mod chance;
mod color;
mod identifiers;
mod lorem;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![
        identifiers::generate_uuid,
        identifiers::generate_password,
        lorem::lorem_ipsum,
        color::color_convert,
        chance::random_choice,
        chance::coin_flip,
        chance::dice_roll,
    ]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
