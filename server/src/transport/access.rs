//! Who may call over HTTP: whoever has the token, or with no token set, this machine's user.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use toolmend_core::digest;

/// One connection.
#[derive(Clone)]
pub struct Caller {
    ends: Option<(SocketAddr, SocketAddr)>,
    is_same_user: Arc<OnceCell<bool>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Caller {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        // Without this, each answer in a session waits 40 ms for an acknowledgement.
        let _ = stream.io().set_nodelay(true);
        Self {
            ends: stream.io().local_addr().ok().map(|ours| (*stream.remote_addr(), ours)),
            is_same_user: Arc::default(),
        }
    }
}

impl Caller {
    async fn is_trusted(&self) -> bool {
        let Some((theirs, ours)) =
            self.ends.filter(|(theirs, _)| theirs.ip().to_canonical().is_loopback())
        else {
            return false;
        };
        let look_up = async || {
            let owner = tokio::task::spawn_blocking(move || socket_owner(theirs, ours)).await;
            owner.is_ok_and(|owner| owner == Some(rustix::process::geteuid().as_raw()))
        };
        !cfg!(target_os = "linux") || *self.is_same_user.get_or_init(look_up).await
    }
}

pub async fn check(
    State(token): State<Option<Arc<str>>>,
    ConnectInfo(caller): ConnectInfo<Caller>,
    request: Request,
    next: Next,
) -> Response {
    match token {
        Some(token) if !has_token(&request, &token) => {
            let advice = "Send the server's TOOLMEND_TOKEN as `Authorization: Bearer TOKEN`.\n";
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice)
                .into_response()
        }
        None if !caller.is_trusted().await => {
            let advice = "Only the user who runs this server may call it. To let others, set TOOLMEND_TOKEN.\n";
            (StatusCode::FORBIDDEN, advice).into_response()
        }
        _ => next.run(request).await,
    }
}

/// Hashes are compared, so that the time taken says nothing about the token.
fn has_token(request: &Request, token: &str) -> bool {
    let sent = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    sent.is_some_and(|(scheme, sent)| {
        scheme.eq_ignore_ascii_case("bearer") && digest([sent.trim()]) == digest([token])
    })
}

/// The user who owns the caller's end of a loopback connection.
fn socket_owner(theirs: SocketAddr, ours: SocketAddr) -> Option<u32> {
    let canonical = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let owner = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket with no inode has been closed, and is listed as root's.
        [_, local, remote, _, _, _, _, user, _, inode, ..] if inode != "0" => {
            (parse_address(local)? == canonical(theirs)
                && parse_address(remote)? == canonical(ours))
            .then(|| user.parse().ok())?
        }
        _ => None,
    };
    // The kernel may skip a row while other sockets come and go.
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].repeat(3);
    tables
        .into_iter()
        .find_map(|table| std::fs::read_to_string(table).ok()?.lines().find_map(owner))
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn parse_address(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let word = |start: usize| {
        Some(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes())
    };
    let bytes = (0..address.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(&*bytes) {
        Ok(four) => Ipv4Addr::from(four).into(),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(&*bytes).ok()?).to_canonical(),
    };
    Some((address, u16::from_str_radix(port, 16).ok()?))
}
