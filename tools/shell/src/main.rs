use std::process::ExitCode;

fn main() -> ExitCode {
    pack_shell::run_if_keeper().unwrap_or_else(|| pack_shell::pack().serve())
}
