use library::http::arguments::count;
use library::http::{self, Response};
use library::{Failure, Result, context, tool};

use crate::{charset, markdown};

/// Reads a web page as Markdown, or a text, JSON or XML file as it is, one part at a time.
/// It runs no JavaScript and does not log in; the browser tool does.
#[tool(fetches)]
pub async fn fetch_url(
    url: String,
    /// The character to start at. A part that is not the last gives the next offset.
    #[default]
    offset: usize,
    /// How many characters to give, up to 100,000.
    #[default(8000)]
    length: usize,
    /// Give a page's HTML source instead.
    #[default]
    raw: bool,
) -> Result<String> {
    count("length", length, 100_000)?;
    let response = http::visit(&url).await?;
    match response.status() {
        200..=299 => {
            context::blocking(move || part(&readable(&response, raw)?, offset, length)).await
        }
        404 | 410 => Err(Failure::bad_input(format!(
            "There is no page at {} (HTTP {} {}).",
            response.url(),
            response.status(),
            response.reason()
        ))),
        _ => Err(response.refusal()),
    }
}

fn readable(response: &Response, raw: bool) -> Result<String> {
    let content_type = response.header("content-type").unwrap_or_default().to_lowercase();
    let bytes = response.bytes();
    let is_media = ["image/", "audio/", "video/", "font/", "application/pdf"]
        .iter()
        .any(|kind| content_type.starts_with(kind));
    let may_be_text = (!is_media || content_type.contains("+xml")) && !bytes.starts_with(b"%PDF-");
    let Some(text) = may_be_text.then(|| charset::decode(bytes, &content_type)).flatten() else {
        return Err(Failure::bad_input(format!(
            "{} is a binary file ({} bytes, type `{content_type}`), and fetch_url reads only text.",
            response.url(),
            bytes.len()
        )));
    };
    let is_html = content_type.contains("html")
        || content_type.is_empty() && text.trim_start().starts_with('<');
    if is_html && !raw { markdown::from_html(&text, response.url()) } else { Ok(text) }
}

fn part(text: &str, offset: usize, length: usize) -> Result<String> {
    let total = text.chars().count();
    if total == 0 {
        return Ok(
            "[The page has no text. If it needs JavaScript, use the browser tool.]".to_owned()
        );
    }
    if offset >= total {
        return Err(Failure::bad_input(format!(
            "`offset` is past the end: the text has {total} characters."
        )));
    }
    let part: String = text.chars().skip(offset).take(length).collect();
    let end = offset + length;
    if end >= total {
        return Ok(part);
    }
    Ok(format!("{part}\n\n[Characters {offset} to {end} of {total}. For more, use offset={end}.]"))
}
