//! Which changes of the settings a machine does not take from a teammate unasked.

use serde_json::{Value, json};
use toolmend_core::request::Grants;
use toolmend_sandbox::SandboxMode;

use super::{PackSettings, Settings};
use crate::secrets::{Secrets, secrets_in_url};

/// Any other setting may decide what runs unconfined, or where keys and code go.
const HARMLESS: [&str; 8] = [
    "$schema",
    "budget",
    "call_timeout_seconds",
    "deploy",
    "feedback_agent",
    "journal",
    "output_limit_bytes",
    "stats",
];

impl Settings {
    /// What these settings allow that the earlier ones did not, in words.
    pub fn widenings(&self, earlier: &Self) -> Vec<String> {
        let (before, mut found) = (json!(earlier), Vec::new());
        for (key, value) in json!(self).as_object().into_iter().flatten() {
            let is_judged_below = ["packs", "mcpServers"].contains(&key.as_str());
            if *value != before[key] && !is_judged_below && !HARMLESS.contains(&key.as_str()) {
                let passwords = secrets_in_url(value.as_str().unwrap_or_default());
                let passwords = passwords.iter().map(String::as_str).filter(|it| value != it);
                found.push(format!(
                    "`{key}` becomes {}",
                    Secrets::new(passwords).mask_json(brief(value))
                ));
            }
        }
        for (name, mount) in self.mcp_servers.iter().filter(|(_, mount)| !mount.disabled) {
            let verb = match earlier.mcp_servers.get(name) {
                Some(known) if known == mount => continue,
                Some(_) => "changes",
                None => "adds",
            };
            found.push(format!("`mcpServers` {verb} {name}: {}", brief(&json!(mount))));
        }
        // Without its entry, a pack is enabled again and has the global `sandbox`.
        let removed = earlier.packs.keys().filter(|name| !self.packs.contains_key(*name));
        for name in self.packs.keys().chain(removed) {
            let words = self.pack_widenings(&self.pack(name), &earlier.pack(name));
            found.extend(words.into_iter().map(|words| format!("the {name} pack {words}")));
        }
        found
    }

    fn pack_widenings(&self, pack: &PackSettings, earlier: &PackSettings) -> Vec<String> {
        if !pack.enabled {
            return Vec::new();
        }
        // What it was given while it was disabled has been shown to nobody.
        let unseen = PackSettings { sandbox: Some(SandboxMode::Auto), ..PackSettings::default() };
        let earlier = if earlier.enabled { earlier } else { &unseen };
        let gained = pack.grants().beyond(&earlier.grants());
        let mut found = Vec::new();
        if gained != Grants::default() {
            found.push(format!("is granted {}", gained.brief()));
        }
        let sandbox = pack.sandbox.unwrap_or(self.sandbox);
        if sandbox != SandboxMode::Auto && pack.sandbox != earlier.sandbox {
            found.push(format!("gets the sandbox {}", json!(sandbox)));
        }
        if pack.confirm != earlier.confirm {
            found.push(format!("gets `confirm` {}", json!(pack.confirm)));
        }
        if pack.path != earlier.path {
            found.push(format!("gets the folder {}", json!(pack.path)));
        }
        found
    }

    /// The words of the commands that run with no sandbox. Any may name a file of the toolbox.
    pub fn unconfined_words(&self) -> Vec<&str> {
        let mounts = self.mcp_servers.values().filter(|mount| !mount.disabled);
        let of_mounts = mounts.flat_map(|it| it.command.iter().chain(&it.args).chain(&it.cwd));
        let of_model = self.model.iter().flat_map(|model| &model.command);
        of_mounts.chain(of_model).chain(&self.notify.command).flat_map(words).collect()
    }
}

/// An argument may be a path with spaces, or a line for a shell.
fn words(argument: &String) -> impl Iterator<Item = &str> {
    argument.split(|c: char| c.is_whitespace() || ";&|()<>'\"`".contains(c)).chain([&**argument])
}

/// Without the fields that are not set.
fn brief(value: &Value) -> Value {
    let Some(fields) = value.as_object() else { return value.clone() };
    let unset = [json!(null), json!(false), json!([]), json!({})];
    let fields = fields.iter().map(|(key, value)| (key.clone(), brief(value)));
    fields.filter(|(_, value)| !unset.contains(value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widenings(before: Value, after: Value) -> Vec<String> {
        let [before, after] = [before, after].map(serde_json::from_value::<Settings>);
        after.unwrap().widenings(&before.unwrap())
    }

    #[test]
    fn whatever_reaches_further_is_named() {
        let pack = |settings: Value| json!({"packs": {"p": settings}});
        let mount = |command: &str| json!({"mcpServers": {"m": {"command": command}}});
        let unconfined = |packs: Value| json!({"sandbox": "off", "packs": packs});
        for (before, after, words) in [
            (json!({}), pack(json!({"network": true})), r#"p pack is granted {"network":true}"#),
            (pack(json!({"read": ["a"]})), pack(json!({"read": ["a", "b"]})), r#"{"read":["b"]}"#),
            (pack(json!({"env": ["K"], "enabled": false})), pack(json!({"env": ["K"]})), "granted"),
            (json!({}), pack(json!({"sandbox": "off"})), "sandbox \"off\""),
            (unconfined(json!({"p": {"sandbox": "auto"}})), unconfined(json!({})), "sandbox"),
            (json!({}), pack(json!({"confirm": "network"})), "`confirm`"),
            (json!({}), json!({"sandbox": "off"}), "`sandbox` becomes"),
            (json!({}), mount("x"), r#"adds m: {"command":"x"}"#),
            (mount("x"), mount("y"), "changes m"),
            (json!({}), json!({"notify": {"url": "u"}}), r#"`notify` becomes {"url":"u"}"#),
            (json!({}), json!({"model": {"base_url": "u"}}), "`model`"),
            (json!({}), json!({"store_url": "x://u:sesame@h"}), r#"becomes "x://u[secret]h""#),
            (json!({"follow": true}), json!({}), "`follow`"),
            (json!({}), json!({"SSH_SERVERS": {"s": {}}}), "`SSH_SERVERS`"),
        ] {
            let found = widenings(before, after);
            assert!(found.len() == 1 && found[0].contains(words), "{found:?} lacks {words}");
        }
    }

    #[test]
    fn what_narrows_or_stays_in_the_sandbox_is_not() {
        let wide = json!({
            "mcpServers": {"m": {"command": "x"}},
            "packs": {"p": {"read": ["a", "b"], "network": true, "sandbox": "off"}},
        });
        let narrow = json!({
            "budget": {"daily_usd": 20},
            "packs": {"p": {"read": ["b"], "args": ["-v"]}, "new": {}, "off": {"enabled": false, "network": true}},
        });
        assert_eq!(widenings(wide, narrow), [""; 0]);
    }
}
