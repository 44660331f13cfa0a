//! The `find_tools` tool.

use anyhow::{Result, ensure};
use rmcp::model::Tool;
use serde_json::json;
use toolmend_core::text::nearest;
use toolmend_runtime::listing::is_read_only;

use crate::catalog::{Catalog, Entry};

const MAX_FOUND: usize = 8;
const MAX_QUERY_BYTES: usize = 2000;

pub fn find(catalog: &Catalog, query: &str) -> Result<String> {
    ensure!(
        query.len() <= MAX_QUERY_BYTES,
        "The query is over the limit of {MAX_QUERY_BYTES} bytes. Give a few words."
    );
    let query = query.trim().to_lowercase();
    let words: Vec<&str> =
        query.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1).collect();
    let mut scored: Vec<_> =
        catalog.entries().map(|entry| (score(entry, &query, &words), entry)).collect();
    scored.retain(|(score, _)| *score > 0);
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    if scored.is_empty() {
        let none = if query.is_empty() { "" } else { "No tool matches. " };
        return Ok(format!("{none}The tools are: {}", catalog.names(|_| true)));
    }
    // A pack's name asks for all of its tools.
    let whole_pack = scored.iter().filter(|(_, entry)| entry.source.name() == query).count();
    let describe = |(_, entry): &(usize, &Entry)| {
        let Tool { name, description, input_schema, .. } = &entry.served;
        let read_only = is_read_only(&entry.served);
        json!({"name": name, "description": description, "read_only": read_only, "inputSchema": input_schema})
    };
    let found = scored.iter().take(MAX_FOUND.max(whole_pack)).map(describe);
    Ok(found.collect::<serde_json::Value>().to_string())
}

fn score(entry: &Entry, query: &str, words: &[&str]) -> usize {
    let name = entry.served.name.to_lowercase();
    let description = entry.served.description.as_deref().unwrap_or_default().to_lowercase();
    let of_word = |word: &&str| {
        let in_name = name.contains(word)
            || nearest(word, name.split('_')).is_some_and(|part| part.len() > 3);
        5 * usize::from(in_name)
            + usize::from(word.len() > 2 && description.contains(word.trim_end_matches('s')))
    };
    let exact = 100 * usize::from(name == query) + 50 * usize::from(entry.source.name() == query);
    exact + words.iter().map(of_word).sum::<usize>()
}
