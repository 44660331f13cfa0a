//! The commands that find Node, lock and install.

use std::fs;
use std::path::{Path, PathBuf};

use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Output};
use toolmend_core::text::shorten;

use super::CONVENTIONS;
use super::lock_file::LockFile;
use super::manifest::Manifest;
use crate::interpreted::{self, Interpreter};
use crate::{Confined, Environment, Requirement, Site, Target, Version};

/// The first whose test runner writes JUnit XML.
const OLDEST: &str = "20.8.0";

const IGNORED_VARIABLES: [&str; 6] = [
    "NODE_ENV",
    "NODE_OPTIONS",
    "NPM_CONFIG_ALLOW_GIT",
    "NPM_CONFIG_GIT",
    "NPM_CONFIG_GLOBAL",
    "NPM_CONFIG_IGNORE_SCRIPTS",
];

/// npm's codes for a manifest that cannot be locked.
const SOURCES_FAULTS: [&str; 8] = [
    "E404",
    "EALLOWGIT",
    "EBADPLATFORM",
    "EINVALID",
    "EOVERRIDE",
    "ERESOLVE",
    "ETARGET",
    "EUNSUPPORTEDPROTOCOL",
];

const DESCRIBE: &str = "JSON.stringify({program: fs.realpathSync(process.execPath), \
    version: process.versions.node.split('.', 2).join('.')})";

fn find(site: &Site, name: &str) -> Result<PathBuf, Fault> {
    interpreted::find_program(site.machine, name).ok_or_else(|| {
        Fault::setup(
            format!("{name} is not on PATH, and Node packs need it"),
            "Install Node from https://nodejs.org, or set PATH in .env",
        )
    })
}

fn node(site: &Site) -> Result<Command, Fault> {
    Ok(interpreted::with_users_settings(site.machine, &find(site, "node")?, &IGNORED_VARIABLES))
}

/// A package from git would run its `prepare` script whatever the options say, so git is off too.
pub fn command(site: &Site) -> Result<Command, Fault> {
    let command = Command { program: find(site, "npm")?, ..node(site)? };
    let off = ["audit", "fund", "update_notifier", "git"];
    let command =
        off.iter().fold(command, |npm, name| npm.env(&format!("npm_config_{name}"), "false"));
    Ok(command.env("npm_config_ignore_scripts", "true").env("npm_config_allow_git", "none"))
}

pub fn requirements(site: &Site) -> Vec<Requirement> {
    let version = node(site).ok().map(|node| Version {
        command: node.args(["-p", "'node ' + process.versions.node"]),
        oldest: Some(OLDEST.into()),
        remedy_if_broken: "Install Node again",
        remedy_if_old: "Install a newer Node",
    });
    vec![
        Requirement { name: "node", program: find(site, "node"), version },
        Requirement { name: "npm", program: find(site, "npm"), version: None },
    ]
}

pub fn find_interpreter(site: &Site) -> Result<Command, Fault> {
    Ok(node(site)?.args(["-p", DESCRIBE]).cwd(&site.sources))
}

pub fn lock(site: &Site) -> Result<Command, Fault> {
    let manifest = Manifest::read(&fs::read_to_string(site.sources.join(CONVENTIONS.manifest))?)?;
    let before = manifest.locked_before().map(|time| format!("--before={time}"));
    Ok(in_folder(
        command(site)?.args(["install", "--package-lock-only"]).args(before),
        &site.sources,
    ))
}

fn in_folder(npm: Command, folder: &Path) -> Command {
    npm.args(["--package-lock=true", "--include=dev", "--prefix"]).args([folder]).cwd(folder)
}

pub fn environment(target: &Target) -> Result<Environment, Fault> {
    let folder = interpreted::environment_folder(target, "");
    let download = in_folder(command(&target.site)?.args(["ci"]), &folder);
    let has_scripts = LockFile::read(target.lock).has_install_scripts();
    let finish = has_scripts.then(|| install_scripts(target, &download.program, &folder)).flatten();
    let files = interpreted::environment_files(&CONVENTIONS, target);
    Ok(Environment { folder, files, download, finish })
}

/// With no network a native module is compiled, against the headers that came with Node.
fn install_scripts(target: &Target, npm: &Path, folder: &Path) -> Option<Confined> {
    let node = Interpreter::of(target.unit);
    let beside_node = node.prefix().join("lib/node_modules/npm/bin/npm-cli.js");
    let script = beside_node.canonicalize().or_else(|_| npm.canonicalize()).ok()?;
    let command = (Command::new(&node.program).args([&script]).args(["rebuild", "--offline"]))
        .env("PATH", format!("{}:{}", node.bin().display(), target.site.machine.path()))
        .env("npm_config_nodedir", node.prefix());
    let package = script.ancestors().find(|above| above.ends_with("npm")).unwrap_or(&script);
    let read = [target.unit.needs.clone(), vec![package.to_owned()]].concat();
    Some(Confined { command: in_folder(command, folder), read })
}

pub fn blame(failed: &Output) -> Fault {
    let said = shorten(failed.stderr.trim(), 2000);
    if SOURCES_FAULTS.iter().any(|code| said.contains(&format!("code {code}"))) {
        return Fault::patch(said);
    }
    let remedy = "Check the network, and npm's settings for registries and certificates";
    Fault::machine(format!("npm {}: {said}", failed.exit), remedy)
}
