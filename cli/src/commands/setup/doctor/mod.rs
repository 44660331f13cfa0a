//! `doctor`. It builds nothing and sends nothing to a model.

mod machine;
mod packs;
mod team;

use anyhow::Result;
use comfy_table::{ColumnConstraint, ContentArrangement, Table};
use console::{Color, style};
use serde::Serialize;
use toolmend_core::fault::Fault;
use toolmend_core::text::printable;
use toolmend_runtime::build::BuildDir;

use crate::arguments::Format;
use crate::commands::App;
use crate::terminal::print_json;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// It works, with a limit that is worth knowing.
    Warning,
    /// Something that the settings ask for cannot work.
    Failed,
}

impl Status {
    fn mark(self) -> (char, Color) {
        match self {
            Self::Ok => ('✓', Color::Green),
            Self::Warning => ('!', Color::Yellow),
            Self::Failed => ('✗', Color::Red),
        }
    }
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

impl Check {
    fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: Status::Ok, detail: detail.into(), remedy: None }
    }

    fn warning(name: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Status::Warning, remedy: Some(remedy.into()), ..Self::ok(name, detail) }
    }

    fn failed(name: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(name, detail, remedy) }
    }

    /// `usual` is the remedy for an error that names none.
    fn of_error(name: &str, error: impl Into<Fault>, usual: &str) -> Self {
        let Fault { problem, remedy, .. } = error.into();
        Self::failed(name, problem, remedy.unwrap_or_else(|| usual.to_owned()))
    }

    fn excused_if(self, excused: bool) -> Self {
        let is_excused = excused && self.status == Status::Failed;
        Self { status: if is_excused { Status::Warning } else { self.status }, ..self }
    }
}

/// False if a check failed. Not being able to open the toolbox is such a check.
pub async fn run(app: Result<App>, format: Format) -> bool {
    let checks = match app {
        Ok(app) => examine(&app).await,
        Err(error) => vec![Check::of_error("toolbox", error, "Mend that, then run this again")],
    };
    let healthy = checks.iter().all(|check| check.status != Status::Failed);
    if format.json {
        print_json(&serde_json::json!({"ok": healthy, "checks": checks}));
    } else {
        print(&checks);
    }
    healthy
}

async fn examine(app: &App) -> Vec<Check> {
    let toolbox = &app.toolbox;
    let mut checks = vec![machine::repository(toolbox)];
    // A new clone needs no toolchain for these. Whatever fails here shows in its pack's check.
    if let Ok(Some(build_dir)) = BuildDir::try_enter(toolbox) {
        let _ = build_dir.take_missing_prebuilt();
    }
    // Without a toolchain, packs that are built still serve.
    let all_built = packs::are_all_built(toolbox) && !toolbox.packs().is_empty();
    for mut check in machine::toolchains(toolbox).await {
        if all_built && check.status == Status::Failed {
            check.detail += ". The packs are built, so it is needed only to change or repair one";
        }
        checks.push(check.excused_if(all_built));
    }
    checks.extend(machine::place(toolbox));
    checks.push(machine::git(toolbox));
    checks.push(machine::sandbox(toolbox).await);
    checks.push(machine::model(toolbox));
    checks.push(machine::store(app).await);
    checks.extend(team::examine(app).await);
    checks.extend(packs::examine(toolbox).await);
    checks.extend(mounts(app).await);

    let config = toolbox.config();
    for check in &mut checks {
        check.detail = config.secrets.mask(&check.detail);
        check.remedy = check.remedy.as_deref().map(|remedy| config.secrets.mask(remedy));
    }
    checks
}

async fn mounts(app: &App) -> Vec<Check> {
    const REMEDY: &str = "Correct or remove its entry under `mcpServers` in the settings";
    let sources = toolmend_server::Sources::open(&app.toolbox, true).await;
    let problems = sources.mount().await;
    let mut checks: Vec<_> =
        problems.into_iter().map(|problem| Check::failed("mcpServers", problem, REMEDY)).collect();
    let config = app.toolbox.config();
    if checks.is_empty() && !config.settings.mcp_servers.is_empty() {
        let names: Vec<_> = config.settings.mcp_servers.keys().map(String::as_str).collect();
        checks.push(Check::ok("mcpServers", format!("connected to {}", names.join(", "))));
    }
    for problem in &sources.catalog().left_out {
        checks.push(Check::warning("tools", problem, "Change that tool where it is defined"));
    }
    checks
}

fn print(checks: &[Check]) {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table.set_content_arrangement(ContentArrangement::Dynamic);
    for check in checks {
        let remedy = check.remedy.as_ref().map(|remedy| format!("\n→ {remedy}"));
        table.add_row([
            printable(&format!("{} {}", check.status.mark().0, check.name)),
            printable(&format!("{}{}", check.detail, remedy.unwrap_or_default())),
        ]);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.set_constraints([ColumnConstraint::ContentWidth]);

    // The table would count colour codes as width, so they come after the wrapping.
    let marks = [Status::Ok, Status::Warning, Status::Failed].map(Status::mark);
    for line in table.lines() {
        match marks.into_iter().find(|&(mark, _)| line.starts_with(mark)) {
            Some((mark, colour)) => {
                say!("{}{}", style(mark).fg(colour).bold(), line[mark.len_utf8()..].trim_end());
            }
            None => say!("{}", line.trim_end()),
        }
    }
    let count = |status| checks.iter().filter(|check| check.status == status).count();
    match (count(Status::Failed), count(Status::Warning)) {
        (0, 0) => say!("\nAll is well."),
        (0, warnings) => say!("\nNothing failed. Warnings: {warnings}."),
        (failed, warnings) => say!("\nFailed: {failed}. Warnings: {warnings}."),
    }
}
