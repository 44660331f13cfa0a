//! Turns a call id, or a tool and its arguments, into evidence.

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::JsonObject;
use tokio::task::spawn_blocking;
use toolmend_core::case::{Case, name_workspace};
use toolmend_core::evidence::{DefectPlace, Evidence, Owner};
use toolmend_core::sighting::Sighting;
use toolmend_core::text::{one_line, suggestion};
use toolmend_runtime::Toolbox;
use toolmend_runtime::replay::check_case;
use toolmend_runtime::settings::Confirm;

use super::arguments::{Arguments, given};
use super::{Feedback, sighting, spelling};
use crate::catalog::{Catalog, Entry, Source};
use crate::journal;

/// It becomes a file in the repository.
const MAX_EVIDENCE_BYTES: usize = 1 << 20;

/// `earlier` supplies what an update leaves out. With a call that met a defect comes the place of
/// that.
pub async fn gather(
    Feedback { toolbox, store, sources, edits, .. }: &Feedback,
    arguments: &Arguments,
    earlier: Option<&Evidence>,
) -> Result<Option<(Evidence, Option<DefectPlace>)>> {
    let stated = arguments.case()?;
    let needs_call = stated.states_answer() || stated.brings_world();
    let names_its_call = given(&arguments.call_id).is_some() || arguments.arguments.is_some();
    ensure!(
        names_its_call || !needs_call || earlier.is_none_or(|known| known.more.is_empty()),
        "the item has several calls. Say which one with `call_id`, or `tool` and `arguments`"
    );
    let earlier_tool = earlier
        .filter(|_| arguments.arguments.is_some() || given(&arguments.pack).is_some())
        .map(|known| &*known.call.tool);
    let (called, defect) = if let Some(id) = given(&arguments.call_id) {
        let entry = store.journal_entry(id).await?.with_context(|| {
            format!("the journal has no call {id:?}. Give `tool` and `arguments` instead")
        })?;
        journal::evidence_of(toolbox, &entry)
    } else if let Some(tool) = given(&arguments.tool).or(earlier_tool) {
        let catalog = sources.full_catalog().await;
        let is_served = |name: &str| catalog.get(name).is_some();
        let (tool, passed) = spelling::as_served(tool, arguments.arguments.clone(), &is_served);
        let (tool, same_tool) = (&*tool, earlier.filter(|known| known.call.tool == tool));
        // A report of an unknown tool is corrected by its name alone.
        let kept = same_tool.or(earlier.filter(|known| known.owner == Owner::Unknown));
        let passed = passed.or(kept.map(|known| known.call.arguments.clone())).unwrap_or_default();
        let called = match given(&arguments.pack) {
            Some(pack) => in_named_pack(toolbox, &catalog, pack, tool, passed)?,
            None => {
                let own = same_tool.and_then(|known| find_in(&catalog, known.pack()?, tool));
                as_called(own.or(catalog.get(tool)), tool, passed)
            }
        };
        (called, None)
    } else if let (Some(earlier), true) = (earlier, needs_call) {
        (Evidence { more: Vec::new(), ..earlier.clone() }, None)
    } else if needs_call {
        bail!(
            "a right answer needs its call, as do `files`, `setup` and `calls`: give `call_id`, \
             or `tool` and `arguments`"
        );
    } else {
        return Ok(None);
    };

    let Case { tool, arguments, http, .. } = called.call.clone();
    let http = if stated.http.is_empty() { http } else { stated.http.clone() };
    let mut call = Case { tool, arguments, http, ..stated };
    let mut sighting = sighting::of((toolbox, store), &called, earlier).await?;
    if let (Some(pack), false) = (called.pack(), call.calls.is_empty()) {
        resolve_earlier_calls(&*sources.full_catalog().await, pack, &mut call)?;
    }
    if let Some(earlier) = earlier {
        call = completed(call, earlier, &|case| without_real_workspace(&sighting, case));
    }
    if call.brings_world() || call.needs_workspace() {
        call = without_real_workspace(&sighting, call);
    }
    ensure!(
        serde_json::to_vec(&call)?.len() <= MAX_EVIDENCE_BYTES,
        "the evidence is over 1 MB. Find a smaller call that shows the problem"
    );
    check_case(toolbox, called.pack().unwrap_or_default(), &call)?;
    let call = toolbox.config().secrets.mask_all(&call)?;
    if call.brings_world() {
        sighting = Sighting {
            machine: sighting.machine,
            ..Sighting::new(sighting.workspace, sighting.is_local)
        };
    } else if sighting.is_local {
        let pack = called.pack().unwrap_or_default().to_owned();
        let is_replayed = toolbox.config().settings.pack(&pack).confirm != Confirm::Nowhere;
        let found = edits.found_by(&pack, &called.call).filter(|_| is_replayed);
        let (toolbox, call) = (toolbox.clone(), call.clone());
        let look = move || sighting::with_files(&toolbox, (&pack, &call), sighting, found);
        sighting = spawn_blocking(look).await??;
    }
    Ok(Some((Evidence::new(called.owner, call).seen_as(sighting), defect)))
}

