//! Tools that list, describe and find the files of a workspace.

mod find;
mod inspect;
mod paths;

use std::path::Path;
use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![inspect::list_directory, inspect::file_summary, find::find_files]
}

fn main() -> ExitCode {
    match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [] => pack().serve(),
        [flag, root] if flag == "--root" && Path::new(root).is_dir() => {
            pack().with_workspace(Path::new(root)).serve()
        }
        _ => {
            eprintln!(
                "Usage: pack-files [--root DIR]\nServes an existing folder over MCP on stdio."
            );
            ExitCode::from(2)
        }
    }
}

#[cfg(test)]
mod tests;
