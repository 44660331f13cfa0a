//! Keeps URLs that a caller or a redirect chose off this machine and its network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::{Host, Url};

use super::settings::host_and_port;
use crate::{Failure, Result};

/// Whether an address belongs to the public internet, and not to a private, loopback,
/// link-local, multicast or reserved range.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // "This network", carrier-grade NAT, protocol assignments, benchmarking, multicast and above.
    let reserved = matches!(
        address.octets(),
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..]
    );
    !(reserved
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they embed.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => false,
        [first, ..] => (0x2000..=0x3fff).contains(&first),
    }
}

/// The address of a host that needs no resolver: a literal, or a `localhost` name (RFC 6761).
pub(super) fn known_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(name) => {
            let last_label = name.trim_end_matches('.').rsplit('.').next();
            (last_label == Some("localhost")).then_some(Ipv4Addr::LOCALHOST.into())
        }
    }
}

/// The addresses of the URL's host, if all are public. Connect to these alone: a second
/// look-up could give others.
pub(super) async fn resolve_public(url: &Url) -> Result<Vec<SocketAddr>> {
    let host = host_and_port(url);
    let addresses: Vec<SocketAddr> = match known_address(url) {
        Some(address) => vec![(address, url.port_or_known_default().unwrap_or_default()).into()],
        None => tokio::net::lookup_host(&host)
            .await
            .map_err(|error| unresolved(&host, &error))?
            .collect(),
    };
    match addresses.iter().find(|address| !is_public(address.ip())) {
        None => Ok(addresses),
        Some(address) => Err(Failure::bad_input(format!(
            "Refused: {host} leads to {}, which is not a public address. To allow it, add \
             \"{host}\" to this pack's `options.allow_hosts` in the settings.",
            address.ip()
        ))),
    }
}

fn unresolved(host: &str, error: &std::io::Error) -> Failure {
    Failure::upstream(format!(
        "Cannot find the address of {host} ({error}). Check the spelling and the network. If only \
         a proxy knows the name, add \"{host}\" to this pack's `options.allow_hosts`."
    ))
}
