//! Tools that read GitHub issues.

mod api;
mod issues;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![issues::search_issues, issues::get_issue, issues::list_repo_issues]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
