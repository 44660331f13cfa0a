//! Places from OpenStreetMap. Only numbers and fixed tags enter a query, never a caller's text.

use std::collections::BTreeMap;
use std::time::Duration;

use library::http::Service;
use library::http::arguments::{coordinates, count};
use library::http::geocoding::{self, distance_km};
use library::{Failure, Result, Value, json, tool};
use serde::Deserialize;
use tokio::sync::Mutex;

const OVERPASS: Service = Service::new("Overpass", "https://overpass-api.de/api")
    .remedy("Wait 30 seconds, or name another Overpass server in this pack's `options.endpoints`.")
    .deadline_secs(25);
/// Its policy forbids parallel requests.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
const LONGEST_QUEUE: Duration = Duration::from_secs(15);

const SHOWN_TAGS: [&str; 9] = [
    "name",
    "brand",
    "stars",
    "cuisine",
    "addr:street",
    "addr:housenumber",
    "opening_hours",
    "phone",
    "website",
];

#[derive(Deserialize)]
struct Reply {
    elements: Vec<Element>,
    remark: Option<String>,
}

#[derive(Deserialize)]
struct Element {
    #[serde(rename = "type")]
    kind: String,
    id: u64,
    lat: Option<f64>,
    lon: Option<f64>,
    center: Option<Centre>,
    tags: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Centre {
    lat: f64,
    lon: f64,
}

/// Lists hotels near the centre of a town, nearest first, from OpenStreetMap. It has no prices
/// or availability.
#[tool(fetches)]
pub async fn search_hotels(
    /// "City", "City, Country" or "latitude, longitude".
    place: String,
    /// Up to 20,000.
    #[default(3000)]
    radius_m: usize,
    /// Up to 50.
    #[default(15)]
    limit: usize,
) -> Result<Value> {
    nearby(r#"["tourism"="hotel"]"#, &place, radius_m, limit).await
}

/// Lists car rental offices in and around a town, nearest first, from OpenStreetMap. It has no
/// prices or availability.
#[tool(fetches)]
pub async fn search_car_rental(
    /// "City", "City, Country" or "latitude, longitude".
    place: String,
    /// Up to 20,000.
    #[default(10_000)]
    radius_m: usize,
    /// Up to 50.
    #[default(15)]
    limit: usize,
) -> Result<Value> {
    nearby(r#"["amenity"="car_rental"]"#, &place, radius_m, limit).await
}

/// Lists restaurants near the centre of a town, nearest first, with cuisine and opening hours
/// where OpenStreetMap has them. It has no ratings or prices.
#[tool(fetches)]
pub async fn search_restaurants(
    /// "City", "City, Country" or "latitude, longitude".
    place: String,
    /// Up to 20,000.
    #[default(1500)]
    radius_m: usize,
    /// Up to 50.
    #[default(15)]
    limit: usize,
) -> Result<Value> {
    nearby(r#"["amenity"="restaurant"]"#, &place, radius_m, limit).await
}

async fn nearby(filter: &'static str, place: &str, radius_m: usize, limit: usize) -> Result<Value> {
    count("radius_m", radius_m, 20_000)?;
    count("limit", limit, 50)?;
    let (near, centre) = locate(place).await?;
    let (latitude, longitude) = centre;
    // No limit in the query: Overpass would keep the oldest places, not the nearest.
    let query = format!(
        "[out:json][timeout:20];nwr{filter}(around:{radius_m},{latitude},{longitude});out center;"
    );

    let response = {
        let turn = tokio::time::timeout(LONGEST_QUEUE, ONE_AT_A_TIME.lock()).await;
        let _turn = turn.map_err(|_| {
            Failure::upstream("Overpass takes one search at a time. Retry when the others end.")
        })?;
        OVERPASS.post(&["interpreter"]).form(&[("data", &query)]).send().await?
    };
    let Reply { elements, remark } = response.json()?;
    if let Some(remark) = remark.filter(|remark| remark.contains("error")) {
        return Err(response.blocked(&remark));
    }
    let mut found = Vec::new();
    for element in &elements {
        let position =
            element.position().ok_or_else(|| response.unexpected("a place has no position"))?;
        found.push((distance_km(centre, position), position, element));
    }
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    let results =
        found.iter().take(limit).map(|(km, position, element)| element.describe(*km, *position));
    Ok(json!({
        "near": near,
        "radius_m": radius_m,
        "found": found.len(),
        "results": results.collect::<Value>(),
        "source": "© OpenStreetMap contributors (ODbL)",
    }))
}

/// How the place was read, and its latitude and longitude.
async fn locate(place: &str) -> Result<(String, (f64, f64))> {
    let numbers =
        place.split_once(',').map(|(north, east)| (north.trim().parse(), east.trim().parse()));
    if let Some((Ok(latitude), Ok(longitude))) = numbers {
        coordinates(latitude, longitude)?;
        return Ok((format!("{latitude}, {longitude}"), (latitude, longitude)));
    }
    match geocoding::find(place).await?.first() {
        Some(found) => Ok((found.full_name(), (found.latitude, found.longitude))),
        None => Err(Failure::bad_input(format!(
            "Found no town called `{place}`. Give a town's name, or \"latitude, longitude\"."
        ))),
    }
}

impl Element {
    fn position(&self) -> Option<(f64, f64)> {
        self.lat.zip(self.lon).or(self.center.as_ref().map(|centre| (centre.lat, centre.lon)))
    }

    fn describe(&self, distance_km: f64, (latitude, longitude): (f64, f64)) -> Value {
        let mut entry = json!({});
        for tag in SHOWN_TAGS {
            if let Some(value) = self.tags.get(tag) {
                entry[tag.trim_start_matches("addr:")] = value.as_str().into();
            }
        }
        entry["distance_m"] = ((distance_km * 1000.0).round() as u64).into();
        entry["latitude"] = latitude.into();
        entry["longitude"] = longitude.into();
        entry["map"] = format!("https://www.openstreetmap.org/{}/{}", self.kind, self.id).into();
        entry
    }
}
