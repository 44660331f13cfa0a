use std::sync::LazyLock;

use library::http::arguments::{folded, phrase};
use library::{Failure, Result, Value, json, tool};
use serde::{Deserialize, Serialize};

static COUNTRIES: LazyLock<Vec<Country>> = LazyLock::new(|| {
    let lines = include_str!("../data/countries.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).expect("the bundled data is well formed")).collect()
});

#[derive(Deserialize, Serialize)]
struct Country {
    name: String,
    official_name: String,
    #[serde(skip_serializing)]
    other_names: Vec<String>,
    alpha2: String,
    alpha3: String,
    #[serde(flatten)]
    facts: Value,
}

impl Country {
    fn main_names(&self) -> impl Iterator<Item = &String> {
        [&self.name, &self.official_name, &self.alpha2, &self.alpha3].into_iter()
    }
}

/// Gives a country's capital, region, currencies, languages, calling code, area and neighbours,
/// from bundled data. It has no population figures.
#[tool(pure)]
pub fn country_info(
    /// A name, in English or the country's own language, or an ISO 3166 code.
    name: String,
) -> Result<Value> {
    let mut answer = json!(find(&phrase("name", &name, 100)?)?);
    answer["source"] = "mledoze/countries (ODbL)".into();
    Ok(answer)
}

fn find(name: &str) -> Result<&'static Country> {
    let wanted = comparable(name);
    let is_wanted = |name: &String| comparable(name) == wanted;
    let mut found = matching(|country| country.main_names().any(is_wanted));
    if found.is_empty() {
        found = matching(|country| country.other_names.iter().any(is_wanted));
    }
    if let [only] = found[..] {
        return Ok(only);
    }
    // Part of a name is only a suggestion: "Virgin" or "Korea" must not pick a side.
    if found.is_empty() && wanted.len() >= 3 {
        found =
            matching(|country| country.main_names().any(|name| comparable(name).contains(&wanted)));
    }
    let names: Vec<_> = found.iter().take(10).map(|country| &*country.name).collect();
    Err(Failure::bad_input(match names[..] {
        [] => format!("No country is called `{name}`. Try its English name or its ISO code."),
        _ => format!("`{name}` names no single country. Did you mean {}?", names.join(" or ")),
    }))
}

fn matching(fits: impl Fn(&Country) -> bool) -> Vec<&'static Country> {
    COUNTRIES.iter().filter(|country| fits(country)).collect()
}

fn comparable(name: &str) -> String {
    let name = name.to_lowercase().replace('&', "and").replace("st. ", "saint ");
    folded(name.strip_prefix("the ").unwrap_or(&name))
}
