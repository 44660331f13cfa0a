//! The `ssh` pack in its jail, against real sshd. The pack's own tests cover the rest.

use std::fs;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use crate::support::*;

/// Serves each connection with `sshd -i`, which ends with it. Returns the `SSH_SERVERS` entry.
fn start_sshd(folder: &Path, home: &Path) -> Value {
    for key in ["host_key", "user_key"] {
        let arguments = ["-q", "-N", "", "-t", "ed25519", "-f", key];
        Ran::of(Command::new("ssh-keygen").args(arguments).current_dir(folder), "").ok();
    }
    let settings = format!(
        "HostKey \"{0}/host_key\"\nAuthorizedKeysFile \"{0}/user_key.pub\"\nSetEnv \"HOME={1}\"\n\
         StrictModes no\nUsePAM no\nPermitUserRC no\nAuthenticationMethods publickey\n",
        folder.display(),
        home.display()
    );
    fs::write(folder.join("config"), settings).unwrap();
    // Root's sshd insists on this empty folder, which its service would have made.
    let _ = fs::create_dir("/run/sshd");

    let mut sshd = Command::new("/usr/sbin/sshd");
    sshd.args(["-i", "-f", "config", "-E", "log"]).current_dir(folder).env_clear();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let end = || Stdio::from(OwnedFd::from(socket.try_clone().unwrap()));
            let mut session = sshd.stdin(end()).stdout(end()).spawn().unwrap();
            thread::spawn(move || session.wait());
        }
    });
    let user = Ran::of(Command::new("id").arg("-un"), "").ok();
    json!({"host": "127.0.0.1", "port": port, "user": user, "key_file": folder.join("user_key")})
}

/// Serves the pack with one server, `web`, whose home folder is `remote` beside the toolbox.
fn serve(scratch: &Scratch, sandbox: &str) -> Server {
    let web = start_sshd(&scratch.beside(sandbox), &scratch.beside("remote"));
    scratch.configure(json!({
        "sandbox": sandbox,
        "packs": {"ssh": {
            "network": true,
            "sockets": true,
            "read": [web["key_file"]],
            "write": ["{workspace}"],
            "env": ["SSH_SERVERS", "HOME"],
        }},
        "SSH_SERVERS": {"web": web},
    }));
    scratch.run(&["build"]).ok();
    let mut command = scratch.toolmend(&["serve", "--port", "0", "--workspace"]);
    command.arg(scratch.beside("project"));
    Server::http(command)
}

fn exec(server: &Server, command: &str) -> String {
    server.call("ssh", json!({"action": "exec", "server": "web", "command": command})).ok()
}

#[test]
fn a_shell_outlives_a_swap_a_connection_and_idleness_but_not_the_server() {
    let scratch = Scratch::new(&["ssh"]);
    let server = serve(&scratch, "auto");
    exec(&server, "mkdir app; cd app; colour=teal");

    scratch.replace("tools/ssh/src/tool.rs", "No shell `{name}` is open", "Swapped: {name}");
    thread::sleep(Duration::from_secs(30));
    let close_another = json!({"action": "close", "server": "web", "name": "another"});
    eventually("the pack is swapped", || {
        server.call("ssh", close_another.clone()).ok().contains("Swapped")
    });
    let folder = scratch.beside("remote/app");
    assert_eq!(
        exec(&server.connect(), "echo $colour"),
        format!("teal\n[web: exit status 0, in {}]", folder.display())
    );

    let ended = server.kill();
    assert_eq!(ended.iter().filter(|line| line.starts_with("ssh ")).count(), 2, "{ended:?}");
}

#[test]
fn rsync_reaches_the_workspace_and_nothing_else() {
    let scratch = Scratch::new(&["ssh"]);
    let (project, outside) = (scratch.beside("project"), scratch.beside("outside"));
    fs::write(outside.join("private"), "private").unwrap();
    for sandbox in ["auto", "no-namespaces"] {
        let server = serve(&scratch, sandbox);
        let copy = |direction: &str, source: &Path, destination: &Path| {
            let arguments = json!({
                "action": "rsync",
                "server": "web",
                "direction": direction,
                "source": source,
                "destination": destination,
            });
            server.call("ssh", arguments)
        };
        let (there, back) = (format!("{sandbox} there"), format!("{sandbox} and back"));
        fs::write(project.join("my notes"), sandbox).unwrap();
        copy("upload", "my notes".as_ref(), there.as_ref()).ok();
        copy("download", there.as_ref(), back.as_ref()).ok();
        assert_eq!(fs::read_to_string(project.join(back)).unwrap(), sandbox);

        assert_has(copy("upload", &outside.join("private"), "taken".as_ref()).error(), "grant");
        assert_has(copy("download", there.as_ref(), &outside.join("put")).error(), "grant");
        assert!(!scratch.beside("remote").join("taken").exists() && !outside.join("put").exists());
    }
}
