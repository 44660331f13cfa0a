//! A running `toolmend serve` and an MCP client that speaks raw JSON-RPC, so that tests see
//! the bytes on the wire.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use super::{PATIENCE, Value, descendants, eventually, is_running, json};

/// Lines or messages that arrive from another thread.
struct Inbox<T> {
    /// The items, and whether their source has ended.
    state: Mutex<(Vec<T>, bool)>,
    arrived: Condvar,
}

impl<T: Send + 'static> Inbox<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self { state: Mutex::new((Vec::new(), false)), arrived: Condvar::new() })
    }

    fn fill(self: &Arc<Self>, from: impl Read + Send + 'static, parse: fn(String) -> Option<T>) {
        let inbox = self.clone();
        thread::spawn(move || {
            for item in BufReader::new(from).lines().map_while(Result::ok).filter_map(parse) {
                inbox.state.lock().unwrap().0.push(item);
                inbox.arrived.notify_all();
            }
            inbox.state.lock().unwrap().1 = true;
            inbox.arrived.notify_all();
        });
    }

    fn wait<R>(&self, mut find: impl FnMut(&mut Vec<T>) -> Option<R>) -> Option<R> {
        let mut found = None;
        let missing = |(items, ended): &mut (Vec<T>, bool)| {
            found = find(items);
            found.is_none() && !*ended
        };
        drop(self.arrived.wait_timeout_while(self.state.lock().unwrap(), PATIENCE, missing));
        found
    }
}

struct Process {
    child: Mutex<Child>,
    log: Arc<Inbox<String>>,
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut().unwrap();
        let _ = child.kill();
        let _ = child.wait();
        if thread::panicking() {
            eprintln!("toolmend's log:\n{}", self.log.state.lock().unwrap().0.join("\n"));
        }
    }
}

enum Link {
    Stdio(Mutex<ChildStdin>),
    Http { port: u16, session: String },
}

pub struct Server {
    process: Arc<Process>,
    link: Link,
    messages: Arc<Inbox<Value>>,
    next_id: AtomicU64,
}

/// A tool's result.
#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub is_error: bool,
    pub result: Value,
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(!self.is_error, "the call failed: {}", self.text);
        self.text
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn error(self) -> String {
        assert!(self.is_error, "the call succeeded: {}", self.text);
        self.text
    }

    pub fn mark(&self) -> &Value {
        &self.result["_meta"]["toolmend/failure"]
    }
}

pub fn hello() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}})
}

impl Server {
    /// Over stdio, before any message.
    pub fn spawn(mut command: Command) -> Self {
        command
            .env("TOOLMEND_LOG", "debug")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (log, messages) = (Inbox::new(), Inbox::new());
        log.fill(child.stderr.take().unwrap(), Some);
        messages.fill(child.stdout.take().unwrap(), |line| serde_json::from_str(&line).ok());
        let link = Link::Stdio(Mutex::new(child.stdin.take().unwrap()));
        Self {
            process: Arc::new(Process { child: Mutex::new(child), log }),
            link,
            messages,
            next_id: AtomicU64::new(1),
        }
    }

    pub fn stdio(command: Command) -> Self {
        let server = Self::spawn(command);
        server.request("initialize", hello());
        server.notify("notifications/initialized", json!({}));
        server
    }

    pub fn http(command: Command) -> Self {
        Self::spawn(command).connect()
    }

    pub fn port(&self) -> u16 {
        let line = self.wait_for_log("serving MCP at");
        line.trim_end_matches("/mcp").rsplit(':').next().unwrap().parse().unwrap()
    }

