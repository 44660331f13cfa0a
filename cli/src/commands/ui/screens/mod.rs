//! What each screen shows, as data for its template.

mod item;
mod overview;
mod queue;
mod source;

use anyhow::Result;
use axum::response::Html;
use serde_json::{Value, json};
use toolmend_core::item::Item;
use toolmend_core::{ItemKind, Lane, Status};
use toolmend_fixer::step;
use toolmend_runtime::logs::MOUNT_PREFIX;
use toolmend_store::{now, unless_away};

pub use self::item::item;
pub use self::overview::overview;
pub use self::queue::queue;
pub use self::source::{LocalFixes, mount, pack};
use super::charts::Range;
use super::render::in_url;
use super::{Page, PageError};
use crate::commands::stats::figures;

type Screen = Result<Html<String>, PageError>;

impl Page {
    async fn show(&self, template: &str, mut data: Value) -> Screen {
        let toolbox = &self.app.toolbox;
        data["toolbox"] = toolbox.root().file_name().unwrap_or_default().to_string_lossy().into();
        data["waiting_count"] =
            unless_away(self.app.store.count(Lane::Waiting).await)?.unwrap_or(0).into();
        data["screen"] = template.trim_end_matches(".html").into();
        data["is_counting"] = toolbox.last_config().settings.stats.into();
        data["is_watched"] = toolbox.is_watched().into();
        Ok(Html(self.templates.render(template, data, &toolbox.config().secrets)?))
    }

    /// Items as the lists show them.
    fn rows(&self, items: &[Item]) -> Vec<Value> {
        let at = step::current(&self.app.toolbox);
        let row = |item: &Item| {
            let status = match item.status {
                Status::NeedsReview => "needs review",
                Status::InProgress => "in progress",
                Status::Resolved => "resolved",
                Status::Rejected => "rejected",
                Status::Stalled => "stalled",
                _ if item.needs_approval() => "needs approval",
                _ => "queued",
            };
            json!({
                "id": item.id,
                "title": item.title,
                "kind": if item.kind == ItemKind::Feature { "feature".into() } else { item.kind.to_string() },
                "status": status,
                "pack": item.pack(),
                "tool": item.evidence.as_ref().map(|evidence| &evidence.call.tool),
                "reports": item.reports,
                "created_at": item.created_at,
                "step": at.filter(|at| at.id == item.id).map(|at| at.step.in_words()),
            })
        };
        items.iter().map(row).collect()
    }

    /// The tools that were called, of one source or of all.
    async fn tools(&self, range: Range, source: Option<&str>) -> Result<Vec<Value>> {
        let now = now();
        let tools = figures::tools(&self.app.store, range.period(), range.start(now)).await?;
        let row = |tool: &figures::Tool| {
            let [calls, times] = range.charts(&tool.periods, now);
            let link = match tool.source.strip_prefix(MOUNT_PREFIX) {
                Some(mount) => Some(format!("/mounts/{}", in_url(mount))),
                None => {
                    (tool.source != "toolmend").then(|| format!("/packs/{}", in_url(&tool.source)))
                }
            };
            let from = tool.source.trim_start_matches(MOUNT_PREFIX);
            json!({"figures": tool, "from": from, "link": link, "calls": calls, "times": times})
        };
        Ok(tools.iter().filter(|it| source.is_none_or(|own| it.source == own)).map(row).collect())
    }
}
