use std::time::Duration;

use crate::context;

/// An API and its manners. Declare one as a constant beside the tools that use it.
#[derive(Debug, Clone, Copy)]
pub struct Service<'a> {
    pub(super) name: &'a str,
    pub(super) base: &'a str,
    pub(super) key: Option<Key>,
    pub(super) remedy: &'a str,
    pub(super) gap: Duration,
    pub(super) deadline: Duration,
    /// The time for the body alone, which stops a download that trickles without end.
    pub(super) body_deadline: Duration,
    pub(super) max_megabytes: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Key {
    pub(super) variable: &'static str,
    pub(super) place: KeyPlace,
    pub(super) required: bool,
}

/// Where in a request a key travels.
#[derive(Debug, Clone, Copy)]
pub enum KeyPlace {
    Bearer,
    Header(&'static str),
    Parameter(&'static str),
}

impl Key {
    pub(super) fn value(&self) -> Option<String> {
        context::env(self.variable).map(|value| value.trim().to_owned())
    }
}

impl<'a> Service<'a> {
    /// `name` is what messages call the service. Paths are appended to `base`.
    pub const fn new(name: &'a str, base: &'a str) -> Self {
        Self {
            name,
            base,
            key: None,
            remedy: "",
            gap: Duration::ZERO,
            deadline: Duration::from_secs(15),
            body_deadline: Duration::from_secs(4),
            max_megabytes: 8,
        }
    }

    /// Sends the key in this environment variable, if it is set.
    pub const fn optional_key(self, variable: &'static str, place: KeyPlace) -> Self {
        Self { key: Some(Key { variable, place, required: false }), ..self }
    }

    /// Sends the key in this environment variable, and fails without it.
    pub const fn required_key(self, variable: &'static str, place: KeyPlace) -> Self {
        Self { key: Some(Key { variable, place, required: true }), ..self }
    }

    /// What a person can do about a block, a quota or a missing key, as whole sentences.
    pub const fn remedy(self, remedy: &'a str) -> Self {
        Self { remedy, ..self }
    }

    /// The least time between the starts of two requests.
    pub const fn gap_ms(self, milliseconds: u64) -> Self {
        Self { gap: Duration::from_millis(milliseconds), ..self }
    }

    /// For a service that works long on a reply, perhaps after sending its headers.
    pub const fn deadline_secs(self, seconds: u64) -> Self {
        let deadline = Duration::from_secs(seconds);
        Self { deadline, body_deadline: deadline, ..self }
    }

    pub const fn max_megabytes(self, max_megabytes: usize) -> Self {
        Self { max_megabytes, ..self }
    }
}
