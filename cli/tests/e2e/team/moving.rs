//! `store move`, on stores that the first release wrote.

use super::*;
use crate::first_format::{ROWS, load_store};

const COUNTS: &str = "SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM attempts),
    (SELECT count(*) FROM bans), (SELECT count(*) FROM charges), (SELECT sum(micros) FROM charges)";

/// The same ids and titles under other UUIDs.
fn toolbox(first_digits: &str) -> Scratch {
    let scratch = built(&["probe"]);
    let is_uuid = |text: &str| text.len() == 36 && text.matches('-').count() == 4;
    let other = |text: &str| {
        if is_uuid(text) { format!("{first_digits}{}", &text[2..]) } else { text.to_owned() }
    };
    load_store(&scratch, &Vec::from_iter(ROWS.split('\'').map(other)).join("'"));
    scratch
}

fn own_counts(scratch: &Scratch) -> Vec<i64> {
    let query =
        "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone())";
    let counts = Ran::of(
        scratch.command("python3").args(["-c", query, ".toolmend/feedback.db", COUNTS]),
        "",
    )
    .ok();
    counts.split(' ').map(|count| count.parse().unwrap()).collect()
}

#[test]
fn two_stores_whose_ids_collide_arrive_whole_even_if_a_move_is_cut_short() {
    let (postgres, [first, second]) = (Postgres::new(), ["aa", "bb"].map(toolbox));
    let (url, counts) = (postgres.url(), own_counts(&first));
    first.run(&["store", "move", &url.replace('@', "x@")]).fails(1, "Check the user and password");
    assert!(!first.root.join("settings.local.json").exists());
    assert_has(first.run(&["store", "move", &url]).ok(), ": 9. Those that were there already: 0");

    let fail = "CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN new; END';
        CREATE TRIGGER cut BEFORE INSERT ON attempts FOR EACH ROW WHEN (new.item = 12) EXECUTE FUNCTION cut()";
    postgres.query(fail);
    second.run(&["store", "move", &url]).fails(1, "Run it again");
    assert_has(status(&second), "items that only this machine has: 7");
    postgres.query("DROP TRIGGER cut ON attempts");
    let said = second.run(&["store", "move"]).ok();
    ["there already: 2", "FB-001 is now FB-010"].iter().for_each(|part| assert_has(&said, part));
    assert_has(first.run(&["store", "move", &url]).ok(), "there already: 9");

    first.run(&["store", "move", &format!("{url}2")]).fails(1, "this machine is in the team at");

    let twice = Vec::from_iter(counts.iter().map(|count| (2 * count).to_string()));
    assert!(counts.iter().all(|count| *count > 0));
    assert_eq!(postgres.query(COUNTS), twice.join("|"));
    let owner = |scratch: &Scratch, id| scratch.show(id)["uuid"].as_str().unwrap()[..2].to_owned();
    let owners = [
        owner(&first, "1"),
        owner(&second, "1"),
        owner(&first, "10"),
        owner(&second, "FB-800000001"),
    ];
    assert_eq!(owners, ["aa", "bb", "bb", "aa"]);
    assert_has(second.run(&["show", "9"]).ok(), "$0.26 of $1.00");
    assert_eq!(second.report(&["new"]), "FB-020");
}
