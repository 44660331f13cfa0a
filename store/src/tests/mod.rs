pub mod postgres;
mod team;

use std::collections::BTreeMap;

use serde_json::json;
use toolmend_core::attempt::{AttemptResult, Ban, Ending, Starter, Ticket};
use toolmend_core::case::Case;
use toolmend_core::evidence::{Evidence, Owner, Report};
use toolmend_core::fix::Fix;
use toolmend_core::item::Event;
use toolmend_core::money::{Allowance, Micros, Shortfall};
use toolmend_core::receipt::Swap;
use toolmend_core::{ItemKind, Origin, Status};

use self::postgres::Postgres;
use crate::sql::sql;
use crate::*;

/// Makes two tests of each function that takes a store.
macro_rules! on_both_engines {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn on_sqlite() {
                let (_folder, store) = $crate::tests::store();
                super::$test(store).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                let postgres = $crate::tests::postgres::Postgres::new();
                let (_folder, store) = $crate::tests::machine(&postgres, "a");
                super::$test(store).await;
            }
        }
    )+};
}
pub(crate) use on_both_engines;

on_both_engines!(
    duplicates_go_by_call_and_only_without_evidence_by_title,
    an_item_is_read_back_as_its_events_left_it,
    events_that_are_applied_together_are_denied_together,
    reservations_never_pass_either_limit,
    chats_that_ask_at_once_share_the_days_cap,
    a_suspect_that_cannot_be_replayed_gives_way_and_is_dropped_in_the_end,
    pruning_drops_the_bulk_of_long_closed_items_and_keeps_what_they_spent
);

pub fn machine(postgres: &Postgres, name: &str) -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = member_in(&folder, postgres.url(), name);
    (folder, store)
}

fn member_in(folder: &tempfile::TempDir, url: String, name: &str) -> Store {
    let (machine, person) = (name.into(), name.to_uppercase());
    let (url, serves) = (Box::new(move || Ok(url.clone())), Box::new(|_: &_| true));
    Store::new(&folder.path().join("feedback.db"), Some(Member { url, machine, person, serves }))
}

pub fn store() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(&folder.path().join("feedback.db"));
    (folder, store)
}

fn call(tool: &str) -> Case {
    Case { tool: tool.into(), expected: Some("4".into()), ..Case::default() }
}

fn bug(title: &str, tool: Option<&str>) -> Report {
    let report = Report::new(ItemKind::Bug, Origin::Agent, title.into());
    match tool {
        Some(tool) => {
            report.with_evidence(Evidence::new(Owner::Pack("p".into()), call(tool)), None)
        }
        None => report,
    }
}

async fn begin(store: &Store, title: &str) -> Ticket {
    let item = store.file(&bug(title, Some(title))).await.unwrap().item;
    let _lease = store.hold(item.id).await.unwrap();
    store.begin_attempt(&item, Starter::Patch, "test").await.unwrap()
}

fn landed() -> AttemptResult {
    let swap = Swap {
        pack: "p".into(),
        key: Some("new".into()),
        predecessor: Some("old".into()),
        sha256: None,
    };
    AttemptResult::new(
        Ending::Landed(Fix { commit: None, swaps: vec![swap], unconfirmed: None }),
        "fixed",
    )
}

fn entry(id: &str) -> JournalEntry {
    let (pack, release, tool) = ("p".into(), "r".into(), "t".into());
    JournalEntry {
        id: id.into(),
        pack,
        release,
        tool,
        pure: true,
        call: call(id),
        failure: None,
        cause: None,
        workspace: None,
    }
}

async fn duplicates_go_by_call_and_only_without_evidence_by_title(store: Store) {
    for (title, tool, id) in [
        ("Wrong  Sum", Some("a"), 1),
        ("other words", Some("a"), 1),
        ("Wrong Sum", Some("b"), 2),
        (" wrong sum", None, 1),
        ("prose", None, 3),
        ("Prose", Some("c"), 3),
    ] {
        assert_eq!(store.file(&bug(title, tool)).await.unwrap().item.id, ItemId(id), "{title}");
    }
    assert_eq!(store.item(ItemId(3)).await.unwrap().evidence.unwrap().call, call("c"));
    assert_eq!(store.notes(ItemId(1)).await.unwrap().len(), 2);
}

async fn an_item_is_read_back_as_its_events_left_it(store: Store) {
    let ticket = begin(&store, "a").await;
    store.end_attempt(&ticket, &landed()).await.unwrap();
    let item =
        store.apply(ticket.item, Event::ReportedAgain(bug("again", Some("b")))).await.unwrap();
    assert!(item.fix.is_some() && item.evidence.as_ref().unwrap().more == [call("b")]);
    assert_eq!(store.next_ready().await.unwrap(), Some(item));
}

async fn events_that_are_applied_together_are_denied_together(store: Store) {
    let ticket = begin(&store, "a").await;
    let before = store.apply(ticket.item, Event::LandingBegan { ticket }).await.unwrap();
    let detail = Event::Amended { description: Some("more".into()), evidence: None, notes: None };
    assert!(store.apply_all(ticket.item, vec![detail, Event::Withdrawn], &[]).await.is_err());
    assert_eq!(store.item(ticket.item).await.unwrap(), before);
}

