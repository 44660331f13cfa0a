//! The command line. Its doc comments are the help text and the command reference.

mod connect;
mod seeing;
mod team;

use std::net::IpAddr;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use serde_json::{Map, Value};
use toolmend_core::{ItemId, ItemKind, Receiver};

pub use self::connect::{Connect, Host, Reach};
pub use self::seeing::{Logs, Service, ServiceAction, Stats};
pub use self::team::{Follow, StoreAction, Watch};

/// An MCP toolbox for coding agents that repairs itself.
#[derive(Parser)]
#[command(name = "toolmend", version, max_term_width = 100)]
pub struct Cli {
    /// The toolbox; by default the nearest one at or above this folder
    #[arg(long, global = true, env = "TOOLMEND_ROOT", value_name = "DIR", hide_env_values = true)]
    #[arg(value_parser = PathBufValueParser::new().map(with_home))]
    pub root: Option<PathBuf>,

    #[command(subcommand)]
    pub action: Action,
}

// People see one list of commands. A `Command` runs on an open toolbox.
#[derive(Subcommand)]
pub enum Action {
    #[command(flatten)]
    Command(Command),
    #[command(flatten)]
    Setup(Setup),
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the tools over MCP, rebuild them on save, and repair what is reported
    Serve(Serve),
    /// Rebuild on save and repair what is reported, without serving
    Watch(Watch),
    /// Talk to the configured model, which can use the tools and report their faults
    Chat(Chat),
    /// Build the packs whose sources have changed, and make them live
    Build {
        /// Only these packs
        packs: Vec<String>,
    },
    /// List the tools
    Tools {
        #[command(flatten)]
        format: Format,
        /// Print a reference in Markdown, with each tool's arguments and effect
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
    },
    /// Call a tool and print its answer
    Call {
        tool: String,
        /// A JSON object, or - to read one from standard input
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
        #[command(flatten)]
        workspace: Workspace,
    },
    /// Scaffold a working pack under tools/
    New {
        pack: String,
        /// By default Rust, or Python in a toolbox that has no library/
        #[arg(long, value_parser = ["rust", "python", "typescript"])]
        language: Option<String>,
    },
    /// Make a pack of a published or local Python or Node server
    Adopt(Box<Adopt>),
    /// Print a fix as a patch for the server's own repository
    Export { id: ItemId },
    /// Start a mounted server again, in every running toolmend, and list its tools anew
    Restart {
        /// Its name in `mcpServers`
        name: String,
    },
    /// Sign in to a mounted server that asks for OAuth
    Login {
        /// Its name in `mcpServers`
        name: String,
        /// Delete its tokens instead
        #[arg(long)]
        forget: bool,
    },
    /// Show the live releases, the mounted servers, the running attempt and today's spending
    Status(Format),
    /// Show each tool's calls, errors and times, and the repairs and spending by day
    Stats(Stats),
    /// Print what packs and mounted servers have logged, or an item's latest attempt
    Logs(Logs),
    /// Serve a page with the tools' health, the queue and its decisions, and print its address
    Ui {
        /// The port on 127.0.0.1; by default a free one
        #[arg(long, value_name = "N")]
        port: Option<u16>,
    },
    /// Keep a watcher running under systemd or launchd, so that repairs outlive the agent
    Service(Service),
    /// Fast-forward to the tracked branch, and decide on a change that waits for a person
    Follow(Follow),
    /// Manage where the queue is kept
    #[command(subcommand)]
    Store(StoreAction),
    /// Send a receiver of `notify` what is due. The other commands start this
    #[command(hide = true)]
    Deliver { receiver: Receiver },
    /// File a bug, a feature request or an improvement
    Report(Box<Report>),
    /// List the items that are not finished, those that need a person first
    Queue {
        /// Include resolved and rejected items
        #[arg(long)]
        all: bool,
        /// Read and decide on each item that needs a person
        #[arg(short, long, conflicts_with_all = ["all", "json"])]
        interactive: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show an item with its attempts and receipt
    Show {
        id: ItemId,
        /// Include each attempt's diff
        #[arg(long)]
        diff: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Let a feature start, or verify a held fix again and land it
    Approve { id: ItemId },
    /// Close an item; reporting it again will not reopen it
    Reject {
        id: ItemId,
        /// What the reporter is told
        #[arg(long)]
        reason: Option<String>,
    },
    /// Put an item back in the queue with fresh attempts
    Retry {
        id: ItemId,
        /// Dollars to add to its budget
        #[arg(long, value_name = "USD", value_parser = dollars)]
        budget: Option<f64>,
    },
    /// Run one attempt now, with the configured fixer or with your own diff
    Fix {
        id: ItemId,
        /// A unified diff against HEAD, or - for standard input
        #[arg(long, value_name = "FILE")]
        patch: Option<PathBuf>,
        /// Judge the patch even if the same change failed before
        #[arg(long, requires = "patch")]
        force: bool,
    },
    /// Restore the releases from before an item's fix, and revert its commit
    Rollback { id: ItemId },
    /// Give up a landing or rollback that cannot finish, leaving the branch and files as they are
    Abort,
    /// Add the items of a feedback.json from depoledna/toolbox; none starts until approved
    Import {
        /// The file, or - for standard input
        file: PathBuf,
    },
    /// Gate each fix commit in a range again, from git alone
    Review {
        #[arg(value_name = "BASE..HEAD")]
        range: String,
        #[arg(long, value_enum, default_value = "text")]
        format: ReviewFormat,
        /// The same as --format json
        #[arg(long, conflicts_with = "format")]
        json: bool,
    },
    /// Score the configured fixer on faults planted in a copy of the toolbox, or on real bugs
    Drill(Drill),
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone, Default)]
pub struct Workspace {
    /// The agent's project, which grants call {workspace}; by default this folder
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
}

#[derive(Args)]
pub struct Serve {
    /// Speak MCP on standard input and output instead of HTTP
    #[arg(long, conflicts_with_all = ["port", "host"])]
    pub stdio: bool,
    /// The HTTP port; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 11000)]
    pub port: u16,
    /// The address to listen on; any but loopback needs TOOLMEND_TOKEN
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub host: Option<IpAddr>,
    #[command(flatten)]
    pub workspace: Workspace,
    /// List every tool, also those that the settings leave to find_tools
    #[arg(long)]
    pub all_tools: bool,
    /// Build only missing packs; do not follow saves or start repairs
    #[arg(long)]
    pub no_watch: bool,
}

#[derive(Args, Clone, Default)]
pub struct Adopt {
    /// pypi:NAME[==VERSION], npm:NAME[@VERSION], a git URL with an optional #FOLDER, or a folder.
    /// With --from, the servers to take; by default all
    #[arg(value_name = "SOURCE", required_unless_present = "from")]
    pub sources: Vec<String>,
    /// Take the servers in this host's configuration, and point the host at toolmend
    #[arg(long, value_name = "HOST")]
    #[arg(conflicts_with_all = ["name", "read", "write", "network", "env", "set_env", "pin", "args", "entry"])]
    pub from: Option<Host>,
    /// The host's configuration file, if not its usual one
    #[arg(long, requires = "from")]
    pub file: Option<PathBuf>,
    /// The pack's name; by default one made from the package's
    #[arg(long)]
    pub name: Option<String>,
    /// The script, bin or file to start, if there is not just one
    #[arg(long)]
    pub entry: Option<String>,
    /// A path that it may read, such as {workspace}; may be repeated
    #[arg(long, value_name = "PATH")]
    pub read: Vec<String>,
    /// A path that it may read and change; may be repeated
    #[arg(long, value_name = "PATH")]
    pub write: Vec<String>,
    /// Let it use the network
    #[arg(long)]
    pub network: bool,
    /// A variable that it receives from the environment or .env; may be repeated
    #[arg(long, value_name = "NAME")]
    pub env: Vec<String>,
    /// A variable with a fixed value; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub set_env: Vec<String>,
    /// A dependency's version, such as mcp==1.30.0 or zod@3.25.0; may be repeated
    #[arg(long, value_name = "REQUIREMENT")]
    pub pin: Vec<String>,
    /// Go ahead without asking
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub workspace: Workspace,
    /// The server's own arguments
    #[arg(last = true, value_name = "ARGS")]
    pub args: Vec<String>,
}

#[derive(Args)]
pub struct Chat {
    /// Answer this and exit; - reads it from standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// The most that this chat may spend; repairs have their own budgets
    #[arg(long, value_name = "USD", default_value = "1", value_parser = dollars)]
    pub budget: f64,
    /// Run tools that change things without asking
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub workspace: Workspace,
    /// Do not follow saves or start repairs
    #[arg(long)]
    pub no_watch: bool,
}

#[derive(Args)]
pub struct Drill {
    /// Use the real bugs of published servers that ship with toolmend, and plant none
    #[arg(long, group = "real_bugs")]
    pub real: bool,
    /// Use the real bugs in this file, one JSON object a line
    #[arg(long, value_name = "FILE", group = "real_bugs")]
    pub bugs: Option<PathBuf>,
    /// The ids of the real bugs to use, such as fs-relative,git-add-dot
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    #[arg(requires = "real_bugs", conflicts_with_all = ["count", "seed", "packs"])]
    pub only: Vec<String>,
    /// How many faults; by default 10 planted ones, or all of the real bugs
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    pub count: Option<u16>,
    /// The same seed plants the same faults in the same sources; by default a new one
    #[arg(long, value_name = "N", conflicts_with = "real_bugs")]
    pub seed: Option<u64>,
    /// Such as text,time; by default those with cases and no grants
    #[arg(long, value_delimiter = ',', conflicts_with = "real_bugs")]
    pub packs: Vec<String>,
    /// The most that the whole drill may spend; by default `budget.bug_usd` for each fault
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub budget: Option<f64>,
    /// Spend without asking
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Report {
    /// The problem in one line
    #[arg(required_unless_present_any = ["named_title", "tool", "call_id", "case"])]
    pub title: Option<String>,
    /// The same as TITLE
    #[arg(long = "title", value_name = "TITLE", conflicts_with = "title")]
    pub named_title: Option<String>,
    /// What is wrong or wanted
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    pub description: String,
    /// bug, feature or improvement
    #[arg(long = "type", value_name = "TYPE", default_value = "bug")]
    pub kind: ItemKind,
    /// What you were trying to do
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    pub context: String,
    /// The id at the end of a failed call's message
    #[arg(long, value_name = "ID", conflicts_with = "tool")]
    pub call_id: Option<String>,
    /// The tool that was called
    #[arg(long)]
    pub tool: Option<String>,
    /// The arguments that it was given
    #[arg(long, value_name = "JSON", requires = "tool", value_parser = json_object)]
    pub arguments: Option<Map<String, Value>>,
    /// The right answer's whole text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub expected: Option<String>,
    /// The fields that a JSON answer must have
    #[arg(long, value_name = "JSON", conflicts_with = "expected", value_parser = json_object)]
    pub expected_fields: Option<Map<String, Value>>,
    /// A text that the right answer includes; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub contains: Vec<String>,
    /// The call should be refused as bad input
    #[arg(long)]
    pub error: bool,
    /// A case as JSON, or further fields of it, such as files, setup, calls, not_contains and after
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub case: Option<Map<String, Value>>,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReviewFormat {
    Text,
    Markdown,
    Json,
}

#[derive(Subcommand)]
pub enum Setup {
    /// Make a toolbox: a git repository with the library and the packs
    Init {
        /// A new or empty folder; with --in-place the repository, by default this folder
        #[arg(value_name = "DIR", required_unless_present = "in_place")]
        folder: Option<PathBuf>,
        /// Only these packs, such as text,time; `none` makes a toolbox that needs no Rust
        #[arg(long, value_delimiter = ',')]
        packs: Vec<String>,
        /// Make a toolbox of a Python or Node server's own repository
        #[arg(long, conflicts_with = "packs")]
        in_place: bool,
        /// With --in-place, the server's own arguments
        #[arg(last = true, value_name = "ARGS", requires = "in_place")]
        args: Vec<String>,
    },
    /// Merge this binary's sources, or an adopted pack's newer release, keeping the fixes
    Upgrade {
        /// An adopted pack
        #[arg(value_name = "NAME", conflicts_with = "add")]
        pack: Option<String>,
        /// Its version; by default the newest
        #[arg(long, value_name = "VERSION", requires = "pack")]
        to: Option<String>,
        /// Accept its new packages and scripts without asking
        #[arg(short, long)]
        yes: bool,
        /// Also add these packs
        #[arg(long, value_name = "PACKS", value_delimiter = ',')]
        add: Vec<String>,
    },
    /// Add the toolbox to a host's configuration, and build what is missing
    Connect(Connect),
    /// Check the toolchain, sandbox, model, store and packs, and name each remedy
    Doctor {
        #[command(flatten)]
        workspace: Workspace,
        #[command(flatten)]
        format: Format,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// A host starts toolmend with no shell to expand `~`.
pub fn with_home(path: PathBuf) -> PathBuf {
    let expanded = path.strip_prefix("~").ok().zip(std::env::home_dir());
    expanded.map(|(rest, home)| home.join(rest)).unwrap_or(path)
}

pub fn json_object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text)
        .map_err(|error| format!("expected a JSON object such as '{{\"text\": \"hi\"}}': {error}"))
}

pub fn dollars(text: &str) -> Result<f64, String> {
    let amount =
        text.trim_start_matches('$').parse().ok().filter(|amount| (0.0..=1e6).contains(amount));
    amount.ok_or_else(|| "expected dollars, such as 2 or 0.50".to_owned())
}

fn address(text: &str) -> Result<IpAddr, String> {
    let text = if text == "localhost" { "127.0.0.1" } else { text.trim_matches(['[', ']']) };
    text.parse().map_err(|_| "expected an IP address, such as 0.0.0.0".to_owned())
}
