//! Other people's MCP servers, from `mcpServers` in the settings.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use toolmend_core::process::Command;
use toolmend_runtime::listing::Listing;
use toolmend_runtime::settings::{Config, MountSettings};
use toolmend_runtime::worker::Worker;
use toolmend_runtime::{Toolbox, http};
use toolmend_sandbox::{Jail, NETWORK_VARIABLES, Policy};

/// `npx` and `uvx` may download the server first.
const START_PATIENCE: Option<Duration> = Some(Duration::from_secs(90));
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// What a stdio server inherits. Keys reach it only through its `env`.
const INHERITED: [&str; 6] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG"];

struct Mount {
    settings: MountSettings,
    worker: tokio::sync::Mutex<Option<Arc<Worker>>>,
    /// Its last listing or why there is none, and when that was found out.
    offer: Mutex<Option<(Result<Listing, String>, Instant)>>,
}

pub struct Mounts {
    toolbox: Toolbox,
    mounts: Mutex<BTreeMap<String, Arc<Mount>>>,
    following: tokio::sync::Mutex<()>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mounts {
    pub fn new(toolbox: &Toolbox) -> Self {
        Self { toolbox: toolbox.clone(), mounts: Mutex::default(), following: Default::default() }
    }

    /// Whether a server in the settings has been neither listed nor given up on.
    pub fn are_starting(&self) -> bool {
        let (config, mounts) = (self.toolbox.config(), lock(&self.mounts));
        config
            .settings
            .mcp_servers
            .keys()
            .any(|name| mounts.get(name).is_none_or(|mount| lock(&mount.offer).is_none()))
    }

    /// Starts, stops and lists servers as needed, and says whether anything changed.
    pub async fn follow_settings(&self) -> bool {
        let _one_at_a_time = self.following.lock().await;
        let config = self.toolbox.config();
        let wanted = &config.settings.mcp_servers;
        let mut listings = tokio::task::JoinSet::new();
        let removed = {
            let mut mounts = lock(&self.mounts);
            let removed = mounts
                .extract_if(.., |name, mount| wanted.get(name) != Some(&mount.settings))
                .count();
            for (name, settings) in wanted {
                let new = || Mount {
                    settings: settings.clone(),
                    worker: Default::default(),
                    offer: Mutex::default(),
                };
                let mount = mounts.entry(name.clone()).or_insert_with(|| Arc::new(new()));
                if mount.needs_listing() {
                    listings.spawn(mount.clone().list(self.toolbox.clone(), name.clone()));
                }
            }
            removed
        };
        listings.join_all().await.len() + removed > 0
    }

    /// Each server's name, what it offers, and whether its tools are listed.
    pub fn listings(&self) -> Vec<(String, Listing, bool)> {
        let offer = |(name, mount): (&String, &Arc<Mount>)| {
            Some((
                name.clone(),
                lock(&mount.offer).clone()?.0.ok()?,
                mount.settings.listed != Some(false),
            ))
        };
        lock(&self.mounts).iter().filter_map(offer).collect()
    }

    pub fn problems(&self) -> Vec<String> {
        lock(&self.mounts)
            .values()
            .filter_map(|mount| lock(&mount.offer).clone()?.0.err())
            .collect()
    }

    pub async fn worker(&self, name: &str) -> Result<Arc<Worker>> {
        let mount = lock(&self.mounts).get(name).cloned();
        mount
            .with_context(|| format!("{name} is no longer mounted"))?
            .worker(&self.toolbox, name)
            .await
    }
}

impl Mount {
    fn needs_listing(&self) -> bool {
        match &*lock(&self.offer) {
            None => true,
            Some((Err(_), failed_at)) => failed_at.elapsed() > RETRY_INTERVAL,
            Some((Ok(_), _)) => self
                .worker
                .try_lock()
                .is_ok_and(|worker| worker.as_ref().is_some_and(|w| w.take_list_changed())),
        }
    }

    async fn list(self: Arc<Self>, toolbox: Toolbox, name: String) {
        let listed = async { self.worker(&toolbox, &name).await?.listing().await }.await;
        let listed = listed
            .map_err(|error| format!("{error:#}"))
            .inspect_err(|problem| tracing::warn!("{problem}"));
        *lock(&self.offer) = Some((listed, Instant::now()));
    }

    /// Starts the server again if it has ended.
    async fn worker(&self, toolbox: &Toolbox, name: &str) -> Result<Arc<Worker>> {
        let mut current = self.worker.lock().await;
        if let Some(worker) = current.as_ref().filter(|worker| worker.is_usable()) {
            return Ok(worker.clone());
        }
        *current = None;
        let started = connect(toolbox, &self.settings)
            .await
            .with_context(|| format!("the mounted server {name} is unavailable"))?;
        Ok(current.insert(Arc::new(started)).clone())
    }
}

async fn connect(toolbox: &Toolbox, settings: &MountSettings) -> Result<Worker> {
    let config = toolbox.config();
    match (&settings.command, &settings.url) {
        (Some(program), None) => {
            let found = config.find_program(program).unwrap_or_else(|| program.into());
            let args =
                settings.args.iter().map(|word| substitute_argument(&config, settings, word));
            let mut command = Command::new(found).args(args).cwd(toolbox.workspace());
            command = command
                .envs(config.variables(&INHERITED))
                .envs(config.variables(NETWORK_VARIABLES));
            for (name, value) in &settings.env {
                command = command.env(name, substitute(&config, value)?);
            }
            let jail = Jail::start(&toolbox.surroundings(), &Policy::trusted()).await?;
            Ok(Worker::start(Arc::new(jail), command, START_PATIENCE).await?)
        }
        (None, Some(url)) => {
            let url = substitute(&config, url)?;
            let mut transport = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            for (name, value) in &settings.headers {
                let value = substitute(&config, value)?
                    .parse()
                    .with_context(|| format!("the header {name} is not one line of text"))?;
                transport.custom_headers.insert(name.parse()?, value);
            }
            let address = url.parse().context("its `url` is not a URL")?;
            let client =
                http::client_for(&address, &config.variables(NETWORK_VARIABLES))?.build()?;
            Worker::connect(StreamableHttpClientTransport::with_client(client, transport), None)
                .await
        }
        _ => bail!("give it either a `command` or a `url`"),
    }
}

/// An argument may be a shell's line, so what the server's own variables could fill is left to it.
fn substitute_argument(config: &Config, settings: &MountSettings, word: &str) -> String {
    let own = settings.env.iter().filter(|(name, value)| **value != format!("${{{name}}}"));
    let mut own = own.map(|(name, _)| format!("${{{name}}}"));
    match own.any(|reference| word.contains(&reference)) {
        true => word.to_owned(),
        false => substitute(config, word).unwrap_or_else(|_| word.to_owned()),
    }
}

/// Replaces each `${NAME}`.
fn substitute(config: &Config, template: &str) -> Result<String> {
    let mut pieces = template.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.try_fold(start, |text, piece| {
        let (name, rest) = piece.split_once('}').context("a `${` lacks its `}`")?;
        Ok(text
            + config
                .variable(name)
                .with_context(|| format!("set {name} in the environment or in .env"))?
            + rest)
    })
}
