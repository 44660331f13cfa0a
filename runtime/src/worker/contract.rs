//! What a tool's schemas promise, and so whose fault a call's outcome is.

use std::sync::{Arc, OnceLock};

use boon::{Compiler, Format, SchemaIndex, Schemas, SchemeUrlLoader};
use rmcp::model::{CallToolResult, JsonObject, Tool};
use serde_json::Value;
use toolmend_core::reply::ReplyKind;
use toolmend_core::text::shorten;

use crate::marks::{self, FAILURE_KEY};

/// A pack's start-up script gives the same cause when the SDK notices first.
const BREACH: &str = "output schema";

const SHOWN_PROBLEMS: usize = 3;

/// Validators disagree on these, so none is held against a tool.
const FORMATS: &str = "date date-time duration email hostname idn-email idn-hostname ipv4 ipv6 iri \
    iri-reference json-pointer period relative-json-pointer time uri uri-reference uri-template uuid";

pub struct Contract {
    input: Schema,
    output: Option<Schema>,
}

impl Contract {
    pub fn of(tool: &Tool) -> Self {
        let schema = |source| Schema { source, compiled: OnceLock::new() };
        Self {
            input: schema(tool.input_schema.clone()),
            output: tool.output_schema.clone().map(schema),
        }
    }

    pub fn has_output_schema(&self) -> bool {
        self.output.is_some()
    }

    /// The defect that an answer is, if its structured content breaks the output schema.
    pub fn breach(&self, structured: Option<&Value>) -> Option<CallToolResult> {
        let schema = self.output.as_ref()?;
        let problem = match structured {
            Some(content) => {
                let problems = schema.problems(content)?;
                format!(
                    "{problems}\nIts structured content: {}",
                    shorten(&content.to_string(), 1500)
                )
            }
            None => "It has no structured content.".to_owned(),
        };
        Some(marks::defect(
            format!("The answer breaks the tool's output schema.\n{problem}"),
            BREACH,
        ))
    }

    pub fn refuses(&self, arguments: &JsonObject) -> bool {
        self.input.problems(&arguments.clone().into()).is_some()
    }

    /// The bad input that an exception is, if the arguments break the input schema. A low-level
    /// server hands them to its tool unchecked.
    pub fn excuse(
        &self,
        arguments: &JsonObject,
        result: &CallToolResult,
    ) -> Option<CallToolResult> {
        result.meta.as_ref()?.get(FAILURE_KEY)?.get("exception")?;
        let problems = self.input.problems(&arguments.clone().into())?;
        let text = format!("The arguments do not fit the tool's input schema.\n{problems}");
        Some(marks::failure(ReplyKind::BadInput, text))
    }

    /// The result, or its breach or excuse.
    pub(super) fn judge(&self, arguments: &JsonObject, result: CallToolResult) -> CallToolResult {
        let other = match result.is_error {
            Some(true) => self.excuse(arguments, &result),
            _ => self.breach(result.structured_content.as_ref()),
        };
        other.unwrap_or(result)
    }
}

struct Schema {
    source: Arc<JsonObject>,
    /// At first use. One that is invalid, or that refers to a file or an address, checks nothing.
    compiled: OnceLock<Option<(Schemas, SchemaIndex)>>,
}

impl Schema {
    fn problems(&self, value: &Value) -> Option<String> {
        let (schemas, index) = self.compiled.get_or_init(|| self.compile()).as_ref()?;
        let error = schemas.validate(value, *index).err()?;
        let shown = error.causes.iter().take(SHOWN_PROBLEMS);
        Some(Vec::from_iter(shown.map(|cause| shorten(&cause.to_string(), 500))).join("\n"))
    }

    fn compile(&self) -> Option<(Schemas, SchemaIndex)> {
        const ADDRESS: &str = "toolmend:///schema.json";
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        for name in FORMATS.split_whitespace() {
            compiler.register_format(Format { name, func: |_| Ok(()) });
        }
        compiler.add_resource(ADDRESS, JsonObject::clone(&self.source).into()).ok()?;
        let index = compiler.compile(ADDRESS, &mut schemas).ok()?;
        Some((schemas, index))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn contract(schema: Value) -> Contract {
        let tool = json!({"name": "t", "inputSchema": schema, "outputSchema": schema});
        Contract::of(&serde_json::from_value(tool).unwrap())
    }

    #[test]
    fn only_a_sure_breach_is_a_defect() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), "false").unwrap();
        let draft_7 = "http://json-schema.org/draft-07/schema#";
        let local = json!({"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}});
        for (schema, content, problem) in [
            (local.clone(), Some(json!({"n": 1})), None),
            (local.clone(), Some(json!({"n": "1"})), Some("/n")),
            (local, None, Some("no structured content")),
            (
                json!({"$schema": draft_7, "additionalProperties": false}),
                Some(json!({"x": 1})),
                Some("'x'"),
            ),
            (json!({"$schema": draft_7, "format": "date-time"}), Some(json!("noon")), None),
            (json!({"$ref": format!("file://{}", file.path().display())}), Some(json!({})), None),
            (json!({"type": "nonsense"}), Some(json!({})), None),
        ] {
            let reply =
                contract(schema.clone()).breach(content.as_ref()).map(|it| marks::reply_of(&it));
            assert_eq!(reply.is_some(), problem.is_some(), "{schema}: {reply:?}");
            if let Some((reply, problem)) = reply.zip(problem) {
                assert!(reply.is_defect() && reply.text.contains(problem), "{reply:?}");
            }
        }
    }

    #[test]
    fn bad_arguments_excuse_an_exception_but_not_a_crash() {
        let (contract, none) = (contract(json!({"required": ["n"]})), JsonObject::new());
        let mut result = marks::defect("KeyError: 'n'".into(), "tools/a/b.py:1");
        assert!(contract.excuse(&none, &result).is_none());

        result.meta.as_mut().unwrap().0[FAILURE_KEY]["exception"] = "KeyError".into();
        let excuse = contract.excuse(&none, &result).unwrap();
        assert_eq!(marks::reply_of(&excuse).kind, ReplyKind::BadInput);
        assert!(contract.excuse(json!({"n": 1}).as_object().unwrap(), &result).is_none());
    }
}
