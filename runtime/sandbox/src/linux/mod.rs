//! Confinement on Linux: Landlock and seccomp always, namespaces where the system allows.

mod namespaces;
mod seccomp;

use std::fs;
use std::io::PipeWriter;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::Rules;
use super::wire::Readiness;

/// Older kernels enforce the part of this that they know.
const LANDLOCK: ABI = ABI::V6;

pub fn landlock_abi() -> Option<u32> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no attributes, and only returns a number.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_VERSION) };
    abi.try_into().ok()
}

pub fn close_inherited_files() {
    // SAFETY: the launcher has opened nothing yet, so no owner loses a descriptor.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// Runs in the launcher, before it forks the supervisor.
pub fn prepare(rules: &Rules) -> Result<(), Readiness> {
    let adopt = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    adopt.map_err(|error| Readiness::Failed(format!("cannot adopt orphans: {error}")))?;
    if rules.namespaces {
        namespaces::enter(rules).map_err(no_namespaces)?;
    }
    Ok(())
}

/// Runs in the supervisor, and returns the layers in force.
pub fn confine(rules: &Rules, _lifeline: &PipeWriter) -> Result<String, Readiness> {
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    if !rules.confined {
        return Ok("none".to_owned());
    }
    if rules.namespaces {
        namespaces::furnish(rules).map_err(no_namespaces)?;
    }
    let restricted = drop_privileges()
        .and_then(|()| restrict_files(rules))
        .and_then(|()| seccomp::restrict(rules));
    restricted.map_err(|error| Readiness::Failed(format!("{error:#}")))?;
    Ok(if rules.namespaces { "Landlock, seccomp, namespaces" } else { "Landlock, seccomp" }.into())
}

fn no_namespaces(error: anyhow::Error) -> Readiness {
    Readiness::NoNamespaces(format!("{error:#}"))
}

/// Narrows an already confined process to writing its temporary folder.
pub fn drop_writes() -> Result<()> {
    let write = vec![std::env::temp_dir(), "/dev/null".into()];
    let read = vec![PathBuf::from("/")];
    let rules = Rules { read, write, network: true, sockets: true, ..Rules::default() };
    restrict_files(&rules)?;
    seccomp::restrict(&rules)
}

/// Root keeps its files but loses its powers; with `no_new_privs`, exec cannot restore them.
fn drop_privileges() -> Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)?;
    // Programs share the supervisor's Landlock domain, and could otherwise trace it.
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn restrict_files(rules: &Rules) -> Result<()> {
    let mut scopes = Scope::from_all(LANDLOCK);
    if rules.sockets {
        scopes.remove(Scope::AbstractUnixSocket);
    }
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .scope(scopes)?
        .create()?
        .add_rules(path_beneath_rules(&rules.list, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(&rules.read, AccessFs::from_read(LANDLOCK)))?
        .add_rules(path_beneath_rules(&rules.write, AccessFs::from_all(LANDLOCK)))?
        .restrict_self()?;
    ensure!(
        status.ruleset != RulesetStatus::NotEnforced,
        "this kernel has no Landlock, which came with Linux 5.13 and must be in its `lsm=` list"
    );
    Ok(())
}

/// Each death hands that process's children to the launcher, so this repeats until none is left.
pub fn kill_descendants(supervisor: Pid) {
    let _ = rustix::process::kill_process(supervisor, Signal::KILL);
    while rustix::process::wait(WaitOptions::empty()).is_ok() {
        for child in children() {
            let _ = rustix::process::kill_process(child, Signal::KILL);
        }
    }
}

fn children() -> Vec<Pid> {
    let me = std::process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The fields after the name in parentheses are the state, then the parent.
        let fields = stat.rsplit(|&byte| byte == b')').next()?;
        (fields.split(|&byte| byte == b' ').nth(2)? == me.as_bytes()).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
