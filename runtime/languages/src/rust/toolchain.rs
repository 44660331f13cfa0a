//! Finds cargo, and gives it the little that it needs inside a jail.

use std::path::{Path, PathBuf};

use toolmend_core::fault::Fault;
use toolmend_core::process::Command;

use crate::{Requirement, Site, Toolchain, Unit, Version};

/// A toolbox need not define the profile.
const PROFILE: [&str; 4] = ["--profile", "pack", "--config", "profile.pack.inherits=\"dev\""];

pub struct Cargo {
    program: PathBuf,
    sources: PathBuf,
    pub toolchain: Toolchain,
}

impl Cargo {
    pub fn find(site: &Site) -> Result<Self, Fault> {
        check_root(site.toolbox)?;
        Self::find_anywhere(site)
    }

    fn find_anywhere(site: &Site) -> Result<Self, Fault> {
        let machine = site.machine;
        let home = |variable: &str, default: &str| {
            let fallback = || machine.home().unwrap_or_default().join(default);
            machine.variable(variable).map_or_else(fallback, PathBuf::from)
        };
        let (cargo_home, rustup_home) =
            (home("CARGO_HOME", ".cargo"), home("RUSTUP_HOME", ".rustup"));
        let installed = || Some(cargo_home.join("bin/cargo")).filter(|path| path.is_file());
        let program = machine.find_program("cargo").or_else(installed).ok_or_else(|| {
            Fault::setup(
                "cargo is not on PATH, and packs are built with it",
                "Install Rust from https://rustup.rs, or set PATH in .env",
            )
        })?;
        let bin = program.parent().unwrap_or(Path::new("/")).to_owned();

        let mut readable = vec![rustup_home.clone(), bin.clone(), program.canonicalize()?];
        readable.extend(bin.parent().map(|prefix| prefix.join("lib")));
        readable.extend(["bin", "registry", "git"].map(|name| cargo_home.join(name)));
        // Cargo stops if it finds a configuration file that it cannot read.
        let configured = site.toolbox.ancestors().map(|folder| folder.join(".cargo"));
        for folder in configured.chain([cargo_home.clone()]) {
            readable.extend(["config", "config.toml"].map(|name| folder.join(name)));
        }

        let mut command = Command::default()
            .env("PATH", format!("{}:{}", bin.display(), machine.path()))
            .env("CARGO_HOME", cargo_home)
            .env("RUSTUP_HOME", rustup_home)
            .env("CARGO_TARGET_DIR", &site.cache)
            .env("CARGO_BUILD_BUILD_DIR", &site.cache)
            .env("CARGO_TERM_COLOR", "never")
            // A caching wrapper could not reach its cache from the jail.
            .env("RUSTC_WRAPPER", "");
        for name in ["RUSTUP_TOOLCHAIN", "CARGO_BUILD_JOBS"] {
            command.env.extend(machine.variable(name).map(|value| (name.into(), value.into())));
        }
        let toolchain = Toolchain { variables: command.env, readable };
        Ok(Self { program, sources: site.sources.clone(), toolchain })
    }

    /// Cargo with no arguments yet.
    pub fn command(&self) -> Command {
        Command::new(&self.program).envs(self.toolchain.variables.clone()).cwd(&self.sources)
    }

    pub fn offline_then_online(&self, arguments: &[&str]) -> Vec<Command> {
        let online = self.command().args(arguments);
        vec![online.clone().args(["--offline"]), online]
    }

    /// The manifest's path selects the package, even if a dependency has the same name.
    pub fn compiling(&self, unit: &Unit, arguments: &[&str]) -> Command {
        let manifest = self.sources.join(&unit.folder).join("Cargo.toml");
        let command = self.command().args(arguments).args(PROFILE);
        command.args(["--offline", "--manifest-path"]).args([manifest])
    }
}

/// Cargo joins folders of the build cache with `:`, and expands `{…}` in the cache's path.
pub fn check_root(root: &Path) -> Result<(), Fault> {
    match root.to_string_lossy().chars().find(|mark| ":{}".contains(*mark)) {
        None => Ok(()),
        Some(mark) => Err(Fault::setup(
            format!("cargo cannot build in {}, because the path has a `{mark}`", root.display()),
            "Keep the toolbox in a folder whose path has none",
        )),
    }
}

pub fn requirements(site: &Site) -> Vec<Requirement> {
    let cargo = Cargo::find_anywhere(site);
    let version = cargo.as_ref().ok().map(|cargo| Version {
        command: cargo.command().args(["--version"]).cwd(site.toolbox),
        oldest: oldest_rust(site.toolbox),
        remedy_if_broken: "Run `rustup default stable`",
        remedy_if_old: "Run `rustup update`",
    });
    let install = match cfg!(target_os = "macos") {
        true => "Run `xcode-select --install`",
        false => "Install gcc or clang",
    };
    let linker =
        site.machine.find_program("cc").ok_or_else(|| Fault::setup("cc is not on PATH", install));
    vec![
        Requirement { name: "cargo", program: cargo.map(|cargo| cargo.program), version },
        Requirement { name: "linker", program: linker, version: None },
    ]
}

fn oldest_rust(root: &Path) -> Option<String> {
    let manifest: toml::Table =
        std::fs::read_to_string(root.join("Cargo.toml")).ok()?.parse().ok()?;
    Some(manifest.get("workspace")?.get("package")?.get("rust-version")?.as_str()?.to_owned())
}
