use library::http::arguments::{count, phrase};
use library::http::{KeyPlace, Service};
use library::{Result, Value, json, tool};
use serde::Deserialize;

const DATAMUSE: Service = Service::new("Datamuse", "https://api.datamuse.com")
    .optional_key("DATAMUSE_API_KEY", KeyPlace::Parameter("key"))
    .remedy("If it asks for a key, get one at datamuse.com/api and set DATAMUSE_API_KEY.");

#[derive(Deserialize)]
struct Related {
    word: String,
}

/// Lists synonyms and antonyms of an English word.
#[tool(fetches)]
pub async fn thesaurus(
    word: String,
    /// How many of each, up to 100.
    #[default(20)]
    limit: usize,
) -> Result<Value> {
    let synonyms = related("rel_syn", &word, limit).await?;
    let antonyms = related("rel_ant", &word, limit).await?;
    Ok(json!({"synonyms": synonyms, "antonyms": antonyms, "source": "Datamuse"}))
}

/// Lists English words that rhyme perfectly with a word.
#[tool(fetches)]
pub async fn rhymes(
    word: String,
    /// Up to 100.
    #[default(20)]
    limit: usize,
) -> Result<Value> {
    Ok(json!({"rhymes": related("rel_rhy", &word, limit).await?, "source": "Datamuse"}))
}

async fn related(relation: &str, word: &str, limit: usize) -> Result<Vec<String>> {
    count("limit", limit, 100)?;
    let word = phrase("word", word, 100)?.to_lowercase();
    let request = DATAMUSE.get(&["words"]).query(relation, word).query("max", limit);
    let words: Vec<Related> = request.send().await?.json()?;
    Ok(words.into_iter().map(|related| related.word).collect())
}
