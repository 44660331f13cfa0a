//! Several machines on one PostgreSQL.

use std::time::Duration;

use tokio::task::JoinSet;
use toolmend_core::Receiver;

use super::*;

fn machines(postgres: &Postgres, count: usize) -> (Vec<tempfile::TempDir>, Vec<Store>) {
    (0..count).map(|number| machine(postgres, &format!("m{number}"))).unzip()
}

async fn each_at_once<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    stores: &[Store],
    work: impl Fn(Store) -> F,
) -> Vec<T> {
    JoinSet::from_iter(stores.iter().cloned().map(work)).join_all().await
}

/// As if its holder had been silent for longer than a lease, on a server that is long up.
fn run_out(postgres: &Postgres) {
    postgres.query("UPDATE items SET lease_until = 0");
}

#[tokio::test]
async fn machines_that_start_at_once_migrate_once_and_file_one_item_that_one_of_them_claims() {
    let postgres = Postgres::new();
    let (_folders, stores) = machines(&postgres, 8);
    let file = |store: Store| async move { store.file(&bug("a", Some("a"))).await.unwrap() };
    let filed = each_at_once(&stores, file).await;
    assert!(filed.iter().all(|it| it.item.id == ItemId(1)));
    assert_eq!(filed.iter().filter(|it| !it.duplicate).count(), 1);

    let claims = each_at_once(&stores, |store| async move { store.next_ready().await.unwrap() });
    let claimed = Vec::from_iter(claims.await.into_iter().flatten());
    assert_eq!(Vec::from_iter(claimed.iter().map(|item| item.reports)), [8]);
}

#[tokio::test]
async fn a_machine_that_has_lost_its_lease_can_neither_spend_nor_land() {
    let postgres = Postgres::new();
    let ((_a, first), (_b, second)) = (machine(&postgres, "a"), machine(&postgres, "b"));
    let ticket = begin(&first, "a").await;
    let allowance = Allowance { own: Micros(100), daily: Micros(100) };
    let reserve = || first.reserve(Spender::Attempt(ticket), allowance, Micros(7)..=Micros(7));
    let unsent = reserve().await.unwrap().unwrap();
    first.say_present(true).await.unwrap();
    let held = second.hold(ticket.item).await.err().unwrap();
    assert_eq!(held.to_string(), "FB-001 is being worked on by A. Wait for that");

    run_out(&postgres);
    let later = begin(&second, "b").await;
    let _lease = second.hold(ticket.item).await.unwrap();
    let item = second.item(ticket.item).await.unwrap();
    let own = second.begin_attempt(&item, Starter::Patch, "test").await.unwrap();
    assert!(!first.is_wanted(&ticket).await.unwrap() && !first.mark_sent(&unsent).await.unwrap());
    assert!(reserve().await.is_err() && first.begin_landing(&ticket).await.is_err());
    assert_eq!(first.end_attempt(&ticket, &landed()).await.unwrap().status, Status::InProgress);
    assert!(second.is_wanted(&own).await.unwrap() && second.is_wanted(&later).await.unwrap());
    assert_eq!(second.spent_today().await.unwrap(), Micros(0));
}

#[tokio::test]
async fn eight_fixers_share_the_days_cap() {
    let postgres = Postgres::new();
    let (_folders, stores) = machines(&postgres, 8);
    let spend = |store: Store| async move {
        let spender = Spender::Attempt(begin(&store, store.person().unwrap()).await);
        let allowance = Allowance { own: Micros(10_000), daily: Micros(1000) };
        let mut granted = 0;
        while let Ok(charge) =
            store.reserve(spender, allowance, Micros(3)..=Micros(7)).await.unwrap()
        {
            granted += charge.amount.0;
        }
        granted
    };
    assert_eq!(each_at_once(&stores, spend).await.iter().sum::<i64>(), 1000);
}

#[tokio::test]
async fn an_item_stays_with_the_machine_that_has_its_submission_until_that_cannot_go_on() {
    let postgres = Postgres::new();
    let ((_a, first), (_b, second)) = (machine(&postgres, "a"), machine(&postgres, "b"));
    let ticket = begin(&first, "a").await;
    first.say_present(true).await.unwrap();
    first.prefer(ticket.item, crate::team::Preferred::ThisMachine).await.unwrap();
    first.end_attempt(&ticket, &AttemptResult::interrupted("")).await.unwrap();
    run_out(&postgres);
    assert_eq!(second.next_ready().await.unwrap(), None);

    first.delay(ticket.item, now() + 60, "it is dirty".into()).await.unwrap();
    assert_eq!(first.next_ready().await.unwrap(), None);
    let item = second.next_ready().await.unwrap().unwrap();
    assert_eq!(item.reason, "on the machine of A, it is dirty");
}

