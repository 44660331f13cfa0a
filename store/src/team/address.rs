//! What `store_url` means, and the cause and remedy of each failure to use it.

use std::io::ErrorKind;

use sqlx::Error;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use toolmend_core::fault::Fault;

const FORM: &str = "Write it as postgres://USER:PASSWORD@HOST/DATABASE, with each @, /, # or ? in \
    the password, and each @ after the host, percent-encoded";

/// A machine that freezes in a transaction must not keep its locks.
const SETTINGS: [(&str, &str); 1] = [("idle_in_transaction_session_timeout", "10s")];

pub fn options(url: &str) -> Result<PgConnectOptions, Fault> {
    let wrong = || Fault::setup("`store_url` is no PostgreSQL address", FORM);
    let rest =
        url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://")).ok_or_else(wrong)?;
    // The rest of such a password would be taken for the database's name, and be shown.
    let after_host = rest.find(['/', '?', '#']).map_or("", |end| &rest[end..]);
    let is_cut = after_host.contains('@');
    let options: PgConnectOptions = url.parse().ok().filter(|_| !is_cut).ok_or_else(wrong)?;
    let host = options.get_host().trim_matches(['[', ']']);
    let is_local = options.get_socket().is_some()
        || host == "localhost"
        || host.starts_with('/')
        || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    let mode = if is_local || after_host.contains("sslmode=") {
        options.get_ssl_mode()
    } else {
        PgSslMode::VerifyFull
    };
    Ok(options.ssl_mode(mode).application_name("toolmend").options(SETTINGS))
}

pub fn in_words(options: &PgConnectOptions) -> String {
    let database = options.get_database().unwrap_or(options.get_username());
    format!("{}:{}/{database}", options.get_host(), options.get_port())
}

/// Whether it is the connection that failed, and not the query.
pub fn is_loss(error: &Error) -> bool {
    match error {
        Error::Database(said) => {
            let code = said.code().unwrap_or_default();
            ["08", "25P03", "28", "3D", "53", "57P"].iter().any(|class| code.starts_with(class))
        }
        other => matches!(
            other,
            Error::Io(_)
                | Error::Tls(_)
                | Error::Protocol(_)
                | Error::PoolTimedOut
                | Error::PoolClosed
        ),
    }
}

pub fn fault_of(options: &PgConnectOptions, error: &Error) -> Fault {
    const CERTIFICATE: &str = "Name the file of the certificate's issuer with `?sslrootcert=FILE` \
        in `store_url`, and use the host name that the certificate has. For a server without TLS \
        on a network that you trust, add `?sslmode=disable`";
    let store = format!("the team's store at {}", in_words(options));
    let away = |why: &dyn std::fmt::Display| {
        Fault::machine(
            format!("{store} is away: {why}"),
            "Check that PostgreSQL runs there, and the host and port in `store_url`",
        )
    };
    match error {
        Error::Database(said) => {
            let refused =
                |remedy| Fault::setup(format!("{store} refuses: {}", said.message()), remedy);
            match &*said.code().unwrap_or_default() {
                "28P01" | "28000" => refused("Check the user and password in `store_url`"),
                "3D000" => refused("Create that database, or correct its name in `store_url`"),
                "42501" => refused("Make this user the owner of the database"),
                "42P07" | "42723" | "42P01" => refused("Give toolmend a database of its own"),
                "53300" => refused("Raise the server's `max_connections`"),
                _ => away(&said.message()),
            }
        }
        Error::Tls(why) => Fault::setup(format!("{store} has no TLS to trust: {why}"), CERTIFICATE),
        // That is how rustls refuses a certificate, and how sqlx misses the issuer's file.
        Error::Io(why)
            if matches!(why.kind(), ErrorKind::InvalidData | ErrorKind::NotFound)
                && options.get_socket().is_none() =>
        {
            Fault::setup(format!("the certificate of {store} is not trusted: {why}"), CERTIFICATE)
        }
        Error::Io(why) => away(why),
        Error::PoolTimedOut => away(&"it does not answer"),
        other => away(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_must_prove_its_name_unless_the_address_says_otherwise() {
        for (url, mode) in [
            ("postgres://u:p@db.example/d", "VerifyFull"),
            ("postgresql://u:p@db.example/d?sslmode=disable", "Disable"),
            ("postgres://u:p@127.0.0.1:5/d", "Prefer"),
            ("postgres://u:p@[::1]/d?sslmode=require", "Require"),
        ] {
            assert_eq!(format!("{:?}", options(url).unwrap().get_ssl_mode()), mode, "{url}");
        }
    }

    #[test]
    fn no_part_of_a_password_is_shown() {
        for password in [
            "se/same",
            "12/sesame",
            "se#same",
            "se?same",
            "se@same",
            "se@h/same",
            "se@h?same",
            "se%2Fsame",
        ] {
            let url = format!("postgres://u:{password}@db.example/d");
            let shown = options(&url).map_or_else(|fault| fault.to_string(), |it| in_words(&it));
            assert!(!shown.contains("same"), "{shown}");
        }
        assert!(options("mysql://u:p@db.example/d").is_err());
    }
}
