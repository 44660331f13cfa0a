//! Where each host keeps its MCP servers, and in what form.

use std::path::PathBuf;

use anyhow::{Context, Result};
use toolmend_runtime::Toolbox;

use super::merge::Syntax;
use crate::arguments::Host;

/// Cursor and VS Code put the open project in its place.
pub const OPEN_PROJECT: &str = "${workspaceFolder}";

pub struct Profile {
    pub name: &'static str,
    /// The one that `connect` writes.
    pub file: PathBuf,
    /// Its file for this project, and its file for all projects, where it has them.
    pub project_file: Option<PathBuf>,
    pub user_file: Option<PathBuf>,
    pub syntax: Syntax,
    /// False if it starts servers in the project at hand. Others may start them in `/`, and a
    /// grant of `{workspace}` must not come to mean that.
    pub needs_workspace: bool,
    /// Its word for the project at hand, if it has a way to tell toolmend of that.
    pub open_project: Option<&'static str>,
}

impl Profile {
    pub fn of(host: Host, toolbox: &Toolbox) -> Result<Self> {
        let (config, project) = (toolbox.config(), toolbox.workspace());
        let home = config.home().context("there is no home folder. Set HOME")?;
        let folder =
            |variable, usual| config.variable(variable).map_or(home.join(usual), From::from);
        let applications = if cfg!(target_os = "macos") {
            home.join("Library/Application Support")
        } else {
            folder("XDG_CONFIG_HOME", ".config")
        };

        let (name, file) = match host {
            Host::ClaudeCode => ("Claude Code", project.join(".mcp.json")),
            Host::ClaudeDesktop => {
                ("Claude Desktop", applications.join("Claude/claude_desktop_config.json"))
            }
            Host::Cursor => ("Cursor", project.join(".cursor/mcp.json")),
            Host::Vscode => ("VS Code", project.join(".vscode/mcp.json")),
            Host::Cline => {
                let named = |variable| config.variable(variable).map(PathBuf::from);
                let data =
                    named("CLINE_DATA_DIR").unwrap_or(folder("CLINE_DIR", ".cline").join("data"));
                let usual = data.join("settings/cline_mcp_settings.json");
                ("Cline", named("CLINE_MCP_SETTINGS_PATH").unwrap_or(usual))
            }
            Host::Gemini => {
                ("Gemini CLI", folder("GEMINI_CLI_HOME", "").join(".gemini/settings.json"))
            }
            Host::Codex => ("Codex", folder("CODEX_HOME", ".codex").join("config.toml")),
        };
        let own = Some(file.clone());
        let (project_file, user_file) = match host {
            Host::ClaudeCode => (own, Some(folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"))),
            Host::Cursor => (own, Some(home.join(".cursor/mcp.json"))),
            Host::Vscode => (own, Some(applications.join("Code/User/mcp.json"))),
            Host::Gemini => (Some(project.join(".gemini/settings.json")), own),
            Host::Codex => (Some(project.join(".codex/config.toml")), own),
            Host::ClaudeDesktop | Host::Cline => (None, own),
        };
        let syntax = match host {
            Host::Codex => Syntax::Toml,
            Host::Vscode => Syntax::Json { servers: "servers", names_transport: true },
            _ => Syntax::Json { servers: "mcpServers", names_transport: false },
        };
        let needs_workspace = !matches!(host, Host::Gemini | Host::Codex);
        let open_project = match host {
            Host::Cursor | Host::Vscode => Some(OPEN_PROJECT),
            Host::ClaudeCode | Host::Gemini | Host::Codex => Some("."),
            Host::ClaudeDesktop | Host::Cline => None,
        };
        Ok(Self { name, file, project_file, user_file, syntax, needs_workspace, open_project })
    }
}
