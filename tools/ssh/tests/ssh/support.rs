//! A machine that runs the pack, with its own folders.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use library::testing::{Harness, Reply};
use library::{Pack, Value, json};
use tempfile::TempDir;

use crate::sshd::Sshd;

/// Every call goes to a new worker, so whatever lasts between two calls outlives a swap.
pub struct Client {
    folder: TempDir,
    pub servers: Value,
    pub options: Value,
}

impl Client {
    pub fn new(servers: Value) -> Self {
        // Sockets need a short path.
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        for name in ["home", "100% data", "workspace"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        Self { folder, servers, options: json!({"idle_seconds": 300}) }
    }

    /// A server, and a client that calls it `web`.
    pub fn with_server() -> (Sshd, Self) {
        let sshd = Sshd::start();
        let client = Self::new(json!({"web": sshd.entry()}));
        (sshd, client)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn pack(&self) -> Pack {
        let path = |name| self.path(name).to_str().unwrap().to_owned();
        pack_ssh::pack()
            .with_env(pack_ssh::KEEPER_VARIABLE, env!("CARGO_BIN_EXE_pack-ssh"))
            .with_env("SSH_SERVERS", &self.servers.to_string())
            .with_env("SSH_AUTH_SOCK", "")
            .with_env("TMPDIR", &path(""))
            .with_env("HOME", &path("home"))
            .with_env("TOOLMEND_DATA", &path("100% data"))
            .with_workspace(&self.path("workspace"))
            .with_options(self.options.clone())
    }

    /// The action is `exec` and the server `web`, unless the arguments say otherwise.
    pub fn call(&self, arguments: Value) -> Reply {
        let mut all = json!({"action": "exec", "server": "web"});
        all.as_object_mut().unwrap().extend(arguments.as_object().unwrap().clone());
        Harness::new(self.pack()).call("ssh", all)
    }

    #[track_caller]
    pub fn answer(&self, arguments: Value) -> String {
        self.call(arguments).answer()
    }

    #[track_caller]
    pub fn exec(&self, command: &str) -> String {
        self.answer(json!({"command": command}))
    }

    /// What a command printed, if it succeeded.
    #[track_caller]
    pub fn output(&self, command: &str) -> String {
        let answer = self.exec(command);
        let text = answer.strip_prefix("[Opened a new shell on web.]\n").unwrap_or(&answer);
        let parts = text.rsplit_once("[web: exit status 0, in ");
        parts.unwrap_or_else(|| panic!("`{command}` gave: {answer}")).0.to_owned()
    }

    /// Starts a command, and returns once it has printed "ready".
    pub fn leave_running(&self, command: &str) -> String {
        let mut seen = self.answer(json!({"command": command, "timeout": 0}));
        eventually("the command is ready", || {
            seen.contains("ready") || {
                seen += &self.answer(json!({"timeout": 0.1}));
                false
            }
        });
        seen
    }

    pub fn keepers(&self) -> Vec<PathBuf> {
        let sessions = self.path(&format!("pack-ssh-{}", rustix::process::geteuid().as_raw()));
        let folders = fs::read_dir(sessions).into_iter().flatten().flatten();
        folders
            .map(|folder| folder.path().join("keeper"))
            .filter(|socket| socket.exists())
            .collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for mut keeper in self.keepers().into_iter().flat_map(UnixStream::connect) {
            let _ = keeper.write_all(b"\"Close\"\n");
            let _ = keeper.read(&mut [0]);
        }
    }
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub fn write(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}

/// All of a server's logs.
pub fn logs(sshd: &Sshd) -> String {
    let files = fs::read_dir(sshd.home().join("mcp_output")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}
