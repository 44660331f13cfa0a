//! Real Chromium, against pages on loopback.

/// Ends a test where the pack's `sockets` grant is withheld, as it is from a draft or a held fix.
macro_rules! needs_chromium {
    () => {
        if std::os::unix::net::UnixDatagram::unbound()
            .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
        {
            return eprintln!(
                "Skipped: Chromium needs Unix sockets, and this sandbox allows none."
            );
        }
    };
}

mod assistant;
mod forms;
mod interruptions;
mod sessions;
mod snapshots;
mod support;
mod surface;
