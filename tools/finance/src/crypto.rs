use std::collections::BTreeMap;

use jiff::Timestamp;
use library::http::arguments::phrase;
use library::http::{KeyPlace, Service};
use library::{Failure, Result, Value, json, tool};
use serde::{Deserialize, Serialize};

const COINGECKO: Service = Service::new("CoinGecko", "https://api.coingecko.com/api/v3")
    .optional_key("COINGECKO_API_KEY", KeyPlace::Header("x-cg-demo-api-key"))
    .remedy("A free demo key in COINGECKO_API_KEY gives this machine a quota of its own.")
    .gap_ms(600);

/// A coin's figures, under names made from the currency: `usd`, `usd_24h_change`.
type Figures = BTreeMap<String, Option<f64>>;

#[derive(Deserialize)]
struct Trending {
    coins: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    item: Coin,
}

#[derive(Deserialize, Serialize)]
struct Coin {
    id: String,
    name: String,
    symbol: String,
    market_cap_rank: Option<u32>,
}

/// Gives a cryptocurrency's current price and its change over 24 hours.
#[tool(fetches)]
pub async fn crypto_price(
    /// A CoinGecko id such as bitcoin, or else a ticker symbol such as BTC.
    coin: String,
    /// The currency of the price, such as usd, eur or btc.
    #[default("usd")]
    currency: String,
) -> Result<Value> {
    let (coin, currency) = (identifier("coin", &coin)?, identifier("currency", &currency)?);
    for (parameter, matched_by) in [("ids", "id"), ("symbols", "symbol")] {
        let request = COINGECKO
            .get(&["simple", "price"])
            .query(parameter, &coin)
            .query("vs_currencies", &currency)
            .query("include_24hr_change", true)
            .query("include_last_updated_at", true);
        let response = request.send().await?;
        let Some((name, mut figures)) = response.json::<BTreeMap<String, Figures>>()?.pop_first()
        else {
            continue;
        };
        let updated = figures.remove("last_updated_at").flatten();
        let updated = updated.and_then(|second| Timestamp::from_second(second as i64).ok());
        let change = figures.remove(&format!("{currency}_24h_change")).flatten();
        return match figures.remove(&currency).flatten() {
            Some(price) => Ok(json!({
                "coin": name,
                "matched_by": matched_by,
                "currency": currency,
                "price": price,
                "change_24h_percent": change,
                "updated": updated,
                "source": "CoinGecko",
            })),
            None if figures.is_empty() => Err(Failure::bad_input(format!(
                "CoinGecko has no price for {name} in `{currency}`. Try a code such as usd."
            ))),
            None => Err(response.unexpected(format!("missing field `{currency}`"))),
        };
    }
    Err(Failure::bad_input(format!(
        "CoinGecko knows no coin `{coin}`. Use its id, such as bitcoin, or its symbol."
    )))
}

/// Lists the cryptocurrencies that people search for most on CoinGecko at the moment.
#[tool(fetches)]
pub async fn trending_crypto() -> Result<Value> {
    let trending: Trending = COINGECKO.get(&["search", "trending"]).send().await?.json()?;
    let coins: Vec<Coin> = trending.coins.into_iter().map(|entry| entry.item).collect();
    Ok(json!({"coins": coins, "source": "CoinGecko"}))
}

fn identifier(argument: &str, text: &str) -> Result<String> {
    // The service would read a comma as a list.
    if text.contains(',') {
        return Err(Failure::bad_input(format!("Give one `{argument}` in each call.")));
    }
    Ok(phrase(argument, text, 100)?.to_lowercase().replace(' ', "-"))
}
