//! Runs this pack's script in a frame.
//!
//! It runs in an isolated world, which shares the page's DOM and none of its variables. It is
//! sent whole with each call, and a caller's text reaches it only as an argument.

use library::{Failure, Value, json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::refs::{Frame, Ref};
use crate::session::Browser;
use crate::session::setup::WORLD;
use crate::session::state::Tab;
use crate::strings::text;

const SCRIPT: &str = concat!(
    "function (method, ...values) {\n",
    include_str!("dom.js"),
    include_str!("aria.js"),
    include_str!("outline.js"),
    include_str!("interact.js"),
    "return dispatch({ ...outlining, ...interacting }[method], values);\n}",
);

impl Frame {
    pub fn top(tab: &Tab) -> Self {
        Self { tab: tab.number, session: tab.session.clone(), id: tab.target.clone(), owner: None }
    }

    /// Calls a method of the script with an array of arguments.
    pub fn run<T: DeserializeOwned>(
        &self,
        browser: &mut Browser,
        method: &str,
        arguments: Value,
    ) -> Result<T> {
        let mut result = self.invoke(browser, method, arguments)?;
        // Values come as JSON text, which is far quicker than CDP's own encoding.
        let json = result["value"].take();
        Ok(serde_json::from_str(json.as_str().unwrap_or("null"))?)
    }

    fn invoke(&self, browser: &mut Browser, method: &str, arguments: Value) -> Result<Value> {
        let world = json!({"frameId": self.id, "worldName": WORLD});
        let world = browser.call(&self.session, "Page.createIsolatedWorld", world)?;
        let method = Value::from(method);
        let values = [&method].into_iter().chain(arguments.as_array().into_iter().flatten());
        let call = json!({
            "functionDeclaration": SCRIPT,
            "executionContextId": world["executionContextId"],
            "arguments": values.map(|value| json!({"value": value})).collect::<Value>(),
        });
        let mut reply = browser.call(&self.session, "Runtime.callFunctionOn", call)?;
        let Some(details) = reply.get("exceptionDetails") else {
            return Ok(reply["result"].take());
        };
        let thrown = &details["exception"];
        Err(match &thrown["value"] {
            Value::Number(_) => Ref::deserialize(&thrown["value"])?.stale(),
            Value::String(refusal) => Error::bad_input(refusal),
            _ => {
                let trace = text(&thrown["description"]);
                Failure::defect(format!("The page script failed in {method}: {trace}")).into()
            }
        })
    }
}

/// An element that a snapshot has shown. It may have gone since.
pub struct Element {
    pub reference: Ref,
    pub frame: Frame,
}

impl Element {
    pub fn new(browser: &Browser, reference: Ref) -> Result<Self> {
        Ok(Self { reference, frame: browser.state.refs.frame(reference)?.clone() })
    }

    /// The element that a caller named. Its tab becomes the current one.
    pub fn named(browser: &mut Browser, name: &str) -> Result<Self> {
        let element = Self::new(browser, Ref::parse(name)?)?;
        element.object(browser)?;
        browser.state.current_tab = element.frame.tab;
        Ok(element)
    }

    /// Calls a method of the script with this element and one more argument.
    pub fn run<T: DeserializeOwned>(
        &self,
        browser: &mut Browser,
        method: &str,
        argument: impl Serialize,
    ) -> Result<T> {
        let result = self.frame.run(browser, method, json!([self.reference, argument]));
        result.map_err(|error| self.stale_if_declined(error))
    }

    /// CDP's description of the element.
    pub fn node(&self, browser: &mut Browser) -> Result<Value> {
        let object = json!({"objectId": self.object(browser)?});
        Ok(browser.call(&self.frame.session, "DOM.describeNode", object)?["node"].take())
    }

    /// The frame inside this `iframe`.
    pub fn inner_frame(&self, browser: &mut Browser) -> Result<Frame> {
        let id = text(&self.node(browser)?["frameId"]).to_owned();
        let session = browser.state.remote_frames.get(&id).unwrap_or(&self.frame.session).clone();
        Ok(Frame { tab: self.frame.tab, session, id, owner: Some(self.reference) })
    }

    fn object(&self, browser: &mut Browser) -> Result<Value> {
        let found = self.frame.invoke(browser, "element", json!([self.reference]));
        Ok(found.map_err(|error| self.stale_if_declined(error))?["objectId"].take())
    }

    fn stale_if_declined(&self, error: Error) -> Error {
        if matches!(error, Error::Declined(_)) { self.reference.stale() } else { error }
    }
}
