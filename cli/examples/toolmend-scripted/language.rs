//! A pack is a folder with a `pack.script`, and this program is its interpreter. A script that is
//! only `program PATH` stands for that program. While `broken-machine` lies beside the toolbox, no
//! build works.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use toolmend_core::digest;
use toolmend_core::fault::Fault;
use toolmend_core::process::{Command, Exit, Output};
use toolmend_core::request::Request;
use toolmend_core::tree::Tree;
use toolmend_languages::pack::{Folder, folder_of};
use toolmend_languages::*;

const SCRIPT: &str = "pack.script";

const CONVENTIONS: Conventions = Conventions {
    name: "Scripted",
    keyword: "scripted",
    manifest: SCRIPT,
    lock_file: "pack.lock",
    registry: "scripted",
    shared_inputs: &[],
    essence: None,
    read_only: &[],
    credentials: &[],
    managers: &[],
    build_moves_files: false,
    rules: "A tool is two lines of pack.script.\n",
    test_command: Some("true"),
};

pub struct Scripted;

fn interpreter(role: &str, site: &Site) -> Result<Command, Fault> {
    if site.toolbox.with_file_name("broken-machine").exists() {
        return Ok(Command::new("/bin/sh").args(["-c", "kill -9 $$"]));
    }
    let script = site.sources.join(&site.project).join(SCRIPT);
    Ok(Command::new(std::env::current_exe()?).args([format!("--script-{role}")]).args([script]))
}

impl Language for Scripted {
    fn conventions(&self) -> &Conventions {
        &CONVENTIONS
    }

    fn recognises(&self, folder: &dyn Folder) -> bool {
        folder.has(SCRIPT)
    }

    fn project_of(&self, pack_folder: &str) -> String {
        pack_folder.to_owned()
    }

    fn layout_key(&self, _: &Tree, project: &str) -> String {
        digest([project])
    }

    fn describe(&self, _: &Site) -> Result<Option<Command>, Fault> {
        Ok(None)
    }

    fn lock(&self, _: &Site, _: &str) -> Result<Vec<Command>, Fault> {
        Ok(Vec::new())
    }

    fn blame(&self, failed: &Output) -> Fault {
        match &failed.exit {
            Exit::Code(_) => Fault::patch(&failed.stderr),
            exit => Fault::machine(format!("the interpreter {exit}"), "Mend the machine"),
        }
    }

    fn read_layout(&self, site: &Site, _: &str, lock: String) -> Result<Layout, Fault> {
        let folder = site.project.clone();
        let unit =
            Unit { folders: vec![folder.clone(), "library".into()], folder, ..Unit::default() };
        Ok(Layout { units: vec![unit], lock })
    }

    fn packages(&self, _: &str, _: &[&str]) -> BTreeSet<String> {
        BTreeSet::new()
    }

    fn toolchain(&self, _: &Site) -> Result<Toolchain, Fault> {
        Ok(Toolchain { readable: vec![std::env::current_exe()?], ..Toolchain::default() })
    }

    fn build(&self, Target { site, .. }: &Target) -> Result<Command, Fault> {
        interpreter("check", site)
    }

    fn read_build(
        &self,
        Target { site, pack, .. }: &Target,
        built: &Output,
    ) -> Result<Built, Fault> {
        if !built.succeeded() {
            return Err(self.blame(built));
        }
        let script = site.sources.join(folder_of(pack)).join(SCRIPT);
        let (program, args) = match std::fs::read_to_string(&script)?.strip_prefix("program ") {
            Some(program) => (program.into(), Vec::new()),
            None => (
                std::env::current_exe()?,
                vec!["--script-serve".into(), format!("{{release}}/{SCRIPT}")],
            ),
        };
        let read = vec![std::path::PathBuf::clone(&program)];
        let launch = Launch { read, program, args, ..Launch::default() };
        Ok(Built { files: vec![(script, SCRIPT.into())], launch, ..Built::default() })
    }

    fn build_tests(&self, Target { site, .. }: &Target) -> Result<Command, Fault> {
        interpreter("check", site)
    }

    fn suites(
        &self,
        Target { site, unit, .. }: &Target,
        built: &Output,
    ) -> Result<Vec<SuitePlan>, Fault> {
        if !built.succeeded() {
            return Err(self.blame(built));
        }
        let (command, read) = (interpreter("test", site)?, vec![std::env::current_exe()?]);
        Ok(vec![SuitePlan { name: unit.folder.clone(), command, read, builds: false }])
    }

    fn read_suite(&self, ran: &Output) -> Suite {
        let tests = serde_json::from_str(&ran.stdout).ok();
        Suite { finished: tests.is_some(), tests: tests.unwrap_or_default(), ..Suite::default() }
    }

    fn forbids_path(&self, _: &str) -> Option<&'static str> {
        None
    }

    fn forbids_change(&self, _: &Tree, _: &Tree, _: &Request) -> Option<(String, String)> {
        None
    }

    fn requirements(&self, _: &Site) -> Vec<Requirement> {
        Vec::new()
    }

    fn scaffold(&self, _: &Tree, _: &str) -> Result<Scaffold> {
        bail!("a test writes its own script")
    }
}
