use std::collections::BTreeMap;

use serde_json::json;

use crate::*;

fn store() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(&folder.path().join("feedback.db"));
    (folder, store)
}

fn report(kind: Kind, title: &str, call: Option<&str>) -> Report {
    Report {
        kind,
        origin: Origin::Agent,
        title: title.into(),
        description: "details".into(),
        context: String::new(),
        evidence: call.map(|call| json!({"tool": call})),
        beyond_repair: None,
        states_answer: call.is_some(),
        keys: call.map(str::to_owned).into_iter().collect(),
    }
}

async fn attempt(store: &Store, item: &Item, outcome: Outcome) -> Item {
    let ticket = store.begin_attempt(item, "test").await.unwrap();
    store.end_attempt(&ticket, &Ending::new(outcome, "because")).await.unwrap()
}

#[tokio::test]
async fn duplicates_go_by_call_and_only_without_evidence_by_title() {
    let (_folder, store) = store();
    for (title, call, id) in [
        ("Wrong  Sum", Some("a"), 1),
        ("other words", Some("a"), 1),
        ("Wrong Sum", Some("b"), 2),
        (" wrong sum", None, 1),
        ("prose", None, 3),
        ("Prose", Some("c"), 3),
    ] {
        let filed = store.file(&report(Kind::Bug, title, call)).await.unwrap();
        assert_eq!(filed.item.id, ItemId(id), "{title}");
    }
    assert_eq!(store.item(ItemId(3)).await.unwrap().evidence, Some(json!({"tool": "c"})));
}

#[tokio::test]
async fn a_duplicate_reopens_the_resolved_but_not_the_stalled_or_rejected() {
    let (_folder, store) = store();
    let bug = report(Kind::Bug, "bug", Some("a"));
    attempt(&store, &store.file(&bug).await.unwrap().item, Outcome::Resolved).await;
    let item = store.file(&bug).await.unwrap().item;
    assert_eq!((item.status, item.attempts_used), (Status::Reopened, 1));

    attempt(&store, &item, Outcome::GaveUp).await;
    assert_eq!(store.file(&bug).await.unwrap().item.status, Status::Stalled);
    store.change(item.id, |item| item.reject("no")).await.unwrap();
    assert_eq!(store.file(&bug).await.unwrap().item.status, Status::Rejected);
    assert!(store.change(item.id, |item| item.reopen("please")).await.is_err());
    assert_eq!(store.notes(item.id).await.unwrap().len(), 3);
}

#[tokio::test]
async fn editing_a_feature_clears_its_approval_and_stops_its_landing() {
    let (_folder, store) = store();
    let id = store.file(&report(Kind::Feature, "new", None)).await.unwrap().item.id;
    assert!(store.next_ready().await.unwrap().is_none());
    store.change(id, Item::approve).await.unwrap();
    let ticket =
        store.begin_attempt(&store.next_ready().await.unwrap().unwrap(), "m").await.unwrap();

    store.change(id, |item| item.amend(Some("and more"), None)).await.unwrap();
    assert!(!store.begin_landing(&ticket).await.unwrap());
    let item = store.end_attempt(&ticket, &Ending::new(Outcome::Interrupted, "")).await.unwrap();
    assert_eq!(item.status, Status::Open);
    assert!(store.next_ready().await.unwrap().is_none());
}

#[tokio::test]
async fn a_withdrawal_wins_only_before_the_landing_begins() {
    let (_folder, store) = store();
    let item = store.file(&report(Kind::Bug, "bug", None)).await.unwrap().item;
    let ticket = store.begin_attempt(&item, "m").await.unwrap();
    assert!(store.begin_landing(&ticket).await.unwrap());
    assert!(store.change(item.id, Item::withdraw).await.is_err());
}

#[tokio::test]
async fn reservations_never_pass_either_limit() {
    let (_folder, store) = store();
    let item = store.file(&report(Kind::Bug, "bug", None)).await.unwrap().item;
    let ticket = store.begin_attempt(&item, "m").await.unwrap();
    let reserve = |item, daily| {
        let allowance = Allowance { item: Micros(item), daily: Micros(daily) };
        store.reserve(&ticket, allowance, Micros(10), Micros(60))
    };
    let Ok(Reservation::Granted(first)) = reserve(100, 1000).await else { panic!() };
    let Ok(Reservation::Granted(second)) = reserve(100, 1000).await else { panic!() };
    assert_eq!((first.amount, second.amount), (Micros(60), Micros(40)));
    assert!(matches!(reserve(100, 1000).await, Ok(Reservation::ItemSpent { .. })));
    store.settle(first, Micros(5)).await.unwrap();
    assert!(matches!(reserve(100, 50).await, Ok(Reservation::DailySpent { .. })));
    assert_eq!(store.attempts(item.id).await.unwrap()[0].cost, Micros(45));
}

#[tokio::test]
async fn the_journal_is_bounded() {
    let (_folder, store) = store();
    let entry = |n: i32| JournalEntry {
        id: n.to_string(),
        pack: "p".into(),
        release: "r".into(),
        tool: "t".into(),
        pure: true,
        call: json!({"n": n}),
        failure: (n % 2 == 0).then(|| "failed".into()),
        cause: None,
    };
    store.journal(&(0..2400).map(entry).collect::<Vec<_>>(), &BTreeMap::new()).await.unwrap();
    assert_eq!(store.replayable_calls("p").await.unwrap().len(), 1000 + 100);
    assert!(store.journal_entry("0").await.unwrap().is_none());
}

#[tokio::test]
async fn a_store_from_a_newer_release_is_refused() {
    let (folder, store) = store();
    let future =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        VALUES (9999, 'future', 1, x'00', 0)";
    sqlx::query(future).execute(store.pool().await.unwrap()).await.unwrap();
    let reopened = Store::at(&folder.path().join("feedback.db"));
    assert!(matches!(reopened.items(None, 1).await, Err(Error::Newer(_))));
}

#[test]
fn a_released_migration_is_never_edited() {
    let first = &sqlx::migrate!("../migrations").migrations[0];
    assert_eq!(first.checksum[..8], [0x53, 0x3d, 0x97, 0x8f, 0x4d, 0x5b, 0xbb, 0x74]);
}
