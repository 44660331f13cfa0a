//! How a Python pack and its tests are started.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;
use toolmend_core::fault::Fault;
use toolmend_core::process::Command;
use toolmend_core::tree::Tree;

use super::manifest::{Manifest, split};
use super::{CONVENTIONS, uv};
use crate::interpreted::suite::{self, Runner};
use crate::interpreted::{self, APP, Interpreter};
use crate::{Built, DataCopy, Launch, Purpose, SuitePlan, Target};

pub const START_UP: [&str; 2] =
    [include_str!("boot/start.py"), include_str!("boot/_toolmend_wire.py")];

const PYTEST: &str = "python -m pytest -q --continue-on-collection-errors --ignore=cases";

const PREPARE_TESTS: &str = r#"
mkdir -p "$work/installed/$TOOLMEND_DIST"
printf %s "$TOOLMEND_METADATA" >"$work/installed/$TOOLMEND_DIST/METADATA"
(IFS=:; for it in $TOOLMEND_RENAMED; do ln -s "$PWD/${it#*=}" "$work/installed/${it%%=*}"; done)
export PYTHONPATH="$(IFS=:; for root in $TOOLMEND_ROOTS; do printf %s "$PWD/$root:"; done)$work/installed"
export PYTEST_ADDOPTS="--junitxml=$TOOLMEND_JUNIT -p no:cacheprovider"
"#;

/// As `boot/start.py` reads it.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    File(String),
    /// A module, or `module:function`.
    Import(String),
}

struct Project {
    manifest: Manifest,
    roots: Vec<String>,
}

impl Project {
    fn of(files: &Tree) -> Result<Self, Fault> {
        let manifest = Manifest::at(files, CONVENTIONS.manifest)?;
        Ok(Self { roots: manifest.import_roots(files), manifest })
    }

    fn name(&self) -> &str {
        self.manifest.text("project.name").unwrap_or_default()
    }

