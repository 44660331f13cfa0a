//! Tools that look up names, addresses and URLs.

mod dns;
mod ip;
mod resolver;
mod urls;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![dns::dns_lookup, urls::http_status, urls::expand_url, ip::ip_info, ip::public_ip]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
