//! What would stop a person's browser: each must end the call with a report.

use std::fs;

use library::testing::Mock;
use library::{Kind, json};

use super::support::{Client, assert_has, eventually, ref_of, url};

#[test]
fn dialogs_are_reported_and_answered() {
    needs_chromium!();
    let client = Client::new();
    let page = client.go("/interruptions");

    assert_has(&client.click(&page, "Delete"), "A confirm dialog is open: \"Really?\"");
    assert_has(&client.refusal("eval", json!({"script": "1"})), "Answer it with `dialog`");
    assert_has(&client.run("dialog", json!({"accept": false})), "confirmed false");
    client.click(&page, "Delete");
    assert_has(&client.run("dialog", json!({"accept": true})), "confirmed true");

    assert_has(&client.click(&page, "Rename"), "A prompt dialog");
    assert_has(&client.run("dialog", json!({"accept": true, "text": "Ada"})), "named Ada");
    let alerted = client.click(&page, "Greet");
    assert_has(&alerted, "showed an alert: \"Hello\"");
    assert_has(&alerted, "greeted");

    client.eval("onbeforeunload = (event) => event.preventDefault(); 0");
    assert_has(&client.run("go", json!({"url": url("/whoami")})), "whether to leave");
    client.run("dialog", json!({"accept": true}));
    client.await_text("Cookie:");
}

#[test]
fn a_new_tab_is_reported_and_can_be_used() {
    needs_chromium!();
    let client = Client::new();
    let page = client.go("/interruptions");
    let opened = client.await_news(client.click(&page, "link \"Help\""), "A new tab opened");
    assert_has(&opened, "Page (tab 1, 2 open): Interruptions");

    client.run("tabs", json!({"tab": 2}));
    let popup = client.await_text("Dismiss");
    assert_has(&client.run("tabs", json!({})), "Tab 2 (current): Popup");
    // A ref leads back to its own tab.
    assert_has(&client.click(&page, "Greet"), "Page (tab 1");
    assert_has(
        &client.await_news(client.click(&popup, "Dismiss"), "Tab 2 closed"),
        "Interruptions",
    );
    assert_has(&client.refusal("click", json!({"ref": ref_of(&popup, "Dismiss")})), "is stale");

    assert_has(&client.run("tabs", json!({"url": url("/article")})), "Page (tab 3, 2 open)");
    assert_has(&client.run("tabs", json!({"tab": 3, "close": true})), "Page: Interruptions");
    assert_has(&client.refusal("tabs", json!({"tab": 3})), "no tab 3");
}

#[test]
fn files_go_down_and_up() {
    needs_chromium!();
    let client = Client::with(json!({"downloads": "fetched"}), &[]);
    let work = client.folder().join("work");
    let page = client.go("/interruptions");

    let clicked = client.await_news(client.click(&page, "link \"Report\""), "Downloaded");
    assert_has(&clicked, "fetched/report.csv (8 bytes)");
    let visited = client.run("go", json!({"url": url("/report.csv")}));
    assert_has(&client.await_news(visited, "Downloaded"), "fetched/2-report.csv");
    assert_eq!(fs::read_to_string(work.join("fetched/report.csv")).unwrap(), "a,b\n1,2\n");

    for name in ["my notes.txt", "b.txt", "../secret.txt"] {
        fs::write(work.join(name), format!("inside {name}")).unwrap();
    }
    let input = ref_of(&page, "\"Attachment\"");
    client.run("upload", json!({"ref": input, "paths": ["my notes.txt"]}));
    client.await_text("read inside my notes.txt");
    client.run("upload", json!({"ref": ref_of(&page, "Browse"), "paths": ["b.txt"]}));
    client.await_text("read inside b.txt");
    client.await_news(client.click(&page, "Browse"), "A file chooser is open");
    client.run("upload", json!({"paths": ["fetched/report.csv"]}));
    client.await_text("read a,b");

    let refusal = |paths| client.refusal("upload", json!({"ref": input, "paths": paths}));
    assert_has(&refusal(json!(["../secret.txt"])), "outside the workspace");
    assert_has(&refusal(json!(["absent.txt"])), "Cannot find absent.txt");
    assert_has(&refusal(json!(["b.txt", "b.txt"])), "only one file");
    let file = |name| json!({"url": format!("file://{}/{name}", work.display())});
    assert_has(&client.refusal("go", file("../secret.txt")), "outside the workspace");
    assert_has(&client.run("go", file("b.txt")), "inside b.txt");
}

#[test]
fn a_page_that_opens_a_tab_between_calls_is_not_held_up() {
    needs_chromium!();
    let client = Client::new();
    client.go("/interruptions");
    let landing = Mock::replying(json!({"body": "landed"}));
    client.eval(&format!("setTimeout(() => open({}), 500)", json!(landing.url("/"))));
    eventually("the new tab's request", || !landing.received().is_empty());
}

#[test]
fn a_crashed_or_stuck_tab_recovers() {
    needs_chromium!();
    let client = Client::with(json!({"args": ["--js-flags=--max-old-space-size=64"]}), &[]);
    client.go("/article");
    let exhaust_memory = json!({"script": "for (const all = []; ; ) all.push(Array(1e6).fill(0))"});
    assert_has(&client.call("eval", exhaust_memory).error(Kind::Upstream), "crashed");
    assert_has(&client.call("snapshot", json!({})).error(Kind::Upstream), "crashed");
    assert_has(&client.go("/todo"), "Shuffle");

    client.eval("setTimeout(() => { for (;;); })");
    client.go("/article");
    client.await_text("All about otters");
}
