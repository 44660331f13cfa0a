//! The scripts that run on a server, and the quoting that keeps text from becoming code there.

use std::fmt::Write;

pub const CONNECT: Script = Script(include_str!("connect.sh"));
pub const FOREGROUND: Script = Script(include_str!("foreground.sh"));
pub const JOBS: Script = Script(include_str!("jobs.sh"));
pub const KILL_FOREGROUND: Script = Script(include_str!("kill_foreground.sh"));
pub const LOGIN: Script = Script(include_str!("login.sh"));
pub const START_JOB: Script = Script(include_str!("start_job.sh"));

/// A POSIX shell script.
pub struct Script(&'static str);

impl Script {
    /// One line that runs the script, in a form that fish and csh read as a POSIX shell does.
    pub fn command_line(&self, arguments: &[&str]) -> String {
        let arguments: Vec<_> = arguments.iter().map(|argument| quote(argument)).collect();
        let program = format!("set -- {}\n{}", arguments.join(" "), without_comments(self.0));
        format!(r#"sh -c 'eval "$(printf %b "$1")"' sh '{}'"#, escape(&program))
    }
}

/// What to type into a new shell. The braces make it read everything before its first prompt.
pub fn prompt_setup(token: &str) -> String {
    format!("{{ __tm_token={token}\n{}}}\n", without_comments(include_str!("prompt.sh")))
}

/// What to type into a listening shell so that it runs `command`.
pub fn typed_command(command: &str) -> String {
    // The redirections keep `set -x` from tracing the hooks.
    format!(
        "{{ __tm_before '{}'; }} 2>/dev/null; eval \"$__tm_command\"; {{ __tm_after; }} 2>/dev/null\n",
        escape(command)
    )
}

/// One word of a POSIX shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// For `printf %b`. What remains means nothing to a terminal, or to any shell in single quotes.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if matches!(byte, b' '..=b'~') && !br"'\!".contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "\\0{byte:03o}");
        }
    }
    escaped
}

fn without_comments(script: &str) -> String {
    script.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_reach_a_script_as_text() {
        let awkward = ["it's $(id) `id` \"!!\" \\n \\c %s", "two\nlines\n", "-n", "", "é漢\t1"];
        let line = Script(r#"printf '<%s>' "$@""#).command_line(&awkward);
        let output = std::process::Command::new("sh").args(["-c", &line]).output().unwrap();
        assert_eq!(output.stdout, awkward.map(|text| format!("<{text}>")).concat().as_bytes());
    }
}
