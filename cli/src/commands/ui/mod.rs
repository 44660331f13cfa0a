//! `ui`: a page on loopback. The browser gets an empty shell, whose script fetches each screen as
//! HTML and asks again every second.

mod access;
mod charts;
mod decisions;
mod diff;
mod render;
mod screens;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use tokio::net::TcpListener;
use toolmend_fixer::RepairLock;

use self::access::Access;
use self::decisions::Decisions;
use self::render::Templates;
use super::App;
use super::serve::until_stopped;
use crate::terminal::{note, safe};

/// How soon the page knows that a repair was killed, or that a fix is no longer served.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

struct Page {
    app: App,
    templates: Templates,
    decisions: Decisions,
    local_fixes: screens::LocalFixes,
}

/// Why a request was not met, in words for the person at the page.
struct PageError(StatusCode, String);

impl App {
    pub(super) async fn ui(&self, port: Option<u16>) -> Result<()> {
        let port = port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on port {port}. Choose another, or leave out --port")
        })?;
        let (access, address) = Access::new(listener.local_addr()?.port());
        let app = Self { may_ask: false, ..self.clone() };
        app.recover().await;
        app.keep_checking();
        let (decisions, local_fixes) = Default::default();
        let page = Arc::new(Page { app, templates: Templates::new()?, decisions, local_fixes });

        until_stopped(async {
            say!("{address}");
            note("Open that address. It works once, and the page lasts until you press Ctrl-C.");
            Ok(axum::serve(listener, routes(page.clone(), access.into())).await?)
        })
        .await?;
        until_stopped(async {
            if page.decisions.are_under_way() {
                note("Finishing your decision first. Another Ctrl-C gives it up.");
            }
            while page.decisions.are_under_way() {
                tokio::time::sleep(CHECK_INTERVAL / 20).await;
            }
            Ok(())
        })
        .await
    }

    /// On a thread of its own, since finishing a landing blocks.
    fn keep_checking(&self) {
        let Self { toolbox, store, standing, .. } = self.clone();
        crate::on_own_thread::<(), _>(move || async move {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                let recovered = RepairLock::recover(&toolbox, &store).await;
                if let Err(error) = recovered.and(standing.check_fixes().await) {
                    tracing::debug!("{error:#}");
                }
            }
        });
    }
}

fn routes(page: Arc<Page>, access: Arc<Access>) -> Router {
    let private = Router::new()
        .route("/screen/", get(screens::overview))
        .route("/screen/queue", get(screens::queue))
        .route("/screen/items/{id}", get(screens::item))
        .route("/screen/packs/{name}", get(screens::pack))
        .route("/screen/mounts/{name}", get(screens::mount))
        .route("/decide", post(decisions::decide))
        .route_layer(from_fn_with_state(access.clone(), access::require_key))
        .with_state(page);
    let shell = || asset("text/html; charset=utf-8", include_str!("assets/index.html"));
    let screens = ["/", "/queue", "/items/{id}", "/packs/{name}", "/mounts/{name}"];
    (screens.into_iter().fold(private, |router, path| router.route(path, shell())))
        .route("/page.css", asset("text/css", include_str!("assets/page.css")))
        .route("/page.mjs", asset("text/javascript", include_str!("assets/page.mjs")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/key", post(access::give_key).with_state(access.clone()))
        .layer(from_fn_with_state(access, access::require_own_origin))
}

fn asset(kind: &'static str, content: &'static str) -> MethodRouter {
    get(move || async move { ([(header::CONTENT_TYPE, kind)], content) })
}

impl<E: Into<anyhow::Error>> From<E> for PageError {
    fn from(error: E) -> Self {
        let error: anyhow::Error = error.into();
        let is_unknown = matches!(error.downcast_ref(), Some(toolmend_store::Error::Unknown(_)));
        let status =
            if is_unknown { StatusCode::NOT_FOUND } else { StatusCode::INTERNAL_SERVER_ERROR };
        Self(status, format!("{error:#}"))
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (self.0, safe(&self.1)).into_response()
    }
}
