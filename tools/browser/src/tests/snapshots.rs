use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use library::{Kind, Value, json};

use super::support::{Client, assert_has, ref_of, url};

#[test]
fn a_snapshot_shows_what_a_reader_would_see() {
    needs_chromium!();
    let client = Client::new();
    let page = client.go("/article");
    let (heading, tree) = page.split_once("\n\n").unwrap();
    assert_eq!(heading, format!("Page: Otters <{}>", url("/article")));
    assert_eq!(tree, include_str!("../../pages/article.snapshot").trim_end());

    let list = client.run("snapshot", json!({"ref": ref_of(&page, "- list ")}));
    assert!(list.contains("Sea otter") && !list.contains("heading"), "{list}");
}

#[test]
fn a_ref_means_its_element_or_is_stale() {
    needs_chromium!();
    let client = Client::new();
    let before = client.go("/todo");
    let (first, second) = (ref_of(&before, "Finish a"), ref_of(&before, "Finish b"));

    // Reverses the list, and puts a twin in the place of `a`.
    let after = client.click(&before, "Shuffle");
    assert_eq!(ref_of(&after, "Finish b"), second);
    assert!(!before.contains(&format!("[ref={}]", ref_of(&after, "Finish a"))));
    assert_has(&client.run("click", json!({"ref": second})), "finished b");
    assert_has(&client.refusal("click", json!({"ref": first})), "is stale");

    let reloaded = client.run("refresh", json!({}));
    assert_has(&client.refusal("click", json!({"ref": second})), "is stale");
    let third = ref_of(&reloaded, "Finish b");
    client.run("close", json!({}));
    assert!(![&first, &second, &third].contains(&&ref_of(&client.go("/todo"), "Finish b")));
    assert_has(&client.refusal("click", json!({"ref": third})), "is stale");
}

#[test]
fn a_table_of_5000_rows_is_bounded_and_every_row_can_be_reached() {
    needs_chromium!();
    let client = Client::new();
    let top = client.go("/table");
    assert!(top.len() < 10_000, "{} bytes", top.len());
    assert_has(&top, "Customer 1.");
    assert_has(&top, "of 25003 lines");

    let edited = client.click(&top, "button \"Edit\"");
    assert!(edited.contains("Editing 1 ") && edited.len() < 1000, "{edited}");
    assert_has(&client.run("snapshot", json!({})), "Customer 30.");

    for row in [300, 2718, 5000] {
        let found = client.run("find", json!({"text": format!("customer {row}.")}));
        assert_has(&found, "1 match.");
        let clicked = client.click(&found, "button \"Edit\"");
        assert!(clicked.len() < 10_000, "{} bytes", clicked.len());
        assert_has(&clicked, &format!("Editing {row} "));
        assert_has(&clicked, &format!("Customer {row}."));
    }

    let many = client.run("find", json!({"text": "Customer"}));
    assert!(many.len() < 10_000, "{} bytes", many.len());
    let next: usize =
        many.split_once("offset=").unwrap().1.split_once('.').unwrap().0.parse().unwrap();
    assert_has(&many, &format!("Customer {next}."));
    let more = client.run("find", json!({"text": "Customer", "offset": next}));
    assert!(!more.contains(&format!("Customer {next}.")));
    assert_has(&more, &format!("Customer {}.", next + 1));

    assert_has(&client.run("snapshot", json!({"offset": 15_000})), "Customer 3001.");
    assert_has(&client.run("scroll", json!({"direction": "top"})), "Customer 1.");
}

#[test]
fn screenshots_are_images_of_the_viewport_an_element_or_the_page() {
    needs_chromium!();
    let client = Client::new();
    let page = client.go("/article");
    let size = |arguments: Value| {
        let png = STANDARD.decode(&client.call("screenshot", arguments).images[0]).unwrap();
        assert_eq!(&png[1..4], b"PNG");
        [16, 20].map(|at| u32::from_be_bytes(png[at..at + 4].try_into().unwrap()))
    };
    assert_eq!(size(json!({})), [1280, 800]);
    assert_eq!(size(json!({"ref": ref_of(&page, "canvas")})), [120, 80]);
    client.run("resize", json!({"width": 400, "height": 600}));
    assert_eq!(size(json!({})), [400, 600]);
    assert_eq!(size(json!({"full_page": true}))[1], 2000);
}

#[test]
fn scripts_and_logs_give_readable_text() {
    needs_chromium!();
    let client = Client::new();
    assert_has(&client.go("/absent"), "HTTP 404");
    assert_has(&client.run("network", json!({})), &format!("GET {} 404", url("/absent")));
    assert_eq!(client.eval("let n = await Promise.resolve(2); n + 1"), "3");
    assert_eq!(client.eval("fetch('/echo?x').then(reply => reply.text())"), "Received x");
    assert_eq!(client.eval("() => document.querySelector('p')"), "<p>No such page</p>");
    assert_eq!(
        client.eval("const loop = {set: new Set([1n])}; loop.self = loop; loop"),
        r#"{"set":["1"],"self":"[circular]"}"#
    );

    client.eval("console.warn('half', '\\ud83d', {a: 1}, [2])");
    client.eval("setTimeout(() => null.x); await new Promise(setTimeout)");
    let console = client.run("console", json!({}));
    assert_has(&console, "[warning] half \u{fffd} {a: 1} [2]");
    assert_has(&console, "[error] Uncaught TypeError");
    assert_eq!(client.run("console", json!({})), "No new console messages.");

    let missing = client.call("wait", json!({"text": "never", "timeout": 1})).error(Kind::Upstream);
    assert_has(&missing, "has not appeared");
    let unknown = client.call("go", json!({"url": "nowhere.invalid"})).error(Kind::Upstream);
    assert_has(&unknown, "https://nowhere.invalid/: net::ERR_NAME_NOT_RESOLVED");
}
