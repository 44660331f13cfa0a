use std::sync::LazyLock;

use library::http::arguments::coordinates;
use library::http::geocoding::{self, distance_km};
use library::{Result, Value, json, tool};

const COUNTRIES: &str = include_str!("../data/countries.tsv");

static TOWNS: LazyLock<Vec<Town>> = LazyLock::new(|| {
    let lines = include_str!("../data/towns.tsv").lines();
    lines.map(|line| Town::parse(line).expect("the bundled data is well formed")).collect()
});

struct Town {
    country_code: &'static str,
    region: &'static str,
    name: &'static str,
    position: (f64, f64),
}

impl Town {
    fn parse(line: &'static str) -> Option<Self> {
        let [country_code, region, name, latitude, longitude] =
            line.split('\t').collect::<Vec<_>>().try_into().ok()?;
        Some(Self {
            country_code,
            region,
            name,
            position: (latitude.parse().ok()?, longitude.parse().ok()?),
        })
    }
}

/// Finds the coordinates and time zone of a city, town or region, likeliest match first.
/// It does not know street addresses.
#[tool(fetches)]
pub async fn geocode(
    /// Such as "Pune", "Portland, Maine" or "Paris, TX, USA".
    place_name: String,
) -> Result<Value> {
    let mut places = geocoding::find(&place_name).await?;
    places.truncate(5);
    Ok(json!({"results": places, "source": geocoding::CREDIT}))
}

/// Names the town of 15,000 people or more that is nearest to coordinates, and says how far away
/// it is, from bundled data. Near a border, that town may be in another country.
#[tool(pure)]
pub fn reverse_geocode(latitude: f64, longitude: f64) -> Result<Value> {
    coordinates(latitude, longitude)?;
    let distances =
        TOWNS.iter().map(|town| (distance_km((latitude, longitude), town.position), town));
    let (distance, town) = distances.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are towns");
    let mut countries = COUNTRIES.lines().filter_map(|line| line.split_once('\t'));
    Ok(json!({
        "nearest_town": town.name,
        "distance_km": (distance * 10.0).round() / 10.0,
        "region": Some(town.region).filter(|region| !region.is_empty()),
        "country": countries.find(|(code, _)| *code == town.country_code).map(|(_, name)| name),
        "country_code": town.country_code,
        "source": "GeoNames (CC BY 4.0)",
    }))
}
