//! Finds places by name, for the packs that start from one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Service;
use super::arguments::{folded, phrase};
use crate::{Failure, Result};

pub const CREDIT: &str = "Open-Meteo.com and GeoNames (CC BY 4.0)";

const GEOCODER: Service = Service::new("Open-Meteo", "https://geocoding-api.open-meteo.com/v1")
    .gap_ms(100)
    .remedy("Its free tier allows 600 calls a minute and 10,000 a day.");

/// Lines of a short form and what it stands for: US states and three-letter country codes.
const ABBREVIATIONS: &str = include_str!("abbreviations.tsv");

#[derive(Debug, Deserialize, Serialize)]
pub struct Place {
    pub name: String,
    pub latitude: f64,
    pub longitude: f64,
    #[serde(rename(deserialize = "admin2"))]
    pub district: Option<String>,
    #[serde(rename(deserialize = "admin1"))]
    pub region: Option<String>,
    pub country: Option<String>,
    pub country_code: Option<String>,
    pub timezone: Option<String>,
    pub population: Option<u64>,
}

impl Place {
    /// Such as "Portland, Maine, United States".
    pub fn full_name(&self) -> String {
        let parts = [Some(self.name.as_str()), self.region.as_deref(), self.country.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn lies_in(&self, area: &str) -> bool {
        let area = folded(area);
        let expansions = ABBREVIATIONS.lines().filter_map(|line| line.split_once('\t'));
        let mut meanings: Vec<_> = expansions
            .filter(|(short, _)| short.eq_ignore_ascii_case(&area))
            .map(|(_, long)| folded(long))
            .collect();
        meanings.push(area);
        let own = [&self.district, &self.region, &self.country, &self.country_code];
        own.into_iter().flatten().any(|name| meanings.contains(&folded(name)))
    }
}

#[derive(Deserialize)]
struct Found {
    results: Option<Vec<Place>>,
    #[serde(flatten)]
    other: BTreeMap<String, Value>,
}

/// The places called "City", "City, State" or "City, State, Country", likeliest first.
pub async fn find(place: &str) -> Result<Vec<Place>> {
    let place = phrase("place", place, 200)?;
    // The service matches bare names only, so the rest is matched here.
    let mut parts = place.split(',').map(str::trim).filter(|part| !part.is_empty());
    let name = phrase("place", parts.next().unwrap_or_default(), 200)?;
    let areas: Vec<&str> = parts.collect();
    let count = if areas.is_empty() { 10 } else { 100 };

    let response =
        GEOCODER.get(&["search"]).query("name", &name).query("count", count).send().await?;
    let found: Found = response.json()?;
    // No match omits `results`, which must not be confused with their having moved.
    if found.results.is_none() && found.other.values().any(|value| !value.is_number()) {
        return Err(response.unexpected("missing field `results`"));
    }
    let places = found.results.into_iter().flatten();
    let (inside, outside): (Vec<_>, Vec<_>) =
        places.partition(|place| areas.iter().all(|area| place.lies_in(area)));
    if inside.is_empty() && !outside.is_empty() {
        let others: Vec<_> = outside.iter().take(8).map(Place::full_name).collect();
        return Err(Failure::bad_input(format!(
            "Found no {name} in {}. Use one of these, spelt as here: {}.",
            areas.join(", "),
            others.join("; ")
        )));
    }
    Ok(inside)
}

/// The great-circle distance between two points, each a latitude and a longitude.
pub fn distance_km(from: (f64, f64), to: (f64, f64)) -> f64 {
    const EARTH_RADIUS_KM: f64 = 6371.0088;
    let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
    let narrowing = from.0.to_radians().cos() * to.0.to_radians().cos();
    let angle = haversine(to.0 - from.0) + narrowing * haversine(to.1 - from.1);
    2.0 * EARTH_RADIUS_KM * angle.sqrt().min(1.0).asin()
}
