//! The overview.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::{Value, json};
use toolmend_core::Lane;
use toolmend_core::money::Micros;
use toolmend_core::tally::Period;
use toolmend_fixer::step;
use toolmend_runtime::build;
use toolmend_server::mounts;
use toolmend_store::{Search, now, unless_away};

use super::{Page, Screen};
use crate::commands::App;
use crate::commands::stats::figures::{self, Repairs};
use crate::commands::ui::charts::{RANGES, Range, bars};

const SHOWN_WAITING: usize = 8;
const SHOWN_DAYS: i64 = 30;

#[derive(Deserialize)]
pub struct Asked {
    pub range: Option<String>,
}

pub async fn overview(State(page): State<Arc<Page>>, Query(asked): Query<Asked>) -> Screen {
    let (app, range) = (&page.app, Range::named(asked.range.as_deref()));
    let config = app.toolbox.config();
    let waiting = Search { lane: Some(Lane::Waiting), ..Search::default() };
    let waiting = unless_away(app.store.search(&waiting, SHOWN_WAITING).await)?;
    let mut running = Vec::new();
    if let Some(at) = step::current(&app.toolbox) {
        running.extend(unless_away(app.store.item(at.id).await)?);
    }
    let stale =
        config.problem.iter().map(|it| format!("The last good settings stay in force: {it}"));
    let data = json!({
        "waiting": waiting.map(|items| page.rows(&items)),
        "running": page.rows(&running),
        "working_count": unless_away(app.store.count(Lane::Working).await)?,
        "obstacle": app.standing.obstacle().map(|obstacle| obstacle.to_string()),
        "problems": Vec::from_iter(stale.chain(build::workspace_problem(&app.toolbox))),
        "team": app.team_status().await?.map(|team| team.lines()),
        "notify_failures": app.notify_failures().await?,
        "ranges": RANGES,
        "range": range,
        "tools": page.tools(range, None).await?,
        "history": history(app).await?,
        "spent_today": unless_away(app.store.spent_today().await)?.map(Micros::usd),
        "budget": config.settings.budget,
        "packs": app.pack_statuses(),
        "mounts": mounts::last_statuses(&app.toolbox),
    });
    page.show("overview.html", data).await
}

/// Repairs and spending, day by day.
async fn history(app: &App) -> Result<Value> {
    let first = Period::Day.start_of(now()) - (SHOWN_DAYS - 1) * Period::Day.seconds();
    let (total, busy) = unless_away(figures::repairs(&app.store, first).await)?.unwrap_or_default();
    let idle = Repairs::default();
    let days = (0..SHOWN_DAYS).map(|day| {
        let date = figures::date(first + day * Period::Day.seconds());
        (busy.iter().find(|day| day.date == date).map_or(&idle, |day| &day.figures), date)
    });
    let repairs = days
        .clone()
        .map(|(day, date)| (day.repairs as f64, 0.0, format!("{date}: {}", day.repairs)));
    let spending = days.map(|(day, date)| {
        (day.spent_usd, 0.0, format!("{date}: {}", Micros::from_usd(day.spent_usd)))
    });
    Ok(
        json!({"days": SHOWN_DAYS, "total": total, "repairs": bars(repairs), "spending": bars(spending)}),
    )
}
