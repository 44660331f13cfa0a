//! The browser pack inside its real sandbox, with the grants that this project ships.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use crate::support::{
    Scratch, Server, Value, assert_has, descendants, eventually, is_running, json,
};

const IDLE_TIME: Duration = Duration::from_secs(30);

const PAGE: &str = r#"<title>Counter</title>
<input type="file" aria-label="Attachment">
<button onclick="this.textContent = `Pressed ${++presses}`">Press</button>
<script>let presses = 0</script>"#;

/// Answers every request with the page and a session cookie, and returns its address.
fn serve_page() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let answer = |mut stream: TcpStream| {
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        let head = "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nSet-Cookie: user=ada";
        let _ = write!(stream, "{head}\r\n\r\n{PAGE}");
    };
    thread::spawn(move || {
        // Chromium opens spare connections, and sends nothing on them.
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(stream));
        }
    });
    url
}

#[track_caller]
fn browser(server: &Server, arguments: Value) -> String {
    server.call("browser", arguments).ok()
}

fn ref_of<'a>(page: &'a str, label: &str) -> &'a str {
    let line = page.lines().find(|line| line.contains(label)).expect(page);
    line.split_once("[ref=").unwrap().1.split_once(']').unwrap().0
}

#[test]
fn a_page_and_its_cookie_last_until_the_server_dies() {
    let toolbox = Scratch::as_shipped(&["browser"]);
    let only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
    toolbox.configure(json!({"packs": {"browser": {"options": {"args": [only_loopback]}}}}));
    let server = toolbox.serve_http();

    browser(&server, json!({"action": "go", "url": serve_page()}));
    let page = browser(&server, json!({"action": "wait", "text": "Press"}));
    let press = json!({"action": "click", "ref": ref_of(&page, "Press")});
    assert_has(browser(&server, press.clone()), "Pressed 1");
    let upload =
        json!({"action": "upload", "ref": ref_of(&page, "Attachment"), "paths": ["rustfmt.toml"]});
    browser(&server, upload);
    let read =
        json!({"action": "eval", "script": "document.querySelector('input').files[0].text()"});
    assert_eq!(browser(&server, read), toolbox.read("rustfmt.toml"));
    let last_use = Instant::now();

    // The swap happens during the idle time, and calls to another name leave this browser idle.
    let workers = descendants(server.pid()).into_iter();
    let workers: Vec<_> = workers.filter(|(_, line)| line.contains("/releases/browser/")).collect();
    assert_eq!(workers.len(), 1, "{workers:?}");
    toolbox.replace("tools/browser/src/tool.rs", "\"was not open\"", "\"was never open\"");
    eventually("the new release answers", || {
        thread::sleep(Duration::from_millis(500));
        browser(&server, json!({"action": "close", "name": "other"})).contains("was never open")
    });
    eventually("the old worker has ended", || !is_running(workers[0].0));
    thread::sleep(IDLE_TIME.saturating_sub(last_use.elapsed()));

    let reconnected = server.connect();
    assert_has(browser(&reconnected, press), "Pressed 2");
    assert_eq!(
        browser(&reconnected, json!({"action": "eval", "script": "document.cookie"})),
        "user=ada"
    );

    let ended = server.kill();
    assert!(ended.iter().any(|line| line.contains("--type=renderer")), "{ended:?}");
}
