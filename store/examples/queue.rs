//! Measures a team's queue for `scripts/bench`, on a PostgreSQL of its own, and prints JSON.

#[path = "../src/tests/postgres.rs"]
mod postgres;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::task::JoinSet;
use toolmend_core::attempt::{AttemptResult, Ending, Starter};
use toolmend_core::case::Case;
use toolmend_core::evidence::{Evidence, Owner, Report};
use toolmend_core::{ItemKind, Origin};
use toolmend_store::{Member, Store, is_unsent};

use self::postgres::Postgres;

const MACHINES: usize = 50;
const TURN: Duration = Duration::from_secs(10);

/// One in a hundred is still queued.
const FILL: &str = "
    INSERT INTO items (uuid, kind, origin, title, description, context, status, same_call, created_at, updated_at)
        SELECT gen_random_uuid(), 'bug', 'agent', 'Item ' || n, repeat('words ', 30), '',
            CASE WHEN n % 100 = 0 THEN 'open' ELSE 'rejected' END, md5(n::TEXT), unixepoch(), unixepoch()
        FROM generate_series(1, $COUNT) AS n;
    INSERT INTO item_keys SELECT md5(id || kind) || md5(uuid), id FROM items";

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    let figures =
        [10_000, 1_000_000].map(|items| (items.to_string(), runtime.block_on(measure(items))));
    println!("{}", Value::from_iter(figures));
}

async fn measure(items: usize) -> Value {
    let (postgres, folder) =
        (Postgres::with(&["max_connections=300"]), tempfile::tempdir().unwrap());
    let machine = |number: usize| {
        let (url, name) = (postgres.url(), number.to_string());
        let (url, serves) = (Box::new(move || Ok(url.clone())), Box::new(|_: &_| true));
        let member = Member { url, machine: name.clone(), person: name.clone(), serves };
        Store::new(&folder.path().join(name), Some(member))
    };
    let stores = Vec::from_iter((0..MACHINES).map(machine));
    for store in &stores {
        store.say_present(true).await.unwrap();
        store.listen();
    }
    // With no triggers: in one transaction, counting the lanes would take time by the square.
    postgres.query(&format!(
        "SET session_replication_role = replica; {}",
        FILL.replace("$COUNT", &items.to_string())
    ));
    postgres.query("VACUUM ANALYZE");
    postgres.query("CHECKPOINT");

    let reports = for_a_turn(&stores, report).await;
    let alone = for_a_turn(&stores[..1], claim).await;
    let together = for_a_turn(&stores, claim).await;
    let milliseconds =
        |times: &[Duration], part: usize| times[times.len() * part / 100].as_secs_f64() * 1000.0;
    json!({
        "reports_per_second": reports.len() as f64 / TURN.as_secs_f64(),
        "report_p50": milliseconds(&reports, 50),
        "claim_alone_p50": milliseconds(&alone[..], 50),
        "claim_p50": milliseconds(&together, 50),
        "claim_p99": milliseconds(&together, 99),
    })
}

/// Each machine does the work again and again, until it has none. Returns the times, sorted.
async fn for_a_turn<F>(stores: &[Store], work: fn(Store, usize) -> F) -> Vec<Duration>
where
    F: Future<Output = Option<Duration>> + Send + 'static,
{
    let (end, most) = (Instant::now() + TURN, if stores.len() == 1 { 200 } else { usize::MAX });
    let repeat = |store: Store| async move {
        let mut times = Vec::new();
        while Instant::now() < end && times.len() < most {
            let Some(time) = work(store.clone(), times.len()).await else { break };
            times.push(time);
        }
        times
    };
    let mut times =
        JoinSet::from_iter(stores.iter().cloned().map(repeat)).join_all().await.concat();
    times.sort();
    times
}

async fn report(store: Store, number: usize) -> Option<Duration> {
    let tool = format!("tool-{}-{number}", store.person()?);
    let call = Case { tool: tool.clone(), expected: Some("4".into()), ..Case::default() };
    let evidence = Evidence::new(Owner::Pack("pack".into()), call);
    let report = Report::new(ItemKind::Bug, Origin::Agent, tool).with_evidence(evidence, None);
    let began = Instant::now();
    let filed = store.file(&report).await.unwrap();
    assert!(!filed.duplicate && !is_unsent(filed.item.id));
    Some(began.elapsed())
}

/// Times the claim alone. An attempt then closes the item.
async fn claim(store: Store, _: usize) -> Option<Duration> {
    let began = Instant::now();
    let item = store.next_ready().await.unwrap()?;
    let (time, lease) = (began.elapsed(), store.hold(item.id).await.unwrap());
    let ticket = store.begin_attempt(&item, Starter::Patch, "benchmark").await.unwrap();
    store.end_attempt(&ticket, &AttemptResult::new(Ending::NotABug, "")).await.unwrap();
    lease.release().await;
    Some(time)
}
