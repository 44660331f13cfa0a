mod table;

use library::{Failure, Result, Value, json, tool};
use num_rational::BigRational;
use num_traits::Signed;

use self::table::{QUANTITIES, Row, TEMPERATURE, degrees_above_absolute_zero};
use crate::limits::MAX_DIGITS;
use crate::numeral::{Decimal, Numeral, to_json};

/// Converts a measurement between units of length, area, volume, mass, temperature, time,
/// speed, data, data rate, pressure, energy, power, force, frequency or angle. The answer
/// names the units it understood. Gallons, pints, cups and spoons are US unless you say imperial.
#[tool(pure)]
pub fn unit_convert(
    #[schemars(with = "f64")] value: Numeral,
    /// A name or symbol, such as miles, kg, °F, km/h or MiB.
    from_unit: String,
    to_unit: String,
) -> Result<Value> {
    let value = value.decimal()?.ratio();
    let (sources, targets) = (readings(&from_unit)?, readings(&to_unit)?);
    let from = choose(&from_unit, &sources, &targets)?;
    let to = choose(&to_unit, &targets, &sources)?;

    let absolute = (value + from.zero()?) * from.size()?;
    if from.quantity == TEMPERATURE && absolute.is_negative() {
        return Err(Failure::bad_input("That is below absolute zero. Check the value and unit."));
    }
    let converted = absolute / to.size()? - to.zero()?;
    Ok(json!({"value": to_json(&converted)?, "unit": to.name, "from_unit": from.name}))
}

#[derive(Clone, Copy)]
pub struct Unit {
    pub quantity: &'static str,
    pub name: &'static str,
    size: &'static str,
    symbols: &'static str,
    synonyms: &'static str,
}

impl Unit {
    fn size(&self) -> Result<BigRational> {
        let (numerator, denominator) = self.size.split_once('/').unwrap_or((self.size, "1"));
        Ok(exact(numerator)? / exact(denominator)?)
    }

    fn zero(&self) -> Result<BigRational> {
        exact(degrees_above_absolute_zero(self.name))
    }

    fn symbols(&self) -> impl Iterator<Item = &'static str> {
        self.symbols.split_whitespace()
    }

    fn is_called(&self, key: &str) -> bool {
        let short_name = self.name.split(" (").next().unwrap_or(self.name);
        let synonyms = self.synonyms.split_terminator(", ");
        let mut spellings =
            [self.name, short_name].into_iter().chain(synonyms).chain(self.symbols());
        spellings.any(|spelling| loose(spelling) == key)
    }
}

fn exact(text: &str) -> Result<BigRational> {
    Ok(Decimal::parse(text, MAX_DIGITS)?.ratio())
}

pub fn units() -> impl Iterator<Item = Unit> {
    QUANTITIES.iter().flat_map(|&(quantity, rows)| {
        let unit = move |&(name, size, symbols, synonyms): &Row| Unit {
            quantity,
            name,
            size,
            symbols,
            synonyms,
        };
        rows.iter().map(unit)
    })
}

/// Every unit that the text may mean. A symbol in its own letter case comes before all else.
fn readings(text: &str) -> Result<Vec<Unit>> {
    let symbol = text.trim();
    let mut found: Vec<Unit> = units().filter(|unit| unit.symbols().any(|s| s == symbol)).collect();
    if found.is_empty() {
        let key = loose(text);
        found.extend(units().filter(|unit| unit.is_called(&key)));
    }
    if found.is_empty() {
        return Err(Failure::bad_input(format!(
            "Unknown unit `{text}`. Give one unit's full name or usual symbol, such as \
             `square feet` or `km/h`. For money, use currency_convert."
        )));
    }
    Ok(found)
}

/// A spelling without its case, spacing, punctuation, plurals and regional differences.
fn loose(text: &str) -> String {
    let text = text.to_lowercase().replace("meter", "metre").replace("liter", "litre");
    let text =
        text.replace(['µ', 'μ'], "u").replace('²', "2").replace('³', "3").replace('/', " per ");
    let words = text.split([' ', '_', '-', '.', '^', '*', '·']).map(|word| match word {
        "feet" => "foot",
        "inches" => "inch",
        "sq" => "square",
        "cu" => "cubic",
        "uk" | "imp" => "imperial",
        "°" | "º" | "deg" | "degs" | "degrees" => "degree",
        // Shorter words are symbols, whose last letter matters: `ms` is not metres.
        _ if word.len() > 3 && !word.ends_with("ps") => word.strip_suffix('s').unwrap_or(word),
        _ => word,
    });
    words.collect::<String>().replace(['°', 'º'], "degree")
}

/// The one reading that measures the same thing as a reading of the other unit.
fn choose(text: &str, readings: &[Unit], others: &[Unit]) -> Result<Unit> {
    let fits = |unit: &&Unit| others.iter().any(|other| other.quantity == unit.quantity);
    match readings.iter().filter(fits).collect::<Vec<_>>()[..] {
        [only] => Ok(*only),
        [] => Err(Failure::bad_input(format!(
            "`{text}` measures {} and {} measures {}. Give two units of one kind.",
            readings[0].quantity, others[0].name, others[0].quantity
        ))),
        ref several => {
            let names: Vec<&str> = several.iter().map(|unit| unit.name).collect();
            let names = names.join(" or ");
            Err(Failure::bad_input(format!("`{text}` could mean {names}. Write the name out.")))
        }
    }
}
