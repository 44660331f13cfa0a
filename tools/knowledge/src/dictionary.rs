use library::http::Service;
use library::http::arguments::phrase;
use library::{Failure, Kind, Result, Value, json, tool};
use serde::Deserialize;

const DICTIONARY: Service =
    Service::new("dictionaryapi.dev", "https://api.dictionaryapi.dev/api/v2/entries/en")
        .gap_ms(700);
const STANDBY: Service =
    Service::new("freedictionaryapi.com", "https://freedictionaryapi.com/api/v1/entries/en");

#[derive(Deserialize)]
struct Entry {
    phonetic: Option<String>,
    meanings: Vec<Meaning>,
}

#[derive(Deserialize)]
struct StandbyEntry {
    entries: Vec<Meaning>,
}

#[derive(Deserialize)]
struct Meaning {
    #[serde(rename = "partOfSpeech")]
    part_of_speech: String,
    #[serde(alias = "senses")]
    definitions: Vec<Definition>,
    #[serde(default)]
    pronunciations: Vec<Pronunciation>,
}

#[derive(Deserialize)]
struct Definition {
    definition: String,
    example: Option<String>,
}

#[derive(Deserialize)]
struct Pronunciation {
    text: String,
}

/// Defines an English word: its pronunciation, and each meaning with its part of speech.
#[tool(fetches)]
pub async fn dictionary_lookup(word: String) -> Result<Value> {
    let word = phrase("word", &word, 100)?;
    let outage = match look_up(&word).await {
        Err(failure) if failure.kind() == Kind::Upstream => failure,
        settled => return settled,
    };
    look_up_in_standby(&word).await.map_err(|failure| match failure.kind() {
        Kind::Upstream => Failure::upstream(format!("{outage}\nThe standby failed too: {failure}")),
        _ => failure,
    })
}

async fn look_up(word: &str) -> Result<Value> {
    let response = DICTIONARY.get(&[word]).send().await?;
    let entries: Vec<Entry> =
        if response.status() == 404 { Vec::new() } else { response.json()? };
    let pronunciation = entries.iter().find_map(|entry| entry.phonetic.as_deref());
    let meanings = entries.iter().flat_map(|entry| &entry.meanings);
    Ok(answer(word, pronunciation, meanings, "dictionaryapi.dev"))
}

async fn look_up_in_standby(word: &str) -> Result<Value> {
    let response = STANDBY.get(&[word]).send().await?;
    let meanings = if response.status() == 404 {
        Vec::new()
    } else {
        response.json::<StandbyEntry>()?.entries
    };
    let pronunciation = meanings.iter().find_map(|meaning| meaning.pronunciations.first());
    Ok(answer(
        word,
        pronunciation.map(|first| &*first.text),
        meanings.iter(),
        "freedictionaryapi.com",
    ))
}

fn answer<'a>(
    word: &str,
    pronunciation: Option<&str>,
    meanings: impl Iterator<Item = &'a Meaning>,
    service: &str,
) -> Value {
    let mut definitions = Vec::new();
    for meaning in meanings {
        for Definition { definition, example } in &meaning.definitions {
            let part = &meaning.part_of_speech;
            definitions.push(
                json!({"part_of_speech": part, "definition": definition, "example": example}),
            );
        }
    }
    let source = format!("{service}, from Wiktionary (CC BY-SA)");
    json!({"word": word, "pronunciation": pronunciation, "definitions": definitions, "source": source})
}
