use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::Deserialize;

use super::pacing::Schedule;
use super::{KeyPlace, Service, arguments, is_public};
use crate::testing::{Harness, Mock};
use crate::{Kind, Pack, Result, json, tool};

const KEY: &str = "key-for-tests";
const SHOP: Service = Service::new("Shop", "http://shop.invalid/v1").remedy("Ask the shop.");

#[derive(Deserialize)]
struct Item {
    price: u32,
}

/// Asks the service.
#[tool(fetches)]
async fn price(#[default("tea")] item: String, #[default] key_in_url: bool) -> Result<String> {
    let place = if key_in_url { KeyPlace::Parameter("key") } else { KeyPlace::Bearer };
    let request = SHOP.required_key("SHOP_KEY", place).get(&["items", &item]);
    let found: Item = request.query("q", &item).send().await?.json()?;
    Ok(found.price.to_string())
}

/// Downloads a caller's URL.
#[tool(fetches)]
async fn download(url: String) -> Result<String> {
    Ok(super::visit(&url).await?.text()?.into_owned())
}

fn pack() -> Pack {
    crate::pack![price, download].with_env("SHOP_KEY", KEY)
}

fn harness(mock: &Mock) -> Harness {
    mock.harness(pack())
}

fn priced() -> Mock {
    Mock::replying(json!({"body": {"price": 3}}))
}

fn redirecting_to(location: &str) -> Mock {
    Mock::replying(json!({"status": 302, "headers": {"location": location}}))
}

/// The shop takes so many connections in turn, and drops each at the request after its last answer.
fn shop_with(connections: usize, answers_on_each: usize) -> Harness {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().take(connections) {
            let mut connection = connection.unwrap();
            let lines = BufReader::new(connection.try_clone().unwrap()).lines();
            let mut requests = lines.map_while(std::io::Result::ok).filter(String::is_empty);
            for _ in requests.by_ref().take(answers_on_each) {
                write!(connection, "HTTP/1.1 200 OK\r\ncontent-length: 11\r\n\r\n{{\"price\":3}}")
                    .unwrap();
            }
            requests.next();
        }
    });
    Harness::new(pack().with_options(json!({"endpoints": {"shop.invalid": url}})))
}

#[test]
fn calls_share_a_connection_and_outlast_its_loss() {
    for harness in [shop_with(1, 3), shop_with(3, 1)] {
        for _ in 0..3 {
            assert_eq!(harness.call("price", json!({})).answer(), "3");
        }
    }
}

