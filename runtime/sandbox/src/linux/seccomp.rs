//! Denies the system calls that reach past Landlock.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::Rules;

/// io_uring opens sockets without the `socket` call; keyrings hold the user's secrets.
const ALWAYS: &[i64] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
];

/// Changes to modes, owners, times and attributes, which Landlock does not govern.
const METADATA: &[i64] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_truncate,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    452, // fchmodat2
    463, // setxattrat
    466, // removexattrat
    469, // file_setattr
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`, which `chattr` uses.
const ATTRIBUTE_IOCTLS: [i32; 2] = [0x4008_6602, 0x401c_5820];

/// The same calls under the x32 ABI have this bit set in their number.
const X32: i64 = 0x4000_0000;

pub fn restrict(rules: &Rules) -> Result<()> {
    let mut denied: BTreeMap<i64, Vec<SeccompRule>> =
        ALWAYS.iter().map(|&call| (call, Vec::new())).collect();

    let mut families = Vec::new();
    if rules.network || rules.namespaces {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    if rules.sockets {
        families.push(libc::AF_UNIX);
    } else {
        // One of a datagram pair can still send to any named socket.
        let kinds = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| rule(1, MaskedEq(0xf), &[kind]));
        denied.insert(libc::SYS_socketpair, kinds.into_iter().collect::<Result<_>>()?);
    }
    let other_family = if families.is_empty() { vec![] } else { vec![rule(0, Ne, &families)?] };
    denied.insert(libc::SYS_socket, other_family);

    // With namespaces, read-only mounts do this more precisely.
    if !rules.namespaces && !rules.changes_metadata {
        denied.extend(METADATA.iter().map(|&call| (call, Vec::new())));
        let ioctls = ATTRIBUTE_IOCTLS.map(|request| rule(1, Eq, &[request]));
        denied.insert(libc::SYS_ioctl, ioctls.into_iter().collect::<Result<_>>()?);
    }
    if cfg!(target_arch = "x86_64") {
        let twins: Vec<_> = denied.keys().map(|call| (call | X32, Vec::new())).collect();
        denied.extend(twins);
    }

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(denied, SeccompAction::Allow, refuse, architecture)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// Matches when the argument compares this way with every one of the values.
fn rule(argument: u8, comparison: SeccompCmpOp, values: &[i32]) -> Result<SeccompRule> {
    let conditions = values.iter().map(|&value| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison.clone(), value as u64)
    });
    Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
}
