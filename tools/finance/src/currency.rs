use library::http::Service;
use library::http::arguments::{folded, phrase};
use library::{Failure, Result, Value, json, tool};
use serde::Deserialize;

const FRANKFURTER: Service = Service::new("Frankfurter", "https://api.frankfurter.dev/v2");
const CREDIT: &str = "Frankfurter (daily reference rates from central banks)";

#[derive(Deserialize)]
struct Rate {
    date: String,
    rate: f64,
}

#[derive(Deserialize)]
struct Currency {
    iso_code: String,
    name: String,
    symbol: Option<String>,
}

/// Converts money between national currencies at the latest daily reference rate, and gives the
/// rate and its date. For cryptocurrencies, use crypto_price.
#[tool(fetches)]
pub async fn currency_convert(
    amount: f64,
    /// An ISO 4217 code such as USD, or an unambiguous name or symbol.
    from_currency: String,
    /// Likewise.
    to_currency: String,
) -> Result<Value> {
    let from = currency_code("from_currency", &from_currency).await?;
    let to = currency_code("to_currency", &to_currency).await?;
    if from == to {
        return Ok(json!({"amount": amount, "from": from, "to": to, "result": amount, "rate": 1}));
    }
    let response = FRANKFURTER.get(&["rate", &from, &to]).send().await?;
    if matches!(response.status(), 404 | 422) {
        return Err(Failure::bad_input(format!(
            "There is no rate from {from} to {to}. list_currencies gives the known codes."
        )));
    }
    let Rate { date, rate } = response.json()?;
    Ok(json!({
        "amount": amount,
        "from": from,
        "to": to,
        "result": product(amount, rate)?,
        "rate": rate,
        "date": date,
        "source": CREDIT,
    }))
}

/// Lists the codes and names of the currencies that currency_convert knows.
#[tool(fetches)]
pub async fn list_currencies() -> Result<Value> {
    let names: Value =
        currencies().await?.into_iter().map(|known| (known.iso_code, known.name)).collect();
    Ok(json!({"currencies": names, "source": CREDIT}))
}

async fn currencies() -> Result<Vec<Currency>> {
    FRANKFURTER.get(&["currencies"]).send().await?.json()
}

async fn currency_code(argument: &str, text: &str) -> Result<String> {
    let text = phrase(argument, text, 60)?;
    if text.len() == 3 && text.chars().all(|letter| letter.is_ascii_alphabetic()) {
        return Ok(text.to_uppercase());
    }
    match &readings(&text, &currencies().await?)[..] {
        [only] => Ok(only.iso_code.clone()),
        [] => Err(Failure::bad_input(format!(
            "Unknown currency `{text}`. Use an ISO 4217 code; list_currencies gives them."
        ))),
        several => {
            let names: Vec<_> =
                several.iter().map(|one| format!("{} ({})", one.iso_code, one.name)).collect();
            Err(Failure::bad_input(format!(
                "`{text}` could be {}. Use the code.",
                names.join(", ")
            )))
        }
    }
}

/// The currencies that a symbol, a name or a name's last word may mean, also in the plural.
fn readings<'a>(text: &str, currencies: &'a [Currency]) -> Vec<&'a Currency> {
    let singular = |name: &str| folded(name).trim_end_matches('s').to_owned();
    let wanted = singular(text);
    let fits = |currency: &&Currency| {
        let unit = currency.name.rsplit(' ').next().unwrap_or_default();
        currency.symbol.as_deref() == Some(text)
            || !wanted.is_empty() && [singular(&currency.name), singular(unit)].contains(&wanted)
    };
    currencies.iter().filter(fits).collect()
}

/// To 15 significant digits, beyond which a float holds only noise: 1.1 × 3 is 3.3.
fn product(amount: f64, rate: f64) -> Result<f64> {
    let rounded = format!("{:.14e}", amount * rate).parse::<f64>().ok();
    let finite = rounded.filter(|result| result.is_finite());
    finite.ok_or_else(|| Failure::bad_input("The amount is too large to convert."))
}
