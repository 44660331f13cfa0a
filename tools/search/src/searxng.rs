use library::http::Service;
use library::{Failure, Result, Value};
use serde::Deserialize;

use crate::hit::{Category, Hit};

const REMEDY: &str = "The instance in `options.searxng` must list `json` under `search.formats` in \
                      its settings.yml, and its limiter must let this client through.";

#[derive(Deserialize)]
struct Found {
    results: Vec<Entry>,
    #[serde(default)]
    unresponsive_engines: Vec<Value>,
}

#[derive(Deserialize)]
struct Entry {
    title: String,
    url: String,
    content: Option<String>,
    #[serde(rename = "publishedDate")]
    published: Option<String>,
    img_src: Option<String>,
}

pub async fn search(instance: &str, category: Category, query: &str) -> Result<Vec<Hit>> {
    let category = match category {
        Category::Web => "general",
        Category::News => "news",
        Category::Images => "images",
    };
    let request = Service::new("SearXNG", instance)
        .remedy(REMEDY)
        .get(&["search"])
        .query("q", query)
        .query("format", "json")
        .query("categories", category);
    let response = request.send().await?;
    if response.status() == 404 {
        return Err(Failure::upstream("There is no SearXNG at the address in `options.searxng`."));
    }
    let Found { results, unresponsive_engines } = response.json()?;
    if results.is_empty() && !unresponsive_engines.is_empty() {
        return Err(Failure::upstream(format!(
            "SearXNG found nothing, but some of its engines failed: {}. Try again later.",
            Value::from(unresponsive_engines)
        )));
    }
    let hits = results.into_iter().map(|entry| Hit {
        title: entry.title,
        url: entry.url,
        snippet: entry.content.filter(|text| !text.is_empty()),
        published: entry.published,
        image: entry.img_src.filter(|url| !url.is_empty()),
        ..Hit::default()
    });
    Ok(hits.collect())
}
