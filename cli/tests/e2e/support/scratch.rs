//! A throwaway toolbox: a git repository with some of this project's packs, or of `fixtures/`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use toolmend_core::tree::Tree;
use toolmend_runtime::files;

use super::{Server, Value, assert_has, cache, json};

pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The `probe` fixture is a script. `rust-probe` is a compiled pack of the same name.
pub(super) const SCRIPTED: &str = "probe";

pub(super) fn pack_name(fixture: &str) -> &str {
    fixture.trim_start_matches("rust-")
}

/// The named packs and, unless they are only a script, the workspace and `library/`.
pub(super) fn sources(packs: &[&str]) -> Tree {
    let (root, mut tree) = (repository_root(), Tree::default());
    let mut add = |from: PathBuf, to: String| {
        let files = files::read_folder(&from)
            .files
            .into_iter()
            .filter(|(path, _)| !path.contains("__pycache__"));
        tree.files.extend(
            files.map(|(path, file)| (format!("{to}/{}", path.trim_end_matches(".in")), file)),
        );
    };
    if packs != [SCRIPTED] {
        add(root.join("library"), "library".into());
    }
    for pack in packs {
        let fixture = root.join("cli/tests/e2e/fixtures").join(pack);
        add(
            if fixture.is_dir() { fixture } else { root.join("tools").join(pack) },
            format!("tools/{}", pack_name(pack)),
        );
    }
    if packs == [SCRIPTED] {
        tree.write("settings.json", "{}");
        tree.write(".gitignore", fs::read(root.join(".gitignore")).unwrap());
        return tree;
    }
    for name in ["Cargo.lock", ".gitignore", "rustfmt.toml"] {
        tree.write(name, fs::read(root.join(name)).unwrap());
    }
    let manifest = fs::read_to_string(root.join("Cargo.toml")).unwrap();
    let lines = manifest.lines().filter(|line| !line.starts_with("default-members"));
    let members = r#"members = ["library", "library/macros", "library/wire", "tools/*"]"#;
    let lines = lines.map(|line| if line.starts_with("members") { members } else { line });
    // The tests compile these again and again, and time nothing.
    let own = packs.iter().filter(|pack| **pack != SCRIPTED);
    let own = own.map(|pack| format!("pack-{}", pack_name(pack))).chain(["library".into()]);
    let unoptimised: String = own.map(|name| format!("{name}.opt-level = 0\n")).collect();
    let heading = "[profile.pack.package]\n";
    let manifest = lines.collect::<Vec<_>>().join("\n") + "\n";
    tree.write("Cargo.toml", manifest.replace(heading, &format!("{heading}{unoptimised}")));
    tree
}

/// A command with no model key and no git identity in reach.
pub(super) fn command_in(folder: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    let kept = [
        "NODE_EXTRA_CA_CERTS",
        "HOME",
        "CARGO_HOME",
        "RUSTUP_HOME",
        "RUSTUP_TOOLCHAIN",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
    ];
    command.env_clear().envs(std::env::vars().filter(|(name, _)| kept.contains(&name.as_str())));
    // uv is among the peers.
    let peers = repository_root().join("target/peers/python/bin");
    command.env("PATH", format!("{}:{}", std::env::var("PATH").unwrap(), peers.display()));
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(folder).stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The trimmed output of a command that succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(self, code: i32, message: &str) {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        assert_has(self.stdout + &self.stderr, message);
    }
}

pub struct Scratch {
    folder: tempfile::TempDir,
    pub root: PathBuf,
    pub binary: PathBuf,
}

impl Scratch {
    /// Committed, with no settings and nothing live yet.
    pub fn new(packs: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("toolmend test ").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("box");
        files::mirror(&sources(packs), &root).unwrap();
        fs::create_dir_all(root.join("tools")).unwrap();
        cache::seed(&root, packs);
        let mut binary = PathBuf::from(env!("CARGO_BIN_EXE_toolmend"));
        if packs.contains(&SCRIPTED) {
            binary.set_file_name("examples/toolmend-scripted");
            assert!(
                binary.exists(),
                "{} is missing. Run the tests with scripts/test",
                binary.display()
            );
        }
        let scratch = Self { folder, root, binary };
        scratch.git(&["init", "-q", "-b", "main"]);
        scratch.commit("Start");
        scratch
    }

    /// What `init --packs none` makes.
    pub fn without_packs() -> Self {
        let folder = tempfile::Builder::new().prefix("toolmend test ").tempdir().unwrap();
        let (root, binary) =
            (folder.path().canonicalize().unwrap(), env!("CARGO_BIN_EXE_toolmend"));
        Ran::of(command_in(&root, binary).args(["init", "box", "--packs", "none"]), "").ok();
        Self { folder, root: root.join("box"), binary: binary.into() }
    }

