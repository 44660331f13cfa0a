use std::fs;

use library::testing::run_cases;
use library::{Kind, json};

use super::support::{Client, assert_has, eventually, ref_of, url};
use crate::actions::navigation::parse_url;

#[test]
fn cases() {
    let scratch = tempfile::tempdir().unwrap();
    run_cases(crate::pack().with_env("TMPDIR", scratch.path().to_str().unwrap()));
}

#[test]
fn addresses_are_read_as_in_an_address_bar() {
    let read = |address| parse_url(address).unwrap().to_string();
    assert_eq!(read("example.com/a b"), "https://example.com/a%20b");
    assert_eq!(read("example.com:8443"), "https://example.com:8443/");
    assert_eq!(read(" localhost:3000 "), "http://localhost:3000/");
    assert_eq!(read("127.0.0.1:3000/x"), "http://127.0.0.1:3000/x");
}

#[test]
fn two_names_in_parallel_share_no_cookies() {
    needs_chromium!();
    let client = &Client::new();
    std::thread::scope(|scope| {
        for name in ["ada", "bob"] {
            scope.spawn(move || {
                client.run("go", json!({"name": name, "url": url(&format!("/login?{name}"))}))
            });
        }
    });
    let whoami = |name| {
        client.run("go", json!({"name": name, "url": url("/whoami")}));
        client.run("wait", json!({"name": name, "text": "Cookie:"}))
    };
    assert!(whoami("ada").ends_with("Cookie: user=ada"));
    client.run("tabs", json!({"name": "bob", "close": true}));
    assert!(whoami("bob").ends_with("Cookie: user=bob"));

    assert_has(&client.run("close", json!({"name": "ada"})), "is closed");
    assert!(whoami("ada").ends_with("Cookie: none"));
}

#[test]
fn another_instance_takes_over_and_an_idle_browser_ends() {
    needs_chromium!();
    let mut client = Client::new();
    client.go("/login?ada");
    let page = client.go("/todo");

    client.replace_pack(json!({}));
    assert_has(&client.run("click", json!({"ref": ref_of(&page, "Finish b")})), "finished b");
    assert_has(&client.go("/whoami"), "user=ada");

    let profile = client.session_folder().join("profile");
    assert!(profile.exists());
    client.replace_pack(json!({"idle_seconds": 1}));
    client.eval("0");
    eventually("the profile's removal", || !profile.exists());
    assert_has(&client.refusal("snapshot", json!({})), "idled too long");
}

#[test]
fn a_new_browser_starts_from_a_copy_of_the_configured_profile() {
    needs_chromium!();
    let client = Client::with(json!({"profile": "template"}), &[]);
    let settings = client.folder().join("work/template/Default/Preferences");
    let preferences =
        json!({"intl": {"selected_languages": "eo", "accept_languages": "eo"}}).to_string();
    fs::create_dir_all(settings.parent().unwrap()).unwrap();
    fs::write(&settings, &preferences).unwrap();

    client.go("/article");
    assert_eq!(client.eval("navigator.language"), "eo");
    client.run("close", json!({}));
    assert_eq!(fs::read_to_string(settings).unwrap(), preferences);
}

#[test]
fn a_missing_or_broken_chromium_is_an_upstream_failure_with_the_remedy() {
    let failure = |options| {
        let client = Client::with(options, &[]);
        client.call("go", json!({"url": "about:blank"})).error(Kind::Upstream)
    };
    assert_has(&failure(json!({"chromium": "no-such-browser"})), "`options.chromium`");
    // `cat` rejects Chromium's flags, and says so.
    assert_has(&failure(json!({"chromium": "cat"})), "It said: ");

    if cfg!(target_os = "linux") {
        let client = Client::with(json!({}), &[("PATH", "/nonexistent")]);
        let missing = client.call("go", json!({"url": "about:blank"})).error(Kind::Upstream);
        assert_has(&missing, "apt install chromium");
    }
}
