//! Who may see the page and decide on it: the one browser that opened the printed address.
//!
//! That address's token is traded, once, for a key which the page's script sends in a header. A
//! cookie would not do, since browsers send it to every port of a host.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use toolmend_core::digest;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub struct Access {
    port: u16,
    token: String,
    is_token_used: AtomicBool,
    key: String,
}

impl Access {
    /// And the address to print. A browser sends no server what follows its `#`.
    pub fn new(port: u16) -> (Self, String) {
        let random = || uuid::Uuid::new_v4().simple().to_string();
        let (token, key) = (random(), random());
        let address = format!("http://127.0.0.1:{port}/#token={token}");
        (Self { port, token, is_token_used: false.into(), key }, address)
    }

    /// Another name may lead to 127.0.0.1 too, and so give its site the same origin as the page.
    fn is_own_origin(&self, headers: &HeaderMap) -> bool {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        matches!(name, "127.0.0.1" | "localhost")
            && port == self.port.to_string()
            && text(header::ORIGIN).is_none_or(|origin| origin == format!("http://{host}"))
    }
}

/// Hashes are compared, so that the time taken says nothing about the secret.
fn bears(headers: &HeaderMap, secret: &str) -> bool {
    let sent = headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
    sent.is_some_and(|sent| digest([sent]) == digest([format!("Bearer {secret}")]))
}

pub async fn require_own_origin(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match access.is_own_origin(request.headers()) {
        true => next.run(request).await,
        false => {
            (StatusCode::FORBIDDEN, "Open the address that `toolmend ui` printed.").into_response()
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub async fn require_key(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    match bears(request.headers(), &access.key) {
        true => next.run(request).await,
        false => StatusCode::UNAUTHORIZED.into_response(),
    }
}

pub async fn give_key(State(access): State<Arc<Access>>, headers: HeaderMap) -> Response {
    match bears(&headers, &access.token) && !access.is_token_used.swap(true, Ordering::Relaxed) {
        true => access.key.clone().into_response(),
        false => StatusCode::UNAUTHORIZED.into_response(),
    }
}
