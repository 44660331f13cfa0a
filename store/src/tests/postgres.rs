//! A real PostgreSQL of a test's own, on loopback. The end-to-end tests and the benchmark use it too.

#![allow(dead_code)]

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const PASSWORD: &str = "dummy-pw-7c1e9";

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    folder: tempfile::TempDir,
    pub port: u16,
    settings: Vec<String>,
    server: Option<Child>,
}

/// On `PATH`, or where Debian puts it.
fn program(name: &str) -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap();
    let mut folders = std::env::split_paths(&path).chain(debian.map(|it| it.path().join("bin")));
    let found = folders.find_map(|folder| folder.join("initdb").canonicalize().ok());
    found
        .expect("PostgreSQL is missing. scripts/install-test-tools installs it")
        .with_file_name(name)
}

fn is_root() -> bool {
    fs::metadata(tempfile::tempdir().unwrap()).unwrap().uid() == 0
}

impl Postgres {
    pub fn new() -> Self {
        Self::with(&["fsync=off", "shared_buffers=16MB"])
    }

    pub fn with(settings: &[&str]) -> Self {
        let settings = settings.iter().map(|it| it.to_string()).collect();
        let folder = tempfile::Builder::new().prefix("postgres").tempdir_in("/tmp").unwrap();
        let mut postgres = Self { folder, port: 0, settings, server: None };
        postgres.give(postgres.folder.path());
        fs::write(postgres.path("password"), PASSWORD).unwrap();
        let options = "-D data -U team -A scram-sha-256 --pwfile password -E UTF8 --no-locale -N";
        let made = postgres.command("initdb").args(options.split(' ')).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        postgres.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        postgres.start();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://team:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a file the server's own.
    pub fn give(&self, path: &Path) {
        if is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    pub fn set(&mut self, settings: &[&str]) {
        self.stop();
        self.settings.extend(settings.iter().map(|it| it.to_string()));
        self.start();
    }

    pub fn start(&mut self) {
        let mut server = self.command("postgres");
        server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        server.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        self.server =
            Some(server.stderr(fs::File::create(self.path("log")).unwrap()).spawn().unwrap());
        let started = Instant::now();
        while self.try_query("SELECT 1").is_err() {
            let has_ended = self.server.as_mut().unwrap().try_wait().unwrap().is_some();
            let is_late = started.elapsed() > Duration::from_secs(120);
            assert!(!has_ended && !is_late, "{}", fs::read_to_string(self.path("log")).unwrap());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().unwrap().id()
    }

    /// As a crash would.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = Command::new("kill").args(["-QUIT", &server.id().to_string()]).status();
            let _ = server.wait();
        }
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.try_query(sql).unwrap()
    }

    fn try_query(&self, sql: &str) -> Result<String, String> {
        let ran = self.command("psql").args(["-XAtc", sql, &self.url()]).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if ran.status.success() { Ok(text(&ran.stdout)) } else { Err(text(&ran.stderr)) }
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.env_clear().current_dir(self.folder.path()).stdin(Stdio::null());
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
