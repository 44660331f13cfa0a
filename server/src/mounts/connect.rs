//! Starts a mounted server, or connects to it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use reqwest::redirect::{Attempt, Policy as Redirects};
use rmcp::service::ClientInitializeError;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig,
};
use toolmend_core::process::Command;
use toolmend_core::text::one_line;
use toolmend_runtime::settings::MountSettings;
use toolmend_runtime::worker::{Greeting, Worker};
use toolmend_runtime::{Boxed, Toolbox, http};
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};

use super::tokens::Tokens;

/// `npx` and `uvx` may download the server first.
pub const START_PATIENCE: Duration = Duration::from_secs(90);

/// What a stdio server inherits. Keys reach it only through its entry.
const INHERITED: [&str; 6] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG"];

const MAX_REDIRECTS: usize = 5;

/// `entry` has its placeholders filled.
pub fn connect<'a>(
    toolbox: &'a Toolbox,
    name: &'a str,
    entry: &'a MountSettings,
) -> Boxed<'a, Result<Worker>> {
    Box::pin(async move {
        let worker = match (&entry.command, &entry.url) {
            (Some(program), None) => start(toolbox, name, program, entry).await?,
            (None, Some(url)) => {
                let connected = reach(toolbox, name, url, entry).await;
                connected.map_err(|error| with_remedy(&error, name, entry))?
            }
            _ => bail!("give it either a `command` or a `url`"),
        };
        Ok(worker.mounted())
    })
}

async fn start(
    toolbox: &Toolbox,
    name: &str,
    program: &str,
    entry: &MountSettings,
) -> Result<Worker> {
    let config = toolbox.config();
    let folder = toolbox.workspace().join(entry.cwd.as_deref().unwrap_or_default());
    ensure!(folder.is_dir(), "its `cwd`, {}, is not a folder", folder.display());
    let inside =
        |top: &Path| config.find_program(&folder.join(top).join(program).to_string_lossy());
    let on_own_path = || entry.env.get("PATH")?.split(':').find_map(|top| inside(top.as_ref()));
    let found = match program.contains('/') {
        true => inside(&folder),
        false => config.find_program(program).or_else(on_own_path),
    };
    let found = found.with_context(|| {
        let why = match folder.join(program).is_file() {
            true if program.contains('/') => "is not executable",
            _ if program.contains(' ') => "is no program. Put its arguments in `args`",
            _ if program.contains('/') => "does not exist",
            _ => "is not on PATH. Give its full path, or set PATH in .env",
        };
        format!("its `command`, {}, {why}", one_line(program, 200))
    })?;
    let command = Command::new(found)
        .args(&entry.args)
        .cwd(folder)
        .envs(config.variables(&INHERITED))
        .envs(config.variables(NETWORK_VARIABLES))
        .envs(entry.env.clone());
    let jail = Jail::start(&toolbox.surroundings(), &Policy::trusted()).await?;
    let log = super::log_of(toolbox, name);
    log.remark("starting");
    Ok(Worker::start(Arc::new(jail), command, Some(START_PATIENCE), Some(log)).await?)
}

async fn reach(toolbox: &Toolbox, name: &str, url: &str, entry: &MountSettings) -> Result<Worker> {
    let mut transport = StreamableHttpClientTransportConfig::with_uri(url);
    for (header, value) in &entry.headers {
        let value = value
            .parse()
            .with_context(|| format!("the header {header} is not one line of text"))?;
        transport.custom_headers.insert(header.parse()?, value);
    }
    let address: Url = url.parse().context("its `url` is not a URL")?;
    let client = http::client_for(&address, &toolbox.config().variables(NETWORK_VARIABLES))?;
    let client = client.redirect(Redirects::custom(follow_within_origin)).build()?;
    let tokens = Tokens::of(toolbox, name, &address);
    match tokens.exist() && !has_key(entry) {
        true => greet(AuthClient::new(client, tokens.signed_in().await?), transport).await,
        false => greet(client, transport).await,
    }
}

async fn greet(
    client: impl StreamableHttpClient + Sync,
    config: StreamableHttpClientTransportConfig,
) -> Result<Worker> {
    let open = |greeting| {
        let transport = StreamableHttpClientTransport::with_client(client.clone(), config.clone());
        Worker::connect(transport, greeting, None)
    };
    match open(Greeting::Initialize).await {
        Err(error) if error.is::<ClientInitializeError>() && !wants_sign_in(&error) => {
            open(Greeting::Discover).await.map_err(|_| error)
        }
        first => first,
    }
}

/// Such as from `/mcp` to `/mcp/`. Any other could carry a key elsewhere, or lose the request.
fn follow_within_origin(attempt: Attempt) -> reqwest::redirect::Action {
    let is_within = attempt.previous().iter().all(|from| from.origin() == attempt.url().origin());
    let keeps_request = matches!(attempt.status().as_u16(), 307 | 308);
    match is_within && keeps_request && attempt.previous().len() <= MAX_REDIRECTS {
        true => attempt.follow(),
        false => attempt.stop(),
    }
}

pub fn has_key(entry: &MountSettings) -> bool {
    entry.headers.keys().any(|header| header.eq_ignore_ascii_case("authorization"))
}

fn wants_sign_in(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &ClientInitializeError| {
        error.is_authorization_required() || error.auth_challenge().is_some()
    })
}

fn with_remedy(error: &anyhow::Error, name: &str, entry: &MountSettings) -> anyhow::Error {
    // rmcp's own words for this one are the names of its types.
    let problem = match error.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => explain(&*error.error),
        _ => http::with_certificate_advice(format!("{error:#}")),
    };
    match (wants_sign_in(error), has_key(entry)) {
        (true, true) => anyhow!("it refuses the `Authorization` in its `headers`"),
        (true, false) => anyhow!("it asks for a sign-in. A person can run `toolmend login {name}`"),
        _ if entry.has_old_transport() => anyhow!(
            "toolmend speaks Streamable HTTP, and not SSE or WebSocket. Give the server's newer \
             `url`, which often ends in /mcp ({problem})"
        ),
        _ => anyhow!(problem),
    }
}

/// rmcp's error hides the causes of its HTTP client's.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    use rmcp::transport::streamable_http_client::StreamableHttpError;
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(inner)) => http::explain(inner),
        _ => http::explain(error),
    }
}
