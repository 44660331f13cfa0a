//! Background jobs. All that is known of one is in files on its server, so any session finds it.

use library::{Failure, Result};

use super::connection::Connection;
use super::screen::Screen;
use crate::remote;

const SHOWN_BYTES: usize = 12_000;
const TITLE_CHARACTERS: usize = 200;

pub struct Launch<'a> {
    connection: &'a Connection,
    id: String,
    title: String,
}

impl<'a> Launch<'a> {
    pub fn new(connection: &'a Connection, command: &str) -> Self {
        let title = connection.mask(command).split_whitespace().collect::<Vec<_>>().join(" ");
        let title = title.chars().take(TITLE_CHARACTERS).collect();
        Self { connection, id: format!("j{:08x}", fastrand::u32(..)), title }
    }

    /// For the session's shell, whose folder and variables the job inherits.
    pub fn command_line(&self, command: &str) -> String {
        remote::START_JOB.command_line(&[&self.connection.home, &self.id, command, &self.title])
    }

    pub fn announcement(&self) -> String {
        format!(
            "Started job {} on {}. Call jobs with this `job` for its state and output, which goes \
             to {}.",
            self.id,
            self.connection.server.alias,
            log_path(self.connection, &self.id)
        )
    }
}

pub async fn list(connection: &Connection) -> Result<String> {
    let rows = render(connection, &connection.run(&remote::JOBS, &["list"]).await?);
    Ok(match rows.trim_end() {
        "" => format!("There are no jobs on {}.", connection.server.alias),
        rows => format!("job\tstate\tcommand\n{rows}"),
    })
}

pub async fn show(connection: &Connection, id: &str, stop: bool) -> Result<String> {
    let action = if stop { "stop" } else { "show" };
    let printed = connection.run(&remote::JOBS, &[action, id, &SHOWN_BYTES.to_string()]).await?;
    let printed = render(connection, &printed);
    let alias = &connection.server.alias;
    let Some((state, size, output)) = parse(&printed) else {
        return Err(Failure::bad_input(format!(
            "There is no job `{id}` on {alias}. Leave `job` out to list them."
        )));
    };
    let output = if size > SHOWN_BYTES {
        // The cut may have left the end of the password, which masking would not know.
        let unsafe_bytes = connection.server.sudo_password.as_ref().map_or(0, String::len);
        let rest = &output[output.ceil_char_boundary(unsafe_bytes)..];
        let lines = rest.trim_end().find('\n').map_or(rest, |end| &rest[end + 1..]);
        format!("[The end of {}, which has {size} bytes:]\n{lines}", log_path(connection, id))
    } else {
        output.to_owned()
    };
    Ok(format!("{output}[{alias}: job {id}, {state}]"))
}

/// A job's state, the size of its log, and the log's end.
fn parse(printed: &str) -> Option<(&str, usize, &str)> {
    let mut parts = printed.splitn(3, '\n');
    let state = parts.next()?.split('\t').nth(1)?;
    Some((state, parts.next()?.trim().parse().ok()?, parts.next()?))
}

fn render(connection: &Connection, printed: &[u8]) -> String {
    Screen::hiding(connection.server.sudo_password.as_deref()).render(printed)
}

fn log_path(connection: &Connection, id: &str) -> String {
    format!("{}/mcp_output/session_job_{id}.log", connection.home)
}
