//! Rust packs: the binary crates of the toolbox's one Cargo workspace.

mod editing;
mod essence;
mod layout;
mod libtest;
mod lock_file;
mod manifest;
mod messages;
mod spans;
mod syntax;
mod toolchain;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Output};
use toolmend_core::request::Request;
use toolmend_core::tree::Tree;

use self::toolchain::Cargo;
use crate::editing::Editing;
use crate::pack::{self, Folder};
use crate::syntax::Syntax;
use crate::{
    Built, Conventions, Language, Launch, Layout, Manager, Requirement, Scaffold, Sharing, Site,
    Suite, SuitePlan, Target, Toolchain,
};

const MANAGERS: &[Manager] = &[
    Manager::at(".rustup").or("RUSTUP_HOME"),
    Manager::at(".cargo").or("CARGO_HOME").only(&["bin", "registry", "git", "config.toml"]),
];

const CONVENTIONS: Conventions = Conventions {
    name: "Rust",
    keyword: "rust",
    manifest: "Cargo.toml",
    lock_file: "Cargo.lock",
    registry: "crates.io",
    shared_inputs: &["Cargo.toml", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml"],
    essence: Some(essence::of),
    read_only: &[".cargo", "rust-toolchain", "rust-toolchain.toml"],
    credentials: &[".cargo/credentials", ".cargo/credentials.toml"],
    managers: MANAGERS,
    build_moves_files: true,
    rules: include_str!("prompts/rules.md"),
    test_command: Some("cargo test --offline -p PACKAGE"),
};

const TEMPLATES: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("templates/Cargo.toml.in")),
    ("src/main.rs", include_str!("templates/main.rs.in")),
    ("cases/ordinary.jsonl", include_str!("templates/ordinary.jsonl.in")),
];

const MESSAGES: &str = "--message-format=json";

pub struct Rust;

impl Language for Rust {
    fn conventions(&self) -> &Conventions {
        &CONVENTIONS
    }

    fn recognises(&self, folder: &dyn Folder) -> bool {
        let declares_binary = || {
            let manifest = folder.text("Cargo.toml").unwrap_or_default().parse::<toml::Table>();
            manifest.is_ok_and(|manifest| manifest.contains_key("bin"))
        };
        folder.has("Cargo.toml")
            && (folder.has("src/main.rs") || folder.has("src/bin") || declares_binary())
    }

    fn project_of(&self, _: &str) -> String {
        String::new()
    }

    fn layout_key(&self, tree: &Tree, _: &str) -> String {
        layout::key(tree)
    }

    fn describe(&self, site: &Site) -> Result<Option<Command>, Fault> {
        let arguments = ["metadata", "--no-deps", "--offline", "--format-version", "1"];
        Ok(Some(Cargo::find(site)?.command().args(arguments)))
    }

    fn lock(&self, site: &Site, _: &str) -> Result<Vec<Command>, Fault> {
        Ok(Cargo::find(site)?.offline_then_online(&["update", "--workspace"]))
    }

    fn fetch(&self, site: &Site) -> Result<Vec<Command>, Fault> {
        Ok(Cargo::find(site)?.offline_then_online(&["fetch", "--target", "host-tuple"]))
    }

    fn blame(&self, failed: &Output) -> Fault {
        messages::blame_cargo(failed)
    }

    fn read_layout(&self, _: &Site, described: &str, lock: String) -> Result<Layout, Fault> {
        Ok(layout::read(described, lock)?)
    }

    fn make_room(&self, tree: &mut Tree, folders: &[String]) {
        manifest::exclude(tree, folders);
    }

    fn packages(&self, lock: &str, asked: &[&str]) -> BTreeSet<String> {
        lock_file::LockFile::read(lock).unwrap_or_default().foreign_packages(asked)
    }

    fn toolchain(&self, site: &Site) -> Result<Toolchain, Fault> {
        Ok(Cargo::find(site)?.toolchain)
    }

