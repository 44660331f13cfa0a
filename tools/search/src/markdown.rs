//! Turns a web page into Markdown, without its scripts and menus.

use dom_query::Document;
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, HandlerResult, Handlers};
use htmd::options::{BulletListMarker, Options};
use library::http::Url;
use library::{Failure, Result};

use crate::html::{self, one_line};

const CLUTTER: &str = "head, script, style, noscript, template, svg, iframe, nav, [role=navigation], \
                       img[src^='data:'], img:not([alt]), img[alt='']";
/// How much all links together may grow by being made absolute.
const MAX_LINK_BYTES: usize = 8 << 20;

pub fn from_html(source: &str, url: &Url) -> Result<String> {
    let page = html::parse(source)?;
    let title = one_line(&page.select_single("head > title").text());
    let base = page.base_uri().and_then(|base| url.join(&base).ok());
    page.select(CLUTTER).remove();
    drop_useless_links(&page);
    make_links_absolute(&page, base.as_ref().unwrap_or(url));
    unwrap_layout_tables(&page);

    let main = page.select("main, [role=main]");
    let content = if main.length() == 1 && !main.text().trim().is_empty() {
        main.html()
    } else {
        page.html()
    };
    drop(page);
    let body = converter().convert(&*content).map_err(|error| {
        Failure::defect(format!("Cannot convert the page to Markdown: {error}"))
    })?;
    let body = body.trim();
    Ok(if title.is_empty() || body.is_empty() || body.starts_with("# ") {
        body.to_owned()
    } else {
        format!("# {title}\n\n{body}")
    })
}

/// Keeps only the words of links that cost tokens and lead nowhere useful: icons, jumps within
/// the page and links within code.
fn drop_useless_links(page: &Document) {
    for link in page.select("a").nodes() {
        let is_icon = link.text().trim().is_empty()
            && !link.descendants_it().any(|node| node.has_name("img"));
        let is_anchor = link.attr("href").is_some_and(|target| target.starts_with('#'));
        if is_icon || is_anchor {
            link.rename("span");
        }
        link.remove_attr("title");
    }
    page.select("pre a").rename("span");
}

fn make_links_absolute(page: &Document, base: &Url) {
    let mut bytes = 0;
    for node in page.select("a[href], img[src]").nodes() {
        let attribute = if node.has_name("a") { "href" } else { "src" };
        let Some(target) = node.attr(attribute).and_then(|link| base.join(&link).ok()) else {
            continue;
        };
        bytes += target.as_str().len();
        if bytes > MAX_LINK_BYTES {
            return;
        }
        node.set_attr(attribute, target.as_str());
    }
}

/// A cell becomes one line, which would ruin a table that only arranges whole blocks.
fn unwrap_layout_tables(page: &Document) {
    const PARTS: [&str; 7] = ["table", "thead", "tbody", "tfoot", "tr", "th", "td"];
    let blocks = page.select("td table, td pre, td h1, td h2, td h3");
    let mut tables: Vec<_> = blocks
        .nodes()
        .iter()
        .filter_map(|block| block.ancestors_it(None).find(|node| node.has_name("table")))
        .collect();
    while let Some(part) = tables.pop() {
        if PARTS.iter().any(|name| part.has_name(name)) {
            // A table straight inside a cell is another table, to be judged by itself.
            tables.extend(part.children_it(false).filter(|child| !child.has_name("table")));
            part.rename("div");
        }
    }
}

fn converter() -> HtmlToMarkdown {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    // The stock tables pad every cell to its column's widest, which can multiply a page's size.
    HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["table"], table)
        .add_handler(vec!["tr"], row)
        .add_handler(vec!["td", "th"], cell)
        .build()
}

fn table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let lines = content.lines().map(str::trim).filter(|line| !line.is_empty());
    let (rows, caption): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with('|'));
    let (header, body) = rows.split_first()?;
    let rule = "| --- ".repeat(header.matches(" |").count()) + "|";
    Some(format!("\n\n{}\n\n{header}\n{rule}\n{}\n\n", caption.join(" "), body.join("\n")).into())
}

fn row(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let cells = handlers.walk_children_content(element.node, element.context);
    Some(format!("\n| {}\n", one_line(&cells)).into())
}

fn cell(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    Some(format!(" {} | ", one_line(&content).replace('|', "\\|")).into())
}
