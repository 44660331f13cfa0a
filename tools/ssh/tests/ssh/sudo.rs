use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use library::{Kind, json};

use crate::sshd::Sshd;
use crate::support::{Client, assert_has, eventually, logs, write};

const PASSWORD: &str = "open 'sesame' $1";

/// From `openssl passwd -5 -salt toolmend`.
const PASSWORD_HASH: &str = "$5$toolmend$Jd9uzIZ7kRaEMa2ao5ccIZ.R.m/ne/ateAJnnPzUeb4";

/// Gives sshd its own users and sudoers, in a mount namespace that nothing else sees.
const PRIVATE_ACCOUNTS: &str = r#"set -e
    for file in passwd shadow sudoers; do mount --bind "$0/$file" "/etc/$file"; done
    mount -t tmpfs -o mode=755 none /run
    mkdir /run/sshd
    exec "$@""#;

fn client_with_password(sshd: &Sshd, password: &str) -> Client {
    let mut client = Client::new(json!({"web": sshd.entry()}));
    client.servers["web"]["sudo_password"] = password.into();
    client
}

fn can_try_real_sudo() -> bool {
    let check = ["--mount", "mount", "--bind", "/etc/sudoers", "/etc/sudoers"];
    Command::new("unshare").args(check).output().is_ok_and(|output| output.status.success())
}

#[test]
fn a_program_that_only_looks_like_sudo_is_not_told() {
    needs_sshd!();
    let sshd = Sshd::start();
    let client = client_with_password(&sshd, PASSWORD);
    for prompt in ["Password: ", "$SUDO_PROMPT"] {
        let asked = client.exec(&format!("read -sp \"{prompt}\" got; echo \"<$got>\""));
        assert_has(&asked, &["assword", "waiting for input"]);
        assert_has(&client.answer(json!({"responses": ["mine"]})), &["<mine>"]);
    }
}

#[test]
fn the_password_appears_nowhere() {
    needs_sshd!();
    let sshd = Sshd::start();
    let client = client_with_password(&sshd, PASSWORD);
    write(&sshd.home().join("notes"), &format!("it is {PASSWORD}.\n"));
    assert_eq!(client.output("cat notes"), "it is [secret].\n");
    eventually("it is logged", || logs(&sshd).contains("it is [secret]."));
    assert!(!client.answer(json!({"action": "servers"})).contains("sesame"));

    let mut client = client;
    client.servers["web"]["sudo_password"] = 987_654.into();
    let refusal = client.call(json!({"command": "true"})).error(Kind::Upstream);
    assert!(refusal.contains("must be a string") && !refusal.contains("987"), "{refusal}");
}

#[test]
fn real_sudo_is_told_once() {
    if !can_try_real_sudo() {
        return eprintln!("Skipped: this test needs sudo, and root's right to a mount namespace.");
    }
    let accounts = tempfile::tempdir().unwrap();
    let folder = accounts.path().to_str().unwrap();
    let sshd =
        Sshd::start_under(&["unshare", "--mount", "sh", "-c", PRIVATE_ACCOUNTS, folder], "ada");
    let home = sshd.home();
    chown(&home, Some(4321), None).unwrap();
    let passwd = format!(
        "root:x:0:0::/:/bin/sh\nsshd:x:4320:65534::/:/bin/false\nada:x:4321:65534::{}:/bin/sh\n",
        home.display()
    );
    let shadow = format!("root:*:1::::::\nada:{PASSWORD_HASH}:1::::::\n");
    let sudoers =
        "Defaults use_pty, !lecture, !syslog, !fqdn, timestamp_timeout=0\nada ALL=(ALL) ALL\n";
    for (name, text) in [("passwd", &*passwd), ("shadow", &shadow), ("sudoers", sudoers)] {
        write(&accounts.path().join(name), text);
    }

    let client = client_with_password(&sshd, PASSWORD);
    let prompt = "[sudo] password for ada: \n";
    assert_eq!(
        client.output("sudo id -u; sh -c 'sudo id -un'"),
        format!("{prompt}0\n{prompt}root\n")
    );

    // One has sudo's name, and the other runs under the real one.
    write(&home.join("sudo"), "#!/bin/bash\nread -sp \"[sudo] password: \" got; echo \"<$got>\"");
    fs::set_permissions(home.join("sudo"), Permissions::from_mode(0o755)).unwrap();
    for command in ["./sudo", "sudo bash ./sudo"] {
        assert_has(&client.exec(command), &["waiting for input"]);
        assert_has(&client.answer(json!({"responses": ["mine"]})), &["<mine>"]);
    }
    assert!(!logs(&sshd).contains("sesame"));

    let wrong = client_with_password(&sshd, "not this");
    let refusal = wrong.call(json!({"command": "sudo id"})).error(Kind::Upstream);
    assert_has(&refusal, &["did not accept", "SSH_SERVERS.web.sudo_password"]);
    assert_eq!(refusal.matches("Sorry, try again").count(), 1, "{refusal}");
    assert_has(&client_with_password(&sshd, "").exec("sudo id"), &["no `sudo_password`"]);
}
