//! How packs use the web. `docs/http_helper.md` is the guide.
//!
//! A [`Service`] is an API that the pack's author chose. [`visit`] and [`probe`] take a URL that
//! the caller chose, and so stay off private networks. Every exchange is recorded, and a call
//! that comes with recorded exchanges never touches the network.

mod address;
pub mod arguments;
pub(crate) mod exchange;
#[cfg(feature = "http")]
pub mod geocoding;
mod pacing;
mod request;
mod response;
mod route;
mod service;
mod settings;
mod transport;

pub use url::Url;

pub use self::address::is_public;
pub use self::request::Request;
pub use self::response::Response;
pub use self::service::{KeyPlace, Service};
use crate::Result;

/// Downloads a URL that the caller chose, following redirects.
pub async fn visit(url: &str) -> Result<Response> {
    Request::for_caller(arguments::url(url)?).send().await
}

/// Like [`visit`], but leaves the body unread.
pub async fn probe(url: &str) -> Result<Response> {
    Request::for_caller(arguments::url(url)?).skip_body().send().await
}

#[cfg(test)]
mod tests;
