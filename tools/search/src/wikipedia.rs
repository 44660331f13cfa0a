use library::http::arguments::{count, phrase};
use library::http::{Service, Url};
use library::{Failure, Result, Value, json, tool};
use serde::Deserialize;

use crate::html::plain_text;

const SITE: &str = "https://en.wikipedia.org";
const WIKIPEDIA: Service = Service::new("Wikipedia", SITE)
    .remedy(
        "It allows more to clients that give a URL or address in this pack's `options.contact`.",
    )
    .gap_ms(300);
const CREDIT: &str = "Wikipedia (CC BY-SA 4.0)";

#[derive(Deserialize)]
struct Found {
    pages: Vec<Page>,
}

#[derive(Deserialize)]
struct Page {
    key: String,
    title: String,
    excerpt: Option<String>,
    description: Option<String>,
}

#[derive(Deserialize)]
struct Summary {
    #[serde(rename = "type")]
    kind: String,
    titles: Titles,
    description: Option<String>,
    extract: Option<String>,
}

#[derive(Deserialize)]
struct Titles {
    normalized: String,
}

/// Searches English Wikipedia and gives article titles with snippets.
#[tool(fetches)]
pub async fn wikipedia_search(
    query: String,
    /// Up to 50.
    #[default(10)]
    limit: usize,
) -> Result<Value> {
    count("limit", limit, 50)?;
    let request = WIKIPEDIA
        .get(&["w", "rest.php", "v1", "search", "page"])
        .query("q", phrase("query", &query, 300)?)
        .query("limit", limit);
    let found: Found = request.send().await?.json()?;
    let results = found.pages.iter().take(limit).map(|page| {
        json!({
            "title": page.title,
            "url": article_url(&page.key),
            "description": page.description,
            "snippet": page.excerpt.as_deref().map(plain_text),
        })
    });
    Ok(json!({"results": results.collect::<Value>(), "source": CREDIT}))
}

/// Gives the opening paragraph of an English Wikipedia article. wikipedia_search finds exact
/// titles, and fetch_url reads a whole article.
#[tool(fetches)]
pub async fn wikipedia_summary(title: String) -> Result<Value> {
    let title = phrase("title", &title, 255)?;
    let key = title.replace(' ', "_");
    let response = WIKIPEDIA.get(&["api", "rest_v1", "page", "summary", &key]).send().await?;
    if matches!(response.status(), 400 | 404) {
        return Err(Failure::bad_input(format!(
            "Wikipedia has no article titled `{title}`. wikipedia_search finds the exact title."
        )));
    }
    let Summary { kind, titles, description, extract } = response.json()?;
    if kind == "standard" && extract.is_none() {
        return Err(response.unexpected("missing field `extract`"));
    }
    let mut answer = json!({
        "title": titles.normalized,
        "url": article_url(&titles.normalized),
        "description": description,
        "summary": extract,
        "source": CREDIT,
    });
    if kind == "disambiguation" {
        answer["note"] = "This title has several meanings. wikipedia_search lists them.".into();
    }
    Ok(answer)
}

fn article_url(title: &str) -> String {
    let mut url = Url::parse(SITE).expect("the site's address is a URL");
    url.set_path(&format!("/wiki/{}", title.replace('%', "%25").replace(' ', "_")));
    url.into()
}
