use std::net::IpAddr;

use library::http::{Service, is_public};
use library::{Failure, Result, Value, json, tool};
use serde::{Deserialize, Serialize};

const IPAPI: Service = Service::new("ipapi.co", "https://ipapi.co")
    .remedy("Its free quota is shared by everyone behind this machine's address.");
const IPIFY: Service = Service::new("ipify", "https://api.ipify.org");

#[derive(Deserialize, Serialize)]
struct Location {
    ip: String,
    city: Option<String>,
    region: Option<String>,
    // May be null, but not absent: that would mean that the fields were renamed.
    #[serde(rename(deserialize = "country_name"), deserialize_with = "Option::deserialize")]
    country: Option<String>,
    latitude: Option<f64>,
    longitude: Option<f64>,
    timezone: Option<String>,
    asn: Option<String>,
    org: Option<String>,
}

#[derive(Deserialize)]
struct Rejection {
    reason: String,
}

#[derive(Deserialize)]
struct OwnAddress {
    ip: IpAddr,
}

/// Gives the approximate location, time zone and network owner of a public IP address.
#[tool(fetches)]
pub async fn ip_info(
    /// An IPv4 or IPv6 address. For a host name, use dns_lookup first.
    ip: String,
) -> Result<Value> {
    let address: IpAddr = ip.trim().trim_matches(['[', ']']).parse().map_err(|_| {
        Failure::bad_input(format!(
            "`{ip:.60}` is no IP address. dns_lookup finds a name's addresses."
        ))
    })?;
    if !is_public(address) {
        return Err(Failure::bad_input(format!(
            "{address} is private or reserved, and has no location."
        )));
    }
    let response = IPAPI.get(&[&address.to_string(), "json", ""]).send().await?;
    if let (200, Some(Rejection { reason })) = (response.status(), response.error_body()) {
        return Err(match reason.as_str() {
            "Reserved IP Address" | "Invalid IP Address" => {
                Failure::bad_input(format!("ipapi.co has no location for {address}: {reason}."))
            }
            _ => response.blocked(&reason),
        });
    }
    let mut answer = json!(response.json::<Location>()?);
    answer["source"] = "ipapi.co".into();
    Ok(answer)
}

/// Gives the IP address from which this machine, or its proxy, reaches the internet.
#[tool(fetches)]
pub async fn public_ip() -> Result<String> {
    let own: OwnAddress = IPIFY.get(&[]).query("format", "json").send().await?.json()?;
    Ok(own.ip.to_string())
}
