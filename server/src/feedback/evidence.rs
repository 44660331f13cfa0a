//! Turns a call id, or a tool and its arguments, into a case.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use toolmend_runtime::case::Case;

use super::{Arguments, given};
use crate::catalog::Source;
use crate::gateway::Gateway;
use crate::hosts::coerce;
use crate::journal::MOUNT_PREFIX;

/// It becomes a file in the repository.
const MAX_EVIDENCE_BYTES: usize = 1 << 20;

pub(super) struct Evidence {
    pub case: Case,
    pub keys: Vec<String>,
    pub is_defect: bool,
    /// Why the fixer can do nothing about it.
    pub beyond_repair: Option<String>,
}

/// Reports that share any of these are one item.
pub(crate) fn duplicate_keys(call: &Case, cause: Option<&str>) -> Vec<String> {
    let defect = cause.map(|cause| format!("defect:{}:{cause}", call.tool));
    [format!("call:{}", call.call_key())].into_iter().chain(defect).collect()
}

impl Gateway {
    /// `earlier` supplies the call when only its right answer is being corrected.
    pub(super) async fn evidence(
        &self,
        arguments: &Arguments,
        earlier: Option<&Value>,
    ) -> Result<Option<Evidence>> {
        let fields = arguments
            .expected_fields
            .clone()
            .filter(|fields| !fields.is_empty())
            .map(Value::Object);
        let says_more = fields.is_some() || !arguments.contains.is_empty() || arguments.error;
        let names_call = given(&arguments.call_id).or(given(&arguments.tool)).is_some();
        // An empty `expected` is a real answer only where nothing suggests a host's filler.
        let is_filler = |expected: &Value| {
            expected == "" && (says_more || !names_call || given(&arguments.call_id).is_some())
        };
        let expected =
            fields.or(arguments.expected.clone().filter(|expected| !is_filler(expected)));
        let states_answer = says_more || expected.is_some();
        let earlier: Option<Case> = earlier.cloned().map(serde_json::from_value).transpose()?;

        let (call, cause, foreign) = if let Some(id) = given(&arguments.call_id) {
            let entry = self.store.journal_entry(id).await?;
            let entry = entry.with_context(|| {
                format!("the journal has no call {id:?}. Give `tool` and `arguments` instead")
            })?;
            (
                serde_json::from_value(entry.call)?,
                entry.cause,
                entry.pack.strip_prefix(MOUNT_PREFIX).map(str::to_owned),
            )
        } else if let Some(tool) = given(&arguments.tool)
            .or(earlier.as_ref().filter(|_| arguments.arguments.is_some()).map(|case| &*case.tool))
        {
            let known =
                earlier.as_ref().filter(|case| case.tool == tool).map(|case| &case.arguments);
            let (call, foreign) = self
                .as_called(
                    tool,
                    arguments.arguments.as_ref().or(known).cloned().unwrap_or_default(),
                )
                .await;
            (call, None, foreign)
        } else if let (Some(earlier), true) = (&earlier, states_answer) {
            (earlier.clone(), None, None)
        } else if states_answer {
            bail!("a right answer needs its call: give `call_id`, or `tool` and `arguments`");
        } else {
            return Ok(None);
        };

        let mut case =
            Case { expected, contains: arguments.contains.clone(), error: arguments.error, ..call };
        case = self.toolbox.config().secrets.mask_all(&case)?;
        if let Some(same_call) = earlier.filter(|earlier| earlier.call_key() == case.call_key()) {
            let http =
                if case.http.is_empty() { same_call.http.clone() } else { case.http.clone() };
            case = Case { http, ..if states_answer { case } else { same_call } };
        }
        ensure!(
            serde_json::to_vec(&case)?.len() <= MAX_EVIDENCE_BYTES,
            "the evidence is over 1 MB. Find a smaller call that shows the problem"
        );
        Ok(Some(Evidence {
            keys: duplicate_keys(&case, cause.as_deref()),
            is_defect: cause.is_some(),
            beyond_repair: foreign.map(|owner| format!("`{}` belongs to {owner}, not to a pack, so the fixer cannot edit it. Tell its authors", case.tool)),
            case,
        }))
    }

    /// The call as its pack would receive it, and its owner if that is not a pack.
    async fn as_called(
        &self,
        tool: &str,
        arguments: rmcp::model::JsonObject,
    ) -> (Case, Option<String>) {
        let catalog = self.full_catalog().await;
        let Some(entry) = catalog.get(tool) else {
            return (Case { tool: tool.to_owned(), arguments, ..Case::default() }, None);
        };
        // A request for a new argument names one that the tool lacks.
        let arguments = coerce::arguments(entry, arguments.clone()).unwrap_or(arguments);
        let (tool, foreign) = match &entry.source {
            Source::Pack(_) => (entry.own_name.clone(), None),
            other => (tool.to_owned(), Some(other.name().to_owned())),
        };
        (Case { tool, arguments, ..Case::default() }, foreign)
    }
}
