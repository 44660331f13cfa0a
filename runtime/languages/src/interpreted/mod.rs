//! What Python and Node packs have in common: each is a project of its own, runs on an
//! interpreter of this machine, and shares its installed packages between releases.

pub mod report;
pub mod suite;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Map, json};
use toolmend_core::digest;
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Exit, Output};
use toolmend_core::tree::Tree;

use crate::{Conventions, Layout, Machine, Site, Target, Unit, pack};

/// The folder of a release that holds the pack's own files.
pub const APP: &str = "app";

/// Where programs are installed that a host's bare `PATH` leaves out. The first are in the home.
const USUAL_PLACES: [&str; 5] =
    [".local/bin", ".cargo/bin", ".volta/bin", "/opt/homebrew/bin", "/usr/local/bin"];

/// As it describes itself, in JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct Interpreter {
    pub program: PathBuf,
    /// Up to the minor version.
    pub version: String,
    #[serde(default)]
    modified: Option<SystemTime>,
}

impl Interpreter {
    pub fn read(described: &str) -> Result<Self, Fault> {
        let found: Self = serde_json::from_str(described.lines().last().unwrap_or_default())?;
        Ok(Self { modified: modified(&found.program), ..found })
    }

    pub fn of(unit: &Unit) -> Self {
        let stored = unit.detail.get("interpreter");
        stored.and_then(|stored| Self::deserialize(stored).ok()).unwrap_or_default()
    }

    pub fn bin(&self) -> &Path {
        self.program.parent().unwrap_or(Path::new("/"))
    }

    pub fn prefix(&self) -> &Path {
        self.bin().parent().unwrap_or(Path::new("/"))
    }
}

/// What an interpreter reads in order to run. Its prefix as a whole may be the home folder.
pub fn installation(program: &Path) -> Vec<PathBuf> {
    let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/"));
    let parts = ["lib", "lib64", "include", "ssl", "share/zoneinfo"].map(|part| prefix.join(part));
    parts.into_iter().chain([program.to_owned()]).filter(|path| path.exists()).collect()
}

fn modified(program: &Path) -> Option<SystemTime> {
    program.metadata().ok()?.modified().ok()
}

pub fn is_current(layout: &Layout) -> bool {
    let mut interpreters = layout.units.iter().map(Interpreter::of);
    interpreters.all(|known| known.modified.is_some() && known.modified == modified(&known.program))
}

/// `start_up` is toolmend's own code in each release.
pub fn layout_key(names: &Conventions, start_up: &[&str], tree: &Tree, project: &str) -> String {
    let text = |name| tree.text(&format!("{project}/{name}")).unwrap_or_default();
    let parts = [project, text(names.manifest), text(names.lock_file)];
    digest(parts.iter().chain(start_up))[..16].to_owned()
}

/// `site` holds the stand-in.
pub fn layout(
    (names, start_up): (&Conventions, &[&str]),
    site: &Site,
    interpreter: Interpreter,
    (lock, packages): (String, BTreeSet<String>),
) -> Result<Layout, Fault> {
    let stand_in = std::fs::read_to_string(site.sources.join(names.manifest))?;
    let own = [format!("{} {}", names.name, interpreter.version), digest(start_up)];
    let unit = Unit {
        folder: site.project.clone(),
        folders: vec![site.project.clone()],
        // What it locks counts, however it is written.
        unused: vec![format!("{}/{}", site.project, names.lock_file)],
        locked: packages.into_iter().chain(own).collect(),
        needs: installation(&interpreter.program),
        detail: Map::from_iter([
            ("interpreter".into(), json!(interpreter)),
            ("stand_in".into(), stand_in.into()),
        ]),
        ..Unit::default()
    };
    Ok(Layout { units: vec![unit], lock })
}

/// Where a target's packages are installed. `variant` tells apart several sets from one lock file.
pub fn environment_folder(target: &Target, variant: &str) -> PathBuf {
    let Interpreter { program, version, .. } = Interpreter::of(target.unit);
    let key = digest([target.lock, variant, &version, &program.to_string_lossy()]);
    target.environments.join(&key[..16])
}

