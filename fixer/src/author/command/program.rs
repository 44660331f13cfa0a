//! Finds a coding agent's program, and the files that it needs beside itself.

use std::path::{Path, PathBuf};

use toolmend_core::fault::Fault;
use toolmend_runtime::Toolbox;

pub fn find(toolbox: &Toolbox, name: &str) -> Result<PathBuf, Fault> {
    let in_toolbox = Some(toolbox.root().join(name)).filter(|path| path.is_file());
    toolbox.config().find_program(name).or(in_toolbox).ok_or_else(|| {
        let problem = format!("`model.command` names {name}, which is not on PATH");
        Fault::setup(problem, "Install it, or set PATH in .env")
    })
}

/// One that npm installed needs its packages and Node. Another may have helpers that are named
/// after it, such as `codex-code-mode-host`.
pub fn installed_files(toolbox: &Toolbox, program: &Path) -> std::io::Result<Vec<PathBuf>> {
    let real = program.canonicalize()?;
    if let Some(packages) = real.ancestors().filter(|it| it.ends_with("node_modules")).last() {
        let node = toolbox.config().find_program("node").and_then(|it| it.canonicalize().ok());
        return Ok(node.into_iter().chain([packages.to_owned()]).collect());
    }
    let start = format!("{}-", real.file_name().unwrap_or_default().display());
    let beside = real.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
    let helpers =
        beside.flatten().filter(|it| it.file_name().to_string_lossy().starts_with(&start));
    Ok(helpers.map(|it| it.path()).filter(|it| it.is_file()).chain([real.clone()]).collect())
}
