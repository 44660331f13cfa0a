//! Calls, repairs and spending over time.

use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use toolmend_core::money::Micros;
use toolmend_core::tally::{Period, Tally};

use crate::sql::sql;
use crate::{DAY, Result, Store};

/// A tool's calls in the period that starts `at`.
#[derive(Debug, Clone)]
pub struct Counted {
    pub at: i64,
    /// A pack's name, or `mcpServers/NAME`.
    pub source: String,
    pub tool: String,
    pub tally: Tally,
}

/// A fix that went live.
pub struct Repair {
    pub at: i64,
    /// Since its item was filed, or last reopened.
    pub seconds: i64,
}

impl Store {
    /// Adds each to its minute, hour and day, and forgets the periods that are over by then.
    pub async fn add_counts(&self, counts: &[Counted]) -> Result<()> {
        let Some(latest) = counts.iter().map(|it| it.at).max() else { return Ok(()) };
        let mut transaction = self.begin_on_file().await?;
        for period in Period::ALL {
            for Counted { at, source, tool, tally } in counts {
                let of_row = |statement| {
                    let query = sqlx::query(statement).bind(period.seconds());
                    query.bind(period.start_of(*at)).bind(source).bind(tool)
                };
                let known =
                    of_row("SELECT * FROM tallies WHERE (period, at, source, tool) = (?, ?, ?, ?)");
                let known = known.try_map(counted).fetch_optional(&mut *transaction).await?;
                let mut sum = known.map(|it| it.tally).unwrap_or_default();
                sum.add(tally);
                of_row("INSERT OR REPLACE INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")
                    .bind(sum.calls)
                    .bind(sum.errors)
                    .bind(sum.defects)
                    .bind(sum.bad_input)
                    .bind(Json(sum.latencies))
                    .execute(&mut *transaction)
                    .await?;
            }
            let forget = sqlx::query("DELETE FROM tallies WHERE period = ? AND at < ?");
            let oldest = period.start_of(latest - period.kept_seconds());
            forget.bind(period.seconds()).bind(oldest).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn counts(&self, period: Period, since: i64) -> Result<Vec<Counted>> {
        let query = sqlx::query("SELECT * FROM tallies WHERE period = ? AND at >= ?");
        let query = query.bind(period.seconds()).bind(since).try_map(counted);
        Ok(query.fetch_all(self.pool().await?).await?)
    }

    pub async fn repairs(&self, since: i64) -> Result<Vec<Repair>> {
        let query = sql("SELECT finished_at, finished_at - coalesce(wanted_since,
                (SELECT created_at FROM items WHERE items.id = item)) AS seconds
            FROM attempts WHERE outcome = 'resolved' AND finished_at >= $1 AND author != 'import'");
        let repair = |row: &crate::sql::Row| {
            Ok(Repair { at: row.get("finished_at")?, seconds: row.get("seconds")? })
        };
        query.bind(since).each(&mut self.connect().await?, repair).await
    }

    /// By the start of each day.
    pub async fn spending(&self, since: i64) -> Result<Vec<(i64, Micros)>> {
        let query = sql("SELECT at / $1 * $1 AS day, CAST(sum(micros) AS BIGINT) AS micros
            FROM charges WHERE at >= $2 GROUP BY 1");
        let (query, mut connection) = (query.bind(DAY).bind(since), self.connect().await?);
        query.each(&mut connection, |row| Ok((row.get("day")?, Micros(row.get("micros")?)))).await
    }
}

fn counted(row: SqliteRow) -> sqlx::Result<Counted> {
    Ok(Counted {
        at: row.try_get("at")?,
        source: row.try_get("source")?,
        tool: row.try_get("tool")?,
        tally: Tally {
            calls: row.try_get("calls")?,
            errors: row.try_get("errors")?,
            defects: row.try_get("defects")?,
            bad_input: row.try_get("bad_input")?,
            latencies: row.try_get::<Json<_>, _>("latencies")?.0,
        },
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use toolmend_core::reply::ReplyKind;

    use super::*;

    #[tokio::test]
    async fn years_of_counts_are_exact_in_a_bounded_number_of_rows() {
        let (_folder, store) = crate::tests::store();
        let mut tally = Tally::default();
        tally.count(ReplyKind::Defect, Duration::from_millis(3));
        let at = |at| Counted { at, source: "p".into(), tool: "t".into(), tally: tally.clone() };
        // A call in each hour for two years, and then in each minute for a day.
        let hours = (0..730).map(|day| Vec::from_iter((0..24).map(|h| at(day * DAY + h * 3600))));
        let minutes = Vec::from_iter((0..1440).map(|minute| at(730 * DAY + minute * 60)));
        for month in hours.chain([minutes]).collect::<Vec<_>>().chunks(30) {
            store.add_counts(&month.concat()).await.unwrap();
        }
        for (period, rows, calls) in [
            (Period::Minute, 181, 181),
            (Period::Hour, 193, 169 + 1440),
            (Period::Day, 401, 400 * 24 + 1440),
        ] {
            let kept = store.counts(period, 0).await.unwrap();
            let defects: i64 = kept.iter().map(|it| it.tally.defects).sum();
            assert_eq!((kept.len(), defects), (rows, calls), "{period:?}");
        }
    }
}