/// What a package manager installs an environment from.
pub fn environment_files(names: &Conventions, target: &Target) -> Tree {
    let stand_in = target.unit.detail.get("stand_in").and_then(|text| text.as_str());
    Tree::from_iter([
        (names.manifest, stand_in.unwrap_or_default()),
        (names.lock_file, target.lock),
    ])
}

/// The files that are served, as a release holds them.
pub fn app_files(target: &Target) -> Tree {
    let is_served = |path: &str| target.unit.builds_from(&format!("{}/{path}", target.unit.folder));
    let served = target.files.files.iter().filter(|(path, _)| is_served(path));
    Tree { files: served.map(|(path, file)| (format!("{APP}/{path}"), file.clone())).collect() }
}

pub fn find_program(machine: &dyn Machine, name: &str) -> Option<PathBuf> {
    let home = machine.home().unwrap_or_default();
    let mut usual = USUAL_PLACES.iter().map(|place| home.join(place).join(name));
    machine.find_program(name).or_else(|| usual.find(|path| path.is_absolute() && path.is_file()))
}

/// A package manager with the user's variables, since any of them may name a registry, a
/// certificate or a token. Those that start with one of `except` would change what it does.
pub fn with_users_settings(machine: &dyn Machine, program: &Path, except: &[&str]) -> Command {
    let mut variables = machine.variables().clone();
    variables.retain(|name, _| !except.iter().any(|start| name.to_uppercase().starts_with(start)));
    let beside = program.parent().unwrap_or(Path::new("/"));
    let path = format!("{}:{}", machine.path(), beside.display());
    Command::new(program).envs(variables).env("PATH", path).env("NO_COLOR", "1")
}

/// The sources are at fault if a check of them fails, and not if it was killed.
pub fn check_build(built: &Output) -> Result<(), Fault> {
    match &built.exit {
        Exit::Code(0) => Ok(()),
        Exit::Code(1..128) => Err(Fault::patch(format!("{}{}", built.stdout, built.stderr))),
        exit => Err(Fault::unforeseen(format!("the build {exit}: {}", built.stderr))),
    }
}

/// The changed manifests with this name that are directly in a pack's folder.
pub fn changed_manifests(name: &str, base: &Tree, fix: &Tree) -> Vec<String> {
    let mut paths = base.changed_paths(fix);
    paths
        .retain(|path| pack::owning_folder(path).is_some_and(|at| *path == format!("{at}/{name}")));
    paths
}

/// A path's parts inside its pack, in lower case because some file systems ignore it. What is in
/// `cases/` is never run, and has none.
pub fn parts_in_pack(path: &str) -> Vec<String> {
    let inside = pack::name_at(path).map_or(usize::MAX, |_| 2);
    let parts: Vec<_> = path.split('/').skip(inside).map(str::to_lowercase).collect();
    if parts.first().is_some_and(|first| first == "cases") { Vec::new() } else { parts }
}

/// The one that all the choices agree on, or else the one with the package's own name.
pub fn sole_choice(choices: &[(String, String)], package: &str) -> Option<String> {
    let (_, first) = choices.first()?;
    let named = choices.iter().find(|(name, _)| name == package).map(|(_, choice)| choice);
    Some(first).filter(|_| choices.iter().all(|(_, other)| other == first)).or(named).cloned()
}

pub fn unknown_entry(target: &Target, problem: &str, choices: &[(String, String)]) -> Fault {
    let names: Vec<_> = choices.iter().map(|(name, _)| name.as_str()).collect();
    let among = match names.is_empty() {
        true => "the file to start".to_owned(),
        false => format!("one of {}, or to a file", names.join(", ")),
    };
    Fault::patch(format!("{problem}. Set `packs.{}.entry` to {among}", target.pack))
}

pub fn fill_templates(templates: &[(&str, &str)], name: &str) -> Vec<(String, String)> {
    let fill = |text: &str| {
        text.replace("{{name}}", name).replace("{{identifier}}", &name.replace('-', "_"))
    };
    let file =
        |(path, text): &(&str, &str)| (format!("{}/{path}", pack::folder_of(name)), fill(text));
    templates.iter().map(file).collect()
}
