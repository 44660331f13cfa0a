//! Finds out what a reported call met when it was made.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use toolmend_core::case::Case;
use toolmend_core::evidence::Evidence;
use toolmend_core::sighting::Sighting;
use toolmend_runtime::named_files::NamedFiles;
use toolmend_runtime::release::Releases;
use toolmend_runtime::{Toolbox, granted, team};
use toolmend_store::Store;

use crate::journal;

/// A call that is reported without its id may be in the journal all the same.
pub async fn of(
    (toolbox, store): (&Toolbox, &Store),
    called: &Evidence,
    earlier: Option<&Evidence>,
) -> Result<Sighting> {
    let known = called.sighting_of(&called.call);
    let earlier = earlier.and_then(|it| it.sighting_of(&called.call));
    if let Some(known) = known.or(earlier.filter(|seen| team::is_local(toolbox, seen))) {
        return Ok(known.clone());
    }
    let pack = called.pack().unwrap_or_default();
    let release = Releases::of(toolbox).state(pack).live.unwrap_or_default();
    let call = toolbox.config().secrets.mask_all(&called.call)?;
    let workspace = toolbox.workspace().to_string_lossy();
    let answer = store.answer_to(&journal::answer_key(pack, &workspace, &call)).await?;
    let entry =
        store.failure_of((pack, &release), &call, &workspace).await?.filter(|_| answer.is_none());
    Ok(Sighting { answer, ..journal::sighting(toolbox, pack, entry.as_ref()) })
}

/// Adds how the files that the call names stand now. `found` is what the call overwrote.
pub fn with_files(
    toolbox: &Toolbox,
    (pack, call): (&str, &Case),
    mut sighting: Sighting,
    found: Option<Arc<NamedFiles>>,
) -> Result<Sighting> {
    let workspace = Path::new(&sighting.workspace);
    let found = found.filter(|_| sighting.originals.is_empty() && workspace == toolbox.workspace());
    if let Some(found) = found {
        let originals = found.keep_originals(toolbox, pack)?;
        // Its answer, where that is known, tells whether the loss matters.
        sighting.is_stale = originals.is_none() && sighting.answer.is_none();
        sighting.originals = originals.unwrap_or_default();
    }
    let left = sighting.answer.as_ref().and_then(|answer| answer.files.as_ref());
    sighting.is_stale |= sighting.originals.is_empty()
        && left.is_some_and(|left| *left != NamedFiles::of(call, workspace).stamp_now());
    sighting.files = Some(granted::hash_of_files(call, workspace, &sighting.originals));
    Ok(sighting)
}