/// An update keeps each part of the world that it does not give anew. If it changes only the
/// world, it keeps the right answer too.
fn completed(mut call: Case, earlier: &Evidence, portable: &dyn Fn(Case) -> Case) -> Case {
    let spellings = [call.arguments.clone(), portable(call.clone()).arguments];
    let is_named = |known: &&Case| known.tool == call.tool && spellings.contains(&known.arguments);
    let same = earlier.calls().find(|known| known.is_same_call(&call));
    let named = same.or(earlier.calls().find(is_named));
    let is_renamed = earlier.owner == Owner::Unknown && earlier.call.arguments == call.arguments;
    let named = named.or(Some(&earlier.call).filter(|_| is_renamed));
    let Some(known) = named.or(Some(&earlier.call).filter(|first| first.tool == call.tool)) else {
        return call;
    };
    if named.is_some() && (call.brings_world() || is_renamed) && !call.states_answer() {
        call = call.with_checks_of(known);
    }
    Case {
        files: if call.files.is_empty() { known.files.clone() } else { call.files },
        setup: if call.setup.is_empty() { known.setup.clone() } else { call.setup },
        calls: if call.calls.is_empty() { known.calls.clone() } else { call.calls },
        ..call
    }
}

/// A case with a world of its own never runs in the reporter's, so the paths there mean its own.
fn without_real_workspace(sighting: &Sighting, case: Case) -> Case {
    case.with_texts(&|text| name_workspace(text, &sighting.workspace))
}

/// By its name in that pack, or else by the name that hosts see.
fn find_in<'a>(catalog: &'a Catalog, pack: &str, tool: &str) -> Option<&'a Entry> {
    let is_inside = |entry: &&Entry| entry.source.name() == pack;
    let own = catalog.entries().filter(is_inside).find(|entry| entry.own_name == tool);
    own.or(catalog.get(tool).filter(is_inside))
}

/// The pack may lack the tool: it is wanted, or the pack does not start.
fn in_named_pack(
    toolbox: &Toolbox,
    catalog: &Catalog,
    pack: &str,
    tool: &str,
    arguments: JsonObject,
) -> Result<Evidence> {
    let entry = find_in(catalog, pack, tool);
    let mut called = as_called(entry, tool, arguments);
    if entry.is_none() {
        let packs = toolbox.pack_names();
        ensure!(
            packs.iter().any(|name| name == pack),
            "there is no pack `{}`.{} Leave `pack` out, unless two packs have the tool",
            one_line(pack, 60),
            suggestion(pack, packs.iter().map(String::as_str))
        );
        called.owner = Owner::Pack(pack.to_owned());
    }
    Ok(called)
}

/// The call as its pack would receive it.
fn as_called(entry: Option<&Entry>, tool: &str, arguments: JsonObject) -> Evidence {
    let Some(entry) = entry else {
        return Evidence::new(
            Owner::Unknown,
            Case { tool: tool.to_owned(), arguments, ..Case::default() },
        );
    };
    // A request for a new argument names one that the tool lacks.
    let arguments = entry.coerce(arguments.clone()).unwrap_or(arguments);
    let (owner, tool) = match &entry.source {
        Source::Pack(pack) => (Owner::Pack(pack.clone()), entry.own_name.clone()),
        other => (Owner::Foreign(other.name().to_owned()), tool.to_owned()),
    };
    Evidence::new(owner, Case { tool, arguments, ..Case::default() })
}

/// They go to the same worker, so each must be to a tool of the same pack.
fn resolve_earlier_calls(catalog: &Catalog, pack: &str, case: &mut Case) -> Result<()> {
    let is_served = find_in(catalog, pack, &case.tool).is_some();
    for call in &mut case.calls {
        let entry = find_in(catalog, pack, &call.tool);
        let tools = catalog.entries().filter(|entry| entry.source.name() == pack);
        ensure!(
            entry.is_some() || !is_served,
            "`calls` has `{}`, which is no tool of the {pack} pack.{} Use `files` or `setup` for \
             what another pack did",
            one_line(&call.tool, 60),
            suggestion(&call.tool, tools.map(|entry| &*entry.own_name))
        );
        let received = as_called(entry, &call.tool, std::mem::take(&mut call.arguments)).call;
        (call.tool, call.arguments) = (received.tool, received.arguments);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_update_keeps_what_it_does_not_give_anew() {
        let case = |mut fields: Value| -> Case {
            fields["tool"] = "t".into();
            serde_json::from_value(fields).unwrap()
        };
        let first = json!({"files": {"a": "1"}, "setup": ["x"], "expected": "e"});
        let earlier = Evidence::new(Owner::Unknown, case(first));
        for (update, whole) in [
            (
                json!({"setup": ["y"]}),
                json!({"files": {"a": "1"}, "setup": ["y"], "expected": "e"}),
            ),
            (json!({"error": true}), json!({"files": {"a": "1"}, "setup": ["x"], "error": true})),
            (
                json!({"arguments": {"n": 1}}),
                json!({"arguments": {"n": 1}, "files": {"a": "1"}, "setup": ["x"]}),
            ),
        ] {
            assert_eq!(completed(case(update), &earlier, &|case| case), case(whole));
        }
    }
}
