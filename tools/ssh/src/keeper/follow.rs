//! Watches a running command as a person would: answers its questions, and says how it stands.

use std::time::Duration;

use library::{Failure, Result};
use tokio::time::{Instant, timeout_at};

use super::shell::{Phase, Shell};
use crate::remote;

const TICK: Duration = Duration::from_millis(100);

/// The silence after which a command is first looked at. Each later look waits twice as long.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const FIRST_LOOK_IN_MID_LINE: Duration = Duration::from_millis(200);
const MAX_BETWEEN_LOOKS: Duration = Duration::from_secs(5);

/// The silence after which a line that merely looks like a question is taken for one.
const QUESTION_SILENCE: Duration = Duration::from_secs(2);

/// What the server says that the terminal's foreground is waiting for.
enum Waiting {
    Sudo { pid: u32 },
    Input,
    Unknown,
}

/// Returns when the command ends, asks something that `responses` does not cover, or at `deadline`.
pub async fn follow(shell: &Shell, responses: &[String], deadline: Instant) -> Result<String> {
    let mut responses = responses.iter();
    let (mut quiet_since, mut next_look) = (shell.look().last_activity, Duration::ZERO);
    while !shell.finishes_by(deadline.min(Instant::now() + TICK)).await && Instant::now() < deadline
    {
        let last_activity = shell.look().last_activity;
        if last_activity != quiet_since {
            (quiet_since, next_look) = (last_activity, Duration::ZERO);
        }
        let silence = quiet_since.elapsed();
        if silence < next_look.max(first_look(shell)) {
            continue;
        }
        next_look = silence + silence.min(MAX_BETWEEN_LOOKS);
        let Some(waiting) = look(shell, deadline).await else { continue };
        if let Waiting::Sudo { pid } = waiting
            && give_password(shell, pid).await?
        {
            continue;
        }
        let seems_to_ask = silence >= QUESTION_SILENCE && shows_question(shell);
        // A caller that has heard the guess, and has no answer, wants to wait.
        let dismissed = responses.len() == 0 && shell.look().reported_silence == Some(quiet_since);
        if matches!(waiting, Waiting::Unknown) && (!seems_to_ask || dismissed) {
            continue;
        }
        match responses.next() {
            Some(response) => shell.type_keys(keystrokes(response)),
            None => return Ok(ask_caller(shell, &waiting)),
        }
    }
    let report = report(shell)?;
    Ok(match responses.len() {
        0 => report,
        unused => format!(
            "{report}\n[{unused} of the responses were never asked for, so they were dropped.]"
        ),
    })
}

fn first_look(shell: &Shell) -> Duration {
    if shell.look().screen.current_line().is_empty() { FIRST_LOOK } else { FIRST_LOOK_IN_MID_LINE }
}

/// `None` if the command moved on meanwhile, so that the answer is out of date.
async fn look(shell: &Shell, deadline: Instant) -> Option<Waiting> {
    let (terminal, before) = {
        let state = shell.look();
        (state.terminal.clone(), state.last_activity)
    };
    let arguments = [terminal.as_str()];
    let printed = tokio::select! {
        printed = timeout_at(deadline, shell.connection.run(&remote::FOREGROUND, &arguments)) => printed.ok()?,
        _ = shell.finishes_by(deadline) => return None,
    };
    let printed = String::from_utf8(printed.unwrap_or_default()).unwrap_or_default();
    let sudo = printed.lines().find_map(|line| line.strip_prefix("sudo ")?.parse().ok());
    let waiting = match sudo {
        Some(pid) => Waiting::Sudo { pid },
        None if printed.lines().any(|line| line == "input") => Waiting::Input,
        None => Waiting::Unknown,
    };
    let state = shell.look();
    (state.last_activity == before && matches!(state.phase, Phase::Running)).then_some(waiting)
}

/// Whether sudo is dealt with. It may instead be asking for something else, such as a code.
async fn give_password(shell: &Shell, pid: u32) -> Result<bool> {
    let server = &shell.connection.server;
    let Some(password) = &server.sudo_password else { return Ok(false) };
    if !shell.look().has_spoken {
        return Ok(shell.look().answered_sudo == Some(pid));
    }
    if !shell.look().screen.current_line().to_lowercase().contains("password") {
        return Ok(false);
    }
    // Trying again could lock the account.
    if shell.change(|state| state.answered_sudo.replace(pid)) == Some(pid) {
        shell.interrupt().await;
        return Err(Failure::upstream(format!(
            "{}\nsudo did not accept the password, so the command was interrupted. The user must \
             correct `SSH_SERVERS.{}.sudo_password`.",
            report(shell)?,
            server.alias
        )));
    }
    shell.type_keys(keystrokes(password));
    Ok(true)
}

fn shows_question(shell: &Shell) -> bool {
    let state = shell.look();
    let line = state.screen.current_line();
    state.has_spoken && line.trim_end().ends_with([':', '?', '>', ']', ')', '$', '#'])
}

fn keystrokes(response: &str) -> String {
    match response.as_bytes() {
        [key] if key.is_ascii_control() => response.to_owned(),
        _ => format!("{response}\r"),
    }
}

fn ask_caller(shell: &Shell, waiting: &Waiting) -> String {
    shell.change(|state| state.reported_silence = Some(state.last_activity));
    let server = &shell.connection.server;
    let situation = match waiting {
        Waiting::Sudo { .. } if server.sudo_password.is_none() => {
            "sudo is waiting for input, and the settings have no `sudo_password` for this server"
        }
        Waiting::Sudo { .. } | Waiting::Input => "the command is waiting for input",
        Waiting::Unknown => "the command seems to be waiting for input",
    };
    format!(
        "{}[{}: {situation}. Call exec with no command: with `responses` to answer, with `force` \
         to interrupt, or with neither to wait.]",
        take_output(shell),
        server.alias
    )
}

/// The new output, and a last line that says how the command stands.
pub fn report(shell: &Shell) -> Result<String> {
    let output = take_output(shell);
    shell.change(|state| {
        state.owes_result = state.is_busy();
        state.end_is_known = state.has_ended();
    });
    let (state, alias) = (shell.look(), &shell.connection.server.alias);
    let standing = match state.phase {
        Phase::Idle => {
            format!("exit status {}, in {}", state.status, shell.connection.mask(&state.folder))
        }
        Phase::Exited(status) => {
            format!("exit status {status}. The shell has ended, and its variables are gone")
        }
        Phase::Disconnected => {
            return Err(Failure::upstream(format!(
                "{output}The shell on {alias} was cut off before the command finished, and its \
                 variables are gone. The command may have had part of its effect. The next one \
                 reconnects; `background` keeps long work safe from this."
            )));
        }
        Phase::Opening | Phase::Offering(_) | Phase::Sent | Phase::Running => format!(
            "still running, with no output for {} s. Call exec with no command to go on waiting, \
             or with `force` to interrupt.",
            state.last_activity.elapsed().as_secs()
        ),
    };
    Ok(format!("{output}[{alias}: {standing}]"))
}

/// An unfinished line is shown, and again once it is finished.
fn take_output(shell: &Shell) -> String {
    let hint = format!("They are in {} on the server.", shell.connection.log_path);
    let output = shell.change(|state| state.output.take(&hint) + &state.screen.current_line());
    if output.is_empty() || output.ends_with('\n') { output } else { output + "\n" }
}
