//! Node packs, in JavaScript or TypeScript: a `package.json`, locked and installed by npm.

mod launch;
mod limits;
mod lock_file;
mod manifest;
mod npm;
mod runner;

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
    Built, Conventions, Environment, Language, Layout, Manager, Purpose, Requirement, Scaffold,
    Site, Suite, SuitePlan, Target, Toolchain, parsed,
};

const MANAGERS: &[Manager] = &[
    Manager::at(".nvm").or("NVM_DIR").only(&["versions"]).without(&["versions/*/*/etc"]),
    Manager::at(".local/share/fnm").or("FNM_DIR").without(&["*/*/installation/etc"]),
    Manager::at(".volta").or("VOLTA_HOME").without(&["tools/image/*/*/etc"]),
    Manager::at(".local/share/pnpm").or("PNPM_HOME"),
    Manager::at(".bun").or("BUN_INSTALL").only(&["bin"]),
    Manager::at(".asdf").or("ASDF_DATA_DIR").without(&["installs/*/*/etc"]),
    Manager::at(".tool-versions"),
    Manager::at(".local/share/mise").or("MISE_DATA_DIR").without(&["installs/*/*/etc"]),
    Manager::at(".config/mise/config.toml").or("MISE_GLOBAL_CONFIG_FILE"),
];

const CONVENTIONS: Conventions = Conventions {
    name: "Node",
    keyword: "typescript",
    manifest: "package.json",
    lock_file: "package-lock.json",
    registry: "npm",
    shared_inputs: &[],
    essence: None,
    read_only: &[],
    credentials: &[".yarnrc", ".yarnrc.yml"],
    managers: MANAGERS,
    build_moves_files: false,
    rules: include_str!("rules.md"),
    test_command: None,
};

const TEMPLATES: [(&str, &str); 7] = [
    (".gitignore", "/dist/\n/node_modules/\n"),
    ("package.json", include_str!("templates/package.json.in")),
    ("tsconfig.json", include_str!("templates/tsconfig.json.in")),
    ("src/index.ts", include_str!("templates/index.ts.in")),
    ("src/greet.ts", include_str!("templates/greet.ts.in")),
    ("tests/greet.test.ts", include_str!("templates/greet.test.ts.in")),
    ("cases/ordinary.jsonl", include_str!("../interpreted/ordinary.jsonl.in")),
];

pub struct Node;

impl Node {
    /// npm with the user's own settings and with scripts off, and no arguments yet.
    pub fn npm(site: &Site) -> Result<Command, Fault> {
        npm::command(site)
    }
}

impl Language for Node {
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
        npm::find_interpreter(site).map(Some)
    }

    fn lock(&self, site: &Site, _: &str) -> Result<Vec<Command>, Fault> {
        Ok(vec![npm::lock(site)?])
    }

    fn blame(&self, failed: &Output) -> Fault {
        npm::blame(failed)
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
        manifest.iter().flat_map(Manifest::dependencies).collect()
    }

    fn packages(&self, lock: &str, asked: &[&str]) -> BTreeSet<String> {
        lock_file::LockFile::read(lock).packages(asked)
    }

    fn toolchain(&self, _: &Site) -> Result<Toolchain, Fault> {
        Ok(Toolchain::default())
    }

    fn environment(&self, target: &Target, _: Purpose) -> Result<Option<Environment>, Fault> {
        npm::environment(target).map(Some)
    }

    fn build(&self, target: &Target) -> Result<Command, Fault> {
        launch::build(target, Purpose::Serving)
    }

    fn read_build(&self, target: &Target, built: &Output) -> Result<Built, Fault> {
        interpreted::check_build(built)?;
        launch::release(target)
    }

    fn build_tests(&self, target: &Target) -> Result<Command, Fault> {
        launch::build(target, Purpose::Testing)
    }

    fn suites(&self, target: &Target, built: &Output) -> Result<Vec<SuitePlan>, Fault> {
        interpreted::check_build(built)?;
        Ok(Vec::from_iter(launch::tests(target)?))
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
            .or_else(|| limits::changed_script(base, fix))
    }

    fn requirements(&self, site: &Site) -> Vec<Requirement> {
        npm::requirements(site)
    }

    fn scaffold(&self, _: &Tree, name: &str) -> Result<Scaffold> {
        let (folder, identifier) = (pack::folder_of(name), name.replace('-', "_"));
        Ok(Scaffold {
            files: interpreted::fill_templates(&TEMPLATES, name),
            guide: format!(
                "Its tools go in {folder}/src/index.ts.\n\n  \
                 toolmend call {identifier}_greet '{{\"name\": \"world\"}}'\n  \
                 cd {folder} && npm ci && npm run build && npm test"
            ),
            remedy_if_left_out: "",
        })
    }

    fn syntax(&self) -> Option<&dyn Syntax> {
        parsed::javascript()
    }
}
