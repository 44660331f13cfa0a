//! The pack against real OpenSSH and rsync, on loopback.

/// Ends a test that a sandbox, such as the gate's, keeps from running a server.
macro_rules! needs_sshd {
    () => {
        if crate::sshd::is_forbidden() {
            return eprintln!("Skipped: sshd needs a terminal, and this sandbox allows none.");
        }
    };
}

mod connections;
mod jobs;
mod prompts;
mod rsync;
mod shell;
mod sshd;
mod sudo;
mod support;

#[test]
fn cases() {
    library::testing::run_cases(pack_ssh::pack().with_env("SSH_SERVERS", ""));
}
