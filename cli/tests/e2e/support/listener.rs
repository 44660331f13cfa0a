//! An HTTP server on loopback that keeps each request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::{Value, eventually};

pub struct Listener {
    pub url: String,
    /// Each one's head and body.
    requests: Arc<Mutex<Vec<(String, String)>>>,
}

impl Listener {
    /// It answers with this status, or with `None` never.
    pub fn answering(status: Option<u16>) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), status)
    }

    pub fn on(socket: TcpListener, status: Option<u16>) -> Self {
        let url = format!("http://{}", socket.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let kept = requests.clone();
        std::thread::spawn(move || {
            for mut stream in socket.incoming().flatten() {
                let kept = kept.clone();
                std::thread::spawn(move || {
                    let request = read(&stream);
                    kept.lock().unwrap().extend(request);
                    let _ = match status {
                        Some(status) => write!(
                            stream,
                            "HTTP/1.0 {status} X\r\nContent-Type: text/html\r\n\r\nhello"
                        ),
                        None => stream.read_to_end(&mut Vec::new()).map(drop),
                    };
                });
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<(String, String)> {
        self.requests.lock().unwrap().clone()
    }

    /// Once there are so many.
    #[track_caller]
    pub fn bodies(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{count} requests have come"), || self.requests().len() >= count);
        self.requests().iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
    }
}

fn read(stream: &TcpStream) -> Option<(String, String)> {
    let (mut reader, mut head, mut body) = (BufReader::new(stream), String::new(), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|bytes| *bytes > 0)?;
    }
    let length = head
        .lines()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
    Some((head, body))
}