    /// Another machine's clone.
    pub fn cloned_from(&self, remote: &Path, compiled: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("toolmend test ").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("box");
        self.git(&["clone", "-q", remote.to_str().unwrap(), root.to_str().unwrap()]);
        cache::seed(&root, compiled);
        Self { folder, root, binary: self.binary.clone() }
    }

    /// With the packs' settings as this project ships them, and built.
    pub fn as_shipped(packs: &[&str]) -> Self {
        let scratch = Self::new(packs);
        scratch.write(
            "settings.json",
            &fs::read_to_string(repository_root().join("settings.json")).unwrap(),
        );
        scratch.commit("Add the settings");
        scratch.run(&["build"]).ok();
        scratch
    }

    /// A new folder beside the toolbox.
    pub fn beside(&self, name: &str) -> PathBuf {
        let path = self.folder.path().canonicalize().unwrap().join(name);
        fs::create_dir_all(&path).unwrap();
        path
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// Saves by rename, as editors do.
    pub fn write(&self, path: &str, text: &str) {
        toolmend_runtime::disk::write_by_way_of(
            self.folder.path(),
            &self.root.join(path),
            text.as_bytes(),
            0o644,
        )
        .unwrap();
    }

    #[track_caller]
    pub fn replace(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert_eq!(text.matches(old).count(), 1, "{old:?} in {path}");
        self.write(path, &text.replace(old, new));
    }

    /// Commits a fault and makes it live.
    #[track_caller]
    pub fn plant(&self, path: &str, old: &str, new: &str) {
        self.replace(path, old, new);
        self.commit("Plant a fault");
        self.run(&["build"]).ok();
    }

    /// Writes `settings.local.json`.
    pub fn configure(&self, settings: Value) {
        self.write("settings.local.json", &settings.to_string());
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let identity =
            ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "safe.directory=*"];
        Ran::of(self.command("git").args(identity).args(arguments), "").ok()
    }

    pub fn commit(&self, message: &str) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
    }

    pub fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"])
    }

    /// The diff that `change` makes to a clean tree, which is then clean again.
    pub fn diff(&self, change: impl FnOnce(&Self)) -> String {
        change(self);
        self.git(&["add", "-A", "."]);
        let diff = Ran::of(self.command("git").args(["diff", "--cached", "--binary"]), "").stdout;
        self.git(&["reset", "-q", "--hard"]);
        diff
    }

    pub fn command(&self, program: &str) -> Command {
        command_in(&self.root, program)
    }

    pub fn toolmend(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.binary.to_str().unwrap());
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.toolmend(arguments), "")
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Ran {
        self.run(&["call", tool, &arguments.to_string()])
    }

    /// Files a report from the command line, and returns its id.
    pub fn report(&self, arguments: &[&str]) -> String {
        let filed = self.run(&[&["report", "--json"], arguments].concat()).json();
        filed["id"].as_str().unwrap().to_owned()
    }

    pub fn fix(&self, id: &str, patch: &str) -> Ran {
        Ran::of(&mut self.toolmend(&["fix", id, "--patch", "-"]), patch)
    }

    pub fn show(&self, id: &str) -> Value {
        self.run(&["show", id, "--json"]).json()
    }

    pub fn status_of(&self, id: &str) -> Value {
        self.show(id)["status"].clone()
    }

    /// What `wait` says at once, with no server running.
    pub fn wait(&self, id: &str) -> Value {
        self.call("feedback", json!({"action": "wait", "id": id, "timeout": 0})).json()
    }

    pub fn outcomes(&self, id: &str) -> Value {
        self.show(id)["attempts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|attempt| attempt["outcome"].clone())
            .collect()
    }

    /// A pack's entry in `status --json`.
    pub fn pack(&self, name: &str) -> Value {
        let status = self.run(&["status", "--json"]).json();
        status["packs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|pack| pack["name"] == name)
            .cloned()
            .unwrap_or(json!({}))
    }

    /// `serve --stdio`, initialized.
    pub fn serve(&self) -> Server {
        Server::stdio(self.toolmend(&["serve", "--stdio"]))
    }

    pub fn serve_without_watching(&self) -> Server {
        Server::stdio(self.toolmend(&["serve", "--stdio", "--no-watch"]))
    }

    /// `serve` over HTTP on a free port. [`Server::connect`] opens more sessions.
    pub fn serve_http(&self) -> Server {
        Server::http(self.toolmend(&["serve", "--port", "0"]))
    }
}
