//! A command on a pseudo-terminal of its own, driven as a person would.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::null_mut;
use std::sync::mpsc::{self, Receiver};

use super::PATIENCE;

pub struct Terminal {
    child: Child,
    keys: File,
    output: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Terminal {
    pub fn run(mut command: Command) -> Self {
        let (keys, device) = open_pair();
        let end = || device.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        // SAFETY: both calls are safe between fork and exec, and take no pointers.
        unsafe {
            command.pre_exec(|| {
                let failed = libc::setsid() < 0 || libc::ioctl(0, libc::TIOCSCTTY as _, 0) < 0;
                if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
            })
        };
        let (mut screen, (sender, output)) = (keys.try_clone().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        Self { child: command.spawn().unwrap(), keys, output, unread: Vec::new() }
    }

    /// What appears from the last reading up to and including `text`.
    #[track_caller]
    pub fn read_until(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|w| w == text.as_bytes()) {
                let read: Vec<u8> = self.unread.drain(..at + text.len()).collect();
                return String::from_utf8_lossy(&read).into_owned();
            }
            match self.output.recv_timeout(PATIENCE) {
                Ok(more) => self.unread.extend(more),
                Err(_) => panic!("no {text:?} in:\n{}", String::from_utf8_lossy(&self.unread)),
            }
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for a prompt and types a line. Returns what appeared before it.
    #[track_caller]
    pub fn answer(&mut self, prompt: &str, line: &str) -> String {
        let shown = self.read_until(prompt);
        self.press(&format!("{line}\r"));
        shown
    }

    pub fn exit_code(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The keyboard's end and the program's. Only the copies close on exec.
fn open_pair() -> (File, OwnedFd) {
    let (mut keys, mut device) = (0, 0);
    // SAFETY: `openpty` fills both descriptors, which nothing else owns, and allows the nulls.
    let (keys, device) = unsafe {
        assert_eq!(libc::openpty(&mut keys, &mut device, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(keys), OwnedFd::from_raw_fd(device))
    };
    (keys.try_clone().unwrap(), device.try_clone().unwrap())
}
