use library::http::arguments::{folded, phrase};
use library::http::{KeyPlace, Response, Service};
use library::{Failure, Result, Value, json, tool};
use serde::{Deserialize, Serialize};

const CONTEXT7: Service = Service::new("Context7", "https://context7.com/api/v2")
    .optional_key("CONTEXT7_API_KEY", KeyPlace::Bearer)
    .remedy("A valid key from context7.com in CONTEXT7_API_KEY raises the limits.")
    .deadline_secs(20);

#[derive(Deserialize)]
struct Found {
    results: Vec<Library>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all(deserialize = "camelCase"))]
struct Library {
    id: String,
    title: String,
    description: Option<String>,
    total_snippets: Option<i64>,
    trust_score: Option<f64>,
    #[serde(default)]
    versions: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Moved {
    redirect_url: String,
}

/// Reads current documentation and code examples for a programming library or framework, from
/// Context7.
///
/// - query: gives the passages that answer `query`, and says which library it picked.
/// - resolve: lists the libraries that match a name, with their ids and versions.
#[tool(fetches)]
pub async fn docs(
    #[schemars(extend("enum" = ["query", "resolve"]))] action: String,
    /// A name such as serde, or an id from resolve such as /serde-rs/serde.
    library: String,
    /// What you want to know.
    #[default]
    query: String,
) -> Result<String> {
    let name = phrase("library", &library, 200)?;
    // The service insists on a query.
    let query = phrase("query", if query.trim().is_empty() { &name } else { &query }, 500)?;
    match action.trim().to_lowercase().as_str() {
        "resolve" => {
            let libraries = resolve(&name, &query).await?;
            Ok(json!({"libraries": libraries, "source": "Context7"}).to_string())
        }
        "query" if name.starts_with('/') => read(name, &query, "").await,
        "query" => pick_and_read(&name, &query).await,
        _ => Err(Failure::bad_input("`action` must be query or resolve.")),
    }
}

async fn resolve(name: &str, query: &str) -> Result<Vec<Library>> {
    let request =
        CONTEXT7.get(&["libs", "search"]).query("libraryName", name).query("query", query);
    let response = request.send().await?;
    if response.status() == 404 && response.error_body::<Value>().is_some() {
        return Ok(Vec::new());
    }
    Ok(response.json::<Found>()?.results)
}

async fn pick_and_read(name: &str, query: &str) -> Result<String> {
    let libraries = resolve(name, query).await?;
    let namesake = libraries.iter().find(|library| folded(&library.title) == folded(name));
    let Some(picked) = namesake.or(libraries.first()) else {
        return Err(Failure::bad_input(format!("Context7 has no library like `{name}`.")));
    };
    let ids = libraries.iter().map(|library| &*library.id);
    let others: Vec<_> = ids.filter(|id| *id != picked.id).take(4).collect();
    let note = match others[..] {
        [] => format!(", picked for `{name}`"),
        _ => format!(", picked for `{name}` over {}", others.join(", ")),
    };
    read(picked.id.clone(), query, &note).await
}

async fn read(mut id: String, query: &str, note: &str) -> Result<String> {
    let mut response = passages(&id, query).await?;
    if let (301, Some(Moved { redirect_url })) = (response.status(), response.error_body()) {
        id = redirect_url;
        response = passages(&id, query).await?;
    }
    match response.status() {
        202 => {
            return Err(Failure::upstream(format!(
                "Context7 is still indexing {id}. Retry in a few minutes."
            )));
        }
        400 | 404 | 422 => {
            return Err(Failure::bad_input(format!(
                "Context7 cannot serve {id}; the action resolve lists valid ids. It said: {}",
                response.excerpt()
            )));
        }
        _ => {}
    }
    let text = response.text()?;
    let text = text.trim();
    if text.starts_with("{\"") || text.to_lowercase().starts_with("<!doctype") {
        return Err(response.unexpected("the documentation is not plain text"));
    }
    let text = if text.is_empty() { "It has nothing on this query." } else { text };
    Ok(format!("Library {id} at Context7{note}.\n\n{text}"))
}

async fn passages(id: &str, query: &str) -> Result<Response> {
    CONTEXT7.get(&["context"]).query("libraryId", id).query("query", query).send().await
}
