//! The shape of `settings.json`. Its doc comments are the settings reference.

mod config;
mod confirm;
mod dotenv;
pub mod local;
mod model;
mod mount;
mod notify;
mod parse;
mod widening;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolmend_core::ItemKind;
use toolmend_core::item::Item;
use toolmend_core::money::{Allowance, Micros};
use toolmend_core::request::Grants;
use toolmend_sandbox::SandboxMode;

pub use self::config::Config;
pub(crate) use self::config::{ConfigFiles, with_committed};
pub use self::confirm::Confirm;
pub use self::model::{Api, Edits, Model, Provider};
pub use self::mount::MountSettings;
pub use self::notify::Notify;
pub use self::parse::{INHERITED, JSON_AS_SAVED, check_keys, parse_json, parse_settings};

/// This machine's own settings, which override the committed ones.
pub const LOCAL_SETTINGS: &str = "settings.local.json";

/// The settings of a toolmend toolbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where editors find the schema of this file.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// Whether reports start the fixer. When false they only queue.
    pub feedback_agent: bool,
    /// Whether a proven fix goes live (`auto`) or waits for `toolmend approve` (`review`).
    pub deploy: Deploy,
    /// The git remote that fix branches are pushed to.
    pub push: Option<String>,
    /// Whether to fast-forward to the remote branch that the current one tracks, and to land fixes
    /// by pushing them there. A machine that repairs needs `push` too.
    pub follow: bool,
    /// A team's PostgreSQL, such as `${TOOLMEND_STORE}` or `postgres://USER:PASSWORD@HOST/DATABASE`.
    /// Without it, the queue is this machine's own.
    pub store_url: Option<String>,
    /// Whether to keep failed calls and a sample of pure ones, for the gate to replay.
    pub journal: bool,
    /// Whether to count each tool's calls, errors and times, for `toolmend stats` and the page.
    pub stats: bool,
    /// Who is told when an item waits for a person, is resolved or is rolled back.
    pub notify: Notify,
    /// `auto` uses every layer that the system allows, `no-namespaces` only Landlock and seccomp,
    /// and `off` none.
    pub sandbox: SandboxMode,
    /// A call that runs longer counts as hung, and its worker is replaced.
    pub call_timeout_seconds: u64,
    /// A longer answer is cut to its head and tail, and `read_output` gives the rest.
    pub output_limit_bytes: usize,
    /// Further names under which HTTP clients may reach toolmend on loopback, such as a proxy's.
    pub allowed_hosts: Vec<String>,
    /// The web pages that may call over HTTP, such as `http://localhost:6274`.
    pub allowed_origins: Vec<String>,
    /// What repairs may cost.
    pub budget: Budget,
    /// The fixer's model. Without it, a provider's key in the environment chooses one.
    pub model: Option<Model>,
    /// Each pack's grants and options, by the name of its folder.
    pub packs: BTreeMap<String, PackSettings>,
    /// Other MCP servers to serve beside the packs. They are not sandboxed or repaired.
    #[serde(rename = "mcpServers", deserialize_with = "mount::entries")]
    pub mcp_servers: BTreeMap<String, MountSettings>,
    /// The `ssh` pack's servers, by alias. A pack receives them through the `env` grant of this name.
    #[serde(rename = "SSH_SERVERS")]
    pub ssh_servers: Map<String, Value>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            schema: None,
            feedback_agent: true,
            deploy: Deploy::Auto,
            push: None,
            follow: false,
            store_url: None,
            journal: true,
            stats: true,
            notify: Notify::default(),
            sandbox: SandboxMode::Auto,
            call_timeout_seconds: 55,
            output_limit_bytes: 40_000,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            budget: Budget::default(),
            model: None,
            packs: BTreeMap::new(),
            mcp_servers: BTreeMap::new(),
            ssh_servers: Map::new(),
        }
    }
}

impl Settings {
    pub fn pack(&self, name: &str) -> PackSettings {
        self.packs.get(name).cloned().unwrap_or_default()
    }

    pub fn call_timeout(&self) -> Duration {
        Duration::from_secs(self.call_timeout_seconds.clamp(1, 86_400))
    }

    pub fn call_timeout_of(&self, pack: &str) -> Duration {
        self.own_timeout(self.packs.get(pack).and_then(|pack| pack.call_timeout_seconds))
    }

    pub fn call_timeout_of_mount(&self, name: &str) -> Duration {
        self.own_timeout(self.mcp_servers.get(name).and_then(|mount| mount.call_timeout_seconds))
    }

    fn own_timeout(&self, own: Option<u64>) -> Duration {
        own.map_or(self.call_timeout(), |seconds| Duration::from_secs(seconds.clamp(1, 86_400)))
    }

