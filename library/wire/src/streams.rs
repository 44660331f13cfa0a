//! Takes standard input and output away from the tools and the programs that they start.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

/// From then on, standard input is empty and prints go to standard error.
pub fn take_standard() -> io::Result<(File, File)> {
    let input = take(io::stdin().as_fd(), File::open("/dev/null")?.as_fd())?;
    Ok((input, take(io::stdout().as_fd(), io::stderr().as_fd())?))
}

fn take(stream: BorrowedFd, replacement: BorrowedFd) -> io::Result<File> {
    let taken = stream.try_clone_to_owned()?;
    // SAFETY: both descriptors are open, and stay so.
    match unsafe { libc::dup2(replacement.as_raw_fd(), stream.as_raw_fd()) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(taken.into()),
    }
}
