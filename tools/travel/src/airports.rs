use std::sync::LazyLock;

use library::http::arguments::{folded, phrase};
use library::{Failure, Result, Value, json, tool};
use serde::Serialize;

const CREDIT: &str = "mborsetti/airportsdata (MIT)";

static AIRPORTS: LazyLock<Vec<Airport>> = LazyLock::new(|| {
    let lines = include_str!("../data/airports.tsv").lines();
    lines.map(|line| Airport::parse(line).expect("the bundled data is well formed")).collect()
});

#[derive(Serialize)]
struct Airport {
    iata: &'static str,
    icao: &'static str,
    name: &'static str,
    city: &'static str,
    region: &'static str,
    country: &'static str,
    elevation_ft: f64,
    latitude: f64,
    longitude: f64,
    timezone: &'static str,
}

impl Airport {
    fn parse(line: &'static str) -> Option<Self> {
        let mut cells = line.split('\t');
        Some(Self {
            iata: cells.next()?,
            icao: cells.next()?,
            name: cells.next()?,
            city: cells.next()?,
            region: cells.next()?,
            country: cells.next()?,
            elevation_ft: cells.next()?.parse().ok()?,
            latitude: cells.next()?.parse().ok()?,
            longitude: cells.next()?.parse().ok()?,
            timezone: cells.next()?,
        })
    }

    fn label(&self) -> String {
        format!("{} ({}, {})", self.iata, self.name, self.country)
    }
}

/// Each airport of a city that has a code of its own: that code, the city and the airport's code.
fn city_codes() -> impl Iterator<Item = [&'static str; 3]> {
    let lines = include_str!("../data/city_codes.tsv").lines();
    lines.filter_map(|line| line.split('\t').collect::<Vec<_>>().try_into().ok())
}

/// Gives an airport's name, city, coordinates, elevation and time zone, from bundled data.
#[tool(pure)]
pub fn airport_info(
    /// An IATA code such as LHR, an ICAO code such as EGLL, or a city code such as LON.
    code: String,
) -> Result<Value> {
    let code = phrase("code", &code, 100)?;
    if let Some(airport) = by_code(&code) {
        let mut answer = json!(airport);
        answer["source"] = CREDIT.into();
        return Ok(answer);
    }
    let members = city_codes().filter(|[city_code, ..]| city_code.eq_ignore_ascii_case(&code));
    let airports: Vec<_> = members.filter_map(|[.., airport]| by_code(airport)).collect();
    if airports.is_empty() {
        return Err(no_single_airport(&code, by_name(&code)));
    }
    Ok(json!({"city_code": code.to_uppercase(), "airports": airports, "source": CREDIT}))
}

/// One end of a flight: the code to search by, and how the caller's text was read.
pub struct Endpoint {
    pub code: String,
    pub label: String,
}

pub fn endpoint(argument: &str, text: &str) -> Result<Endpoint> {
    let text = phrase(argument, text, 100)?;
    let (wanted, in_capitals) =
        (folded(&text), text.chars().all(|letter| letter.is_ascii_uppercase()));
    let coded = by_code(&text);
    let city = city_codes()
        .find(|[code, city, _]| code.eq_ignore_ascii_case(&text) || folded(city) == wanted);
    if let (None, Some([code, city, _])) = (coded, city) {
        return Ok(Endpoint {
            code: code.to_owned(),
            label: format!("{code} ({city}, all airports)"),
        });
    }

    let mut readings: Vec<_> = coded.into_iter().collect();
    // GOA is Genoa's code, but "Goa" is more likely the place in India.
    if !wanted.is_empty() && (coded.is_none() || !in_capitals) {
        let is_there = |airport: &&Airport| {
            [airport.city, airport.region, airport.name].map(folded).contains(&wanted)
        };
        let others = AIRPORTS.iter().filter(is_there);
        readings.extend(others.filter(|other| coded.is_none_or(|coded| coded.iata != other.iata)));
    }
    match readings[..] {
        [only] => Ok(Endpoint { code: only.iata.to_owned(), label: only.label() }),
        // Airlines may know a code that the bundled data lacks.
        [] if in_capitals && text.len() == 3 => Ok(Endpoint { label: text.clone(), code: text }),
        [] => Err(no_single_airport(&text, by_name(&text))),
        _ => Err(no_single_airport(&text, readings)),
    }
}

fn by_code(code: &str) -> Option<&'static Airport> {
    let code = code.to_uppercase();
    AIRPORTS.iter().find(|airport| airport.iata == code || airport.icao == code)
}

fn by_name(text: &str) -> Vec<&'static Airport> {
    let wanted = folded(text);
    // Fewer letters occur in too many names to suggest anything.
    if wanted.len() < 4 {
        return Vec::new();
    }
    let fits = |airport: &&Airport| {
        folded(airport.city) == wanted || folded(airport.name).contains(&wanted)
    };
    AIRPORTS.iter().filter(fits).collect()
}

fn no_single_airport(text: &str, candidates: Vec<&Airport>) -> Failure {
    const SHOWN: usize = 12;
    let mut labels: Vec<_> = candidates.iter().take(SHOWN).map(|airport| airport.label()).collect();
    if candidates.len() > SHOWN {
        labels.push(format!("and {} more", candidates.len() - SHOWN));
    }
    Failure::bad_input(match labels[..] {
        [] => format!("Found no airport `{text}`. Only airports with an IATA code are known."),
        _ => format!("`{text}` could mean {}. Give the code, in capitals.", labels.join("; ")),
    })
}
