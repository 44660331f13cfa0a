//! Confinement on macOS, through `sandbox-exec`. It is compiled everywhere, so that it is checked.

use std::io::PipeWriter;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::process::{Pid, Signal};

use super::Rules;
use super::launcher::SUPERVISE;
pub use super::wire::Readiness;

/// `cc`, `git` and `python3` are shims that load Xcode from `/Applications`.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (subpath "/System") (subpath "/Library") (subpath "/Applications") (subpath "/private/var/db"))
(allow file-read* file-write-data (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"#;

/// Names and certificates are looked up through the system's services.
const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.networkd")
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.ocspd"))
"#;

const SOCKETS: &str = "(allow network-outbound (remote unix-socket))
(allow network-bind network-inbound (local unix-socket))
";

/// The Seatbelt profile that enforces `rules`.
pub fn profile(rules: &Rules) -> String {
    let allow = |operations: &str, filter: &str, paths: &[PathBuf]| -> String {
        let rule = |path: &PathBuf| format!("(allow {operations} ({filter} {}))\n", quoted(path));
        paths.iter().map(rule).collect()
    };
    [
        BASE,
        &allow("file-read*", "literal", &rules.list),
        &allow("file-read*", "subpath", &rules.read),
        &allow("file-read* file-write*", "subpath", &rules.write),
        if rules.network { NETWORK } else { "" },
        if rules.sockets { SOCKETS } else { "" },
    ]
    .concat()
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

pub fn close_inherited_files() {}

pub fn prepare(_rules: &Rules) -> Result<(), Readiness> {
    Ok(())
}

/// Replaces this process with a confined supervisor. It returns only if that is off or fails.
pub fn confine(rules: &Rules, lifeline: &PipeWriter) -> Result<String, Readiness> {
    let failed = |error: std::io::Error| Readiness::Failed(format!("sandbox-exec: {error}"));
    if !rules.confined {
        return Ok("none".to_owned());
    }
    let toolmend = std::env::current_exe().map_err(failed)?;
    let mut rules = rules.clone();
    rules.read.push(toolmend.clone());
    // The launcher takes the closing of this pipe for the supervisor's end.
    let _ = rustix::io::fcntl_setfd(lifeline, rustix::io::FdFlags::empty());
    let mut command = std::process::Command::new("/usr/bin/sandbox-exec");
    Err(failed(command.args(["-p", &profile(&rules)]).arg(toolmend).arg(SUPERVISE).exec()))
}

pub fn drop_writes() -> Result<()> {
    anyhow::bail!("Seatbelt profiles do not nest, so doctests cannot run confined")
}

/// macOS has no way to adopt orphans, so this ends the launcher's session.
pub fn kill_descendants(supervisor: Pid) {
    let me = rustix::process::getpid();
    let listing = std::process::Command::new("/bin/ps").args(["-axo", "pid="]).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    let pids = String::from_utf8_lossy(&listing);
    let pids = pids.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
    let ours = pids.filter(|&pid| pid != me && rustix::process::getsid(Some(pid)) == Ok(me));
    for pid in ours.chain([supervisor]) {
        let _ = rustix::process::kill_process(pid, Signal::KILL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_denies_by_default_and_allows_just_the_rules() {
        let rules = Rules {
            list: vec!["/box".into()],
            read: vec!["/box/docs".into()],
            write: vec!["/tmp/scratch".into()],
            ..Rules::default()
        };
        let granted = r#"(allow file-read* (literal "/box"))
(allow file-read* (subpath "/box/docs"))
(allow file-read* file-write* (subpath "/tmp/scratch"))
"#;
        assert_eq!(profile(&rules), format!("{BASE}{granted}"));
        assert!(BASE.contains("(deny default)") && !BASE.contains("network"));
    }

    #[test]
    fn network_and_sockets_are_separate_grants() {
        let network = profile(&Rules { network: true, ..Rules::default() });
        let sockets = profile(&Rules { sockets: true, ..Rules::default() });
        assert!(network.contains("(remote ip)") && !network.contains("unix-socket"));
        assert!(sockets.contains("unix-socket") && !sockets.contains("(remote ip)"));
    }

    #[test]
    fn toolchains_work_with_no_grant_and_https_with_the_network() {
        let (bare, online) =
            (profile(&Rules::default()), profile(&Rules { network: true, ..Rules::default() }));
        for needed in ["/Applications", "ipc-posix-sem", "/dev/fd", "/dev/ptmx", "dirhelper"] {
            assert!(bare.contains(needed), "{needed}");
        }
        for service in ["SecurityServer", "ocspd", "DNSConfiguration"] {
            assert!(online.contains(service) && !bare.contains(service), "{service}");
        }
    }

    #[test]
    fn a_path_cannot_add_rules() {
        let rules = Rules { read: vec![r#"/a\")) (allow default) (""#.into()], ..Rules::default() };
        assert!(profile(&rules).contains(r#"(subpath "/a\\\")) (allow default) (\""))"#));
    }
}