    pub fn is_enabled(&self, pack: &str) -> bool {
        self.packs.get(pack).is_none_or(|pack| pack.enabled)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Deploy {
    Auto,
    Review,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Dollars for one bug, over its whole life.
    #[serde(deserialize_with = "parse::dollars")]
    pub bug_usd: f64,
    /// Dollars for one feature or improvement, over its whole life.
    #[serde(deserialize_with = "parse::dollars")]
    pub feature_usd: f64,
    /// Dollars for all items in one day (UTC). Reaching it delays work.
    #[serde(deserialize_with = "parse::dollars")]
    pub daily_usd: f64,
    /// Attempts for one item before it stalls.
    pub max_attempts: u32,
    /// Model requests in one attempt.
    pub max_steps: u32,
    /// Minutes that the model has in one attempt.
    pub max_minutes: u32,
}

impl Budget {
    pub fn allowance(&self, item: &Item) -> Allowance {
        let usual = if item.kind == ItemKind::Bug { self.bug_usd } else { self.feature_usd };
        self.with_own_cap(Micros(Micros::from_usd(usual).0 + item.extra_micros.0))
    }

    pub fn with_own_cap(&self, own: Micros) -> Allowance {
        Allowance { own, daily: Micros::from_usd(self.daily_usd) }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            bug_usd: 1.0,
            feature_usd: 3.0,
            daily_usd: 10.0,
            max_attempts: 3,
            max_steps: 40,
            max_minutes: 20,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PackSettings {
    /// False neither builds nor serves the pack.
    pub enabled: bool,
    /// False keeps its read-only tools out of the tool list; `find_tools` still finds them.
    pub listed: bool,
    /// Paths that it may read. `{workspace}` and a leading `~` are expanded. `{toolchains}` is your
    /// Python, Node and Rust, and `{repository}` the workspace's git history.
    pub read: Vec<String>,
    /// Paths that it may read and change.
    pub write: Vec<String>,
    /// Whether it may use the network.
    pub network: bool,
    /// Whether it may use Unix sockets.
    pub sockets: bool,
    /// The variables that it receives, from the environment or `.env`.
    pub env: Vec<String>,
    /// The programs that it runs, which `toolmend doctor` looks for. `a|b` means either.
    pub programs: Vec<String>,
    /// `review` holds every fix that affects this pack.
    pub deploy: Option<Deploy>,
    /// Whether a reported call may be made in its reporter's workspace, to prove a fix. `network`
    /// also gives a read-only tool its network and keys there.
    pub confirm: Confirm,
    /// Replaces the global `sandbox` for this pack.
    pub sandbox: Option<SandboxMode>,
    /// Handed to the pack as they are.
    pub options: Map<String, Value>,
    /// Its folder, if that is not `tools/NAME`. `.` is the whole repository.
    pub path: Option<String>,
    /// For Python and Node: the script, `bin` or file to start, if there is not just one.
    pub entry: Option<String>,
    /// Its arguments. `{workspace}`, `{data}` and `${NAME}` for a variable in `env` are expanded.
    pub args: Vec<String>,
    /// Variables with fixed values, which are expanded like `args`.
    pub set_env: BTreeMap<String, String>,
    /// For Python and Node: the test command, if it is not pytest, `node --test`, vitest or jest.
    pub test: Option<ShellOrWords>,
    /// The tools that always answer alike and change nothing. It replaces the server's own hints.
    pub pure: Option<Vec<String>>,
    /// The tools that change nothing. It replaces the server's own hints.
    pub read_only: Option<Vec<String>>,
    /// Replaces the global `call_timeout_seconds` for this pack.
    pub call_timeout_seconds: Option<u64>,
    /// Only these of its tools are served.
    pub tools: Option<Vec<String>>,
    /// Of two packs with the same tool name, the lower rank keeps it, or else the first by name.
    pub rank: u32,
    /// For an adopted pack: whether its newest release is tried on a reported call before a repair.
    pub try_upgrade: bool,
}

/// A line for the shell, or a program and its arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ShellOrWords {
    Shell(String),
    Words(Vec<String>),
}

impl ShellOrWords {
    pub fn words(self) -> Vec<String> {
        match self {
            Self::Shell(line) => vec!["sh".into(), "-c".into(), line],
            Self::Words(words) => words,
        }
    }
}

impl Default for PackSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            listed: true,
            read: Vec::new(),
            write: Vec::new(),
            network: false,
            sockets: false,
            env: Vec::new(),
            programs: Vec::new(),
            deploy: None,
            confirm: Confirm::Offline,
            sandbox: None,
            options: Map::new(),
            path: None,
            entry: None,
            args: Vec::new(),
            set_env: BTreeMap::new(),
            test: None,
            pure: None,
            read_only: None,
            call_timeout_seconds: None,
            tools: None,
            rank: 0,
            try_upgrade: true,
        }
    }
}

impl PackSettings {
    pub fn grants(&self) -> Grants {
        let Self { read, write, network, sockets, env, .. } = self.clone();
        Grants { read, write, network, sockets, env }
    }
}
