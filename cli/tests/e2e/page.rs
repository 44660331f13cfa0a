//! The page, in Chromium.

use crate::support::*;

fn triple(server: &Server) -> String {
    server.call("triple", json!({"n": 5})).ok()
}

#[test]
fn a_person_follows_a_repair_reads_its_fix_approves_it_and_rolls_it_back() {
    let scratch = built(&["probe"]);
    let go_on = scratch.beside("signals").join("go on");
    let model = waiting_mender(go_on.clone());
    scratch.configure(json!({"model": model.settings("openai"), "deploy": "review"}));
    let (server, ui) = (scratch.serve(), Ui::start(&scratch));
    let mut browser = Browser::at(&scratch, &ui.address);
    browser.sees("Nothing waits for you").sees("No tool was called");

    assert_eq!(triple(&server), "10");
    let id = server.report(triple_report(5));
    assert_has(browser.texts(".tools tbody"), "triple");
    browser.sees("writing a fix").follows("triple of 5").sees("Writing a fix");
    std::fs::write(go_on, "").unwrap();
    browser.sees("Held for you, because");
    assert_has(browser.texts("#decision li"), "deploy is \"review\"");
    assert_eq!([browser.texts(".wrong pre"), browser.texts(".right pre")], ["10", "15"]);
    assert_has(browser.texts("#fix .removed"), "-    n * 2");
    assert_has(browser.texts("#fix .added"), "+    n * 3");
    assert_has(browser.texts("#receipt"), "failed before and passes now");
    assert_has(browser.texts(".transcript"), "Multiply by three.");
    assert_eq!(triple(&server), "10");

    browser.presses("Approve").sees("fixed in commit");
    assert_eq!(server.settle(&id)["status"], "resolved");
    assert_eq!(triple(&server), "15");

    browser.follows("probe").sees("starting release").follows("Fix FB-001");
    browser.presses("Roll back").presses("Roll back FB-001").sees("Work has stopped");
    assert_eq!(triple(&server), "10");
    assert_eq!(scratch.outcomes(&id), json!(["held", "resolved", "rolled_back"]));
    browser.follows("probe").sees("No fix has changed it");
}

#[test]
fn the_queue_stays_current_and_its_items_are_rejected_and_retried() {
    let scratch = built(&["probe"]);
    let ui = Ui::start(&scratch);
    let mut browser = Browser::at(&scratch, &ui.address);
    browser.follows("Queue").sees("Nothing is reported yet");
    let (bug, wish) =
        (report_triple(&scratch), scratch.report(&["--type", "feature", "Add halve"]));
    browser.sees("triple doubles").sees("Add halve");

    browser.run("await page.keyboard.type('/HALV'); await page.getByText('triple doubles').waitFor({state: 'detached'})");
    browser.follows("With the fixer").sees("No item here has all").follows("Waiting for you");
    browser
        .follows("Add halve")
        .presses("Reject")
        .types("Reason", "Use share.")
        .presses("Reject FB-002");
    browser.sees("Closed");
    assert_eq!(scratch.show(&wish)["reason"], "Use share.");

    browser.presses("Retry").types("Dollars", "0.5").presses("Retry FB-002").sees("of $3.50 spent");
    browser.presses("Approve").sees("In the queue");
    assert_eq!([scratch.status_of(&bug), scratch.status_of(&wish)], ["open", "approved"]);

    browser.follows("Queue").types("Search", "halve").follows("Queue").sees("triple doubles");
    browser.run("await page.waitForFunction(() => !document.getElementById('search').value)");
    browser.run("await page.getByText('Skip to').press('Enter')");
    browser.follows("Add halve").sees("In the queue").run("await page.goBack()");
    browser.sees("triple doubles");

    browser.run("await page.reload(); await page.setViewportSize({width: 340, height: 600})");
    for (link, text) in [
        ("Queue", "Add halve"),
        ("triple doubles", "Right answer"),
        ("probe", "Grants"),
        ("Overview", "Spending"),
    ] {
        browser.follows(link).sees(text);
        assert_eq!(
            browser.run("return page.evaluate('document.documentElement.scrollWidth')"),
            340,
            "{link}"
        );
    }
}

