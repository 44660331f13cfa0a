use std::io::PipeWriter;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use serde_json::json;

use super::*;

/// `quick` answers at once, `stuck` when it is cancelled, and `never` not even then.
struct Methods {
    ended: mpsc::Sender<&'static str>,
}

struct TellsOfItsEnd(mpsc::Sender<&'static str>);

impl Drop for TellsOfItsEnd {
    fn drop(&mut self) {
        let _ = self.0.send("dropped");
    }
}

impl Server for Methods {
    fn identity(&self) -> Value {
        json!({"name": "methods"})
    }

    fn capabilities(&self) -> Value {
        json!({})
    }

    fn begin(&self, method: &str, params: Object, request: Arc<Request>) -> Result<Work, Refusal> {
        let ended = self.ended.clone();
        Ok(match method {
            "quick" => Work::Plain(Box::new(move || {
                request.progress(1.0, "half");
                Ok(params.into())
            })),
            "stuck" => Work::Plain(Box::new(move || {
                while !request.is_over() {
                    thread::sleep(Duration::from_millis(1));
                }
                let _ = ended.send("returned");
                Ok(json!({}))
            })),
            "never" => {
                let guard = TellsOfItsEnd(ended);
                Work::Async(Box::pin(async move {
                    let _guard = guard;
                    std::future::pending().await
                }))
            }
            "late" => Work::Async(Box::pin(async {
                tokio::time::sleep(Duration::from_millis(50)).await;
                Ok(json!({}))
            })),
            _ => return Err(Refusal::no_resource(method)),
        })
    }
}

struct Caller {
    input: PipeWriter,
    output: Receiver<Value>,
    ended: Receiver<&'static str>,
    server: JoinHandle<io::Result<()>>,
}

const PATIENCE: Duration = Duration::from_secs(30);

impl Caller {
    fn new() -> Self {
        let ((reader, input), (written, output)) = (io::pipe().unwrap(), mpsc::channel());
        let (tell, ended) = mpsc::channel();
        let write = move |line: &[u8]| drop(written.send(serde_json::from_slice(line).unwrap()));
        let run = || serve(Box::new(Methods { ended: tell }), BufReader::new(reader), write);
        Self { input, output, ended, server: thread::spawn(run) }
    }

    fn send(&self, id: Value, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(&self.input, "{message}").unwrap();
    }

    fn next(&self) -> Value {
        self.output.recv_timeout(PATIENCE).unwrap()
    }

    fn ask(&self, method: &str, params: Value) -> Value {
        self.send("asked".into(), method, params);
        self.next()
    }

    /// Ends the input, and returns the messages that are left.
    fn finish(self) -> Vec<Value> {
        drop(self.input);
        self.server.join().unwrap().unwrap();
        self.output.try_iter().collect()
    }
}

#[test]
fn slow_calls_hold_up_no_other_and_once_cancelled_get_no_answer() {
    let caller = Caller::new();
    // The readers change places with each round, and sleep in some of the pauses.
    for round in 0..30 {
        let methods = ["stuck", "stuck", "never"];
        for (id, method) in methods.iter().enumerate().take(1 + round % 3) {
            caller.send(id.into(), method, json!({}));
            assert_eq!(caller.ask("quick", json!({"n": round}))["result"]["n"], round);
        }
        for (id, end) in ["returned", "returned", "dropped"].iter().enumerate().take(1 + round % 3)
        {
            caller.send(Value::Null, "notifications/cancelled", json!({"requestId": id}));
            assert_eq!(caller.ended.recv_timeout(PATIENCE), Ok(*end));
        }
        thread::sleep(Duration::from_millis(round as u64 % 5));
    }
    assert_eq!(caller.finish(), [] as [Value; 0]);
}

#[test]
fn what_was_asked_before_the_input_ended_is_answered_once() {
    let caller = Caller::new();
    (0..500).for_each(|id| caller.send(id.into(), ["quick", "late"][id % 2], json!({})));
    let mut ids = Vec::from_iter(caller.finish().iter().map(|it| it["id"].as_u64().unwrap()));
    ids.sort();
    assert_eq!(ids, Vec::from_iter(0..500));
}

#[test]
fn progress_comes_before_the_answer_under_the_callers_token() {
    let caller = Caller::new();
    let told = caller.ask("quick", json!({"_meta": {"progressToken": "p"}}));
    assert_eq!(told["params"], json!({"progressToken": "p", "progress": 1.0, "message": "half"}));
    assert_eq!(caller.next()["result"], json!({}));
}

#[test]
fn a_bad_line_is_refused_and_the_session_goes_on() {
    let caller = Caller::new();
    for (line, id, code) in [
        ("{not json", Value::Null, -32700),
        ("5", Value::Null, -32600),
        (r#"{"id": 4, "method": "quick", "params": [1]}"#, 4.into(), -32602),
    ] {
        writeln!(&caller.input, "\r\n{line}").unwrap();
        let refusal = caller.next();
        assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&id, &code.into()), "{line}");
    }
    assert_eq!(caller.ask("ping", Value::Null)["result"], json!({}));
}

#[test]
fn each_version_of_the_protocol_gets_its_own_form() {
    let caller = Caller::new();
    for (asked, agreed) in [("2024-11-05", "2024-11-05"), ("2026-07-28", "2025-11-25")] {
        let hello = caller.ask("initialize", json!({"protocolVersion": asked}));
        assert_eq!(hello["result"]["protocolVersion"], agreed);
    }
    let under = |version| json!({"_meta": {"io.modelcontextprotocol/protocolVersion": version}});
    for (version, result, missing) in [
        ("2025-11-25", json!({}), -32002),
        ("2026-07-28", json!({"resultType": "complete"}), -32602),
        ("1999-01-01", Value::Null, -32022),
    ] {
        assert_eq!(caller.ask("quick", under(version))["result"], result);
        assert_eq!(caller.ask("missing", under(version))["error"]["code"], missing);
    }
    assert_eq!(caller.ask("server/discover", under("2026-07-28"))["result"]["ttlMs"], 0);
}
