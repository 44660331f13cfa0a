//! Python packs: a `pyproject.toml`, locked and installed by uv.
//!
//! The pack itself is never built or installed, so its build backend never runs.

mod indexes;
mod launch;
mod limits;
mod lock_file;
mod manifest;
mod uv;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Output};
use toolmend_core::request::Request;
use toolmend_core::tree::Tree;

use self::manifest::Manifest;
use crate::interpreted::{self, Interpreter};
use crate::pack::{self, Folder};
use crate::syntax::Syntax;
use crate::{
    Built, Confined, Conventions, Environment, Language, Layout, Manager, Purpose, Requirement,
    Scaffold, Site, Suite, SuitePlan, Target, Toolchain, parsed,
};

const ENVIRONMENTS: &[&str] = &["*/bin", "*/lib", "*/pyvenv.cfg"];
const CONDA: &[&str] = &["bin", "lib", "envs/*/bin", "envs/*/lib"];
const MANAGERS: &[Manager] = &[
    Manager::at(".pyenv").or("PYENV_ROOT").without(&["vars", "versions/*/pip.conf"]),
    Manager::at(".local/share/uv/python").or("UV_PYTHON_INSTALL_DIR"),
    Manager::at(".local/share/uv/tools").or("UV_TOOL_DIR").without(&["*/uv-receipt.toml"]),
    Manager::at(".local/share/pipx")
        .or("PIPX_HOME")
        .only(&["venvs", "shared"])
        .without(&["venvs/*/pipx_metadata.json"]),
    Manager::at(".local").or("PYTHONUSERBASE").only(&["bin", "lib"]),
    Manager::at(".virtualenvs")
        .or("WORKON_HOME")
        .only(ENVIRONMENTS)
        .without(&["*/bin/postactivate", "*/bin/preactivate"]),
    Manager::at(".cache/pypoetry/virtualenvs").only(ENVIRONMENTS),
    Manager::at("miniconda3").only(CONDA),
    Manager::at("anaconda3").only(CONDA),
    Manager::at("miniforge3").only(CONDA),
    Manager::at("micromamba").or("MAMBA_ROOT_PREFIX").only(CONDA),
    Manager::at(".conda").only(CONDA),
];

const CONVENTIONS: Conventions = Conventions {
    name: "Python",
    keyword: "python",
    manifest: "pyproject.toml",
    lock_file: "uv.lock",
    registry: "PyPI",
    shared_inputs: &[],
    essence: None,
    read_only: &[],
    credentials: &[".config/uv", ".config/pip", ".pip", ".local/share/uv/credentials"],
    managers: MANAGERS,
    build_moves_files: false,
    rules: include_str!("rules.md"),
    test_command: None,
};

const TEMPLATES: [(&str, &str); 4] = [
    ("pyproject.toml", include_str!("templates/pyproject.toml.in")),
    ("server.py", include_str!("templates/server.py.in")),
    ("tests/test_server.py", include_str!("templates/test_server.py.in")),
    ("cases/ordinary.jsonl", include_str!("../interpreted/ordinary.jsonl.in")),
];

pub struct Python;

impl Python {
    /// uv with the user's own settings, and no arguments yet.
    pub fn uv(site: &Site) -> Result<Command, Fault> {
        uv::command(site)
    }
}

impl Language for Python {
    fn conventions(&self) -> &Conventions {
        &CONVENTIONS
    }

    fn recognises(&self, folder: &dyn Folder) -> bool {
        folder.has(CONVENTIONS.manifest)
    }

    fn project_of(&self, pack_folder: &str) -> String {
        pack_folder.to_owned()
    }

    fn layout_key(&self, tree: &Tree, project: &str) -> String {
        interpreted::layout_key(&CONVENTIONS, &launch::START_UP, tree, project)
    }

    fn stand_in(&self, tree: &Tree, project: &str) -> Result<Option<Tree>, Fault> {
        let manifest = Manifest::at(tree, &format!("{project}/{}", CONVENTIONS.manifest))?;
        Ok(Some(Tree::from_iter([(CONVENTIONS.manifest, manifest.stand_in()?)])))
    }

    fn describe(&self, site: &Site) -> Result<Option<Command>, Fault> {
        uv::find_interpreter(site).map(Some)
    }

    fn lock(&self, site: &Site, described: &str) -> Result<Vec<Command>, Fault> {
        uv::lock(site, &Interpreter::read(described)?)
    }

