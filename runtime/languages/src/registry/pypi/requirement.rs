//! One dependency as Python writes it, such as `mcp[cli]>=1.6; python_version < "3.13"`.

use std::fmt;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Requirement {
    /// In lower case, with `-` between its words.
    pub name: String,
    pub extras: Vec<String>,
    /// The versions, or `@` and a URL.
    pub range: String,
    pub marker: String,
}

pub(super) fn normalised(name: &str) -> String {
    let words = name.trim().split(['-', '_', '.']).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

impl Requirement {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (text, marker) = text.split_once(';').unwrap_or((text, ""));
        let text = Some(text.trim()).filter(|text| text.starts_with(char::is_alphanumeric))?;
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
        let (extras, range) = match rest.trim_start().strip_prefix('[') {
            Some(rest) => rest.split_once(']')?,
            None => ("", rest),
        };
        let range = range.trim().trim_start_matches('(').trim_end_matches(')');
        let is_sound = (range.is_empty() || range.starts_with(['=', '<', '>', '~', '!', '@']))
            && extras.chars().all(|c| is_in_name(c) || ", ".contains(c));
        is_sound.then(|| Self {
            name: normalised(name),
            extras: extras.split(',').map(normalised).filter(|extra| !extra.is_empty()).collect(),
            range: range.to_owned(),
            marker: marker.trim().to_owned(),
        })
    }

    /// Whether it names a package in an index, and nothing more than its versions.
    pub(super) fn is_plain(&self) -> bool {
        let is_in_range = |c: char| c.is_ascii_alphanumeric() || "=<>~!.,*+- ".contains(c);
        self.marker.is_empty()
            && self.range.chars().all(is_in_range)
            && !self.range.contains(" -")
            && (self.range.is_empty() || self.range.contains(|c: char| c.is_ascii_digit()))
    }

    pub(super) fn exact_version(&self) -> Option<&str> {
        self.range.strip_prefix("==").map(str::trim).filter(|it| !it.contains([',', '*', '=']))
    }

    pub(super) fn name_with_extras(&self) -> String {
        match self.extras.is_empty() {
            true => self.name.clone(),
            false => format!("{}[{}]", self.name, self.extras.join(",")),
        }
    }

    /// Takes `extra == "NAME"` out of the marker, and returns that name.
    pub(super) fn take_extra(&mut self) -> Option<String> {
        let (own, others): (Vec<_>, Vec<_>) =
            self.marker.split(" and ").partition(|clause| clause.contains("extra =="));
        let extra = normalised(own.first()?.split(['"', '\'']).nth(1)?);
        self.marker = others.join(" and ");
        Some(extra)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.range.starts_with('@') { " " } else { "" };
        write!(formatter, "{}{gap}{}", self.name_with_extras(), self.range)?;
        match self.marker.is_empty() {
            true => Ok(()),
            false => write!(formatter, "{gap}; {}", self.marker),
        }
    }
}