#[tokio::test]
async fn a_report_that_is_sent_twice_counts_once_and_its_first_id_goes_on_naming_it() {
    let mut postgres = Postgres::new();
    let (_folder, store) = machine(&postgres, "a");
    store.file(&bug("earlier", Some("a"))).await.unwrap();
    postgres.stop();
    let given = store.file(&bug("nul\0", Some("b"))).await.unwrap().item.id;
    assert!(is_unsent(given) && store.item(given).await.is_ok());
    let file = store.pool().await.unwrap();
    sqlx::raw_sql("CREATE TABLE copy AS SELECT * FROM outbox").execute(file).await.unwrap();

    postgres.start();
    while store.send_outbox().await.is_err() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    sqlx::raw_sql("INSERT INTO outbox SELECT * FROM copy").execute(file).await.unwrap();
    let item = store.item(store.resolve(given).await.unwrap()).await.unwrap();
    assert_eq!((item.reports, store.unsent_count().await.unwrap()), (1, 0));
    assert_eq!(
        store.items(None, 9).await.unwrap()[..],
        [item, store.item(ItemId(1)).await.unwrap()]
    );
}

#[tokio::test]
async fn a_teammates_change_wakes_a_listener() {
    let postgres = Postgres::new();
    let ((_a, first), (_b, second)) = (machine(&postgres, "a"), machine(&postgres, "b"));
    second.listen();
    let keep_filing = async {
        for number in 0.. {
            first.file(&bug(&number.to_string(), None)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let woken = tokio::time::timeout(Duration::from_secs(120), second.changed(Duration::MAX));
    tokio::select! {
        woken = woken => woken.unwrap(),
        () = keep_filing => unreachable!(),
    }
}

#[tokio::test]
async fn a_teams_webhook_hears_an_event_once_and_each_machines_command_too() {
    let postgres = Postgres::new();
    let (_folders, stores) = machines(&postgres, 3);
    stores[0].file(&Report::new(ItemKind::Feature, Origin::Agent, "new".into())).await.unwrap();
    for (receiver, count) in [(Receiver::Url, 1), (Receiver::Command, 3)] {
        let deliver = |store: Store| async move {
            let to = Recipient { receiver, address: "hash".into() };
            let Some(due) = store.due_notice(&to).await.unwrap() else { return 0 };
            let has_begun = store.begin_delivery(&to, &due).await.unwrap();
            if has_begun {
                store.end_delivery(&to, due, Delivery::Made).await.unwrap();
                assert!(store.failed_delivery(&to).await.unwrap().is_none());
            }
            usize::from(has_begun)
        };
        assert_eq!(each_at_once(&stores, deliver).await.iter().sum::<usize>(), count);
    }
}

#[tokio::test]
async fn a_newer_schema_is_refused_by_name() {
    let postgres = Postgres::new();
    machine(&postgres, "a").1.teammates().await.unwrap();
    postgres.query("INSERT INTO _sqlx_migrations VALUES (99, 'ranks', now(), true, '', 0)");
    let refusal = machine(&postgres, "b").1.items(None, 1).await.unwrap_err().to_string();
    assert!(refusal.contains("newer toolmend, to schema 99 (ranks)"), "{refusal}");
}

#[tokio::test]
async fn a_lease_that_ran_out_while_the_store_was_away_is_not_taken_at_once() {
    let mut postgres = Postgres::new();
    let ((_a, first), (_b, second)) = (machine(&postgres, "a"), machine(&postgres, "b"));
    let ticket = begin(&first, "a").await;
    postgres.query("CREATE OR REPLACE FUNCTION has_run_out(lease_until BIGINT) RETURNS BOOLEAN AS 'SELECT TRUE' LANGUAGE sql");
    postgres.stop();
    assert!(matches!(second.hold(ticket.item).await, Err(Error::Away(_))));
    postgres.start();
    assert!(matches!(second.patient().hold(ticket.item).await, Err(Error::Held { .. })));
    assert!(machine(&postgres, "c").1.hold(ticket.item).await.is_ok());
}