    fn build(&self, Target { site, unit, .. }: &Target) -> Result<Command, Fault> {
        let binary = layout::binary(unit).unwrap_or_default();
        Ok(Cargo::find(site)?.compiling(unit, &["build", "--bin", binary, MESSAGES]))
    }

    fn progress(&self, line: &str) -> Option<String> {
        messages::compiled_crate(line)
    }

    fn read_build(&self, &Target { pack, .. }: &Target, built: &Output) -> Result<Built, Fault> {
        let binary = messages::artifacts(built)?.into_iter().rev().find_map(|made| made.executable);
        let binary = binary.ok_or_else(|| Fault::unforeseen("cargo built no binary"))?;
        Ok(Built {
            files: vec![(binary.into(), pack.to_owned())],
            launch: Launch { program: pack.into(), ..Launch::default() },
            ..Built::default()
        })
    }

    fn build_tests(&self, Target { site, unit, .. }: &Target) -> Result<Command, Fault> {
        let command = Cargo::find(site)?.compiling(unit, &["test", "--no-run", MESSAGES]);
        // Tests run once, so optimising a pack's own code would cost more than it saves.
        Ok(match layout::binary(unit).and(layout::package(unit)) {
            Some(name) => {
                command.args(["--config", &format!("profile.pack.package.{name}.opt-level=0")])
            }
            None => command,
        })
    }

    fn suites(&self, target: &Target, built: &Output) -> Result<Vec<SuitePlan>, Fault> {
        libtest::plans(&target.site, target.unit, &messages::artifacts(built)?)
    }

    fn read_suite(&self, ran: &Output) -> Suite {
        libtest::parse(&ran.stdout)
    }

    fn sharing(&self, entry: &Path) -> Sharing {
        match entry.extension().and_then(|ending| ending.to_str()) {
            Some("rlib" | "rmeta" | "so" | "o" | "a") => Sharing::Link,
            _ if entry.ends_with("incremental") => Sharing::Skip,
            _ => Sharing::Copy,
        }
    }

    fn forbids_path(&self, path: &str) -> Option<&'static str> {
        manifest::forbids_path(path)
    }

    fn forbids_change(&self, base: &Tree, fix: &Tree, asked: &Request) -> Option<(String, String)> {
        manifest::forbids_change(base, fix, asked)
    }

    fn declare(&self, tree: Tree, dependencies: &BTreeMap<String, String>) -> Result<Tree> {
        manifest::declare(tree, dependencies)
    }

    fn check_root(&self, root: &Path) -> Result<(), Fault> {
        toolchain::check_root(root)
    }

    fn requirements(&self, site: &Site) -> Vec<Requirement> {
        toolchain::requirements(site)
    }

    fn scaffold(&self, tree: &Tree, name: &str) -> Result<Scaffold> {
        ensure!(
            tree.text("library/Cargo.toml").is_some(),
            "a new pack is built on library/, which this toolbox lacks. \
             `toolmend init` makes one with it"
        );
        let (folder, identifier) = (pack::folder_of(name), name.replace('-', "_"));
        let fill = |(file, template): (&str, &str)| {
            let text = template.replace("{{name}}", name).replace("{{identifier}}", &identifier);
            (format!("{folder}/{file}"), text)
        };
        Ok(Scaffold {
            files: TEMPLATES.map(fill).to_vec(),
            guide: format!(
                "Its tools go in {folder}/src/main.rs.\n\n  \
                 toolmend call {identifier}_greet '{{\"name\": \"world\"}}'\n  \
                 cargo test -p pack-{name}"
            ),
            remedy_if_left_out: "Add \"tools/*\" to `members` in Cargo.toml",
        })
    }

    fn syntax(&self) -> Option<&dyn Syntax> {
        Some(&syntax::RustSyntax)
    }

    fn editing(&self) -> Option<&dyn Editing> {
        Some(&editing::RustEditing)
    }
}
