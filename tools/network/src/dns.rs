use std::net::IpAddr;

use hickory_proto::op::{Query, ResponseCode};
use hickory_proto::rr::{Name, Record, RecordType};
use library::http::arguments::{self, phrase};
use library::{Failure, Result, Value, json, tool};

use crate::resolver;

const RECORD_TYPES: [RecordType; 11] = {
    use RecordType::*;
    [A, AAAA, CAA, CNAME, HTTPS, MX, NS, PTR, SOA, SRV, TXT]
};

/// Looks up a domain's DNS records, with their TTLs. Given an IP address, it looks up the name.
#[tool(fetches)]
pub async fn dns_lookup(
    domain: String,
    /// A, AAAA, CAA, CNAME, HTTPS, MX, NS, PTR, SOA, SRV or TXT.
    #[default("A")]
    record_type: String,
) -> Result<Value> {
    let query = query(&phrase("domain", &domain, 2000)?, parse_type(&record_type)?)?;
    let name = query.name.to_ascii();
    let reply = resolver::ask(&query).await?;
    if reply.metadata.response_code == ResponseCode::NXDomain && reply.answers.is_empty() {
        return Err(Failure::bad_input(format!("The name {name} does not exist (NXDOMAIN).")));
    }
    let records: Vec<_> = reply.answers.iter().map(describe).collect();
    Ok(json!({"domain": name, "type": query.query_type.to_string(), "records": records}))
}

fn parse_type(text: &str) -> Result<RecordType> {
    let names = RECORD_TYPES.map(|known| known.to_string());
    match names.iter().position(|name| name.eq_ignore_ascii_case(text.trim())) {
        Some(index) => Ok(RECORD_TYPES[index]),
        None => Err(Failure::bad_input(format!(
            "Unknown record type `{text:.20}`. Use {}.",
            names.join(", ")
        ))),
    }
}

fn query(domain: &str, record_type: RecordType) -> Result<Query> {
    let url = domain.contains("://").then(|| arguments::url(domain)).transpose()?;
    let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or(domain);
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(Query::query(address.into(), RecordType::PTR));
    }
    let mut name = Name::from_str_relaxed(host)
        .map_err(|error| Failure::bad_input(format!("`{host:.80}` is no domain name: {error}")))?;
    name.set_fqdn(true);
    Ok(Query::query(name, record_type))
}

fn describe(record: &Record) -> Value {
    json!({
        "name": record.name.to_ascii(),
        "type": record.record_type().to_string(),
        "ttl": record.ttl,
        "value": record.data.to_string(),
    })
}
