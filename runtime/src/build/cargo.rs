//! Finds cargo, and gives it the little that it needs inside a jail.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::Toolbox;
use crate::sandbox::Command;

pub struct Toolchain {
    cargo: Command,
    /// The compiler and downloaded crates, but not cargo's credentials.
    pub readable: Vec<PathBuf>,
}

impl Toolchain {
    pub fn find(toolbox: &Toolbox) -> Result<Self> {
        let config = toolbox.config();
        let home = |variable: &str, default: &str| {
            let fallback = || config.home().unwrap_or_default().join(default);
            config.variable(variable).map_or_else(fallback, PathBuf::from)
        };
        let (cargo_home, rustup_home) =
            (home("CARGO_HOME", ".cargo"), home("RUSTUP_HOME", ".rustup"));
        let program = config.find_program("cargo");
        let program =
            program.or_else(|| Some(cargo_home.join("bin/cargo")).filter(|path| path.is_file()));
        let program = program.context(
            "cargo is not on PATH, and packs are built with it. \
             Install Rust from https://rustup.rs, or set PATH in .env",
        )?;
        let bin = program.parent().unwrap_or(Path::new("/")).to_owned();

        let mut readable = vec![rustup_home.clone(), bin.clone(), program.canonicalize()?];
        readable.extend(bin.parent().map(|prefix| prefix.join("lib")));
        readable.extend(["bin", "registry", "git"].map(|name| cargo_home.join(name)));
        // Cargo stops if it finds a configuration file that it cannot read.
        let configured = toolbox.root().ancestors().map(|folder| folder.join(".cargo"));
        for folder in configured.chain([cargo_home.clone()]) {
            readable.extend(["config", "config.toml"].map(|name| folder.join(name)));
        }

        let cargo = Command::new(program)
            .env("PATH", format!("{}:{}", bin.display(), config.path()))
            .env("CARGO_HOME", cargo_home)
            .env("RUSTUP_HOME", rustup_home)
            .env("CARGO_TERM_COLOR", "never")
            // A caching wrapper could not reach its cache from the jail.
            .env("RUSTC_WRAPPER", "")
            .envs(config.variables(&["RUSTUP_TOOLCHAIN", "CARGO_BUILD_JOBS"]));
        Ok(Self { cargo, readable })
    }

    /// Cargo with no arguments yet, building into `target`.
    pub fn cargo(&self, target: &Path) -> Command {
        self.cargo.clone().env("CARGO_TARGET_DIR", target).env("CARGO_BUILD_BUILD_DIR", target)
    }
}
