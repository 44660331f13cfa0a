//! Turns a call id, or a tool and its arguments, into evidence.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::JsonObject;
use serde_json::Value;
use toolmend_core::case::Case;
use toolmend_core::evidence::{DefectPlace, Evidence, Owner};
use toolmend_runtime::Toolbox;
use toolmend_store::Store;

use super::arguments::{Arguments, given};
use crate::catalog::Source;
use crate::journal;
use crate::sources::Sources;

/// It becomes a file in the repository.
const MAX_EVIDENCE_BYTES: usize = 1 << 20;

/// `earlier` supplies the call when only its right answer is being corrected. With a call that
/// met a defect comes the place of that.
pub async fn gather(
    (toolbox, store, sources): (&Toolbox, &Store, &Arc<Sources>),
    arguments: &Arguments,
    earlier: Option<&Evidence>,
) -> Result<Option<(Evidence, Option<DefectPlace>)>> {
    let answer = right_answer(arguments);
    let names_its_call = given(&arguments.call_id).is_some() || arguments.arguments.is_some();
    ensure!(
        names_its_call
            || !answer.states_answer()
            || earlier.is_none_or(|known| known.more.is_empty()),
        "the item has several calls. Say which one with `call_id`, or `tool` and `arguments`"
    );
    let earlier_tool =
        earlier.filter(|_| arguments.arguments.is_some()).map(|known| &*known.call.tool);
    let (called, defect) = if let Some(id) = given(&arguments.call_id) {
        let entry = store.journal_entry(id).await?.with_context(|| {
            format!("the journal has no call {id:?}. Give `tool` and `arguments` instead")
        })?;
        journal::evidence_of(toolbox, &entry)
    } else if let Some(tool) = given(&arguments.tool).or(earlier_tool) {
        let same_tool = earlier.filter(|known| known.call.tool == tool);
        let known = same_tool.map(|known| &known.call.arguments);
        let passed = arguments.arguments.as_ref().or(known).cloned().unwrap_or_default();
        (as_called(sources, tool, same_tool.and_then(Evidence::pack), passed).await, None)
    } else if let (Some(earlier), true) = (earlier, answer.states_answer()) {
        (Evidence::new(earlier.owner.clone(), earlier.call.clone()), None)
    } else if answer.states_answer() {
        bail!("a right answer needs its call: give `call_id`, or `tool` and `arguments`");
    } else {
        return Ok(None);
    };

    let Case { tool, arguments, http, .. } = called.call;
    let call = toolbox.config().secrets.mask_all(&Case { tool, arguments, http, ..answer })?;
    ensure!(
        serde_json::to_vec(&call)?.len() <= MAX_EVIDENCE_BYTES,
        "the evidence is over 1 MB. Find a smaller call that shows the problem"
    );
    Ok(Some((Evidence::new(called.owner, call), defect)))
}

/// A case with no call yet.
fn right_answer(arguments: &Arguments) -> Case {
    let fields = arguments.expected_fields.clone().filter(|fields| !fields.is_empty());
    let says_more = fields.is_some() || !arguments.contains.is_empty() || arguments.error;
    // An empty `expected` is a real answer only where nothing suggests a host's filler.
    let may_be_empty =
        !says_more && given(&arguments.tool).is_some() && given(&arguments.call_id).is_none();
    let whole = arguments.expected.clone().filter(|expected| may_be_empty || expected != "");
    let expected = fields.map(Value::Object).or(whole);
    Case {
        expected,
        contains: arguments.contains.clone(),
        error: arguments.error,
        ..Case::default()
    }
}

/// The call as its pack would receive it. With `pack`, `tool` is its name there.
async fn as_called(
    sources: &Arc<Sources>,
    tool: &str,
    pack: Option<&str>,
    arguments: JsonObject,
) -> Evidence {
    let catalog = sources.full_catalog().await;
    let in_pack = |pack| {
        catalog.entries().find(|entry| entry.source.name() == pack && entry.own_name == tool)
    };
    let Some(entry) = pack.and_then(in_pack).or(catalog.get(tool)) else {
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
