use jiff::Timestamp;
use jiff::tz::TimeZone;
use library::http::Service;
use library::http::arguments::phrase;
use library::{Failure, Result, Value, json, tool};
use serde::Deserialize;

use crate::dates::{parse_date, parse_time};

const TRANSITOUS: Service = Service::new("Transitous", "https://api.transitous.org/api")
    .remedy("It asks clients to say who they are: set this pack's `options.contact`.")
    .gap_ms(250);

#[derive(Deserialize)]
struct Station {
    id: String,
    name: String,
    tz: Option<String>,
}

#[derive(Deserialize)]
struct Plan {
    itineraries: Vec<Journey>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Journey {
    duration: u64,
    start_time: Timestamp,
    end_time: Timestamp,
    transfers: u32,
    legs: Vec<Leg>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Leg {
    mode: String,
    display_name: Option<String>,
    from: Stop,
    to: Stop,
    start_time: Timestamp,
    end_time: Timestamp,
}

#[derive(Deserialize)]
struct Stop {
    name: String,
    tz: Option<String>,
}

#[derive(Deserialize)]
struct Rejection {
    error: String,
}

/// Finds the next train journeys between two stations or cities, from public timetables, and
/// names the stations that it chose. It has no fares, and its coverage varies by country.
#[tool(fetches)]
pub async fn search_trains(
    origin: String,
    destination: String,
    /// The day of departure, as YYYY-MM-DD.
    date: String,
    /// The earliest departure, as HH:MM at the origin.
    #[default("08:00")]
    time: String,
) -> Result<Value> {
    let earliest = parse_date(&date)?.to_datetime(parse_time(&time)?);
    let (origin, destination) =
        (phrase("origin", &origin, 200)?, phrase("destination", &destination, 200)?);
    let (from, to) = tokio::try_join!(station(&origin), station(&destination))?;
    let earliest = zone(&from.tz)
        .to_timestamp(earliest)
        .map_err(|error| Failure::bad_input(error.to_string()))?;

    let request = TRANSITOUS
        .get(&["v6", "plan"])
        .query("fromPlace", &from.id)
        .query("toPlace", &to.id)
        .query("time", earliest)
        .query("transitModes", "RAIL");
    let response = request.send().await?;
    if let (400 | 404 | 422, Some(Rejection { error })) = (response.status(), response.error_body())
    {
        return Err(Failure::bad_input(format!("Transitous cannot plan that journey: {error}")));
    }
    let plan: Plan = response.json()?;
    Ok(json!({
        "origin": from.name,
        "destination": to.name,
        "earliest_departure": local(earliest, &from.tz),
        "journeys": plan.itineraries.iter().map(|journey| journey.describe(&from, &to)).collect::<Value>(),
        "source": "https://transitous.org/sources/",
    }))
}

async fn station(name: &str) -> Result<Station> {
    let request = TRANSITOUS.get(&["v1", "geocode"]).query("text", name).query("type", "STOP");
    let stations: Vec<Station> = request.send().await?.json()?;
    stations.into_iter().next().ok_or_else(|| {
        Failure::bad_input(format!("Transitous knows no station `{name}`. Try its local name."))
    })
}

impl Journey {
    fn describe(&self, from: &Station, to: &Station) -> Value {
        json!({
            "departs": local(self.start_time, &from.tz),
            "arrives": local(self.end_time, &to.tz),
            "minutes": self.duration.div_ceil(60),
            "transfers": self.transfers,
            "legs": self.legs.iter().map(Leg::describe).collect::<Value>(),
        })
    }
}

impl Leg {
    fn describe(&self) -> Value {
        json!({
            "mode": self.mode,
            "line": self.display_name,
            "from": self.from.name,
            "departs": local(self.start_time, &self.from.tz),
            "to": self.to.name,
            "arrives": local(self.end_time, &self.to.tz),
        })
    }
}

/// UTC where the service names no zone. Every time in the answer carries its offset.
fn zone(name: &Option<String>) -> TimeZone {
    name.as_ref().and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC)
}

fn local(time: Timestamp, zone_name: &Option<String>) -> String {
    time.display_with_offset(zone(zone_name).to_offset(time)).to_string()
}
