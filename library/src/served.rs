//! A pack's answers to MCP's requests.

use std::sync::Arc;

use library_wire::{Object, Outcome, Refusal, Request, Server, Work};
use serde_json::{Value, json};

use crate::answer::text_block;
use crate::context::Call;
use crate::tool::Code;
use crate::{Answer, Pack, PromptArguments, Result};

pub(crate) struct Served(pub(crate) Pack);

impl Server for Served {
    fn identity(&self) -> Value {
        self.0.identity.clone()
    }

    fn capabilities(&self) -> Value {
        let Pack { resources, prompts, .. } = &self.0;
        let offers = [
            ("prompts", !prompts.is_empty()),
            ("resources", !resources.is_empty()),
            ("tools", true),
        ];
        offers.into_iter().filter(|offer| offer.1).map(|(name, _)| (name, json!({}))).collect()
    }

    fn begin(&self, method: &str, params: Object, request: Arc<Request>) -> Result<Work, Refusal> {
        let Pack { tools, resources, prompts, overrides, .. } = &self.0;
        let call = Call::new(overrides.clone(), request);
        match method {
            "tools/call" => self.call(params, call),
            "resources/read" => self.read(&params, call),
            "prompts/get" => self.prompt(params, call),
            "tools/list" => Ok(list("tools", tools.iter().map(|tool| &tool.listing))),
            "resources/list" => Ok(list("resources", resources.iter().map(|it| &it.0))),
            "prompts/list" => Ok(list("prompts", prompts.iter().map(|it| &it.0))),
            _ => Err(Refusal::no_method(method)),
        }
    }
}

impl Served {
    fn call(&self, mut params: Object, call: Arc<Call>) -> Result<Work, Refusal> {
        let (arguments, name) = (take_arguments(&mut params)?, text(&params, "name")?);
        let unknown = || Refusal::invalid(format!("There is no tool named `{name}` in this pack."));
        let tool = self.0.tools.iter().find(|tool| tool.name == name).ok_or_else(unknown)?;
        Ok(match tool.code.clone() {
            Code::Plain(run) => {
                Work::Plain(Box::new(move || result_of(call.run(|| run(arguments)), &call)))
            }
            Code::Async(run) => Work::Async(Box::pin(async move {
                result_of(call.drive(async move { run(arguments)?.await }).await, &call)
            })),
        })
    }

    fn read(&self, params: &Object, call: Arc<Call>) -> Result<Work, Refusal> {
        let uri = text(params, "uri")?.to_owned();
        let found = self.0.resources.iter().find(|(resource, _)| resource["uri"] == uri);
        let read = found.ok_or_else(|| Refusal::no_resource(&uri))?.1;
        Ok(plainly(call, move || {
            Ok(json!({"contents": [{"uri": uri, "mimeType": "text/plain", "text": read()?}]}))
        }))
    }

    fn prompt(&self, mut params: Object, call: Arc<Call>) -> Result<Work, Refusal> {
        let (arguments, name) = (take_arguments(&mut params)?, text(&params, "name")?);
        let found = self.0.prompts.iter().find(|(prompt, _)| prompt["name"] == name);
        let &(ref prompt, write) =
            found.ok_or_else(|| Refusal::invalid(format!("There is no prompt named `{name}`.")))?;
        let as_text = |(name, value): (String, Value)| {
            (name, value.as_str().map_or(value.to_string(), str::to_owned))
        };
        let given: PromptArguments = arguments.into_iter().map(as_text).collect();
        let wanted = prompt["arguments"].as_array().into_iter().flatten();
        let mut names = wanted.filter_map(|argument| argument["name"].as_str());
        if let Some(missing) = names.find(|name| !given.contains_key(*name)) {
            return Err(Refusal::invalid(format!("The prompt needs the argument `{missing}`.")));
        }
        Ok(plainly(call, move || {
            Ok(json!({"messages": [{"role": "user", "content": text_block(write(&given)?)}]}))
        }))
    }
}

fn list<'a>(key: &str, listings: impl Iterator<Item = &'a Value>) -> Work {
    Work::Done(Ok(Value::from_iter([(key, Value::from_iter(listings.cloned()))])))
}

/// For a request whose result cannot tell of a failure.
fn plainly(call: Arc<Call>, work: impl FnOnce() -> Result<Value> + Send + 'static) -> Work {
    let run = move || call.run(work).map_err(|failure| Refusal::internal(failure.to_string()));
    Work::Plain(Box::new(run))
}

/// A failure comes with the HTTP exchanges that led to it.
fn result_of(outcome: Result<Answer>, call: &Call) -> Outcome {
    Ok(match outcome {
        Ok(answer) => answer.into_result(false),
        Err(failure) => failure.into_result(call.take_exchanges()),
    })
}

fn text<'a>(params: &'a Object, key: &str) -> Result<&'a str, Refusal> {
    let found = params.get(key).and_then(Value::as_str);
    found.ok_or_else(|| Refusal::invalid(format!("`params` needs `{key}`, as a string.")))
}

fn take_arguments(params: &mut Object) -> Result<Object, Refusal> {
    match params.remove("arguments") {
        Some(Value::Object(arguments)) => Ok(arguments),
        None | Some(Value::Null) => Ok(Object::new()),
        Some(_) => Err(Refusal::invalid("`arguments` must be an object.".to_owned())),
    }
}
