use library::http::arguments::count;
use library::http::{KeyPlace, Service};
use library::{Failure, Result, Value, json, tool};
use serde::Deserialize;

use crate::airports::endpoint;
use crate::dates::parse_date;

const DUFFEL: Service = Service::new("Duffel", "https://api.duffel.com")
    .required_key("DUFFEL_ACCESS_TOKEN", KeyPlace::Bearer)
    .remedy("Flights need an access token from an account at duffel.com, in DUFFEL_ACCESS_TOKEN.")
    .gap_ms(1000)
    .deadline_secs(35)
    .max_megabytes(48);

#[derive(Deserialize)]
struct Reply {
    data: Search,
}

#[derive(Deserialize)]
struct Search {
    live_mode: bool,
    offers: Vec<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    total_amount: String,
    total_currency: String,
    expires_at: Option<String>,
    owner: Airline,
    slices: Vec<Slice>,
}

#[derive(Deserialize)]
struct Airline {
    name: String,
}

#[derive(Deserialize)]
struct Slice {
    segments: Vec<Segment>,
}

#[derive(Deserialize)]
struct Segment {
    origin: Option<Coded>,
    destination: Option<Coded>,
    departing_at: String,
    arriving_at: String,
    marketing_carrier: Coded,
    marketing_carrier_flight_number: Option<String>,
}

#[derive(Deserialize)]
struct Coded {
    iata_code: Option<String>,
}

#[derive(Deserialize)]
struct Rejection {
    errors: Vec<Problem>,
}

#[derive(Deserialize)]
struct Problem {
    message: String,
}

/// Finds one-way economy flights for one adult, with at most one stop, cheapest first, with
/// fares and local times. It needs the user's Duffel token, and books nothing.
#[tool(fetches)]
pub async fn search_flights(
    /// An airport or city code such as LHR or NYC, or an unambiguous city name.
    origin: String,
    /// Likewise.
    destination: String,
    /// The day of departure, as YYYY-MM-DD.
    date: String,
    /// Up to 50.
    #[default(10)]
    limit: usize,
) -> Result<Value> {
    count("limit", limit, 50)?;
    let date = parse_date(&date)?;
    let (from, to) = (endpoint("origin", &origin)?, endpoint("destination", &destination)?);
    let Search { live_mode, offers } = cheapest_first(json!({
        "slices": [{"origin": from.code, "destination": to.code, "departure_date": date}],
        "passengers": [{"type": "adult"}],
        "cabin_class": "economy",
        "max_connections": 1,
    }))
    .await?;

    let mut answer = json!({"origin": from.label, "destination": to.label, "date": date, "live_mode": live_mode});
    if !live_mode {
        answer["warning"] =
            "These flights and fares are not real: the token is a test token.".into();
    }
    answer["offers_found"] = offers.len().into();
    answer["offers"] = offers.iter().take(limit).map(Offer::describe).collect();
    answer["source"] = "Duffel".into();
    Ok(answer)
}

async fn cheapest_first(wishes: Value) -> Result<Search> {
    let request = DUFFEL
        .post(&["air", "offer_requests"])
        .query("return_offers", true)
        .query("supplier_timeout", 15_000)
        .header("duffel-version", "v2")
        .json(&json!({"data": wishes}));
    let response = request.send().await?;
    if let (422, Some(Rejection { errors })) = (response.status(), response.error_body()) {
        let problems: Vec<_> = errors.into_iter().map(|problem| problem.message).collect();
        return Err(Failure::bad_input(format!(
            "Duffel cannot search for that: {}",
            problems.join(" ")
        )));
    }
    let mut search = response.json::<Reply>()?.data;
    if search.offers.iter().any(|offer| offer.price().is_nan()) {
        return Err(response.unexpected("a `total_amount` is not a number"));
    }
    search.offers.sort_by(|a, b| a.price().total_cmp(&b.price()));
    Ok(search)
}

impl Offer {
    fn price(&self) -> f64 {
        self.total_amount.parse().unwrap_or(f64::NAN)
    }

    fn describe(&self) -> Value {
        let segments = self.slices.iter().flat_map(|slice| &slice.segments);
        json!({
            "price": self.total_amount,
            "currency": self.total_currency,
            "airline": self.owner.name,
            "flights": segments.map(Segment::describe).collect::<Value>(),
            "expires": self.expires_at,
        })
    }
}

impl Segment {
    fn describe(&self) -> Value {
        let code = |place: &Option<Coded>| place.as_ref()?.iata_code.clone();
        json!({
            "carrier": self.marketing_carrier.iata_code,
            "number": self.marketing_carrier_flight_number,
            "from": code(&self.origin),
            "departs": self.departing_at,
            "to": code(&self.destination),
            "arrives": self.arriving_at,
        })
    }
}
