//! What every web pack must withstand, driven by its `cases/services.jsonl`.

use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Value, json};

use super::harness::{Harness, Reply};
use super::mock::Mock;
use crate::{Kind, Pack};

#[derive(Deserialize)]
struct Sample {
    tool: String,
    arguments: Value,
    #[serde(default)]
    http: Vec<Value>,
}

fn samples() -> Vec<Sample> {
    let text = std::fs::read_to_string("cases/services.jsonl").expect("the pack has service cases");
    text.lines().map(|line| serde_json::from_str(line).expect("each line is a case")).collect()
}

/// Runs each service case over loopback, where it must end as its replay does. Then breaks the
/// last reply of each tool's first case: a quota, a block or an outage must be upstream, and a
/// malformed reply a defect whose recording reproduces it.
///
/// `except` names the tools marked `fetches` that ask no HTTP service.
pub fn check_services(pack: impl Fn() -> Pack + Sync, except: &[&str]) {
    let samples = samples();
    let pack = &pack;
    let online = |tool: &&Value| tool["annotations"]["openWorldHint"] == true;
    let tools = Harness::new(pack()).tools();
    let names = tools.iter().filter(online).filter_map(|tool| tool["name"].as_str());
    // Threads, because a paced service makes its callers wait.
    std::thread::scope(|scope| {
        for sample in &samples {
            scope.spawn(move || sample.check_as_recorded(pack));
        }
        for name in names.filter(|name| !except.contains(name)) {
            let first = samples.iter().find(|sample| sample.tool == name);
            let first = first.unwrap_or_else(|| panic!("{name} has no service case"));
            for (reply, kind, words) in broken_replies() {
                scope.spawn(move || first.check_broken(pack, reply, kind, words));
            }
        }
    });
}

fn broken_replies() -> [(Value, Kind, &'static str); 5] {
    let limited = json!({"status": 429, "headers": {"retry-after": "90"}});
    [
        (limited, Kind::Upstream, "Retry in 90 seconds"),
        (json!({"status": 403, "body": "<html>Forbidden</html>"}), Kind::Upstream, "refused"),
        (json!({"status": 502, "body": "<html>Bad gateway</html>"}), Kind::Upstream, "down"),
        (json!({"body": {"renamed": ["surprise"]}}), Kind::Defect, "surprise"),
        (json!({"body": "{\"cut\": [\"sho"}), Kind::Defect, "unexpected shape"),
    ]
}

impl Sample {
    fn over_loopback(&self, pack: Pack, exchanges: Vec<Value>) -> Reply {
        Mock::serving(exchanges).harness(pack).call(&self.tool, self.arguments.clone())
    }

    fn replayed(&self, pack: Pack, exchanges: &[Value]) -> Reply {
        Harness::new(pack).replay(&self.tool, self.arguments.clone(), exchanges)
    }

    fn check_as_recorded(&self, pack: impl Fn() -> Pack) {
        let live = self.over_loopback(pack(), self.http.clone());
        let replayed = self.replayed(pack(), &self.http);
        assert_eq!((live.failure, live.text), (replayed.failure, replayed.text), "{}", self.tool);
    }

    fn check_broken(&self, pack: impl Fn() -> Pack, mut reply: Value, kind: Kind, words: &str) {
        let mut exchanges = self.http.clone();
        let last = exchanges.pop().expect("a tool's first service case has an exchange");
        reply["url"] = last["url"].clone();
        reply["method"] = last.get("method").cloned().unwrap_or("GET".into());
        exchanges.push(reply);

        let Reply { failure, text, exchanges, .. } = self.over_loopback(pack(), exchanges);
        let tool = &self.tool;
        assert!(failure == Some(kind) && text.contains(words), "{tool}: {failure:?}: {text}");
        if kind == Kind::Defect {
            assert_eq!(self.replayed(pack(), &exchanges).text, text, "{tool}");
        }
    }
}

/// Calls every tool with awkward arguments, as replays, and panics on a defect. The calls are
/// service cases with some arguments replaced, so that they get past the first check.
pub fn check_awkward_arguments(pack: Pack) {
    let (harness, samples) = (Harness::new(pack), samples());
    let mut rng = Rng::with_seed(1);
    for tool in harness.tools() {
        let name = tool["name"].as_str().expect("a tool has a name");
        let schemas = tool["inputSchema"]["properties"].as_object().expect("and properties");
        let own: Vec<_> = samples.iter().filter(|sample| sample.tool == name).collect();
        for _ in 0..if schemas.is_empty() { 1 } else { 100 } {
            let sample = rng.choice(&own);
            let mut arguments = sample.map_or(json!({}), |sample| sample.arguments.clone());
            for (argument, schema) in schemas {
                if rng.bool() {
                    arguments[argument] = awkward_value(&mut rng, schema);
                }
            }
            let exchanges = sample.map_or(&[][..], |sample| &sample.http);
            let reply = harness.replay(name, arguments.clone(), exchanges);
            assert_ne!(reply.failure, Some(Kind::Defect), "{name} {arguments}: {}", reply.text);
        }
    }
}

fn awkward_value(rng: &mut Rng, schema: &Value) -> Value {
    const INTEGERS: [u64; 7] = [0, 1, 2, 50, 1 << 31, 1 << 63, u64::MAX];
    const NUMBERS: [f64; 8] = [0.0, -1.0, 90.0, -90.0, 180.0, 1e-300, f64::MAX, f64::MIN];
    const PIECES: [&str; 28] = [
        "a", "LHR", "1", "31", "9999", "-", " ", ",", ".", "..", "/", ":", "%", "?", "#", "&", "@",
        "\"", "[", "\\", "\r\n", "\0", "é", "İ", "漢", "👩", "\u{301}", "http://",
    ];
    let kind = schema["type"].get(0).unwrap_or(&schema["type"]);
    match kind.as_str() {
        Some("integer") => json!(rng.choice(INTEGERS)),
        Some("number") => json!(rng.choice(NUMBERS)),
        Some("boolean") => rng.bool().into(),
        _ => {
            let text: String = (0..rng.usize(..7)).filter_map(|_| rng.choice(PIECES)).collect();
            text.repeat(if rng.u8(..20) == 0 { 500 } else { 1 }).into()
        }
    }
}