    /// uv locks for every Python that a project claims, and packages often claim too many.
    fn narrowed(&self, stand_in: &Tree, described: &str) -> Option<Tree> {
        let (Manifest(mut manifest), mut narrowed) =
            (Manifest::at(stand_in, CONVENTIONS.manifest).ok()?, stand_in.clone());
        let versions = format!(">={}", Interpreter::read(described).ok()?.version);
        let project = manifest.get_mut("project")?.as_table_mut()?;
        project.insert("requires-python".into(), versions.into());
        narrowed.write(CONVENTIONS.manifest, manifest.to_string());
        Some(narrowed)
    }

    fn by_building(&self, command: &Command, failed: &Output) -> Option<Confined> {
        uv::by_building(command, failed)
    }

    fn blame(&self, failed: &Output) -> Fault {
        uv::blame(failed)
    }

    fn read_layout(&self, site: &Site, described: &str, lock: String) -> Result<Layout, Fault> {
        let (interpreter, packages) = (Interpreter::read(described)?, self.packages(&lock, &[]));
        interpreted::layout((&CONVENTIONS, &launch::START_UP), site, interpreter, (lock, packages))
    }

    fn is_current(&self, layout: &Layout) -> bool {
        interpreted::is_current(layout)
    }

    fn dependencies(&self, tree: &Tree, project: &str) -> BTreeMap<String, String> {
        let manifest = Manifest::at(tree, &format!("{project}/{}", CONVENTIONS.manifest));
        manifest.iter().flat_map(Manifest::requirements).map(manifest::split).collect()
    }

    fn lock_like(&self, resolved: &str, kept: &str) -> String {
        let is_theirs = lock_file::without_own_group(kept).is_none();
        let theirs = lock_file::without_own_group(resolved).filter(|_| is_theirs);
        theirs.unwrap_or_else(|| resolved.to_owned())
    }

    fn packages(&self, lock: &str, asked: &[&str]) -> BTreeSet<String> {
        lock_file::packages(lock, asked)
    }

    fn toolchain(&self, _: &Site) -> Result<Toolchain, Fault> {
        Ok(Toolchain::default())
    }

    fn environment(&self, target: &Target, purpose: Purpose) -> Result<Option<Environment>, Fault> {
        let is_needed = purpose == Purpose::Serving || launch::has_tests(target);
        is_needed.then(|| uv::environment(target, purpose)).transpose()
    }

    fn build(&self, target: &Target) -> Result<Command, Fault> {
        launch::check_syntax(target)
    }

    fn read_build(&self, target: &Target, built: &Output) -> Result<Built, Fault> {
        interpreted::check_build(built)?;
        launch::release(target)
    }

    fn build_tests(&self, target: &Target) -> Result<Command, Fault> {
        launch::check_syntax(target)
    }

    fn suites(&self, target: &Target, built: &Output) -> Result<Vec<SuitePlan>, Fault> {
        interpreted::check_build(built)?;
        launch::has_tests(target).then(|| launch::tests(target)).into_iter().collect()
    }

    fn read_suite(&self, ran: &Output) -> Suite {
        interpreted::report::read(ran)
    }

    fn forbids_path(&self, path: &str) -> Option<&'static str> {
        limits::forbids_path(path)
    }

    fn forbids_change(&self, base: &Tree, fix: &Tree, _: &Request) -> Option<(String, String)> {
        let mut manifests =
            interpreted::changed_manifests(CONVENTIONS.manifest, base, fix).into_iter();
        manifests
            .find_map(|path| Some((path.clone(), limits::check_manifest(&path, base, fix).err()?)))
    }

    fn requirements(&self, site: &Site) -> Vec<Requirement> {
        vec![uv::requirement(site)]
    }

    fn scaffold(&self, _: &Tree, name: &str) -> Result<Scaffold> {
        let (folder, identifier) = (pack::folder_of(name), name.replace('-', "_"));
        Ok(Scaffold {
            files: interpreted::fill_templates(&TEMPLATES, name),
            guide: format!(
                "Its tools go in {folder}/server.py.\n\n  \
                 toolmend call {identifier}_greet '{{\"name\": \"world\"}}'\n  \
                 uv run --directory {folder} pytest"
            ),
            remedy_if_left_out: "",
        })
    }

    fn syntax(&self) -> Option<&dyn Syntax> {
        parsed::python()
    }
}
