use library::http::Service;
use library::http::arguments::{coordinates, count};
use library::{Result, Value, json, tool};
use serde::Deserialize;

const OPEN_METEO: Service = Service::new("Open-Meteo", "https://api.open-meteo.com/v1")
    .gap_ms(100)
    .remedy("Its free tier allows 600 calls a minute and 10,000 a day.");
const CURRENT: &str =
    "temperature_2m,apparent_temperature,relative_humidity_2m,wind_speed_10m,weather_code";
const DAILY: &str =
    "weather_code,temperature_2m_max,temperature_2m_min,precipitation_probability_max";

#[derive(Deserialize)]
struct Forecast {
    timezone: Option<String>,
    current: Current,
    daily: Daily,
}

#[derive(Deserialize)]
struct Current {
    time: String,
    // May be null, but not absent: that would mean that the fields were renamed.
    #[serde(deserialize_with = "Option::deserialize")]
    temperature_2m: Option<f64>,
    apparent_temperature: Option<f64>,
    relative_humidity_2m: Option<f64>,
    wind_speed_10m: Option<f64>,
    weather_code: Option<u8>,
}

/// Parallel columns, with a row for each day.
#[derive(Deserialize)]
struct Daily {
    time: Vec<String>,
    weather_code: Vec<Option<u8>>,
    temperature_2m_max: Vec<Option<f64>>,
    temperature_2m_min: Vec<Option<f64>>,
    precipitation_probability_max: Vec<Option<f64>>,
}

/// Gives the current weather and a daily forecast for coordinates, in °C and km/h, at local time.
/// geocode finds a place's coordinates.
#[tool(fetches)]
pub async fn get_weather(
    latitude: f64,
    longitude: f64,
    /// Days of forecast from today, up to 16.
    #[default(3)]
    days: usize,
) -> Result<Value> {
    coordinates(latitude, longitude)?;
    count("days", days, 16)?;
    let request = OPEN_METEO
        .get(&["forecast"])
        .query("latitude", latitude)
        .query("longitude", longitude)
        .query("timezone", "auto")
        .query("forecast_days", days)
        .query("current", CURRENT)
        .query("daily", DAILY);
    let response = request.send().await?;
    let Forecast { timezone, current, daily } = response.json()?;
    let rows: Option<Vec<Value>> = (0..daily.time.len()).map(|index| daily.row(index)).collect();
    Ok(json!({
        "timezone": timezone,
        "current": {
            "time": current.time,
            "conditions": current.weather_code.map(conditions),
            "temperature_c": current.temperature_2m,
            "feels_like_c": current.apparent_temperature,
            "humidity_percent": current.relative_humidity_2m,
            "wind_kmh": current.wind_speed_10m,
        },
        "daily": rows.ok_or_else(|| response.unexpected("the daily columns differ in length"))?,
        "source": "Open-Meteo.com (CC BY 4.0)",
    }))
}

impl Daily {
    fn row(&self, index: usize) -> Option<Value> {
        Some(json!({
            "date": self.time.get(index)?,
            "conditions": self.weather_code.get(index)?.map(conditions),
            "min_c": self.temperature_2m_min.get(index)?,
            "max_c": self.temperature_2m_max.get(index)?,
            "precipitation_chance_percent": self.precipitation_probability_max.get(index)?,
        }))
    }
}

fn conditions(wmo_code: u8) -> String {
    let words = match wmo_code {
        0 => "clear",
        1 => "mostly clear",
        2 => "partly cloudy",
        3 => "overcast",
        45 => "fog",
        48 => "rime fog",
        51 => "light drizzle",
        53 => "drizzle",
        55 => "heavy drizzle",
        56 => "light freezing drizzle",
        57 => "heavy freezing drizzle",
        61 => "light rain",
        63 => "rain",
        65 => "heavy rain",
        66 => "light freezing rain",
        67 => "heavy freezing rain",
        71 => "light snow",
        73 => "snow",
        75 => "heavy snow",
        77 => "snow grains",
        80 => "light showers",
        81 => "showers",
        82 => "heavy showers",
        85 => "light snow showers",
        86 => "heavy snow showers",
        95 => "thunderstorm",
        96 => "thunderstorm with light hail",
        99 => "thunderstorm with heavy hail",
        _ => return format!("WMO weather code {wmo_code}"),
    };
    words.to_owned()
}
