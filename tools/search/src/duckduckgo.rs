//! DuckDuckGo has no search API. This reads what its own pages use, and may be turned away.

use dom_query::Selection;
use jiff::Timestamp;
use library::Result;
use library::http::{Request, Response, Service, Url};
use serde::Deserialize;

use crate::hit::{Category, Hit};
use crate::html::{self, one_line, plain_text};

const REMEDY: &str =
    "Wait some minutes, or name a SearXNG instance in this pack's `options.searxng`.";
const PAGES: Service =
    Service::new("DuckDuckGo", "https://html.duckduckgo.com").remedy(REMEDY).gap_ms(1000);
const FEEDS: Service =
    Service::new("DuckDuckGo", "https://duckduckgo.com").remedy(REMEDY).gap_ms(500);
const ANY_REGION: &str = "wt-wt";
const BLOCKED: &str = "it took this client for a bot";

#[derive(Deserialize)]
struct Feed<T> {
    results: Vec<T>,
}

#[derive(Deserialize)]
struct Article {
    title: String,
    url: String,
    excerpt: Option<String>,
    source: Option<String>,
    date: i64,
}

#[derive(Deserialize)]
struct Picture {
    title: String,
    url: String,
    image: String,
    width: Option<u32>,
    height: Option<u32>,
}

pub async fn search(category: Category, query: &str) -> Result<Vec<Hit>> {
    let query = &without_bangs(query);
    match category {
        Category::Web => web(query).await,
        Category::News => news(query).await,
        Category::Images => images(query).await,
    }
}

/// A word such as `!w` would redirect to another site. In quotes, it is searched for.
fn without_bangs(query: &str) -> String {
    let mut is_quoted = false;
    let plain = |word: &str| {
        let is_bang = !is_quoted && word.len() > 1 && word.starts_with('!') && !word.contains('"');
        is_quoted ^= word.matches('"').count() % 2 == 1;
        if is_bang { format!("\"{word}\"") } else { word.to_owned() }
    };
    query.split(' ').map(plain).collect::<Vec<_>>().join(" ")
}

async fn web(query: &str) -> Result<Vec<Hit>> {
    let request = PAGES.post(&["html", ""]).form(&[("q", query), ("b", ""), ("kl", ANY_REGION)]);
    let response = unblocked(request.header("referer", "https://html.duckduckgo.com/")).await?;
    let page = html::parse(&response.text()?)?;
    let entries = page.select("#links .web-result:not(.result--ad):not(.result--no-result)");
    if entries.is_empty() && page.select(".result--no-result, .no-results").is_empty() {
        return Err(response.unexpected("the page has neither results nor a no-results notice"));
    }
    let hits: Option<Vec<Hit>> =
        entries.iter().map(|entry| web_hit(&entry, response.url())).collect();
    hits.ok_or_else(|| response.unexpected("a result has no link at `h2 a`"))
}

fn web_hit(entry: &Selection<'_>, page: &Url) -> Option<Hit> {
    let link = entry.select_single("h2 a");
    let href = page.join(&link.attr("href")?).ok()?;
    // Links may pass through DuckDuckGo's click counter.
    let target = href.query_pairs().find(|(name, _)| name == "uddg" && href.path() == "/l/");
    Some(Hit {
        title: one_line(&link.text()),
        url: target.map_or_else(|| href.to_string(), |(_, url)| url.into_owned()),
        snippet: entry.try_select(".result__snippet").map(|snippet| one_line(&snippet.text())),
        ..Hit::default()
    })
}

async fn news(query: &str) -> Result<Vec<Hit>> {
    let request = feed("news.js", query).await?.query("noamp", 1);
    let articles: Feed<Article> = unblocked(request).await?.json()?;
    let hits = articles.results.into_iter().map(|article| Hit {
        title: plain_text(&article.title),
        url: article.url,
        snippet: article.excerpt.as_deref().map(plain_text),
        publisher: article.source,
        published: Timestamp::from_second(article.date).ok().map(|time| time.to_string()),
        ..Hit::default()
    });
    Ok(hits.collect())
}

async fn images(query: &str) -> Result<Vec<Hit>> {
    let request = feed("i.js", query).await?;
    let pictures: Feed<Picture> = unblocked(request).await?.json()?;
    let hits = pictures.results.into_iter().map(|picture| Hit {
        title: picture.title,
        url: picture.url,
        image: Some(picture.image),
        size: picture.width.zip(picture.height).map(|(width, height)| format!("{width}x{height}")),
        ..Hit::default()
    });
    Ok(hits.collect())
}

/// A feed wants the token that the front page issues for the same query.
async fn feed(name: &str, query: &str) -> Result<Request<'static>> {
    let front_page = unblocked(FEEDS.get(&[]).query("q", query)).await?;
    let text = front_page.text()?;
    let token = token(&text).ok_or_else(|| front_page.unexpected("the page has no `vqd` token"))?;
    Ok(FEEDS
        .get(&[name])
        .header("referer", "https://duckduckgo.com/")
        .query("q", query)
        .query("vqd", token)
        .query("o", "json")
        .query("l", ANY_REGION))
}

fn token(page: &str) -> Option<&str> {
    page.split("vqd=").skip(1).find_map(|rest| {
        let mut pieces = rest.trim_start_matches(['"', '\'']).split(['"', '\'', '&']);
        pieces.next().filter(|token| !token.is_empty())
    })
}

async fn unblocked(request: Request<'_>) -> Result<Response> {
    let response = request.header("accept-language", "en-US,en;q=0.9").send().await?;
    if response.status() == 202 || is_challenge(&response.text()?)? {
        return Err(response.blocked(BLOCKED));
    }
    Ok(response)
}

/// By elements, not by words: a search for "anomaly-modal" is no block.
fn is_challenge(body: &str) -> Result<bool> {
    let is_html = body.trim_start().starts_with('<');
    Ok(is_html && html::parse(body)?.select("#challenge-form, [class*=anomaly-modal]").exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bang_is_searched_for() {
        assert_eq!(without_bangs("css !important ! a!"), r#"css "!important" ! a!"#);
        assert_eq!(without_bangs(r#""a !b c" !d"#), r#""a !b c" "!d""#);
    }
}
