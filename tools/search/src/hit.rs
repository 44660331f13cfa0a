//! What a search engine is asked for, and what it finds.

use serde::Serialize;

#[derive(Clone, Copy)]
pub enum Category {
    Web,
    News,
    Images,
}

#[derive(Default, Serialize)]
pub struct Hit {
    pub title: String,
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publisher: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
}
