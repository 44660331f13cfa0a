//! An entry of `mcpServers`. It may be copied from any host's configuration, so a mistake in one
//! stops only that server.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};
use toolmend_core::text::{nearest, one_line};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MountSettings {
    /// A host's word for the transport. `command` or `url` decides it here.
    #[serde(rename = "type")]
    pub transport: Option<String>,
    /// The program of a stdio server.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// The folder that it starts in, if not the workspace.
    pub cwd: Option<String>,
    /// Its variables. `${NAME}` is replaced from the environment or `.env`.
    pub env: BTreeMap<String, String>,
    /// Variables that it receives if they are set.
    pub env_vars: Vec<String>,
    /// The address of a Streamable HTTP server.
    pub url: Option<String>,
    /// Its request headers. `${NAME}` is replaced as in `env`.
    pub headers: BTreeMap<String, String>,
    /// For `toolmend login`, where the server does not register clients by itself.
    pub oauth: OauthSettings,
    /// True neither starts nor serves it.
    pub disabled: bool,
    /// False keeps its read-only tools out of the tool list.
    pub listed: Option<bool>,
    /// Only these of its tools are served.
    pub tools: Option<Vec<String>>,
    /// These of its tools are not served.
    pub exclude_tools: Vec<String>,
    /// Replaces the global `call_timeout_seconds` for this server.
    pub call_timeout_seconds: Option<u64>,
    /// Why the entry cannot be used.
    #[serde(skip)]
    pub problem: Option<String>,
    /// Its keys that mean nothing here.
    #[serde(skip)]
    pub ignored: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OauthSettings {
    /// The id of a client that you have registered there.
    #[serde(alias = "clientId", alias = "CLIENT_ID")]
    pub client_id: Option<String>,
    /// Its secret, if it has one. `${NAME}` is replaced.
    #[serde(alias = "clientSecret", alias = "CLIENT_SECRET")]
    pub client_secret: Option<String>,
    /// The port of its redirect address, `http://localhost:PORT/callback`.
    #[serde(alias = "callbackPort")]
    pub callback_port: Option<u16>,
    /// What to ask for, if not all that the server names.
    pub scopes: Vec<String>,
}

/// Our key, and the hosts' for the same thing.
const SPELLINGS: [(&str, &[&str]); 9] = [
    ("type", &["transportType", "transport"]),
    ("url", &["httpUrl", "serverUrl"]),
    ("command", &["path"]),
    ("env", &["environment"]),
    ("cwd", &["working_directory"]),
    ("headers", &["http_headers"]),
    ("oauth", &["auth"]),
    ("tools", &["includeTools", "enabled_tools"]),
    ("exclude_tools", &["excludeTools", "disabled_tools", "disabledTools"]),
];

/// The server would not work without these, and each has its remedy.
const UNSUPPORTED: [(&str, &str); 3] = [
    ("envFile", "Move those variables to the toolbox's .env, and name them in `env_vars`"),
    ("headersHelper", "Give `headers`, or remove it and use `toolmend login`"),
    ("authProviderType", "Give `headers`, or remove it and use `toolmend login`"),
];

/// No host's time limit in seconds is as long, and none in milliseconds is shorter.
const LEAST_MILLISECONDS: f64 = 3601.0;

impl MountSettings {
    pub fn read(entry: &Value) -> Self {
        let unusable = |problem| Self { problem: Some(problem), ..Self::default() };
        let fields = match entry {
            Value::Null => return Self { disabled: true, ..Self::default() },
            Value::Object(fields) => in_our_words(fields.clone()),
            _ => return unusable("its entry must be an object".into()),
        };
        let known = json!(Self::default());
        let ignored = Vec::from_iter(fields.keys().filter(|key| known.get(key).is_none()).cloned());
        let ours = || known.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let objection = |key: &String| match UNSUPPORTED.iter().find(|(name, _)| name == key) {
            Some((_, remedy)) => Some(format!("toolmend has no `{key}`. {remedy}")),
            None => {
                let meant = nearest(key, ours()).filter(|it| it.len().abs_diff(key.len()) < 2)?;
                // Short words are all near each other, as `tags` is to `args`.
                let is_alike = key.len() > 4 || key.chars().next() == meant.chars().next();
                let meant = Some(meant).filter(|it| is_alike && !fields.contains_key(*it))?;
                Some(format!("there is no key `{}`. Did you mean `{meant}`?", one_line(key, 60)))
            }
        };
        match serde_path_to_error::deserialize(Value::Object(fields.clone())) {
            Ok(read) => Self { problem: ignored.iter().find_map(objection), ignored, ..read },
            Err(error) => unusable(format!("`{}`: {}", error.path(), error.inner())),
        }
    }

    pub fn serves(&self, tool: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| name == tool || name == "*");
        self.tools.as_deref().is_none_or(is_in) && !is_in(&self.exclude_tools)
    }

    /// Whether its host reached it over SSE or a WebSocket.
    pub fn has_old_transport(&self) -> bool {
        let by_address = || self.url.as_ref().is_some_and(|url| url.ends_with("/sse"));
        self.transport.as_deref().map_or_else(by_address, |it| it == "sse" || it == "ws")
    }
}

pub(super) fn entries<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, MountSettings>, D::Error> {
    let entries = BTreeMap::<String, Value>::deserialize(input)?;
    Ok(entries.into_iter().map(|(name, entry)| (name, MountSettings::read(&entry))).collect())
}

