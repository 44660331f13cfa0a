//! Tools that give exchange rates and cryptocurrency prices.

mod crypto;
mod currency;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![
        currency::currency_convert,
        currency::list_currencies,
        crypto::crypto_price,
        crypto::trending_crypto
    ]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