#[test]
fn a_request_is_escaped_identified_and_keyed() {
    let mock = priced();
    let options = json!({"endpoints": {"shop.invalid": mock.url("/mirror/")}, "contact": "me"});
    let harness = Harness::new(pack().with_options(options));
    assert_eq!(harness.call("price", json!({"item": "../a b?c&d#%2e"})).answer(), "3");
    harness.call("price", json!({"item": ".."})).error(Kind::BadInput);
    harness.call("price", json!({"item": ".\n."})).error(Kind::BadInput);

    let [request] = &mock.received()[..] else { panic!("one request") };
    assert_eq!(
        request.target,
        "/mirror/v1/items/..%2Fa%20b%3Fc&d%23%252e?q=..%2Fa+b%3Fc%26d%23%252e"
    );
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        request.headers["user-agent"],
        format!("toolmend/{} (me)", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn a_defect_carries_a_masked_exchange_that_replays_without_the_key() {
    let mock = Mock::answering(|request| json!({"body": {"cost": 3, "echo": request.target}}));
    let arguments = json!({"key_in_url": true});
    let live = harness(&mock).call("price", arguments.clone());
    assert!(mock.received()[0].target.ends_with(KEY));
    assert!(!format!("{live:?}").contains(KEY));
    assert_eq!(live.exchanges[0]["url"], "http://shop.invalid/v1/items/tea?q=tea");

    let keyless = Harness::new(pack().with_env("SHOP_KEY", "").with_options(mock.options()));
    let replayed = keyless.replay("price", arguments, &live.exchanges).error(Kind::Defect);
    assert!(replayed.contains("missing field `price`") && replayed.contains("\"cost\":3"));
    assert_eq!(replayed, live.text);
    let other = keyless.replay("price", json!({"item": "jam"}), &live.exchanges);
    assert!(other.error(Kind::Upstream).contains("not recorded"));
    assert!(keyless.call("price", json!({})).error(Kind::Upstream).contains("SHOP_KEY is not set"));
    assert_eq!(mock.received().len(), 1);
}

#[test]
fn binary_bodies_replay_and_huge_ones_are_left_out() {
    let binary = harness(&Mock::replying(json!({"body_base64": "/wA="}))).call("price", json!({}));
    assert_eq!(binary.exchanges[0]["body_base64"], "/wA=");

    let harness = harness(&Mock::replying(json!({"body": "a".repeat(2 << 20)})));
    let exchanges = harness.call("price", json!({})).exchanges;
    assert!(
        harness.replay("price", json!({}), &exchanges).error(Kind::Upstream).contains("too large")
    );
}

#[test]
fn each_status_is_somebodys_problem() {
    let soon = SystemTime::now() + Duration::from_secs(3600);
    let reset = soon.duration_since(UNIX_EPOCH).unwrap().as_secs().to_string();
    let spent = json!({"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset});
    for (status, headers, kind, words) in [
        (401, json!({}), Kind::Upstream, "Ask the shop."),
        (403, spent, Kind::Upstream, " minutes. Ask the shop."),
        (429, json!({}), Kind::Upstream, "Retry in a minute."),
        (429, json!({"retry-after": u64::MAX.to_string()}), Kind::Upstream, "1440 minutes"),
        (503, json!({"retry-after": httpdate::fmt_http_date(soon)}), Kind::Upstream, " minutes."),
        (302, json!({"location": "ftp://shop.invalid/"}), Kind::Upstream, "cannot be fetched"),
        (302, json!({"location": "/again"}), Kind::Upstream, "more than 10 times"),
        (410, json!({}), Kind::Defect, "HTTP 410"),
    ] {
        let mock = Mock::replying(json!({"status": status, "headers": headers}));
        let message = harness(&mock).call("price", json!({})).error(kind);
        assert!(message.contains(words), "{status}: {message}");
    }
}

#[test]
fn a_short_wait_is_retried_and_a_long_one_is_kept() {
    let asked = AtomicBool::new(false);
    let mock = Mock::answering(move |_| match asked.swap(true, Ordering::Relaxed) {
        false => json!({"status": 429, "headers": {"retry-after": "0"}}),
        true => json!({"body": {"price": 3}}),
    });
    assert_eq!(harness(&mock).call("price", json!({})).answer(), "3");

    let mock = Mock::replying(json!({"status": 429, "headers": {"retry-after": "600"}}));
    for _ in 0..2 {
        assert!(harness(&mock).call("price", json!({})).error(Kind::Upstream).contains("Retry in"));
    }
    assert_eq!(mock.received().len(), 1);
}

#[test]
fn turns_are_spaced_and_the_queue_is_bounded() {
    let (mut schedule, now, seconds) = (Schedule::new(), Instant::now(), Duration::from_secs);
    let waits = [(); 3].map(|()| schedule.book("a", seconds(4), now));
    assert_eq!(waits, [Ok(seconds(0)), Ok(seconds(4)), Err(seconds(8))]);
    assert_eq!(schedule.book("b", seconds(4), now), Ok(seconds(0)));
    assert_eq!(schedule.book("a", seconds(4), now + seconds(9)), Ok(seconds(0)));
}

#[test]
fn a_private_address_is_refused_however_it_is_spelt() {
    let (allowed, private) = (priced(), priced());
    let harness = harness(&allowed);
    let port = private.address().port();
    for host in ["127.0.0.1", "LOCALHOST.", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a@127.1"]
    {
        let reply = harness.call("download", json!({"url": format!("http://{host}:{port}/")}));
        assert!(reply.error(Kind::BadInput).contains("allow_hosts"), "{host}");
    }
    assert!(private.received().is_empty());
    assert!(harness.call("download", json!({"url": allowed.url("/")})).answer().contains("price"));
}

#[test]
fn a_redirect_is_checked_again_and_never_gets_the_key() {
    let elsewhere = priced();
    let mock = redirecting_to(&elsewhere.url("/"));
    harness(&mock).call("download", json!({"url": mock.url("/")})).error(Kind::BadInput);
    harness(&mock).call("price", json!({})).error(Kind::BadInput);
    assert!(elsewhere.received().is_empty());

    let mut options = mock.options();
    options["allow_hosts"] = json!([elsewhere.address()]);
    assert_eq!(Harness::new(pack().with_options(options)).call("price", json!({})).answer(), "3");
    assert!(!elsewhere.received()[0].headers.contains_key("authorization"));
}

#[test]
fn only_the_open_internet_is_public() {
    let private = "0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.0.1 172.31.0.1 192.0.0.8 \
                   192.168.0.1 198.18.0.1 203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 ::a00:1 \
                   ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1 2001:db8::1 fd00::1 fe80::1 ff02::1";
    let public = "11.0.0.1 100.128.0.1 172.32.0.1 ::ffff:11.0.0.1 64:ff9b::b00:1 2a00::1";
    for (addresses, expected) in [(private, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn a_url_may_omit_its_scheme_but_not_have_another() {
    for (text, expected) in [
        (" example.com/a?b=http://c ", Some("https://example.com/a?b=http://c")),
        ("example:8080", Some("https://example:8080/")),
        ("HTTP://Example.com", Some("http://example.com/")),
        ("file:///notes.txt", None),
        ("mailto:a@example.com", None),
        ("", None),
    ] {
        assert_eq!(arguments::url(text).ok().as_ref().map(|url| url.as_str()), expected);
    }
}

#[test]
fn the_proxy_is_used_except_for_loopback() {
    let (proxy, local) = (priced(), priced());
    let proxied =
        || pack().with_env("HTTP_PROXY", &proxy.url("")).with_env("NO_PROXY", "other.invalid");
    Harness::new(proxied().with_options(json!({}))).call("price", json!({})).answer();
    Harness::new(proxied().with_options(local.options())).call("price", json!({})).answer();
    let targets: Vec<_> = proxy.received().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["http://shop.invalid/v1/items/tea?q=tea"]);
}

#[test]
fn endless_downloads_are_stopped_while_other_calls_are_answered() {
    let flood = Mock::endless(1 << 20, Duration::ZERO);
    let trickle = Mock::endless(1, Duration::from_millis(50));
    let mut options = priced().options();
    options["allow_hosts"] = json!([flood.address(), trickle.address()]);
    let harness = Harness::new(pack().with_options(options));
    let stopped =
        |mock: &Mock| harness.call("download", json!({"url": mock.url("/")})).error(Kind::Upstream);
    assert!(stopped(&flood).contains("8 MB"));
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| stopped(&trickle));
        assert_eq!(harness.call("price", json!({})).answer(), "3");
        assert!(slow.join().unwrap().contains("still sending after 4 seconds"));
    });
}