async fn reservations_never_pass_either_limit(store: Store) {
    let ticket = begin(&store, "a").await;
    let reserve = async |own, daily| {
        let allowance = Allowance { own: Micros(own), daily: Micros(daily) };
        store.reserve(Spender::Attempt(ticket), allowance, Micros(10)..=Micros(60)).await.unwrap()
    };
    let (first, second) = (reserve(100, 1000).await.unwrap(), reserve(100, 1000).await.unwrap());
    assert_eq!((first.amount, second.amount), (Micros(60), Micros(40)));
    assert!(matches!(reserve(100, 1000).await, Err(Shortfall::Own { .. })));
    store.settle(first, Micros(5)).await.unwrap();
    assert!(matches!(reserve(100, 50).await, Err(Shortfall::Daily { .. })));
    assert_eq!(store.attempts(ticket.item).await.unwrap()[0].cost, Micros(45));
}

async fn chats_that_ask_at_once_share_the_days_cap(store: Store) {
    let allowance = Allowance { own: Micros(1000), daily: Micros(100) };
    let chat =
        || store.reserve(Spender::Other { spent: Micros(0) }, allowance, Micros(10)..=Micros(60));
    let _ = tokio::try_join!(chat(), chat(), chat()).unwrap();
    assert_eq!(store.spent_today().await.unwrap(), Micros(100));
}

#[tokio::test]
async fn the_journal_is_bounded() {
    let (_folder, store) = store();
    let entry = |n: i32| JournalEntry {
        failure: (n % 2 == 0).then(|| "failed".into()),
        ..entry(&n.to_string())
    };
    store.journal(&(0..2400).map(entry).collect::<Vec<_>>(), &BTreeMap::new()).await.unwrap();
    assert_eq!(store.replayable_calls().await.unwrap()["p"].len(), 1000 + 100);
    assert!(store.journal_entry("0").await.unwrap().is_none());
}

async fn a_suspect_that_cannot_be_replayed_gives_way_and_is_dropped_in_the_end(store: Store) {
    for title in ["a", "b"] {
        store.end_attempt(&begin(&store, title).await, &landed()).await.unwrap();
    }
    let crash = JournalEntry { pure: false, cause: Some("here".into()), ..entry("crash") };
    store.journal(&[crash], &BTreeMap::new()).await.unwrap();
    let mut order = Vec::new();
    while let Some(suspect) = store.next_suspect().await.unwrap() {
        order.push(suspect.item.0);
        store.defer(&suspect).await.unwrap();
    }
    assert_eq!(order, [2, 1].repeat(5));
}

async fn pruning_drops_the_bulk_of_long_closed_items_and_keeps_what_they_spent(store: Store) {
    let ban = Ban { fingerprint: "f".into(), scope: "s".into() };
    let allowance = Allowance { own: Micros(100), daily: Micros(100) };
    for (title, ending) in [("closed", landed().ending), ("open", Ending::Refused)] {
        let ticket = begin(&store, title).await;
        for _ in 0..3 {
            let reserved =
                store.reserve(Spender::Attempt(ticket), allowance, Micros(7)..=Micros(7));
            store.mark_sent(&reserved.await.unwrap().unwrap()).await.unwrap();
        }
        let (diff, commit, ban) = ("+x".into(), Some("c".into()), Some(ban.clone()));
        store
            .end_attempt(
                &ticket,
                &AttemptResult { diff, commit, ban, ..AttemptResult::new(ending, "") },
            )
            .await
            .unwrap();
    }
    for _ in 0..30 {
        store
            .end_attempt(&begin(&store, "open").await, &AttemptResult::interrupted(""))
            .await
            .unwrap();
    }
    let connection = &mut store.connect().await.unwrap();
    for age in ["UPDATE items SET updated_at = 0", "UPDATE charges SET at = 0"] {
        sql(age).run(connection).await.unwrap();
    }

    let old_commits: Vec<_> = store.prune().await.unwrap().iter().map(|old| old.item).collect();
    let mut found = Vec::new();
    for id in [ItemId(1), ItemId(2)] {
        let (attempts, banned) =
            (store.attempts(id).await.unwrap(), store.banned(id, &ban).await.unwrap());
        found.push(json!([attempts.len(), attempts[0].diff, attempts[0].cost.0, banned.is_some()]));
    }
    assert_eq!(json!(found), json!([[1, "", 21, false], [21, "+x", 21, true]]));
    let charges = sql("SELECT id FROM charges").all(connection).await.unwrap().len();
    assert_eq!((charges, old_commits), (2, vec![ItemId(1)]));
    assert_eq!(store.item(ItemId(1)).await.unwrap().status, Status::Resolved);
}

#[tokio::test]
async fn a_store_from_a_newer_release_is_refused() {
    let (folder, store) = store();
    let future =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        VALUES (9999, 'future', 1, x'00', 0)";
    sqlx::query(future).execute(store.pool().await.unwrap()).await.unwrap();
    let reopened = Store::at(&folder.path().join("feedback.db"));
    assert!(reopened.items(None, 1).await.unwrap_err().to_string().contains("newer toolmend"));
}
