//! A stand-in for a webhook's or a model's server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde_json::Value;

/// Answers HTTP requests that carry JSON, one at a time.
pub struct Server {
    /// Where it listens.
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Server {
    /// `answer` gets each request's number and JSON, and gives a status and body, or `None` to hang.
    pub fn start(
        answer: impl Fn(usize, &Value) -> Option<(u16, String)> + Send + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server =
            Self { url: format!("http://{}", listener.local_addr()?), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            let mut hanging = Vec::new();
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let Ok(request) = read_body(&stream) else { continue };
                let reply = answer(number, &request);
                requests.lock().expect("no holder panics").push(request);
                match reply {
                    Some((status, body)) => drop(write!(
                        stream,
                        "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}"
                    )),
                    None => hanging.push(stream),
                }
            }
        });
        Ok(server)
    }

    /// The bodies of the requests that it has answered, or left hanging.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().expect("no holder panics").clone()
    }
}

fn read_body(stream: &TcpStream) -> Result<Value> {
    let (mut reader, mut length) = (BufReader::new(stream), 0);
    for line in reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        length =
            line.to_lowercase().strip_prefix("content-length: ").map_or(Ok(length), str::parse)?;
    }
    Ok(serde_json::from_reader(reader.take(length))?)
}
