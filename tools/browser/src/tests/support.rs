use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use library::testing::{Harness, Mock, Received, Reply};
use library::{Kind, Value, json};
use tempfile::TempDir;

/// Serves `pages/`. `localhost` and `127.0.0.1` are two sites, which get a process each.
static SITE: LazyLock<Mock> = LazyLock::new(|| Mock::answering(serve));

fn serve(request: &Received) -> Value {
    let reply = |status: u16, headers: Value, body: &str| json!({"status": status, "headers": headers, "body": body});
    let html = |status, body: &str| {
        reply(status, json!({"content-type": "text/html; charset=utf-8"}), body)
    };
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    match path {
        "/echo" => html(200, &format!("Received {query}")),
        "/login" => {
            let cookie = format!("user={query}; HttpOnly");
            reply(302, json!({"set-cookie": cookie, "location": "/whoami"}), "")
        }
        "/whoami" => {
            let cookie = request.headers.get("cookie").map_or("none", String::as_str);
            html(200, &format!("Cookie: {cookie}"))
        }
        "/report.csv" => reply(200, json!({"content-disposition": "attachment"}), "a,b\n1,2\n"),
        _ => match std::fs::read_to_string(format!("pages{path}.html")) {
            Ok(page) => html(200, &page),
            Err(_) => html(404, "<p>No such page"),
        },
    }
}

pub fn url(path: &str) -> String {
    SITE.url(path)
}

/// A client of the pack, with folders of its own. Dropping it closes its browsers.
pub struct Client {
    harness: Harness,
    folder: TempDir,
    names: Mutex<Vec<Value>>,
    _turn: MutexGuard<'static, ()>,
}

impl Client {
    pub fn new() -> Self {
        Self::with(json!({}), &[])
    }

    pub fn with(options: Value, variables: &[(&str, &str)]) -> Self {
        // Many Chromiums at once would starve one another on a small machine.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // A short name, because Chromium puts a socket below it.
        let folder = tempfile::Builder::new().prefix("b").tempdir().unwrap();
        std::fs::create_dir(folder.path().join("work")).unwrap();
        let harness = harness(folder.path(), options, variables);
        Self { harness, folder, names: Mutex::default(), _turn }
    }

    /// Goes on with another instance of the pack, as after a swap.
    pub fn replace_pack(&mut self, options: Value) {
        self.harness = harness(self.folder.path(), options, &[]);
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn session_folder(&self) -> PathBuf {
        let user = rustix::process::geteuid().as_raw();
        self.folder().join(format!("toolmend-browsers-{user}/default"))
    }

    #[track_caller]
    pub fn call(&self, action: &str, mut arguments: Value) -> Reply {
        arguments["action"] = action.into();
        self.names.lock().unwrap().push(arguments.get("name").cloned().unwrap_or("default".into()));
        self.harness.call("browser", arguments)
    }

    #[track_caller]
    pub fn run(&self, action: &str, arguments: Value) -> String {
        self.call(action, arguments).answer()
    }

    #[track_caller]
    pub fn refusal(&self, action: &str, arguments: Value) -> String {
        self.call(action, arguments).error(Kind::BadInput)
    }

    /// Opens a page of the site, and returns once it has loaded however slow the machine is.
    #[track_caller]
    pub fn go(&self, path: &str) -> String {
        let page = self.run("go", json!({"url": url(path)}));
        if page.contains("still loading") { self.run("wait", json!({})) } else { page }
    }

    /// Clicks the element whose line in `page` holds `label`.
    #[track_caller]
    pub fn click(&self, page: &str, label: &str) -> String {
        self.run("click", json!({"ref": ref_of(page, label)}))
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        self.run("wait", json!({"text": text, "timeout": 45}))
    }

    /// The answer that holds a piece of news: this one, or on a slow machine a later one.
    #[track_caller]
    pub fn await_news(&self, mut answer: String, news: &str) -> String {
        eventually(news, || {
            answer.contains(news) || {
                answer = self.run("snapshot", json!({}));
                false
            }
        });
        answer
    }

    #[track_caller]
    pub fn eval(&self, script: &str) -> String {
        self.run("eval", json!({"script": script}))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let mut names = std::mem::take(self.names.get_mut().unwrap());
        names.dedup();
        for name in names {
            self.harness.call("browser", json!({"action": "close", "name": name}));
        }
    }
}

fn harness(folder: &Path, mut options: Value, variables: &[(&str, &str)]) -> Harness {
    let only_loopback =
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost";
    let mut args = vec![json!(only_loopback), json!("--no-proxy-server")];
    args.extend(options["args"].as_array().cloned().unwrap_or_default());
    options["args"] = args.into();
    let hidden =
        ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "BROWSER_MODEL_KEY", "DISPLAY", "WAYLAND_DISPLAY"];
    let own = ["TMPDIR", "HOME", "TOOLMEND_DATA"].map(|name| (name, folder.to_str().unwrap()));
    let variables =
        hidden.map(|name| (name, "")).into_iter().chain(own).chain(variables.iter().copied());
    let pack = crate::pack().with_options(options).with_workspace(&folder.join("work"));
    Harness::new(variables.fold(pack, |pack, (name, value)| pack.with_env(name, value)))
}

/// The ref on the first line that holds `label` and has one.
#[track_caller]
pub fn ref_of(page: &str, label: &str) -> String {
    let mut lines = page.lines().filter(|line| line.contains(label));
    let found = lines.find_map(|line| Some(line.split_once("[ref=")?.1.split_once(']')?.0));
    found.unwrap_or_else(|| panic!("no element {label} in:\n{page}")).to_owned()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < limit, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