    /// The folder and text that tell `importlib.metadata` its version.
    fn metadata(&self) -> (String, String) {
        let name = split(self.name()).0;
        let version = self.manifest.text("project.version").unwrap_or("0");
        let folder = format!("{}.dist-info", name.replace('-', "_"));
        (folder, format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"))
    }

    fn entry(&self, files: &Tree, wanted: Option<&str>) -> Option<Entry> {
        let scripts = self.manifest.scripts();
        let file = |path: &str| files.files.contains_key(path).then(|| Entry::File(path.into()));
        if let Some(wanted) = wanted.map(|wanted| wanted.trim_start_matches("./")) {
            let script = scripts.iter().find(|(name, _)| name == wanted);
            let module = || self.top_level(files, wanted).map(|_| Entry::Import(wanted.into()));
            return script
                .map(|(_, start)| Entry::Import(start.clone()))
                .or(file(wanted))
                .or_else(module);
        }
        if !scripts.is_empty() {
            return interpreted::sole_choice(&scripts, self.name()).map(Entry::Import);
        }
        let package = |path: &String| {
            let inside = self.roots.iter().find_map(|root| path.strip_prefix(&format!("{root}/")));
            let package = inside.unwrap_or(path).strip_suffix("/__main__.py")?;
            (!package.contains('/') && package != "tests").then(|| package.to_owned())
        };
        match &files.files.keys().filter_map(package).collect::<Vec<_>>()[..] {
            [only] => Some(Entry::Import(only.clone())),
            _ => {
                ["server.py", "main.py", "src/server.py", "src/main.py"].into_iter().find_map(file)
            }
        }
    }

    /// The pack's own package or module that an import begins with.
    fn top_level(&self, files: &Tree, import: &str) -> Option<String> {
        let top = import.split(['.', ':']).next()?.trim();
        let paths = self.roots.iter().map(|root| format!("{root}/{top}").replace("./", ""));
        let paths = paths.chain(self.manifest.renamed_packages().get(top).map(|at| at.to_string()));
        let mut paths = paths.flat_map(|path| [format!("{path}.py"), path]);
        paths.find(|path| files.files.contains_key(path) || files.under(path).next().is_some())
    }

    fn entry_of(&self, target: &Target) -> Result<Entry, Fault> {
        self.entry(&target.files, target.entry.as_deref()).ok_or_else(|| {
            let problem = match &target.entry {
                Some(entry) => format!("the pack has no script, module or file {entry:?}"),
                None => "it is not clear what starts this server".to_owned(),
            };
            interpreted::unknown_entry(target, &problem, &self.manifest.scripts())
        })
    }
}

/// A start would miss a mistake in a module that is imported later.
pub fn check_syntax(target: &Target) -> Result<Command, Fault> {
    let project = Project::of(&target.files)?;
    let own = match project.entry_of(target)? {
        Entry::Import(import) => project.top_level(&target.files, &import),
        Entry::File(path) => Some(path),
    };
    let check = ["-I", "-S", "-c", include_str!("boot/check_syntax.py")];
    Ok((Command::new(Interpreter::of(target.unit).program).args(check))
        .args(own.map(|path| format!("{}/{path}", target.unit.folder)))
        .cwd(&target.site.sources))
}

pub fn release(target: &Target) -> Result<Built, Fault> {
    let (project, mut written) = (Project::of(&target.files)?, interpreted::app_files(target));
    let (folder, metadata) = project.metadata();
    let plan = json!({
        "entry": project.entry_of(target)?,
        "roots": project.roots,
        "renamed": project.manifest.renamed_packages(),
        "name": project.name(),
        "folder": target.unit.folder,
    });
    written.write("boot/start.py", START_UP[0]);
    written.write("boot/_toolmend_wire.py", START_UP[1]);
    written.write("boot/start.json", plan.to_string());
    written.write(&format!("boot/{folder}/METADATA"), metadata);

    let environment = uv::folder(target, Purpose::Serving);
    let bin = environment.join(".venv/bin");
    let launch = Launch {
        program: bin.join("python"),
        args: ["-I", "-B", "{release}/boot/start.py", "{copy}"].map(String::from).into(),
        read: [vec![environment], target.unit.needs.clone()].concat(),
        env: [("FASTMCP_CHECK_FOR_UPDATES".into(), "off".into())].into(),
        path: vec![bin],
        copy: Some(DataCopy { folder: APP.into(), code: vec![".py".into()], is_run: false }),
    };
    Ok(Built { files: Vec::new(), written, launch })
}

pub fn has_tests(target: &Target) -> bool {
    let is_test = |path: &String| {
        let name = path.rsplit('/').next().unwrap_or_default();
        !path.starts_with("cases/")
            && (name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py")))
    };
    target.test.is_some() || target.files.files.keys().any(is_test)
}

pub fn tests(target: &Target) -> Result<SuitePlan, Fault> {
    let project = Project::of(&target.files)?;
    let runner = target.test.clone().map_or(Runner::Reporting(PYTEST, Vec::new()), Runner::Other);
    let bin: PathBuf = uv::folder(target, Purpose::Testing).join(".venv/bin");
    let from = target.site.sources.join(&target.unit.folder);
    let mut plan = suite::plan(target, &from, PREPARE_TESTS, runner, &[bin]);
    let (folder, metadata) = project.metadata();
    let renamed = project.manifest.renamed_packages().into_iter();
    let renamed: Vec<_> = renamed.map(|(name, at)| format!("{name}={at}")).collect();
    plan.command = (plan.command.env("TOOLMEND_ROOTS", project.roots.join(":")))
        .env("TOOLMEND_RENAMED", renamed.join(":"))
        .env("TOOLMEND_DIST", folder)
        .env("TOOLMEND_METADATA", metadata)
        .env("FASTMCP_CHECK_FOR_UPDATES", "off");
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_is_the_named_one_or_the_only_one() {
        let (import, file) =
            (|to: &str| Some(Entry::Import(to.into())), |at: &str| Some(Entry::File(at.into())));
        let two = "scripts = {x = 'a:x', y = 'a:y'}";
        for (scripts, paths, wanted, expected) in [
            ("scripts = {x = 'a:x', y = 'a:x'}", "server.py", None, import("a:x")),
            ("scripts = {x = 'a:x', p = 'a:p'}", "server.py", None, import("a:p")),
            (two, "server.py", None, None),
            (two, "server.py", Some("y"), import("a:y")),
            (two, "run/it.py", Some("./run/it.py"), file("run/it.py")),
            (two, "src/a/b.py", Some("a.b:main"), import("a.b:main")),
            (two, "src/a/b.py", Some("z"), None),
            ("", "src/a/__main__.py main.py", None, import("a")),
            ("", "other.py server.py", None, file("server.py")),
            ("", "other.py", None, None),
        ] {
            let mut files = Tree::from_iter(paths.split(' ').map(|path| (path, "")));
            files.write("pyproject.toml", format!("[project]\nname = 'p'\n{scripts}"));
            assert_eq!(Project::of(&files).unwrap().entry(&files, wanted), expected, "{paths}");
        }
    }
}
