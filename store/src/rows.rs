//! What is stored, as rows.

use toolmend_core::attempt::Attempt;
use toolmend_core::evidence::{Evidence, Owner};
use toolmend_core::fix::Fix;
use toolmend_core::item::Item;
use toolmend_core::money::Micros;
use toolmend_core::{ItemId, digest};

use crate::sql::{Connection, Row, json, sql};
use crate::{Note, Result, aliases};

pub fn item(row: &Row) -> Result<Item> {
    let owner = match (row.get("pack")?, row.get("foreign_owner")?) {
        (Some(pack), _) => Owner::Pack(pack),
        (None, Some(other)) => Owner::Foreign(other),
        (None, None) => Owner::Unknown,
    };
    let more = row.json("more_evidence")?.unwrap_or_default();
    let sightings = row.json("sightings")?.unwrap_or_default();
    Ok(Item {
        id: row.id("id")?,
        uuid: row.get("uuid")?,
        kind: row.word("kind")?,
        origin: row.word("origin")?,
        reported_by: row.get("reported_by")?,
        title: row.get("title")?,
        description: row.get("description")?,
        context: row.get("context")?,
        evidence: row.json("evidence")?.map(|call| Evidence { owner, call, more, sightings }),
        status: row.word("status")?,
        reason: row.get("reason")?,
        resolution_notes: row.get("resolution_notes")?,
        reports: row.get("reports")?,
        approved: row.flag("approved")?,
        stopped_by_person: row.flag("rejected_by_person")?,
        is_insisted_on: row.flag("is_insisted_on")?,
        revision: row.get("revision")?,
        landing: row.flag("landing")?,
        fix: row.json("fix")?.map(|fix| renumbered(fix, |id| row.id_here(id.0))),
        awaits_its_fix: row.flag("awaits_its_fix")?,
        extra_micros: Micros(row.get("extra_micros")?),
        attempts_used: row.get("attempts_used")?,
        not_before: row.get("not_before")?,
        reopened_at: row.get("reopened_at")?,
        created_at: row.get("created_at")?,
        updated_at: row.get("updated_at")?,
    })
}

fn renumbered(mut fix: Fix, change: impl Fn(ItemId) -> ItemId) -> Fix {
    fix.commit.iter_mut().for_each(|commit| commit.item = change(commit.item));
    fix
}

/// Adds its row, under this id if one is given, and returns it as it is stored.
pub async fn add(connection: &mut Connection, item: Item, id: Option<i64>) -> Result<Item> {
    macro_rules! with_id {
        ($id:literal) => {
            concat!(
                "INSERT INTO items (id, uuid, kind, origin, reported_by, title, description, context,
                    created_at, updated_at, status, needs_approval)
                VALUES (", $id, ", $2, $3, $4, $5, $6, '', $7, $8, $8, $9, $10) RETURNING id"
            )
        };
    }
    let added = sql(with_id!("$1"))
        .on_postgres(with_id!("coalesce($1, nextval('items_id_seq'))"))
        .bind(id)
        .bind(&item.uuid)
        .bind(item.kind.to_string())
        .bind(item.origin.to_string())
        .bind(item.reported_by.clone())
        .bind(&item.title)
        .bind(&item.context)
        .bind(item.created_at)
        .bind(item.status.to_string())
        .bind(item.needs_approval());
    let item = Item { id: added.each(connection, |row| row.id("id")).await?[0], ..item };
    save(connection, &item).await?;
    Ok(item)
}

pub async fn save(connection: &mut Connection, item: &Item) -> Result<()> {
    macro_rules! update {
        ($more:literal) => {
            concat!(
                "UPDATE items SET description = $2, evidence = $3, more_evidence = $4, pack = $5,
                    foreign_owner = $6, status = $7, reason = $8, resolution_notes = $9,
                    reports = $10, approved = $11, needs_approval = $12, rejected_by_person = $13,
                    revision = $14, landing = $15, fix = $16, awaits_its_fix = $17,
                    extra_micros = $18, attempts_used = $19, not_before = $20, reopened_at = $21,
                    updated_at = $22, sightings = $23, is_insisted_on = $24", $more, " WHERE id = $1"
            )
        };
    }
    let evidence = item.evidence.as_ref();
    let foreign_owner = evidence.and_then(|evidence| match &evidence.owner {
        Owner::Foreign(owner) => Some(owner.clone()),
        Owner::Pack(_) | Owner::Unknown => None,
    });
    let fix = item.fix.clone().map(|fix| renumbered(fix, |id| ItemId(aliases::stored(id))));
    let same_call = evidence.map(|it| digest([it.pack().unwrap_or_default(), &it.call.call_key()]));
    let needs_files = evidence.filter(|it| !it.call.brings_world());
    let sighting = needs_files.and_then(|it| it.sighting_of(&it.call)).filter(|it| it.is_local);
    sql(update!(""))
        .on_postgres(update!(
            ", same_call = $25, files_on = $26,
            kept_on = CASE WHEN lane = 'working' THEN kept_on END"
        ))
        .bind(item.id)
        .bind(&item.description)
        .bind(evidence.map(|evidence| json(&evidence.call)))
        .bind(json(&evidence.map_or(&[][..], |evidence| &evidence.more)))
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
        .bind(fix.as_ref().map(json))
        .bind(item.awaits_its_fix)
        .bind(item.extra_micros.0)
        .bind(item.attempts_used)
        .bind(item.not_before)
        .bind(item.reopened_at)
        .bind(item.updated_at)
        .bind(json(&evidence.map(|evidence| evidence.sightings.clone()).unwrap_or_default()))
        .bind(item.is_insisted_on)
        .bind(same_call)
        .bind(sighting.and_then(|it| it.machine.clone()))
        .run(connection)
        .await
}

pub fn attempt(row: &Row) -> Result<Attempt> {
    let has_ended = row.get::<Option<String>>("outcome")?.is_some();
    Ok(Attempt {
        id: row.get("id")?,
        item: row.id("item")?,
        author: row.get("author")?,
        by: row.get("person")?,
        prior_status: row.word("prior_status")?,
        started_at: row.get("started_at")?,
        finished_at: row.get("finished_at")?,
        outcome: has_ended.then(|| row.word("outcome")).transpose()?,
        approach: row.get("approach")?,
        reason: row.get("reason")?,
        diff: row.get("diff")?,
        test_result: row.get("test_result")?,
        git_commit: row.get("git_commit")?,
        receipt: row.json("receipt")?,
        unjudged: row.json("unjudged")?,
        cost: Micros(row.get("cost")?),
    })
}

pub fn note(row: &Row) -> Result<Note> {
    Ok(Note { at: row.get("at")?, by: row.get("person")?, text: row.get("text")? })
}
