//! Counts each tool's calls in memory, and adds them to the store a moment later.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use toolmend_core::reply::ReplyKind;
use toolmend_core::tally::Tally;
use toolmend_runtime::Toolbox;
use toolmend_store::{Counted, Store, now};

use crate::catalog::Entry;

/// The most that a kill loses.
const BATCH_TIME: Duration = Duration::from_secs(1);

pub struct Counts {
    toolbox: Toolbox,
    store: Store,
    /// By source and tool, so that they outlast a catalog.
    tools: Mutex<BTreeMap<(String, String), Counter>>,
    has_news: Arc<Notify>,
    writing: tokio::sync::Mutex<()>,
}

/// One tool's calls since the last write.
#[derive(Clone)]
pub struct Counter {
    tally: Arc<Mutex<Tally>>,
    has_news: Arc<Notify>,
}

/// A call that is being timed.
pub struct Stopwatch<'a>(&'a Counter, Instant);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Counts {
    pub fn start(toolbox: &Toolbox, store: &Store) -> Arc<Self> {
        let (toolbox, store) = (toolbox.clone(), store.clone());
        let (tools, has_news, writing) = Default::default();
        let counts = Arc::new(Self { toolbox, store, tools, has_news, writing });
        let writer = counts.clone();
        tokio::spawn(async move {
            loop {
                writer.has_news.notified().await;
                tokio::time::sleep(BATCH_TIME).await;
                writer.write().await;
            }
        });
        counts
    }

    /// `None` with `stats` off. A change of the settings brings new entries.
    pub fn begin<'a>(&self, entry: &'a Entry) -> Option<Stopwatch<'a>> {
        let find = || {
            let new = || Counter { tally: Arc::default(), has_news: self.has_news.clone() };
            let key = (entry.source.key(), entry.served.name.to_string());
            let is_on = self.toolbox.last_config().settings.stats;
            is_on.then(|| lock(&self.tools).entry(key).or_insert_with(new).clone())
        };
        Some(Stopwatch(entry.counter.get_or_init(find).as_ref()?, Instant::now()))
    }

    /// What cannot be stored now is kept for the next time.
    pub async fn write(&self) {
        let _one_at_a_time = self.writing.lock().await;
        let (at, mut taken, mut counters) = (now(), Vec::new(), Vec::new());
        for ((source, tool), counter) in lock(&self.tools).iter() {
            let tally = std::mem::take(&mut *lock(&counter.tally));
            if tally.calls > 0 {
                taken.push(Counted { at, source: source.clone(), tool: tool.clone(), tally });
                counters.push(counter.clone());
            }
        }
        if let Err(error) = self.store.add_counts(&taken).await {
            tracing::debug!("cannot store the counts of calls: {error}");
            counters.iter().zip(&taken).for_each(|(to, it)| lock(&to.tally).add(&it.tally));
            self.has_news.notify_one();
        }
    }
}

impl Stopwatch<'_> {
    pub fn end(self, kind: ReplyKind) {
        let Self(counter, began) = self;
        let mut tally = lock(&counter.tally);
        tally.count(kind, began.elapsed());
        if tally.calls == 1 {
            counter.has_news.notify_one();
        }
    }
}
