//! Puts one question to a recursive resolver. Nothing is cached, so TTLs are the resolver's own.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hickory_proto::op::{Message, MessageType, Query, ResponseCode};
use library::{Failure, Result, context};
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

const PORT: u16 = 53;
/// Tries go round the servers, since one datagram may be lost.
const TRIES: usize = 3;
const TRY_DEADLINE: Duration = Duration::from_secs(3);
const REMEDY: &str = "This pack's `options.resolver` can name a resolver, as IP or IP:PORT.";

#[derive(Deserialize)]
struct Options {
    resolver: Option<String>,
}

/// A reply that either has the records or says that there are none.
pub async fn ask(query: &Query) -> Result<Message> {
    if context::replayed_exchanges().is_some() {
        return Err(Failure::upstream("This call is a replay, and DNS replies are not recorded."));
    }
    let mut problem = "none is configured".to_owned();
    for server in servers()?.into_iter().cycle().take(TRIES) {
        problem = match tokio::time::timeout(TRY_DEADLINE, ask_server(server, query)).await {
            Ok(Ok(reply)) => match reply.metadata.response_code {
                ResponseCode::NoError | ResponseCode::NXDomain => return Ok(reply),
                code => format!("{server} answered \"{code}\""),
            },
            Ok(Err(error)) => format!("{server} gave no usable reply ({error})"),
            Err(_) => format!("{server} did not answer"),
        };
    }
    Err(Failure::upstream(format!("No resolver could look up {}: {problem}. {REMEDY}", query.name)))
}

fn servers() -> Result<Vec<SocketAddr>> {
    if let Some(text) = context::options::<Options>()?.resolver {
        let server = text.parse().or_else(|_| text.parse().map(|ip: IpAddr| (ip, PORT).into()));
        let server =
            server.map_err(|_| Failure::upstream(format!("`{text}` is no address. {REMEDY}")))?;
        return Ok(vec![server]);
    }
    let file = std::fs::read("/etc/resolv.conf").map_err(|error| {
        Failure::upstream(format!("Cannot read /etc/resolv.conf: {error}. {REMEDY}"))
    })?;
    let (config, _unknown_lines) = resolv_conf::Config::parse_with_errors(&file);
    Ok(config.nameservers.iter().map(|ip| SocketAddr::new(ip.into(), PORT)).collect())
}

async fn ask_server(server: SocketAddr, query: &Query) -> io::Result<Message> {
    let mut request = Message::query();
    request.metadata.recursion_desired = true;
    request.add_query(query.clone());
    let bytes = request.to_vec().map_err(io::Error::other)?;

    let mut reply = over_udp(server, &bytes).await?;
    if is_truncated(&reply) {
        reply = over_tcp(server, &bytes).await?;
    }
    let reply = Message::from_vec(&reply).map_err(io::Error::other)?;
    if reply.metadata.id != request.metadata.id
        || reply.metadata.message_type != MessageType::Response
    {
        return Err(io::Error::other("it answered another question"));
    }
    Ok(reply)
}

/// Reads the header's TC bit itself, since a message cut within a record does not parse.
fn is_truncated(message: &[u8]) -> bool {
    message.get(2).is_some_and(|flags| flags & 0b10 != 0)
}

async fn over_udp(server: SocketAddr, request: &[u8]) -> io::Result<Vec<u8>> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(request).await?;
    let mut reply = Vec::with_capacity(u16::MAX.into());
    socket.recv_buf(&mut reply).await?;
    Ok(reply)
}

async fn over_tcp(server: SocketAddr, request: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect(server).await?;
    let length = u16::try_from(request.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), request].concat()).await?;
    let mut reply = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut reply).await?;
    Ok(reply)
}
