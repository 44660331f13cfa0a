//! Where a version manager keeps a user's own toolchain.

use std::path::{Path, PathBuf};

use crate::Machine;

pub struct Manager {
    /// The variable that names its folder.
    pub variable: Option<&'static str>,
    /// That folder's usual place in the home folder.
    usual: &'static str,
    /// The parts that hold programs. `*` is any name.
    pub parts: &'static [&'static str],
    /// The places among those where people keep keys.
    pub secrets: &'static [&'static str],
}

impl Manager {
    pub const fn at(usual: &'static str) -> Self {
        Self { variable: None, usual, parts: &["."], secrets: &[] }
    }

    pub const fn or(self, variable: &'static str) -> Self {
        Self { variable: Some(variable), ..self }
    }

    pub const fn only(self, parts: &'static [&'static str]) -> Self {
        Self { parts, ..self }
    }

    pub const fn without(self, secrets: &'static [&'static str]) -> Self {
        Self { secrets, ..self }
    }

    /// Where its folder would be. A host may pass on `PATH` and no other variable.
    pub fn locate(&self, machine: &dyn Machine) -> Option<PathBuf> {
        let named = self.variable.and_then(|name| machine.variable(name)).map(Path::new);
        let mut above = machine.path().split(':').flat_map(|folder| Path::new(folder).ancestors());
        let found = named.or_else(|| above.find(|it| it.is_absolute() && it.ends_with(self.usual)));
        found.map(Path::to_owned).or_else(|| Some(machine.home()?.join(self.usual)))
    }
}
