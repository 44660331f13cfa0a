//! User, mount, network and PID namespaces. They add what Landlock cannot: files whose modes
//! and times cannot change, a private loopback, and no sight of other processes.

use std::ffi::CString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change};
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::UnshareFlags;

use crate::Rules;

/// Runs in the launcher. Its next child becomes the first process of the PID namespace.
pub fn enter(rules: &Rules) -> Result<()> {
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let mut flags = UnshareFlags::NEWUSER | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, !rules.network);
    unshare(flags)?;
    fs::write("/proc/self/setgroups", "deny").context("setgroups")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")).context("uid_map")?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")).context("gid_map")
}

/// Runs in the supervisor, so that the launcher keeps the system's own mounts.
pub fn furnish(rules: &Rules) -> Result<()> {
    unshare(UnshareFlags::NEWNS)?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let special = |path: &Path| path.starts_with("/proc") || path.starts_with("/dev");
    let mut writable = Vec::new();
    for path in rules.write.iter().filter(|path| !special(path)) {
        // A path that has vanished since the rules were made stays read-only.
        if mount_bind_recursive(path, path).is_ok() {
            writable.push(path);
        }
    }
    set_read_only(Path::new("/"), true).context("read-only mounts")?;
    for path in writable {
        // What was read-only outside is locked that way.
        let _ = set_read_only(path, false);
    }

    let inert = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    for folder in rules.cover.iter().filter(|folder| folder.is_dir()) {
        mount("none", folder, "tmpfs", inert | MountFlags::RDONLY, c"mode=000")?;
    }
    for file in &rules.blank {
        // It stays closed otherwise.
        let _ = mount_bind_recursive("/dev/null", file);
    }
    // Semaphores live there. A pack that is granted it has no need of other programs' memory.
    if rules.write.iter().any(|path| path == "/dev/shm") {
        mount("none", "/dev/shm", "tmpfs", inert, None).context("a fresh /dev/shm")?;
    }
    let mut proc_flags = inert;
    proc_flags.set(MountFlags::RDONLY, !rules.write.iter().any(|path| path.starts_with("/proc")));
    mount("proc", "/proc", "proc", proc_flags, None).context("a fresh /proc")?;
    if !rules.network {
        raise_loopback().context("loopback")?;
    }
    Ok(())
}

fn unshare(flags: UnshareFlags) -> Result<()> {
    // SAFETY: only `FILES` is unsafe to unshare, and it is never among the flags.
    unsafe { rustix::thread::unshare_unsafe(flags) }.context("unshare")
}

fn set_read_only(path: &Path, read_only: bool) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let flag = libc::MOUNT_ATTR_RDONLY;
    let (attr_set, attr_clr) = if read_only { (flag, 0) } else { (0, flag) };
    let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    // SAFETY: both pointers are valid during the call, and the size is that of `change`.
    let result = unsafe {
        let (path, size) = (path.as_ptr(), size_of_val(&change));
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path,
            libc::AT_RECURSIVE,
            &change,
            size,
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: `ifreq` is plain data for which zeroes are valid, and it outlives the call.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