fn in_our_words(mut fields: Map<String, Value>) -> Map<String, Value> {
    // Cline nests an entry under `transport`, and Zed under `command`.
    for key in ["transport", "command"] {
        if let Some(inner) = fields.get(key).and_then(Value::as_object).cloned() {
            fields.shift_remove(key);
            fields.extend(inner);
        }
    }
    // Codex has settings for each tool under `tools`.
    fields.retain(|key, value| {
        !(value.is_null() || value == "" || (key == "tools" && value.is_object()))
    });
    for variable in fields.get_mut("env_vars").and_then(Value::as_array_mut).into_iter().flatten() {
        *variable = variable.get("name").unwrap_or(variable).clone();
    }
    for (ours, theirs) in SPELLINGS {
        for value in Vec::from_iter(theirs.iter().filter_map(|key| fields.shift_remove(*key))) {
            fields.entry(ours).or_insert(value);
        }
    }
    if let Some([program, args @ ..]) =
        fields.get("command").and_then(Value::as_array).cloned().as_deref()
    {
        fields.extend([("command".into(), program.clone()), ("args".into(), args.into())]);
    }
    if fields.shift_remove("enabled") == Some(false.into()) {
        fields.insert("disabled".into(), true.into());
    }
    if fields.get("oauth").is_some_and(|oauth| !oauth.is_object()) {
        fields.shift_remove("oauth");
    }
    let mut number = |key: &str| fields.shift_remove(key)?.as_f64();
    let (seconds, either) = (number("tool_timeout_sec"), number("timeout"));
    let either = either.map(|time| if time < LEAST_MILLISECONDS { time } else { time / 1000.0 });
    if let Some(seconds) = seconds.or(either).filter(|seconds| *seconds > 0.0) {
        fields.entry("call_timeout_seconds").or_insert((seconds.ceil() as u64).into());
    }
    add_headers_from_variables(&mut fields);
    ["args", "env", "headers"].iter().for_each(|key| fields.get_mut(*key).map_or((), as_texts));
    fields
}

/// Codex names the variables.
fn add_headers_from_variables(fields: &mut Map<String, Value>) {
    let mut headers = fields.shift_remove("env_http_headers").unwrap_or_default();
    let named = headers.as_object_mut().map(std::mem::take).into_iter().flatten();
    let mut added = Vec::from_iter(
        named.filter_map(|(header, name)| Some((header, format!("${{{}}}", name.as_str()?)))),
    );
    if let Some(Value::String(name)) = fields.shift_remove("bearer_token_env_var") {
        added.push(("Authorization".into(), format!("Bearer ${{{name}}}")));
    }
    if let Value::Object(headers) = fields.entry("headers").or_insert(json!({})) {
        headers.extend(added.into_iter().map(|(header, value)| (header, value.into())));
    }
}

/// Hosts take `"PORT": 3000`.
fn as_texts(values: &mut Value) {
    let as_text = |value: &mut Value| {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
    };
    match values {
        Value::Array(list) => list.iter_mut().for_each(as_text),
        Value::Object(table) => {
            table.retain(|_, value| !value.is_null());
            table.values_mut().for_each(as_text);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hosts_entry_comes_to_ours() {
        let local = json!({"command": "npx", "args": ["s", "1"], "env": {"PORT": "3"}, "call_timeout_seconds": 60});
        let remote = json!({"url": "https://s.example", "headers": {"Authorization": "Bearer ${T}"}, "tools": ["a"]});
        let header = json!({"Authorization": "Bearer ${T}"});
        for (theirs, ours) in [
            (
                json!({"command": "npx", "args": ["s", 1], "env": {"PORT": 3, "X": null}, "timeout": 60}),
                &local,
            ),
            (
                json!({"command": ["npx", "s", "1"], "environment": {"PORT": "3"}, "timeout": 60_000, "enabled": true}),
                &local,
            ),
            (
                json!({"command": {"path": "npx", "args": ["s", "1"], "env": {"PORT": "3"}}, "tool_timeout_sec": 59.5}),
                &local,
            ),
            (
                json!({"httpUrl": "https://s.example", "headers": header, "includeTools": ["a"], "oauth": false}),
                &remote,
            ),
            (
                json!({"url": "https://s.example", "bearer_token_env_var": "T", "enabled_tools": ["a"]}),
                &remote,
            ),
            (
                json!({"transport": {"serverUrl": "https://s.example", "headers": header}, "tools": ["a"]}),
                &remote,
            ),
        ] {
            let ours: MountSettings = serde_json::from_value(ours.clone()).unwrap();
            assert_eq!(MountSettings::read(&theirs), ours, "{theirs}");
        }
        assert!(MountSettings::read(&json!({"enabled": false})).disabled);
    }

    #[test]
    fn a_hosts_own_key_is_ignored_and_anything_else_is_explained() {
        let keys = [
            "autoApprove",
            "alwaysAllow",
            "trust",
            "description",
            "startup_timeout_sec",
            "dev",
            "name",
            "source",
            "gallery",
            "version",
            "required",
            "disabledReason",
        ];
        let read = MountSettings::read(&keys.iter().map(|key| (*key, 1)).collect());
        assert_eq!((read.problem, read.ignored), (None, keys.map(str::to_owned).into()));
        for (entry, problem) in [
            (json!({"comand": "a"}), "Did you mean `command`?"),
            (json!({"command": "a", "envFile": ".env"}), "`env_vars`"),
            (json!({"command": "a", "args": "-v"}), "`args`: invalid type"),
            (json!("npx s"), "must be an object"),
        ] {
            let found = MountSettings::read(&entry).problem.unwrap();
            assert!(found.contains(problem), "{found}");
        }
    }

    #[test]
    fn what_a_host_adds_or_leaves_empty_is_no_mistake() {
        let entry = json!({"command": "x", "url": "", "tags": ["a"], "tools": {"t": {}}, "env_vars": [{"name": "A"}]});
        let read = MountSettings::read(&entry);
        assert_eq!((read.problem, read.url, read.tools), (None, None, None));
        assert_eq!(read.env_vars, ["A"]);
    }
}
