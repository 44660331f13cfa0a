use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use library::{Kind, json};
use rustix::process::{Pid, Signal, kill_process};

use super::support::{Client, assert_has, url};

/// An X server of the test's own.
struct Screen {
    server: Child,
    display: String,
}

impl Screen {
    /// `None` in a sandbox, such as the gate's.
    fn start() -> Option<Self> {
        if tempfile::tempfile_in("/tmp").is_err() {
            eprintln!("Skipped: Xvfb must write its socket and keymap to /tmp, and cannot here.");
            return None;
        }
        let mut server = Command::new("Xvfb")
            .args([
                "-displayfd",
                "1",
                "-screen",
                "0",
                "1280x900x24",
                "-nolisten",
                "tcp",
                "-noreset",
            ])
            .stdout(Stdio::piped())
            .spawn()
            .expect("Xvfb is installed");
        let mut number = String::new();
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut number).unwrap();
        Some(Self { server, display: format!(":{}", number.trim()) })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Unlike SIGKILL, this lets it remove its socket.
        let _ = kill_process(Pid::from_child(&self.server), Signal::TERM);
        let _ = self.server.wait();
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "takes Xvfb")]
fn a_login_made_in_the_window_outlasts_it() {
    let Some(screen) = Screen::start() else { return };
    let client = Client::with(json!({}), &[("DISPLAY", &screen.display)]);
    let is_headless = || client.eval("navigator.userAgent").contains("Headless");
    client.go("/login?guest");
    assert!(is_headless());

    assert_has(&client.run("surface", json!({"timeout": 0})), "press Done");
    assert_has(&client.await_text("Cookie:"), "user=guest");
    assert!(!is_headless());

    client.go("/login?ada");
    client.eval("localStorage.token = 'lasting'; sessionStorage.token = 'this \"tab\"'");
    // Neither a page's click nor its call ends the login.
    let forged =
        "document.documentElement.lastChild.shadowRoot.firstChild.click(); typeof toolmendDone";
    let page = client.await_text("Done: return");
    assert_has(&client.eval(forged), "undefined");
    assert!(!is_headless());

    client.click(&page, "button \"Done");
    assert_has(&client.run("surface", json!({})), "hidden again");
    assert!(is_headless());
    let page = client.await_text("user=ada");
    assert!(!page.contains("Done"), "{page}");
    assert_eq!(
        client.eval("localStorage.token + ' ' + sessionStorage.token"),
        "lasting this \"tab\""
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "takes Xvfb")]
fn closing_the_window_keeps_the_login_too() {
    let Some(screen) = Screen::start() else { return };
    let client = Client::with(json!({}), &[("DISPLAY", &screen.display)]);
    client.run("surface", json!({"url": url("/login?ada"), "timeout": 1}));

    // A page may close only a tab that a page opened.
    client.eval("open(location.href); 0");
    client.await_news(String::new(), "2 open");
    client.run("tabs", json!({"tab": 1, "close": true}));
    client.eval("setTimeout(close, 200)");
    assert_has(&client.run("surface", json!({})), "hidden again");
    assert_has(&client.go("/whoami"), "user=ada");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "a Mac always has a screen")]
fn without_a_screen_the_error_says_what_to_set() {
    needs_chromium!();
    let client = Client::new();
    let surface = client.call("surface", json!({"url": "about:blank"}));
    assert_has(&surface.error(Kind::Upstream), "DISPLAY");
}
