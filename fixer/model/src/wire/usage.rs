//! Reads a reply's token counts, in any of the APIs' spellings.

use serde_json::Value;

use crate::Usage;

pub fn usage_in(reply: &Value) -> Option<Usage> {
    let usage = &reply["usage"];
    let count = |pointers: &[&str]| pointers.iter().find_map(|it| usage.pointer(it)?.as_u64());
    let prompt = count(&["/prompt_tokens", "/input_tokens"])?;
    let output = count(&["/completion_tokens", "/output_tokens"])?;

    // Only Anthropic counts cached tokens apart from the prompt's.
    let details = usage.get("prompt_tokens_details").or(usage.get("input_tokens_details"));
    if details.is_none() && usage.get("prompt_tokens").is_none() {
        return Some(Usage {
            input: prompt,
            output,
            cache_write: count(&["/cache_creation_input_tokens"]).unwrap_or(0),
            cache_read: count(&["/cache_read_input_tokens"]).unwrap_or(0),
            dollars: dollars(usage),
        });
    }
    let detail = |name: &str| details?[name].as_u64();
    let read = detail("cached_tokens").or(count(&["/prompt_cache_hit_tokens"]));
    let counted = Usage::of_prompt(prompt, read, detail("cache_write_tokens"));
    // Gemini's thinking shows only in the total.
    let beyond_prompt = count(&["/total_tokens"]).unwrap_or(0).saturating_sub(prompt);
    Some(Usage { output: output.max(beyond_prompt), dollars: dollars(usage), ..counted })
}

/// With the user's own key at a provider, OpenRouter's `cost` is only its fee.
fn dollars(usage: &Value) -> Option<f64> {
    let upstream = match usage["is_byok"] == true {
        true => usage["cost_details"]["upstream_inference_cost"].as_f64()?,
        false => 0.0,
    };
    Some(usage["cost"].as_f64()? + upstream)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_providers_counts_come_to_the_same() {
        let cached = json!({"cached_tokens": 70, "cache_write_tokens": 20});
        let usual = Usage { input: 10, cache_write: 20, cache_read: 70, output: 5, dollars: None };
        let unwritten = Usage { input: 30, cache_write: 0, ..usual };
        let chat = |more: Value| {
            let mut usage = json!({"prompt_tokens": 100, "completion_tokens": 5});
            usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            usage
        };
        let own_key = json!({"prompt_tokens_details": cached, "cost": 0.25, "is_byok": true,
            "cost_details": {"upstream_inference_cost": 5.0}});
        for (usage, expected) in [
            (
                json!({"input_tokens": 10, "output_tokens": 5, "cache_creation_input_tokens": 20,
                "cache_read_input_tokens": 70}),
                usual,
            ),
            (
                json!({"input_tokens": 100, "output_tokens": 5, "input_tokens_details": cached}),
                usual,
            ),
            (chat(json!({"prompt_tokens_details": cached})), usual),
            (chat(json!({"prompt_cache_hit_tokens": 70})), unwritten),
            (
                chat(json!({"prompt_tokens_details": cached, "total_tokens": 900})),
                Usage { output: 800, ..usual },
            ),
            (chat(own_key), Usage { dollars: Some(5.25), ..usual }),
        ] {
            assert_eq!(usage_in(&json!({"usage": usage})), Some(expected), "{usage}");
        }
    }
}
