//! A tool's name as a host shows it to its model, turned back into the one that is served.

use rmcp::model::JsonObject;
use serde_json::Value;

/// Also looks through `call_tool` to the call that it makes.
pub fn as_served(
    tool: &str,
    arguments: Option<JsonObject>,
    is_served: &dyn Fn(&str) -> bool,
) -> (String, Option<JsonObject>) {
    let tool = without_prefix(tool, is_served);
    let inner = arguments.as_ref().filter(|_| tool == "call_tool");
    match inner.and_then(|given| Some((given.get("name")?.as_str()?, given.get("arguments")))) {
        Some((name, passed)) => {
            let passed = passed.and_then(Value::as_object).cloned().unwrap_or_default();
            (without_prefix(name, is_served).to_owned(), Some(passed))
        }
        None => (tool.to_owned(), arguments),
    }
}

/// Hosts put the server's name first, and users choose that name. One `_` or `-` also parts a
/// tool's own words, so it counts only after `mcp` or `toolmend`.
fn without_prefix<'a>(name: &'a str, is_served: &dyn Fn(&str) -> bool) -> &'a str {
    let is_prefix = |prefix: &str| {
        let prefix = prefix.to_lowercase();
        prefix.ends_with(['.', ':', '/'])
            || prefix.ends_with("__")
            || prefix.starts_with("mcp_")
            || prefix[..prefix.len() - 1].ends_with("toolmend")
    };
    let ends = name.match_indices(['_', '-', '.', ':', '/']).map(|(at, _)| at + 1);
    let shorter = ends.filter(|end| is_prefix(&name[..*end])).map(|end| &name[end..]);
    let served = [name].into_iter().chain(shorter).find(|candidate| is_served(candidate));
    // The tool may be misspelt too, or not exist yet.
    let plain = || Some(name.strip_prefix("mcp__")?.split_once("__")?.1);
    served.or_else(plain).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_hosts_spelling_gives_the_served_name() {
        let is_served = |name: &str| ["slugify", "log", "git_log", "call_tool"].contains(&name);
        for (spelt, served) in [
            ("mcp__toolmend__slugify", "slugify"),
            ("mcp__my-tools__git_log", "git_log"),
            ("mcp_toolmend_git_log", "git_log"),
            ("toolmend_slugify", "slugify"),
            ("toolmend-slugify", "slugify"),
            ("functions.tools__slugify", "slugify"),
            ("toolmend:slugify", "slugify"),
            ("mcp__toolmend__slugfy", "slugfy"),
            ("audit_log", "audit_log"),
        ] {
            assert_eq!(as_served(spelt, None, &is_served).0, served, "{spelt}");
        }
        let through = json!({"name": "slugify", "arguments": {"text": "A"}});
        let found = as_served("mcp__t__call_tool", through.as_object().cloned(), &is_served);
        assert_eq!(json!(found), json!(["slugify", {"text": "A"}]));
    }
}
