//! The queue.

use std::sync::Arc;

use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::json;
use toolmend_core::{ItemId, Lane};
use toolmend_store::Search;

use super::{Page, Screen};

const PAGE_ITEMS: usize = 50;

const LANES: [(Lane, &str); 4] = [
    (Lane::Waiting, "Waiting for you"),
    (Lane::Working, "With the fixer"),
    (Lane::Resolved, "Resolved"),
    (Lane::Rejected, "Rejected"),
];

#[derive(Deserialize)]
pub struct Asked {
    lane: Option<Lane>,
    #[serde(default)]
    q: String,
    before: Option<ItemId>,
}

pub async fn queue(State(page): State<Arc<Page>>, Query(asked): Query<Asked>) -> Screen {
    let (store, Asked { lane, q, before }) = (&page.app.store, asked);
    let mut items = store.search(&Search { lane, words: &q, before }, PAGE_ITEMS + 1).await?;
    let has_more = items.len() > PAGE_ITEMS;
    items.truncate(PAGE_ITEMS);
    let (mut lanes, mut total) = (Vec::new(), 0);
    for (lane, name) in LANES {
        let count = store.count(lane).await?;
        total += count;
        lanes.push(json!({"lane": lane, "name": name, "count": count}));
    }
    let data = json!({
        "items": page.rows(&items),
        "lanes": lanes,
        "total": total,
        "lane": lane,
        "words": q,
        "is_first_page": before.is_none(),
        "older_than": items.last().filter(|_| has_more).map(|item| item.id),
    });
    page.show("queue.html", data).await
}
