//! The pack against real OpenSSH and rsync, on loopback.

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
