//! The process that owns one session. It works in the session's folder, and ends on `close`,
//! after the idle time, or with the jail.

mod call;
mod connection;
mod excerpt;
mod follow;
mod jobs;
mod rsync;
mod screen;
mod session;
mod shell;

use std::fs::{self, File, TryLockError};
use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use library::Failure;
use rustix::process::{Signal, getpgrp, getpid, kill_current_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::time::{interval, timeout};

use self::call::Call;
use self::session::Session;
use crate::protocol::{CALL_LIMIT, Order, Request, Response, SOCKET, to_line};

pub fn keep_session() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Cannot keep a session here: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> io::Result<()> {
    let lock = File::create("lock")?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(()),
        locked => locked?,
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(listen())?;
    if getpgrp() == getpid() {
        // Takes along what `ssh` and `rsync` started, such as a proxy command.
        kill_current_process_group(Signal::TERM)?;
    }
    Ok(())
}

async fn listen() -> io::Result<()> {
    stop_listening();
    let listener = UnixListener::bind(SOCKET)?;
    let (session, closed) = (Arc::new(Session::new()), Arc::new(Notify::new()));
    let mut tick = interval(Duration::from_secs(1));
    loop {
        tokio::select! {
            biased;
            () = closed.notified() => return Ok(()),
            worker = listener.accept() => {
                tokio::spawn(serve(worker?.0, session.clone(), closed.clone()));
            }
            // Each call in progress holds a reference.
            _ = tick.tick() => if Arc::strong_count(&session) == 1 && session.is_forgotten() {
                stop_listening();
                session.close().await;
                return Ok(());
            }
        }
    }
}

fn stop_listening() {
    let _ = fs::remove_file(SOCKET);
}

async fn serve(worker: UnixStream, session: Arc<Session>, closed: Arc<Notify>) -> io::Result<()> {
    let mut worker = BufReader::new(worker);
    let mut line = String::new();
    worker.read_line(&mut line).await?;
    let request = serde_json::from_str(&line);
    let closing = matches!(request, Ok(Request::Close));
    let response = match request {
        Ok(Request::Work(order)) => work(session, *order, &mut worker).await,
        Ok(Request::Describe) => Ok(to_line(&session.summary())).into(),
        Ok(Request::Close) => {
            stop_listening();
            session.close().await;
            Ok(String::new()).into()
        }
        Err(_) => Err(Failure::upstream(
            "An earlier version of this tool opened the session. `close` it, and call again.",
        ))
        .into(),
    };
    let sent = worker.write_all(to_line(&response).as_bytes()).await;
    if closing {
        closed.notify_one();
    }
    sent
}

/// A call has its own task, so that a panic or a cancellation costs only that call.
async fn work(session: Arc<Session>, order: Order, worker: &mut BufReader<UnixStream>) -> Response {
    let mut call = tokio::spawn(async move { Call::answer(&session, &order).await });
    let failure = tokio::select! {
        finished = timeout(CALL_LIMIT, &mut call) => match finished {
            Ok(Ok(response)) => return response,
            Ok(Err(panic)) => Failure::defect(format!("The session's keeper failed: {panic}")),
            Err(_) => Failure::upstream("The server is too slow to answer. Call again."),
        },
        _ = worker.read_u8() => Failure::bad_input("The call was cancelled."),
    };
    call.abort();
    Err(failure).into()
}
