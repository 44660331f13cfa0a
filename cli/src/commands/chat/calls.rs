//! The model's tool calls. None that changes things runs without a person's consent.

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolmend_core::reply::ReplyKind;
use toolmend_core::text::{one_line, suggestion};
use toolmend_model::ToolCall;
use toolmend_runtime::listing::is_read_only;

use super::Session;
use super::screen::{show_call, show_result};

/// How much is shown of arguments that nobody has to approve.
const GLIMPSE_CHARS: usize = 200;

impl Session {
    /// Shows the call and its result, and returns what the model is told.
    pub(super) async fn perform(
        &mut self,
        call: &ToolCall,
        stop: &CancellationToken,
    ) -> Result<String, String> {
        let config = self.toolbox.config();
        let mask = |text: String| config.secrets.mask(&text);
        let result = self.run(call, stop).await.map(mask).map_err(mask);
        if !stop.is_cancelled() {
            show_result(&result);
        }
        result
    }

    async fn run(&mut self, call: &ToolCall, stop: &CancellationToken) -> Result<String, String> {
        // Consent must go by the tool as it is now, and a repair may just have replaced it.
        self.gateway.sources().mount_soon().await;
        let (catalog, name) = (self.gateway.sources().full_catalog().await, call.name.as_str());
        let entry = catalog.get(name);
        let writes = name != "feedback" && entry.is_some_and(|entry| !is_read_only(&entry.served));
        let shown = call.arguments.as_ref().map_or("…".to_owned(), Value::to_string);
        show_call(name, &if writes { shown } else { one_line(&shown, GLIMPSE_CHARS) });

        if entry.is_none() {
            let hint = suggestion(name, catalog.entries().map(|entry| &*entry.served.name));
            return Err(format!("There is no such tool.{hint} `find_tools` shows every tool."));
        }
        let arguments = call.arguments.clone()?.as_object().cloned().unwrap_or_default();
        if writes {
            self.obtain_consent(name, stop).await?;
        }
        match self.gateway.call_until(name, arguments, stop.clone()).await {
            Ok(reply) if reply.kind != ReplyKind::Answer => Err(reply.text),
            Ok(reply) if reply.text.is_empty() => Ok("(no text)".to_owned()),
            Ok(reply) => Ok(reply.text),
            Err(error) => Err(format!("{error:#}")),
        }
    }

    async fn obtain_consent(&mut self, tool: &str, stop: &CancellationToken) -> Result<(), String> {
        if self.trusts_every_tool || self.trusted_tools.contains(tool) {
            return Ok(());
        }
        if !self.keyboard.is_terminal() {
            return Err("Declined: it can change things, and there is no terminal to ask on. \
                        --yes allows such calls."
                .to_owned());
        }
        let question = format!("   Run it? [y]es, [n]o, or [a]lways for {tool}: ");
        while let Ok(Some(answer)) = self.keyboard.ask(&question).await {
            match answer.to_lowercase().as_str() {
                "y" | "yes" => return Ok(()),
                "a" | "always" => {
                    self.trusted_tools.insert(tool.to_owned());
                    return Ok(());
                }
                "n" | "no" | "" => return Err("Declined by the user.".to_owned()),
                _ => {}
            }
        }
        stop.cancel();
        Err("Declined by the user.".to_owned())
    }
}
