//! Tools that search the web and read its pages.

mod charset;
mod duckduckgo;
mod fetch;
mod hit;
mod html;
mod markdown;
mod search;
mod searxng;
mod wikipedia;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![
        search::web_search,
        search::news_search,
        search::image_search,
        wikipedia::wikipedia_search,
        wikipedia::wikipedia_summary,
        fetch::fetch_url
    ]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
