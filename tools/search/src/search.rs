//! The search tools. They ask the user's SearXNG instance if there is one, else DuckDuckGo.

use library::http::arguments::{count, phrase};
use library::{Result, Value, context, json, tool};
use serde::Deserialize;

use crate::hit::Category;
use crate::{duckduckgo, searxng};

#[derive(Deserialize)]
struct Options {
    searxng: Option<String>,
}

/// Searches the web and gives titles, URLs and snippets. fetch_url then reads a page.
#[tool(fetches)]
pub async fn web_search(
    query: String,
    /// Up to 50, from one page of results.
    #[default(10)]
    limit: usize,
) -> Result<Value> {
    search(Category::Web, &query, limit).await
}

/// Searches recent news and gives headlines, URLs, snippets and dates.
#[tool(fetches)]
pub async fn news_search(
    query: String,
    /// Up to 50, from one page of results.
    #[default(10)]
    limit: usize,
) -> Result<Value> {
    search(Category::News, &query, limit).await
}

/// Searches for pictures and gives each one's URL and the page that shows it.
#[tool(fetches)]
pub async fn image_search(
    query: String,
    /// Up to 50, from one page of results.
    #[default(10)]
    limit: usize,
) -> Result<Value> {
    search(Category::Images, &query, limit).await
}

async fn search(category: Category, query: &str, limit: usize) -> Result<Value> {
    count("limit", limit, 50)?;
    let query = phrase("query", query, 499)?;
    let (mut hits, source) = match context::options::<Options>()?.searxng {
        Some(instance) => (searxng::search(&instance, category, &query).await?, "SearXNG"),
        None => (duckduckgo::search(category, &query).await?, "DuckDuckGo"),
    };
    hits.truncate(limit);
    Ok(json!({"results": hits, "source": source}))
}
