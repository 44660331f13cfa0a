//! Runs a caller's JavaScript in the page's own world.

use std::time::Duration;

use library::{Value, json};

use crate::error::{Error, Result};
use crate::page::Element;
use crate::report::{self, TabInfo};
use crate::session::Browser;
use crate::strings::excerpt;

/// Names the objects that a script yields, so that the page can free them afterwards.
const GROUP: &str = "eval";

/// The script's value, followed by anything else that it caused.
pub fn eval(
    browser: &mut Browser,
    element: Option<&Element>,
    script: &str,
    patience: Duration,
) -> Result<String> {
    let (session, node) = match element {
        Some(element) => (element.frame.session.clone(), Some(element.node(browser)?)),
        None => (browser.tab()?.session, None),
    };
    let value = match (Evaluation { browser, session: &session, patience }).run(script, node) {
        Ok(value) => value,
        Err(Error::Dialog) => "(The script waits for a dialog, and its value is lost.)".to_owned(),
        Err(Error::Silent) => {
            browser.stop_script(&session)?;
            return Err(Error::bad_input(format!(
                "The script gave no value within {} s. Make it shorter, or raise `timeout`.",
                patience.as_secs()
            )));
        }
        Err(error) => return Err(error),
    };
    browser.send(&session, "Runtime.releaseObjectGroup", json!({"objectGroup": GROUP}))?;
    let tabs = TabInfo::all(browser)?;
    let news = report::news(browser, &tabs);
    Ok(if news.is_empty() { value } else { format!("{value}\n\n{}", news.join("\n")) })
}

struct Evaluation<'a> {
    browser: &'a mut Browser,
    session: &'a str,
    patience: Duration,
}

impl Evaluation<'_> {
    fn run(mut self, script: &str, node: Option<Value>) -> Result<String> {
        let mut objects = Vec::new();
        let mut result = match node {
            None => {
                // As in the DevTools console: `await` works, and `let` may declare a name again.
                let request = json!({"expression": script, "replMode": true, "userGesture": true});
                self.call("Runtime.evaluate", request)?["result"].take()
            }
            Some(node) => {
                let node = json!({"backendNodeId": node["backendNodeId"]});
                objects.push(self.call("DOM.resolveNode", node)?["object"]["objectId"].take());
                let expression = script.trim_end().trim_end_matches(';');
                self.apply(&format!("async (element) => ({expression}\n)"), &objects)?
            }
        };
        if let Some(object) = result.get("objectId") {
            objects.insert(0, object.clone());
            result = self.apply(include_str!("display_value.js"), &objects)?;
        }
        Ok(match result.get("value").or(result.get("unserializableValue")) {
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => "undefined".to_owned(),
        })
    }

    /// Calls a function with objects as its arguments, in the frame of the first.
    fn apply(&mut self, function: &str, objects: &[Value]) -> Result<Value> {
        let request = json!({
            "functionDeclaration": function,
            "objectId": objects[0],
            "arguments": objects.iter().map(|id| json!({"objectId": id})).collect::<Value>(),
            "awaitPromise": true,
            "userGesture": true,
        });
        Ok(self.call("Runtime.callFunctionOn", request)?["result"].take())
    }

    fn call(&mut self, method: &str, mut params: Value) -> Result<Value> {
        params["objectGroup"] = GROUP.into();
        let reply = self.browser.call_within(self.patience, self.session, method, params)?;
        let Some(details) = reply.get("exceptionDetails") else { return Ok(reply) };
        let thrown = &details["exception"];
        let thrown = thrown["description"].as_str().map_or(thrown["value"].to_string(), Into::into);
        Err(Error::bad_input(format!("The script threw {}", excerpt(&thrown, 1000))))
    }
}
