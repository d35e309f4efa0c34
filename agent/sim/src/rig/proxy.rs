//! A link that is slow, far away, cut or silent on command.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::free_port;

/// What a [`Proxy`] does with the bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Link {
    /// Carries them.
    Up {
        /// The round trip.
        round_trip: Duration,
        /// The rate each way, if it is limited.
        bits_per_second: Option<u32>,
    },
    /// Closes every connection.
    Cut,
    /// Carries nothing and closes nothing. Connections that met this stay dead.
    Silent,
}

impl Link {
    /// As fast as loopback.
    pub const FAST: Self = Self::Up { round_trip: Duration::ZERO, bits_per_second: None };
}

#[derive(Default)]
struct Counts {
    up: AtomicU64,
    down: AtomicU64,
    connections: AtomicU64,
}

/// A TCP proxy on loopback. It stops when dropped.
pub struct Proxy {
    /// The port that it listens on.
    pub port: u16,
    link: watch::Sender<Link>,
    counts: Arc<Counts>,
}

impl Proxy {
    /// A proxy for the loopback port `server`.
    pub fn start(server: u16, link: Link) -> Result<Self> {
        let port = free_port()?;
        let listener = std::net::TcpListener::bind(("127.0.0.1", port))?;
        listener.set_nonblocking(true)?;
        let ((link, mut watched), counts) = (watch::channel(link), Arc::<Counts>::default());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let accepting = accept(listener, server, watched.clone(), counts.clone());
        std::thread::spawn(move || {
            runtime.spawn(accepting);
            runtime.block_on(watched.wait_for(|_| false)).is_ok()
        });
        Ok(Self { port, link, counts })
    }

    /// Changes the link, for open connections too.
    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    /// `mqtt://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// The bytes carried to the server and from it.
    pub fn bytes(&self) -> (u64, u64) {
        (self.counts.up.load(Relaxed), self.counts.down.load(Relaxed))
    }

    /// The connections that clients have opened.
    pub fn connections(&self) -> u64 {
        self.counts.connections.load(Relaxed)
    }
}

async fn accept(
    listener: std::net::TcpListener,
    server: u16,
    link: watch::Receiver<Link>,
    counts: Arc<Counts>,
) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (client, _) = listener.accept().await?;
        counts.connections.fetch_add(1, Relaxed);
        tokio::spawn(connect(client, server, link.clone(), counts.clone()));
    }
}

async fn connect(
    client: TcpStream,
    server: u16,
    link: watch::Receiver<Link>,
    counts: Arc<Counts>,
) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", server)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.into_split(), server.into_split());
    let mut changes = link.clone();
    tokio::select! {
        biased;
        _ = changes.wait_for(|link| !matches!(link, Link::Up { .. })) => {}
        ended = carry(&mut from_client, &mut to_server, &link, &counts.up) => return ended,
        ended = carry(&mut from_server, &mut to_client, &link, &counts.down) => return ended,
    }
    let _ = changes.wait_for(|link| *link == Link::Cut).await;
    Ok(())
}

async fn carry(
    from: &mut OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    link: &watch::Receiver<Link>,
    count: &AtomicU64,
) -> io::Result<()> {
    const SEGMENT: usize = 1400;
    let (on_the_wire, mut arriving) = mpsc::channel::<(Instant, Vec<u8>)>(4096);
    let send = async move {
        let (mut buffer, mut free_at) = (vec![0; 64 << 10], Instant::now());
        while let Ok(read @ 1..) = from.read(&mut buffer).await {
            let Link::Up { round_trip, bits_per_second } = *link.borrow() else { continue };
            for segment in buffer[..read].chunks(bits_per_second.map_or(read, |_| SEGMENT)) {
                let seconds = bits_per_second
                    .map_or(0.0, |rate| segment.len() as f64 * 8.0 / f64::from(rate));
                free_at = free_at.max(Instant::now()) + Duration::from_secs_f64(seconds);
                let _ = on_the_wire.send((free_at + round_trip / 2, segment.to_vec())).await;
            }
        }
        Ok(())
    };
    let deliver = async {
        while let Some((due, segment)) = arriving.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            count.fetch_add(segment.len() as u64, Relaxed);
            to.write_all(&segment).await?;
        }
        Ok(())
    };
    tokio::try_join!(send, deliver).map(drop)
}
