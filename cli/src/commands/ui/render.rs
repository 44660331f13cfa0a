//! Turns a screen's data into HTML. Every text is masked and made printable here, and the
//! templates escape it.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use toolmend_core::case::map_texts;
use toolmend_core::money::Micros;
use toolmend_core::text::printable;
use toolmend_runtime::secrets::Secrets;

use crate::terminal::{age, duration, latency};

const TEMPLATES: [(&str, &str); 8] = [
    ("layout.html", include_str!("templates/layout.html")),
    ("parts.html", include_str!("templates/parts.html")),
    ("overview.html", include_str!("templates/overview.html")),
    ("queue.html", include_str!("templates/queue.html")),
    ("item.html", include_str!("templates/item.html")),
    ("decisions.html", include_str!("templates/decisions.html")),
    ("attempts.html", include_str!("templates/attempts.html")),
    ("source.html", include_str!("templates/source.html")),
];

pub struct Templates(Environment<'static>);

impl Templates {
    pub fn new() -> Result<Self> {
        let mut all = Environment::new();
        all.set_undefined_behavior(UndefinedBehavior::Strict);
        all.add_filter("age", age);
        all.add_filter("duration", duration);
        all.add_filter("latency", latency);
        all.add_filter("dollars", |usd: f64| Micros::from_usd(usd).to_string());
        all.add_filter("grouped", grouped);
        all.add_filter("in_url", |text: &str| in_url(text));
        TEMPLATES.into_iter().try_for_each(|(name, text)| all.add_template(name, text))?;
        Ok(Self(all))
    }

    pub fn render(&self, name: &str, data: Value, secrets: &Secrets) -> Result<String> {
        let mut data = secrets.mask_json(data);
        map_texts(&mut data, &printable);
        Ok(self.0.get_template(name)?.render(Serde(&data))?)
    }
}

pub fn in_url(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// 1234567 as 1,234,567.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
