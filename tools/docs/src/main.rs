//! A tool that reads the documentation of programming libraries.

mod context7;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![context7::docs]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
