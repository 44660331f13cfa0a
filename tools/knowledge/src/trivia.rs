use library::http::Service;
use library::{Result, Value, json, tool};
use serde::Deserialize;

const JOKES: Service = Service::new("Official Joke API", "https://official-joke-api.appspot.com");
const CAT_FACTS: Service = Service::new("catfact.ninja", "https://catfact.ninja");
const USELESS_FACTS: Service =
    Service::new("uselessfacts.jsph.pl", "https://uselessfacts.jsph.pl/api/v2");
const QUOTES: Service = Service::new("ZenQuotes", "https://zenquotes.io/api")
    .gap_ms(6000)
    .remedy("It allows five requests in 30 seconds.");

#[derive(Deserialize)]
#[serde(untagged, expecting = "missing `setup` or `punchline`")]
enum JokeReply {
    Joke { setup: String, punchline: String },
    Error { message: String },
}

#[derive(Deserialize)]
struct CatFact {
    fact: String,
}

#[derive(Deserialize)]
struct UselessFact {
    text: String,
}

#[derive(Deserialize)]
struct Quote {
    #[serde(rename = "q")]
    text: String,
    #[serde(rename = "a")]
    author: String,
}

/// Tells a random joke, as a setup and a punchline.
#[tool(fetches)]
pub async fn random_joke() -> Result<Value> {
    let response = JOKES.get(&["random_joke"]).send().await?;
    match response.json()? {
        JokeReply::Joke { setup, punchline } => {
            Ok(json!({"setup": setup, "punchline": punchline, "source": "Official Joke API"}))
        }
        JokeReply::Error { message } => Err(response.blocked(&message)),
    }
}

/// Gives a random piece of trivia about cats.
#[tool(fetches)]
pub async fn cat_fact() -> Result<Value> {
    let CatFact { fact } = CAT_FACTS.get(&["fact"]).send().await?.json()?;
    Ok(json!({"fact": fact, "source": "catfact.ninja"}))
}

/// Gives a random inspirational quotation and its author.
#[tool(fetches)]
pub async fn random_quote() -> Result<Value> {
    let response = QUOTES.get(&["random"]).send().await?;
    let [Quote { text, author }] = response.json()?;
    // Its rate limit notice comes dressed as a quotation.
    if author == "zenquotes.io" {
        return Err(response.blocked("its rate limit is reached"));
    }
    Ok(json!({"quote": text, "author": author, "source": "https://zenquotes.io/"}))
}

/// Gives a random piece of trivia on any subject. It is for amusement, and unverified.
#[tool(fetches)]
pub async fn random_useless_fact() -> Result<Value> {
    let request = USELESS_FACTS.get(&["facts", "random"]).query("language", "en");
    let UselessFact { text } = request.send().await?.json()?;
    Ok(json!({"fact": text, "source": "uselessfacts.jsph.pl"}))
}
