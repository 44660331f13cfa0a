//! An HTTP server on loopback, for tests of web tools.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use super::harness::Harness;
use crate::Pack;
use crate::http::exchange::Exchange;

/// Mocks listen until the process ends, so no test inherits a port that is still rate limited.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("the system lets a process start an event loop")
});

pub struct Mock {
    address: SocketAddr,
    received: Arc<Mutex<Vec<Received>>>,
}

/// A request as it arrived.
#[derive(Debug, Clone)]
pub struct Received {
    pub method: String,
    /// The path and query.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

enum Behaviour {
    Answer(Box<dyn Fn(&Received) -> Value + Send + Sync>),
    Endless { chunk_bytes: usize, pause: Duration },
}

impl Mock {
    /// Answers each request with the `status`, `headers` and `body` of the exchange given for it.
    pub fn answering(answer: impl Fn(&Received) -> Value + Send + Sync + 'static) -> Self {
        Self::start(Behaviour::Answer(Box::new(answer)))
    }

    /// Answers every request alike.
    pub fn replying(exchange: Value) -> Self {
        Self::answering(move |_| exchange.clone())
    }

    /// Answers from recorded exchanges, whatever their hosts, and anything else with a 502.
    pub fn serving(exchanges: Vec<Value>) -> Self {
        Self::answering(move |request| {
            let url = Url::parse(&format!("http://mock{}", request.target)).expect("a path");
            let fits = |json: &&Value| {
                let exchange = Exchange::parse(json).expect("a well-formed exchange");
                exchange.answers(&request.method, &url, Some(&request.body))
            };
            let unknown =
                json!({"status": 502, "body": format!("no exchange for {}", request.target)});
            exchanges.iter().find(fits).cloned().unwrap_or(unknown)
        })
    }

    /// Answers with a body that never ends.
    pub fn endless(chunk_bytes: usize, pause: Duration) -> Self {
        Self::start(Behaviour::Endless { chunk_bytes, pause })
    }

    fn start(behaviour: Behaviour) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let address = listener.local_addr().expect("a listener has an address");
        let mock = Self { address, received: Arc::default() };
        let (behaviour, received) = (Arc::new(behaviour), mock.received.clone());
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, behaviour.clone(), received.clone()));
            }
        });
        mock
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Pack options that send every service here, and let a caller's URL lead here.
    pub fn options(&self) -> Value {
        json!({"endpoints": {"*": self.url("")}, "allow_hosts": [self.address]})
    }

    /// A client of the pack, set up with those options.
    pub fn harness(&self, pack: Pack) -> Harness {
        Harness::new(pack.with_options(self.options()))
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().expect("no holder panics").clone()
    }
}

async fn serve(
    stream: TcpStream,
    behaviour: Arc<Behaviour>,
    received: Arc<Mutex<Vec<Received>>>,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let request = read_request(&mut stream).await?;
    received.lock().expect("no holder panics").push(request.clone());
    match &*behaviour {
        Behaviour::Answer(answer) => stream.write_all(&on_the_wire(&answer(&request))).await,
        Behaviour::Endless { chunk_bytes, pause } => {
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\n\r\n").await?;
            loop {
                stream.write_all(&vec![b'a'; *chunk_bytes]).await?;
                tokio::time::sleep(*pause).await;
            }
        }
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> io::Result<Received> {
    let mut lines = stream.lines();
    let first = lines.next_line().await?.unwrap_or_default();
    let mut words = first.split(' ').map(str::to_owned);
    let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = lines.next_line().await?.unwrap_or_default().split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let length = headers.get("content-length").and_then(|length| length.parse().ok());
    let mut body = String::new();
    stream.take(length.unwrap_or(0)).read_to_string(&mut body).await?;
    Ok(Received { method, target, headers, body })
}

fn on_the_wire(exchange: &Value) -> Vec<u8> {
    let reply = Exchange::parse(exchange).and_then(Exchange::into_reply);
    let mut reply = reply.expect("a well-formed exchange");
    reply.headers.insert("content-length".to_owned(), reply.body.len().to_string());
    let mut head = format!("HTTP/1.1 {} Mock\r\nconnection: close\r\n", reply.status);
    head.extend(reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    [head.as_bytes(), b"\r\n", &reply.body].concat()
}
