//! A real sshd with its own keys, settings and home folder.
//!
//! The test holds the port and starts `sshd -i` for each connection, as inetd would. So no other
//! test can take the port during a restart, and no daemon outlives a test that is killed.

use std::fs::{self, Permissions};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use library::{Value, json};
use tempfile::TempDir;

pub struct Sshd {
    pub port: u16,
    pub user: String,
    folder: TempDir,
    daemon: Arc<Mutex<Daemon>>,
}

struct Daemon {
    command: Command,
    is_up: bool,
    connections: Vec<(TcpStream, Child)>,
}

impl Sshd {
    pub fn start() -> Self {
        let user = Command::new("id").arg("-un").output().unwrap().stdout;
        Self::start_under(&["env"], String::from_utf8(user).unwrap().trim())
    }

    /// `wrapper` is a command that runs the rest of its arguments.
    pub fn start_under(wrapper: &[&str], user: &str) -> Self {
        let folder = tempfile::tempdir_in(Path::new("/tmp").canonicalize().unwrap()).unwrap();
        let root = folder.path();
        fs::set_permissions(root, Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(root.join("home")).unwrap();
        make_key(&root.join("host_key"), "ed25519");
        make_key(&root.join("user key"), "ed25519");
        let settings = format!(
            "HostKey {0}/host_key\nAuthorizedKeysFile \"{0}/user key.pub\"\nSetEnv HOME={0}/home\n\
             StrictModes no\nUsePAM no\nPermitUserRC no\nAuthenticationMethods publickey\n",
            root.display()
        );
        fs::write(root.join("config"), settings).unwrap();
        // Root's sshd insists on this empty folder, which its service would have made.
        let _ = fs::create_dir("/run/sshd");

        let mut command = Command::new(wrapper[0]);
        command.args(&wrapper[1..]).args(["/usr/sbin/sshd", "-i", "-f"]).arg(root.join("config"));
        command.arg("-E").arg(root.join("log")).env_clear().env("PATH", "/usr/bin:/bin");
        let daemon = Arc::new(Mutex::new(Daemon { command, is_up: true, connections: Vec::new() }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let weak = Arc::downgrade(&daemon);
        thread::spawn(move || accept(&listener, &weak));
        Self { port, user: user.to_owned(), folder, daemon }
    }

    pub fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    pub fn key_file(&self) -> PathBuf {
        self.folder.path().join("user key")
    }

    /// Its entry in `SSH_SERVERS`.
    pub fn entry(&self) -> Value {
        json!({"host": "127.0.0.1", "port": self.port, "user": self.user, "key_file": self.key_file()})
    }

    /// Sets a variable for every later login.
    pub fn set_variable(&self, name: &str, value: &Path) {
        let config = self.folder.path().join("config");
        let setting = format!("SetEnv {name}={} ", value.display());
        fs::write(&config, fs::read_to_string(&config).unwrap().replace("SetEnv ", &setting))
            .unwrap();
    }

    pub fn stop(&self) {
        let mut daemon = self.daemon.lock().unwrap();
        daemon.is_up = false;
        for (socket, mut sshd) in daemon.connections.drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
            let _ = sshd.kill();
            let _ = sshd.wait();
        }
    }

    pub fn restart(&self) {
        self.stop();
        self.daemon.lock().unwrap().is_up = true;
    }

    pub fn change_host_key(&self, kind: &str) {
        make_key(&self.folder.path().join("host_key"), kind);
        self.restart();
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn is_forbidden() -> bool {
    let terminal = fs::File::options().read(true).write(true).open("/dev/ptmx");
    terminal.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

fn accept(listener: &TcpListener, daemon: &Weak<Mutex<Daemon>>) {
    while let Ok((socket, _)) = listener.accept()
        && let Some(daemon) = daemon.upgrade()
    {
        let mut daemon = daemon.lock().unwrap();
        if daemon.is_up {
            let end = || Stdio::from(OwnedFd::from(socket.try_clone().unwrap()));
            let sshd = daemon.command.stdin(end()).stdout(end()).spawn().unwrap();
            daemon.connections.push((socket, sshd));
        }
    }
}

pub fn make_key(file: &Path, kind: &str) {
    let _ = fs::remove_file(file);
    let made =
        Command::new("ssh-keygen").args(["-q", "-N", "", "-t", kind, "-f"]).arg(file).status();
    assert!(made.expect("OpenSSH is installed").success());
}
