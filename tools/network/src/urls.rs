use library::http::{self, Response};
use library::{Result, Value, json, tool};

/// Checks whether a URL is up: gives its HTTP status after any redirects, and the content's type
/// and size. It does not download the page; fetch_url does.
#[tool(fetches)]
pub async fn http_status(url: String) -> Result<Value> {
    let response = http::probe(&url).await?;
    let length = response.header("content-length").and_then(|length| length.parse::<u64>().ok());
    Ok(json!({
        "status": response.status(),
        "reason": response.reason(),
        "url": response.url().as_str(),
        "redirects": redirects(&response),
        "content_type": response.header("content-type"),
        "content_length": length,
        "retry_after": response.header("retry-after"),
    }))
}

/// Shows where a short or redirecting link leads, with each HTTP redirect on the way.
#[tool(fetches)]
pub async fn expand_url(url: String) -> Result<Value> {
    let response = http::probe(&url).await?;
    // A shortener that turns us away has not said that the link leads nowhere.
    if response.redirects().is_empty() && matches!(response.status(), 401 | 403 | 429 | 500..) {
        return Err(response.refusal());
    }
    Ok(json!({
        "url": response.url().as_str(),
        "status": response.status(),
        "redirects": redirects(&response),
    }))
}

fn redirects(response: &Response) -> Value {
    let hops = response.redirects().iter();
    hops.map(|(status, url)| json!({"url": url.as_str(), "status": status})).collect()
}
