//! Only the browser that opened the printed address sees the page, or decides on it.

use toolmend_runtime::files;

use crate::support::*;

#[test]
fn nothing_is_shown_or_decided_without_the_key_or_from_elsewhere() {
    let scratch = built(&["probe"]);
    let id = scratch.report(&["--type", "feature", "A private wish"]);
    let ui = Ui::start(&scratch);
    let (token, nothing) = (format!("Bearer {}", ui.token), json!({}));
    let (host, origin) = (format!("rebound.example:{}", ui.port), "http://127.0.0.1:1");
    let foreign =
        [("Host", &*host), ("Host", "127.0.0.1:1"), ("Origin", origin), ("Origin", "null")];
    let trade = |more: &[(&str, &str)]| {
        ui.request("/key", &[&[("Authorization", &*token)], more].concat(), Some(&nothing))
    };
    foreign.iter().for_each(|header| assert_eq!(trade(&[*header]).0, 403, "{header:?}"));
    let (_, reply) = trade(&[]);
    assert!(!reply.to_lowercase().contains("cookie"));
    assert_eq!(trade(&[]).0, 401);

    let bare_key = reply.lines().last().unwrap();
    let key = format!("Bearer {bare_key}");
    let own = ("Authorization", &*key);
    let (_, screen) = ui.request("/screen/items/FB-001", &[own], None);
    let version = screen.split("data-version=\"").nth(1).unwrap().split('"').next().unwrap();
    let approval = json!({"id": id, "version": version, "choice": "approve"});
    let strangers = [vec![], vec![("Authorization", &*token)], vec![("Cookie", bare_key)]];
    for headers in strangers.into_iter().chain(foreign.map(|header| vec![own, header])) {
        for path in [
            "/",
            "/items/FB-001",
            "/screen/",
            "/screen/queue",
            "/screen/items/FB-001",
            "/screen/packs/probe",
        ] {
            let (status, reply) = ui.request(path, &headers, None);
            assert!(
                !reply.contains("private wish") && !reply.contains("probe"),
                "{path} {headers:?}"
            );
            assert!(
                matches!(status, 401 | 403) || !path.starts_with("/screen"),
                "{path} {headers:?}"
            );
        }
        assert!(matches!(ui.request("/decide", &headers, Some(&approval)).0, 401 | 403));
    }
    assert_eq!(scratch.status_of(&id), "open");
    assert_eq!(ui.request("/decide", &[own], Some(&approval)).0, 202);
    eventually("it is approved", || scratch.status_of(&id) == "approved");

    for (path, file) in files::read_all(&scratch.root).files {
        let text = String::from_utf8_lossy(&file.bytes);
        assert!(!text.contains(&ui.token) && !text.contains(bare_key), "{path}");
    }
}

#[test]
fn neither_another_browser_nor_another_local_server_gets_what_could_decide() {
    let (scratch, id) = with_held_fix();
    let (ui, other) = (Ui::start(&scratch), Listener::answering(Some(200)));
    let mut browser = Browser::at(&scratch, &ui.address);
    browser.follows("triple doubles").sees("Approve");
    let key = browser.run("return page.evaluate(() => localStorage.getItem('key'))");
    assert!(!browser.run("return page.url()").to_string().contains(&ui.token));

    let (address, elsewhere) = (json!(ui.address), json!(other.url));
    browser.run(&format!(
        "const second = await (await browser.newContext()).newPage(); await second.goto({address});
         await second.getByText('This page is locked').waitFor();
         await page.evaluate(to => location.assign(to), {elsewhere}); await page.waitForURL({elsewhere})"
    ));
    let reach = "return page.evaluate(async (page) => [localStorage.length, document.cookie,
        await fetch(new URL('/screen/', page), {credentials: 'include'}).then(() => 'read', () => 'refused')],";
    assert_eq!(browser.run(&format!("{reach} {address})")), json!([0, "", "refused"]));
    let received = format!("{:?}", other.requests()).to_lowercase();
    assert_has(&received, "get / ");
    for secret in [key.as_str().unwrap(), &ui.token, "cookie", "fb-001"] {
        assert!(!received.contains(secret), "{received}");
    }
    assert_eq!(scratch.status_of(&id), "needs_review");
}
