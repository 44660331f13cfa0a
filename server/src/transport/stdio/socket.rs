//! A socket that other processes may share, and whose flags must therefore stay as they are.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::net::{RecvFlags, SendFlags, SocketType, recv, send, sockopt};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub struct Socket(AsyncFd<OwnedFd>);

impl Socket {
    /// `None` if it is no socket. Only Linux is known to honour `DONTWAIT` in both directions.
    pub fn of(stream: BorrowedFd) -> Option<Self> {
        if !cfg!(target_os = "linux") || sockopt::socket_type(stream) != Ok(SocketType::STREAM) {
            return None;
        }
        let own = stream.try_clone_to_owned().ok()?;
        // SAFETY: an `OwnedFd` keeps its descriptor open, and nothing replaces it.
        unsafe { AsyncFd::register(own) }.ok().map(Self)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut ready = ready!(self.0.poll_read_ready(context))?;
            let room = buffer.initialize_unfilled();
            if let Ok(read) = ready.try_io(|socket| Ok(recv(socket, room, RecvFlags::DONTWAIT)?.0))
            {
                return Poll::Ready(read.map(|length| buffer.advance(length)));
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut ready = ready!(self.0.poll_write_ready(context))?;
            if let Ok(sent) = ready.try_io(|socket| Ok(send(socket, bytes, SendFlags::DONTWAIT)?)) {
                return Poll::Ready(sent);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
