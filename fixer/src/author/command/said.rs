//! Reads what `claude -p --output-format json` or `codex exec --json` reported.

use serde_json::Value;
use toolmend_core::money::Micros;
use toolmend_model::{Price, Usage, is_providers_trouble};

/// A program that prints no JSON says less than this about a failed start.
const COMPLAINT_BYTES: usize = 1000;

/// About what a coding agent adds to a task.
const OWN_PROMPT_TOKENS: u64 = 15_000;

#[derive(Debug, PartialEq)]
pub struct Said {
    pub summary: String,
    pub cost: Option<Micros>,
    /// Whether anything shows that a model answered.
    pub has_reached_model: bool,
    /// Whether it ended because its provider failed.
    pub has_met_outage: bool,
    /// What a model said or did, each of which may have been a request.
    steps: u64,
}

impl Said {
    pub fn read(stdout: &str, price: Option<Price>) -> Self {
        let events = match serde_json::from_str(stdout) {
            Ok(Value::Array(events)) => events,
            Ok(event) => vec![event],
            Err(_) => stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect(),
        };
        let words = ["/result", "/item/text", "/error/message"];
        let summary = (events.iter().rev())
            .find_map(|event| words.iter().find_map(|at| event.pointer(at)?.as_str()));
        let stated = events.iter().rev().find_map(|event| event["total_cost_usd"].as_f64());
        let turns = Vec::from_iter(events.iter().filter_map(usage_of_turn));
        let priced = turns.iter().filter_map(|usage| Some(price?.cost(usage)));
        let cost = (stated.filter(|dollars| (0.0..1e6).contains(dollars)).map(Micros::from_usd))
            .or(priced.reduce(|sum, turn| Micros(sum.0 + turn.0)))
            .or(price.filter(Price::is_free).map(|_| Micros(0)));
        let is_models =
            |event: &Value| event["item"]["type"].as_str().is_some_and(|kind| kind != "error");
        let has_reached_model = match stated {
            Some(dollars) => dollars > 0.0,
            None if events.iter().any(|event| event["type"] == "turn.failed") => {
                !turns.is_empty() || events.iter().any(is_models)
            }
            None => events.iter().any(is_models) || stdout.len() > COMPLAINT_BYTES,
        };
        let summary = summary.or(stdout.trim().lines().last()).unwrap_or_default().to_owned();
        let is_failure =
            |event: &Value| event["type"] == "turn.failed" || event["is_error"] == true;
        let has_met_outage = events.iter().any(is_failure) && is_providers_trouble(&summary);
        let is_step = |event: &&Value| event["type"] == "item.completed" && is_models(event);
        let steps = events.iter().filter(is_step).count() as u64;
        Self { summary, cost, has_reached_model, has_met_outage, steps }
    }

    /// For a run that an outage cut short before it counted its tokens. Each step is priced as a
    /// request with all these bytes, which all but the first find in the cache.
    pub fn estimate(&self, price: Price, bytes: usize) -> Micros {
        let (prompt, steps) = (OWN_PROMPT_TOKENS + bytes as u64 / 3, self.steps.max(1));
        let input = Usage::of_prompt(prompt * steps, Some(prompt * (steps - 1)), None);
        price.cost(&Usage { output: 1000 * steps, ..input })
    }
}

fn usage_of_turn(event: &Value) -> Option<Usage> {
    let usage = Some(&event["usage"]).filter(|_| event["type"] == "turn.completed")?;
    let count = |name: &str| usage[name].as_u64();
    let (read, written) = (count("cached_input_tokens"), count("cache_write_input_tokens"));
    let prompt = Usage::of_prompt(count("input_tokens")?, read, written);
    Some(Usage { output: count("output_tokens")?, ..prompt })
}

#[cfg(test)]
mod tests {
    use toolmend_runtime::settings::Model;

    use super::*;

    const CODEX: &str = r#"{"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}}
{"type": "turn.completed", "usage": {"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 100}}"#;

    #[test]
    fn a_cost_is_what_was_stated_or_priced_and_otherwise_unknown() {
        let claude = Said::read(r#"{"result": "Fixed.", "total_cost_usd": 0.25}"#, None);
        assert_eq!((&*claude.summary, claude.cost), ("Fixed.", Some(Micros(250_000))));

        let priced = Model {
            input_usd_per_mtok: Some(1.0),
            output_usd_per_mtok: Some(5.0),
            ..Model::default()
        };
        let codex = Said::read(CODEX, Price::configured(&priced));
        assert_eq!((&*codex.summary, codex.cost), ("Done.", Some(Micros(690))));
        assert_eq!(Said::read(CODEX, None).cost, None);

        let failed = r#"{"type": "turn.failed", "error": {"message": "502 Bad Gateway"}}"#;
        let cut_short = Said::read(&format!("{}\n{failed}", CODEX.lines().next().unwrap()), None);
        assert!(cut_short.has_met_outage && !codex.has_met_outage);
        assert_eq!(cut_short.estimate(Price::configured(&priced).unwrap(), 3000), Micros(21_000));
    }

    #[test]
    fn a_failed_start_shows_no_work_of_a_model() {
        let failed = r#"{"type": "turn.failed", "error": {"message": "401"}}"#;
        let retries = r#"{"type": "error", "message": "Reconnecting"}"#.to_owned() + "\n";
        for (stdout, has_reached_model) in [
            ("", false),
            ("Please log in", false),
            (r#"{"is_error": true, "result": "Invalid API key", "total_cost_usd": 0}"#, false),
            (&format!("{}{failed}", retries.repeat(50)), false),
            (&format!("{CODEX}\n{failed}"), true),
            (r#"{"is_error": true, "total_cost_usd": 1.02}"#, true),
            (&"Thinking it over\n".repeat(100), true),
        ] {
            assert_eq!(Said::read(stdout, None).has_reached_model, has_reached_model, "{stdout}");
        }
    }
}