    /// A new HTTP session with the same process.
    pub fn connect(&self) -> Self {
        let opening = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello()});
        let (_, head, _) = self.post(&[], &opening.to_string());
        let session =
            head.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).expect(&head);
        let server = self.resume(session);
        server.notify("notifications/initialized", json!({}));
        let mut events = TcpStream::connect(("127.0.0.1", self.port())).unwrap();
        write!(events, "GET /mcp HTTP/1.0\r\nHost: localhost\r\nAccept: text/event-stream\r\nMcp-Session-Id: {session}\r\n\r\n").unwrap();
        server
            .messages
            .fill(events, |line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
        server
    }

    /// Goes on with an HTTP session, without a handshake.
    pub fn resume(&self, session: &str) -> Self {
        let link = Link::Http { port: self.port(), session: session.to_owned() };
        Self {
            process: self.process.clone(),
            link,
            messages: Inbox::new(),
            next_id: AtomicU64::new(1),
        }
    }

    pub fn session(&self) -> &str {
        let Link::Http { session, .. } = &self.link else { panic!("stdio has no session") };
        session
    }

    /// One HTTP request: the reply's status, head and body.
    pub fn post(&self, headers: &[(&str, &str)], body: &str) -> (u16, String, String) {
        let port = if let Link::Http { port, .. } = self.link { port } else { self.port() };
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut head = format!("POST /mcp HTTP/1.0\r\nContent-Length: {}\r\n", body.len());
        let usual = [
            ("Host", "localhost"),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
        ];
        for (name, value) in usual
            .iter()
            .filter(|(name, _)| headers.iter().all(|given| given.0 != *name))
            .chain(headers)
        {
            head += &format!("{name}: {value}\r\n");
        }
        // A refusal may come, and close the connection, before all of the body is sent.
        let _ = stream.write_all(format!("{head}\r\n{body}").as_bytes());
        let mut reply = String::new();
        let _ = stream.read_to_string(&mut reply);
        let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
        (
            head.split(' ').nth(1).map_or(0, |status| status.parse().unwrap()),
            head.to_owned(),
            body.to_owned(),
        )
    }

    /// Sends one line on stdio.
    pub fn send(&self, line: &str) {
        let Link::Stdio(input) = &self.link else { panic!("not on stdio") };
        let _ = input.lock().unwrap().write_all(format!("{line}\n").as_bytes());
    }

    /// Takes the first message that fits. `None` if the server ends first.
    pub fn receive(&self, fits: impl Fn(&Value) -> bool) -> Option<Value> {
        self.messages.wait(|messages| Some(messages.remove(messages.iter().position(&fits)?)))
    }

    pub fn notify(&self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string();
        match &self.link {
            Link::Stdio(_) => self.send(&message),
            Link::Http { session, .. } => drop(self.post(&[("Mcp-Session-Id", session)], &message)),
        }
    }

    /// The whole response. `None` if the server ends first.
    pub fn try_request(&self, method: &str, params: Value) -> Option<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let message =
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string();
        let Link::Http { session, .. } = &self.link else {
            self.send(&message);
            return self.receive(|message| message["id"] == id);
        };
        let (_, _, body) = self.post(&[("Mcp-Session-Id", session)], &message);
        let mut messages = body.lines().filter_map(|line| {
            serde_json::from_str::<Value>(line.trim_start_matches("data: ")).ok()
        });
        messages.find(|message| message["id"] == id)
    }

    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        self.try_request(method, params).expect("a response")
    }

    pub fn tools(&self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    pub fn lists(&self, tool: &str) -> bool {
        self.tools().iter().any(|listed| listed["name"] == tool)
    }

    /// A protocol error counts as a failed call.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Answer {
        let response = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let result = response["result"].clone();
        let blocks = result["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str());
        let text =
            blocks.chain(response["error"]["message"].as_str()).collect::<Vec<_>>().join("\n");
        Answer { text, is_error: result["isError"] == true || result.is_null(), result }
    }

    /// Files a report, and returns its id.
    #[track_caller]
    pub fn report(&self, mut report: Value) -> String {
        report["action"] = "create".into();
        self.call("feedback", report).json()["id"].as_str().unwrap().to_owned()
    }

    /// Waits until an item settles, and returns the last answer of `wait`.
    #[track_caller]
    pub fn settle(&self, id: &str) -> Value {
        let mut answer = Value::Null;
        eventually(&format!("{id} settles"), || {
            answer = self.call("feedback", json!({"action": "wait", "id": id})).json();
            ["resolved", "needs_review", "stalled", "rejected"]
                .iter()
                .any(|status| answer["status"] == *status)
        });
        answer
    }

    #[track_caller]
    pub fn wait_for_log(&self, part: &str) -> String {
        let line =
            self.process.log.wait(|lines| lines.iter().find(|line| line.contains(part)).cloned());
        line.unwrap_or_else(|| panic!("toolmend never logged {part:?}"))
    }

    pub fn log(&self) -> String {
        self.process.log.state.lock().unwrap().0.join("\n")
    }

    pub fn pid(&self) -> u32 {
        self.process.child.lock().unwrap().id()
    }

    /// SIGTERM. Returns once it has ended.
    pub fn stop(&self) {
        let mut child = self.process.child.lock().unwrap();
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
        assert!(child.wait().unwrap().success());
    }

    /// SIGKILL. Returns once nothing that it had started is left, with their command lines.
    #[track_caller]
    pub fn kill(&self) -> Vec<String> {
        let mut child = self.process.child.lock().unwrap();
        // Stopped first, so that it starts nothing between the count and the kill.
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(child.id() as i32, libc::SIGSTOP) };
        let below = descendants(child.id());
        child.kill().unwrap();
        child.wait().unwrap();
        eventually(&format!("these have ended: {below:?}"), || {
            !below.iter().any(|(pid, _)| is_running(*pid))
        });
        below.into_iter().map(|(_, line)| line).collect()
    }
}
