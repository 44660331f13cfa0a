//! The arguments of `connect`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::Workspace;

#[derive(Args, Clone)]
pub struct Connect {
    pub host: Host,
    /// For all your projects, or for everyone who clones this one
    #[arg(long)]
    pub scope: Option<Reach>,
    /// Only show the entry; write and build nothing
    #[arg(long)]
    pub print: bool,
    /// The configuration file, if not the host's usual one
    #[arg(long)]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub workspace: Workspace,
    /// Have the host list every tool
    #[arg(long)]
    pub all_tools: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Reach {
    User,
    Project,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Host {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Cline,
    #[value(alias = "gemini-cli")]
    Gemini,
    Codex,
}
