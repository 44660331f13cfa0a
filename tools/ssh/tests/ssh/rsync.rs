use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use library::{Kind, Value, json};

use crate::support::{Client, assert_has, write};

fn copy(direction: &str, source: &str, destination: &str) -> Value {
    json!({"action": "rsync", "direction": direction, "source": source, "destination": destination})
}

#[test]
fn awkward_names_travel_both_ways() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    let workspace = client.path("workspace");
    write(&sshd.home().join("i.tsx"), "matches the pattern");
    for name in ["two words", "-e it's $(touch x); é", "host:path", "[id]*.tsx", r"a\b"] {
        write(&workspace.join(name), name);
        assert_has(&client.answer(copy("upload", name, name)), &["[Copied "]);
        assert_eq!(fs::read_to_string(sshd.home().join(name)).unwrap(), name);
        client.answer(copy("download", &format!("~/{name}"), "back here/"));
        assert_eq!(fs::read_to_string(workspace.join("back here").join(name)).unwrap(), name);
    }
    assert!(!workspace.join("back here/i.tsx").exists() && !sshd.home().join("x").exists());
}

#[test]
fn exclude_delete_and_dry_run() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    let site = sshd.home().join("my site");
    write(&client.path("workspace/out/a b/index.html"), "new");
    write(&client.path("workspace/out/debug.log"), "");
    write(&site.join("stale"), "");
    let present = || ["a b/index.html", "debug.log", "stale"].map(|name| site.join(name).exists());

    let mut mirror = copy("upload", "out/", site.to_str().unwrap());
    mirror["exclude"] = json!(["*.log"]);
    mirror["delete"] = true.into();
    mirror["dry_run"] = true.into();
    assert_has(&client.answer(mirror.clone()), &["deleting   stale", "a b/index.html", "dry run"]);
    assert_eq!(present(), [false, false, true]);
    mirror["dry_run"] = false.into();
    client.answer(mirror);
    assert_eq!(present(), [true, false, false]);

    let missing = client.call(copy("download", "absent", ".")).error(Kind::BadInput);
    assert_has(&missing, &["No such file", "Check both paths"]);
}

#[test]
fn a_slow_transfer_is_awaited_or_stopped() {
    needs_sshd!();
    let (sshd, client) = Client::with_server();
    let gate = sshd.home().join("bin/rsync");
    let script = "#!/bin/sh\nuntil [ -e ~/go ] || [ ! -d ~ ]; do sleep 0.1; done\nPATH=${PATH#*:} exec rsync \"$@\"";
    write(&gate, script);
    fs::set_permissions(&gate, Permissions::from_mode(0o755)).unwrap();
    sshd.set_variable("PATH", format!("{}/bin:/usr/bin:/bin", sshd.home().display()).as_ref());
    write(&client.path("workspace/file"), "text");
    let mut slow = copy("upload", "file", "file");
    slow["timeout"] = 0.into();

    assert_has(&client.answer(slow.clone()), &["Still copying"]);
    assert_has(&client.call(slow.clone()).error(Kind::BadInput), &["still running"]);
    assert_has(&client.answer(json!({"action": "rsync", "force": true})), &["Stopped"]);
    client.answer(slow);
    write(&sshd.home().join("go"), "");
    assert_has(&client.answer(json!({"action": "rsync"})), &["[Copied "]);
    assert_eq!(fs::read_to_string(sshd.home().join("file")).unwrap(), "text");
}