#[test]
fn a_stale_page_says_so_and_decides_nothing() {
    let (scratch, id) = with_held_fix();
    let ui = Ui::start(&scratch);
    let mut browser = Browser::at(&scratch, &ui.address);
    browser.follows("triple doubles").sees("+    n * 3");

    let other = scratch.diff(|scratch| scratch.replace(PROBE, "n * 2", "n * 2 + n"));
    scratch.fix(&id, &other).fails(1, "Outcome: held");
    browser.sees("This item has changed since you opened it");
    assert!(!browser.texts("#fix").contains("n * 2 + n"));
    browser.presses("Approve").sees("so nothing was done");
    browser.presses("Reject").presses("Reject FB-001").sees("so nothing was done");
    assert_eq!(
        (scratch.status_of(&id), scratch.outcomes(&id)),
        (json!("needs_review"), json!(["held", "held"]))
    );

    browser
        .presses("Show it as it is now")
        .sees("+    n * 2 + n")
        .presses("Approve")
        .sees("fixed in commit");
    assert_has(scratch.read(PROBE), "n * 2 + n");
}

#[test]
fn a_decision_that_fails_says_why() {
    let (scratch, id) = with_landed_fix();
    scratch.plant(PROBE, "n * 3", "n * 3 + 0");
    let ui = Ui::start(&scratch);
    let mut browser = Browser::at(&scratch, &ui.address);
    browser
        .follows("Queue")
        .follows("triple doubles")
        .presses("Roll back")
        .presses("Roll back FB-001");
    browser.sees("later commits changed the same lines");
    assert_eq!(scratch.status_of(&id), "resolved");
}

#[test]
fn what_others_wrote_stays_text_and_secrets_are_masked() {
    let scratch = built(&["probe"]);
    let line = format!("n * 3\npure more\n    \"{HOSTILE}\"");
    let model = Model::calling(vec![edit(PROBE, "n * 2", &line), submit(HOSTILE)]);
    let noisy = json!({"command": "sh", "args": ["-c", "printf '%s\\n' \"$0\" >&2", HOSTILE]});
    scratch.configure(json!({"model": model.settings("openai"), "mcpServers": {"<b>/x": noisy}}));
    let id = scratch.report(&[
        HOSTILE,
        "--description",
        HOSTILE,
        "--tool",
        "triple",
        "--arguments",
        r#"{"n": 5}"#,
        "--expected",
        "15",
    ]);
    scratch.run(&["fix", &id]).fails(1, "Outcome: held");
    scratch.run(&["status"]).ok();
    // All of it is stored by now, so only masking on the way out can hide it.
    scratch.write(".env", &format!("SOME_TOKEN={SECRET}"));

    let ui = Ui::start(&scratch);
    let mut browser = Browser::at(&scratch, &ui.address);
    for (link, parts) in [
        ("Queue", &[".title"][..]),
        ("FB-001", &["article h1", "#report", "#fix .added", ".transcript"]),
        ("Overview", &["#waiting"]),
        ("<b>/x", &[".log"]),
    ] {
        browser.follows(link);
        parts.iter().for_each(|part| assert_has(browser.texts(part), HARMLESS));
        let everything = browser.texts("body");
        assert!(!everything.contains(SECRET) && !everything.contains('\x1b'), "{everything}");
        assert_eq!(browser.run("return page.locator('#planted').count()"), 0);
    }
    for command in [&["logs", &id][..], &["logs", "<b>/x"], &["logs"]] {
        let printed = scratch.run(command).ok();
        assert_has(&printed, HARMLESS);
        assert!(!printed.contains(SECRET) && !printed.contains('\x1b'), "{printed}");
    }
}
