use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::time::Duration;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::{A, MX, PTR, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use library::testing::{Harness, Mock, check_awkward_arguments, check_services, run_cases};
use library::{Kind, json};

use crate::pack;

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn services() {
    check_services(pack, &["dns_lookup", "http_status", "expand_url"]);
}

#[test]
fn no_argument_panics_a_tool() {
    check_awkward_arguments(pack());
}

#[test]
fn a_quota_notice_under_a_good_status_is_upstream() {
    let mock = Mock::replying(json!({"body": {"error": true, "reason": "RateLimited"}}));
    let reply = mock.harness(pack()).call("ip_info", json!({"ip": "11.0.0.1"}));
    assert!(reply.error(Kind::Upstream).contains("RateLimited"));
}

#[test]
fn urls_are_followed_and_their_status_reported() {
    let mock = Mock::answering(|request| match request.target.as_str() {
        "/short" => json!({"status": 301, "headers": {"location": "/long"}}),
        "/broken" => json!({"status": 302, "headers": {"location": "http://["}}),
        "/limited" => json!({"status": 429}),
        _ => json!({"status": 404}),
    });
    let harness = mock.harness(pack());
    let call = |tool, path| harness.call(tool, json!({"url": mock.url(path)}));
    for tool in ["http_status", "expand_url"] {
        let answer = call(tool, "/short").json();
        assert_eq!((&answer["status"], &answer["url"]), (&json!(404), &json!(mock.url("/long"))));
        assert_eq!(answer["redirects"], json!([{"url": mock.url("/short"), "status": 301}]));
        assert_eq!(call(tool, "/long").json()["redirects"], json!([]));
        call(tool, "/broken").error(Kind::Upstream);
    }
    assert_eq!(call("http_status", "/limited").json()["reason"], "Too Many Requests");
    call("expand_url", "/limited").error(Kind::Upstream);
}

#[test]
fn a_status_needs_no_body() {
    let endless = Mock::endless(1, Duration::from_millis(50));
    let reply = endless.harness(pack()).call("http_status", json!({"url": endless.url("/")}));
    assert_eq!(reply.json()["status"], 200);
}

#[test]
fn dns_lookup_reports_what_the_resolver_said() {
    let harness = Harness::new(pack().with_options(json!({"resolver": start_resolver()})));
    for (domain, record_type, failure, words) in [
        ("host.test", "a", None, r#""type":"A","ttl":60,"value":"192.0.2.1""#),
        ("https://bücher.test/path", "MX", None, r#""domain":"xn--bcher-kva.test.""#),
        ("host.test", "MX", None, "10 mail.test."),
        ("192.0.2.1", "A", None, r#""domain":"1.2.0.192.in-addr.arpa.","type":"PTR""#),
        ("_long.test", "TXT", None, "sent over TCP"),
        ("host.test", "SRV", None, r#""records":[]"#),
        ("missing.test", "A", Some(Kind::BadInput), "NXDOMAIN"),
        ("refused.test", "A", Some(Kind::Upstream), "Refused"),
        ("garbled.test", "A", Some(Kind::Upstream), "no usable reply"),
    ] {
        let reply =
            harness.call("dns_lookup", json!({"domain": domain, "record_type": record_type}));
        assert!(reply.failure == failure && reply.text.contains(words), "{domain}: {reply:?}");
    }
}

/// Serves DNS on one loopback port, over UDP and TCP, and gives its address.
fn start_resolver() -> String {
    let bind_both = |_| {
        let tcp = TcpListener::bind("127.0.0.1:0").ok()?;
        Some((UdpSocket::bind(tcp.local_addr().ok()?).ok()?, tcp))
    };
    let (udp, tcp) = (0..10).find_map(bind_both).unwrap();
    let address = udp.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut request = [0; 512];
        while let Ok((length, client)) = udp.recv_from(&mut request) {
            udp.send_to(&resolve(&request[..length], false), client).unwrap();
        }
    });
    std::thread::spawn(move || {
        for mut stream in tcp.incoming().flatten() {
            let mut length = [0; 2];
            stream.read_exact(&mut length).unwrap();
            let mut request = vec![0; u16::from_be_bytes(length).into()];
            stream.read_exact(&mut request).unwrap();
            let reply = resolve(&request, true);
            stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).unwrap();
        }
    });
    address
}

fn resolve(request: &[u8], over_tcp: bool) -> Vec<u8> {
    let mut reply = Message::from_vec(request).unwrap().into_response();
    let query = reply.queries[0].clone();
    let mail = Name::from_ascii("mail.test.").unwrap();
    let mut data = None;
    match (query.name.to_ascii().as_str(), query.query_type) {
        ("garbled.test.", _) => return vec![0; 3],
        ("missing.test.", _) => reply.metadata.response_code = ResponseCode::NXDomain,
        ("refused.test.", _) => reply.metadata.response_code = ResponseCode::Refused,
        (_, RecordType::TXT) if !over_tcp => reply.metadata.truncation = true,
        (_, RecordType::TXT) => {
            data = Some(RData::TXT(TXT::try_new(std::iter::once(*b"sent over TCP")).unwrap()))
        }
        (_, RecordType::A) => data = Some(RData::A(A::new(192, 0, 2, 1))),
        (_, RecordType::MX) => data = Some(RData::MX(MX::new(10, mail))),
        (_, RecordType::PTR) => data = Some(RData::PTR(PTR(mail))),
        _ => {}
    }
    reply.add_answers(data.map(|data| Record::from_rdata(query.name, 60, data)));
    reply.to_vec().unwrap()
}
