use std::process::ExitCode;

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some(pack_ssh::KEEPER_FLAG) => pack_ssh::keep_session(),
        _ => pack_ssh::pack().serve(),
    }
}
