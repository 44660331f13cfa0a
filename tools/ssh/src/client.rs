//! A worker's side of a session: finds its keeper, or starts one.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use library::{Failure, Result, context};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::protocol::{Order, Request, Response, SOCKET, Summary, to_line};

/// The argument that makes this program a keeper.
pub const KEEPER_FLAG: &str = "--keep-session";

/// Names the keeper's program where the pack runs inside another one, as it does in tests.
pub const KEEPER_VARIABLE: &str = "TOOLMEND_SSH_KEEPER";

const START_LIMIT: Duration = Duration::from_secs(20);

pub async fn work(order: Order) -> Result<String> {
    let folder = session_folder(&order.server.alias, &order.name)?;
    let keeper = timeout(START_LIMIT, find_or_start(&folder)).await;
    let keeper = keeper.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
        Failure::upstream(format!(
            "Cannot start a session in {}: {error}. This pack needs the `sockets` grant and a \
             short TMPDIR.",
            folder.display()
        ))
    })?;
    ask(keeper, &Request::Work(order.into())).await
}

/// Whether there was a session to close.
pub async fn close(server: &str, name: &str) -> Result<bool> {
    match find(&session_folder(server, name)?).await {
        Ok(keeper) => ask(keeper, &Request::Close).await.map(|_| true),
        Err(_) => Ok(false),
    }
}

pub async fn open_sessions() -> Result<Vec<Summary>> {
    let mut sessions = Vec::new();
    for folder in fs::read_dir(sessions_folder()?).into_iter().flatten().flatten() {
        if let Ok(keeper) = find(&folder.path()).await
            && let Ok(summary) = ask(keeper, &Request::Describe).await
        {
            sessions.extend(serde_json::from_str::<Summary>(&summary));
        }
    }
    sessions.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(sessions)
}

async fn ask(mut keeper: UnixStream, request: &Request) -> Result<String> {
    let mut line = String::new();
    if keeper.write_all(to_line(request).as_bytes()).await.is_ok() {
        // A failed read leaves no response, like a keeper that has ended.
        let _ = BufReader::new(keeper).read_line(&mut line).await;
    }
    let response: Response = serde_json::from_str(&line).map_err(|_| {
        Failure::upstream("The session was closed during this call. Call again for a new one.")
    })?;
    response.into_result()
}

async fn find(folder: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(folder.join(SOCKET)).await
}

async fn find_or_start(folder: &Path) -> io::Result<UnixStream> {
    use io::ErrorKind::{ConnectionRefused, NotFound};
    let mut started: Option<Child> = None;
    loop {
        match find(folder).await {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => {}
            found => return found,
        }
        match started.as_mut().map(Child::try_wait).transpose()? {
            Some(None) => {}
            Some(Some(status)) if !status.success() => {
                return Err(io::Error::other(format!("its keeper ended with {status}")));
            }
            // A keeper gives way to one that holds the folder, which may itself be about to end.
            _ => started = Some(start(folder)?),
        }
        sleep(Duration::from_millis(5)).await;
    }
}

fn start(folder: &Path) -> io::Result<Child> {
    fs::create_dir_all(folder)?;
    let program = match context::env(KEEPER_VARIABLE) {
        Some(program) => program.into(),
        None => std::env::current_exe()?,
    };
    let variables = ["PATH", "HOME", "LANG", "SSH_AUTH_SOCK"];
    Command::new(program)
        .arg(KEEPER_FLAG)
        .current_dir(folder)
        .env_clear()
        .envs(variables.into_iter().filter_map(|name| Some((name, context::env(name)?))))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // A swap ends the worker's process group.
        .process_group(0)
        .spawn()
}

/// Named by a hash, because a socket's path holds only about a hundred bytes.
fn session_folder(server: &str, name: &str) -> Result<PathBuf> {
    let hash = Sha256::digest(to_line(&(server, name)));
    Ok(sessions_folder()?.join(hex::encode(&hash[..8])))
}

/// Whoever can reach a keeper can run commands, and outside toolmend TMPDIR may be shared.
fn sessions_folder() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let temporary = context::env("TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from);
    let folder = temporary.join(format!("pack-ssh-{user}"));
    let _ = DirBuilder::new().mode(0o700).create(&folder);
    match folder.symlink_metadata() {
        Ok(found) if found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0 => {
            Ok(folder)
        }
        _ => Err(Failure::upstream(format!(
            "{} is not a private folder of this user. Remove it, or set TMPDIR.",
            folder.display()
        ))),
    }
}
