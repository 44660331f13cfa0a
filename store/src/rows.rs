//! What is stored, as rows.

use std::str::FromStr;

use serde::de::DeserializeOwned;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};
use toolmend_core::attempt::Attempt;
use toolmend_core::evidence::{Evidence, Owner};
use toolmend_core::item::Item;
use toolmend_core::money::Micros;
use toolmend_core::{ItemId, UnknownWord};

use crate::{JournalEntry, Note};

pub fn parse<T: FromStr<Err = UnknownWord>>(text: &str) -> sqlx::Result<T> {
    text.parse().map_err(|error| sqlx::Error::Decode(Box::new(error)))
}

fn json<T: DeserializeOwned>(row: &SqliteRow, column: &str) -> sqlx::Result<Option<T>> {
    Ok(row.try_get::<Option<Json<T>>, _>(column)?.map(|stored| stored.0))
}

pub fn item(row: SqliteRow) -> sqlx::Result<Item> {
    let owner = match (row.try_get("pack")?, row.try_get("foreign_owner")?) {
        (Some(pack), _) => Owner::Pack(pack),
        (None, Some(other)) => Owner::Foreign(other),
        (None, None) => Owner::Unknown,
    };
    let more = json(&row, "more_evidence")?.unwrap_or_default();
    let sightings = json(&row, "sightings")?.unwrap_or_default();
    Ok(Item {
        id: ItemId(row.try_get("id")?),
        uuid: row.try_get("uuid")?,
        kind: parse(row.try_get("kind")?)?,
        origin: parse(row.try_get("origin")?)?,
        title: row.try_get("title")?,
        description: row.try_get("description")?,
        context: row.try_get("context")?,
        evidence: json(&row, "evidence")?.map(|call| Evidence { owner, call, more, sightings }),
        status: parse(row.try_get("status")?)?,
        reason: row.try_get("reason")?,
        resolution_notes: row.try_get("resolution_notes")?,
        reports: row.try_get("reports")?,
        approved: row.try_get("approved")?,
        stopped_by_person: row.try_get("rejected_by_person")?,
        is_insisted_on: row.try_get("is_insisted_on")?,
        revision: row.try_get("revision")?,
        landing: row.try_get("landing")?,
        fix: json(&row, "fix")?,
        awaits_its_fix: row.try_get("awaits_its_fix")?,
        extra_micros: Micros(row.try_get("extra_micros")?),
        attempts_used: row.try_get("attempts_used")?,
        not_before: row.try_get("not_before")?,
        reopened_at: row.try_get("reopened_at")?,
        created_at: row.try_get("created_at")?,
        updated_at: row.try_get("updated_at")?,
    })
}

pub async fn save(connection: &mut SqliteConnection, item: &Item) -> sqlx::Result<()> {
    let evidence = item.evidence.as_ref();
    let foreign_owner = evidence.and_then(|evidence| match &evidence.owner {
        Owner::Foreign(owner) => Some(owner),
        Owner::Pack(_) | Owner::Unknown => None,
    });
    sqlx::query(
        "UPDATE items SET description = ?, evidence = ?, more_evidence = ?, pack = ?,
            foreign_owner = ?, status = ?, reason = ?, resolution_notes = ?, reports = ?,
            approved = ?, needs_approval = ?, rejected_by_person = ?, revision = ?, landing = ?,
            fix = ?, awaits_its_fix = ?, extra_micros = ?, attempts_used = ?, not_before = ?,
            reopened_at = ?, updated_at = ?, sightings = ?, is_insisted_on = ?
         WHERE id = ?",
    )
    .bind(&item.description)
    .bind(evidence.map(|evidence| Json(&evidence.call)))
    .bind(Json(evidence.map_or(&[][..], |evidence| &evidence.more)))
    .bind(item.pack())
    .bind(foreign_owner)
    .bind(item.status.to_string())
    .bind(&item.reason)
    .bind(&item.resolution_notes)
    .bind(item.reports)
    .bind(item.approved)
    .bind(item.needs_approval())
    .bind(item.stopped_by_person)
    .bind(item.revision)
    .bind(item.landing)
    .bind(item.fix.as_ref().map(Json))
    .bind(item.awaits_its_fix)
    .bind(item.extra_micros.0)
    .bind(item.attempts_used)
    .bind(item.not_before)
    .bind(item.reopened_at)
    .bind(item.updated_at)
    .bind(Json(evidence.map(|evidence| evidence.sightings.clone()).unwrap_or_default()))
    .bind(item.is_insisted_on)
    .bind(item.id.0)
    .execute(connection)
    .await?;
    Ok(())
}

pub fn attempt(row: SqliteRow) -> sqlx::Result<Attempt> {
    Ok(Attempt {
        id: row.try_get("id")?,
        item: ItemId(row.try_get("item")?),
        author: row.try_get("author")?,
        prior_status: parse(row.try_get("prior_status")?)?,
        started_at: row.try_get("started_at")?,
        finished_at: row.try_get("finished_at")?,
        outcome: row.try_get::<Option<&str>, _>("outcome")?.map(parse).transpose()?,
        approach: row.try_get("approach")?,
        reason: row.try_get("reason")?,
        diff: row.try_get("diff")?,
        test_result: row.try_get("test_result")?,
        git_commit: row.try_get("git_commit")?,
        receipt: json(&row, "receipt")?,
        unjudged: json(&row, "unjudged")?,
        cost: Micros(row.try_get("cost")?),
    })
}

pub fn note(row: SqliteRow) -> sqlx::Result<Note> {
    Ok(Note { at: row.try_get("at")?, text: row.try_get("text")? })
}

pub fn call(row: SqliteRow) -> sqlx::Result<JournalEntry> {
    Ok(JournalEntry {
        id: row.try_get("id")?,
        pack: row.try_get("pack")?,
        release: row.try_get("release")?,
        tool: row.try_get("tool")?,
        pure: row.try_get("pure")?,
        call: row.try_get::<Json<_>, _>("call")?.0,
        failure: row.try_get("failure")?,
        cause: row.try_get("cause")?,
        workspace: row.try_get("workspace")?,
    })
}
