//! Counts a socket's bytes, under any TLS. Bytes are the only sign of life in a long message.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use rumqttc::MqttOptions;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub sent: u64,
    pub received: u64,
    pub heard_at: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Tally>>);

impl Meter {
    pub fn tally(&self) -> Tally {
        self.update(|tally| *tally)
    }

    fn update<T>(&self, change: impl FnOnce(&mut Tally) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Counts the connection that `options` will make.
    pub fn attach(&self, options: &mut MqttOptions) {
        let meter = self.clone();
        options.set_socket_connector(move |host, network| {
            let meter = meter.clone();
            async move { Ok(Metered(rumqttc::default_socket_connect(host, network).await?, meter)) }
        });
    }
}

struct Metered(TcpStream, Meter);

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        self.1.update(|tally| {
            tally.received += (buffer.filled().len() - before) as u64;
            tally.heard_at = Some(Instant::now());
        });
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.0).poll_write(context, bytes))?;
        self.1.update(|tally| tally.sent += written as u64);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
