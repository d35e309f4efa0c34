//! Accepts connections, bounded in number and in how long they may dawdle.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt::set_tcp_user_timeout;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Fault;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Also how long an idle connection is kept.
const MAX_HEADER_TIME: Duration = Duration::from_secs(10);
/// How long a client may leave our answer unread, as a phone that has left the network does.
const MAX_STALL_MS: u32 = 30_000;

/// Takes the port.
pub async fn listen(address: SocketAddr) -> Result<TcpListener, Fault> {
    let listener = TcpListener::bind(address).await;
    listener.map_err(|error| {
        Fault::io(format_args!("listen on {address} (`listen` under [api])"), &error)
    })
}

/// Serves `routes` until this future is dropped, which closes every connection.
pub async fn serve(listener: TcpListener, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(MAX_HEADER_TIME)
        .max_buf_size(MAX_HEADER_BYTES);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((socket, _)) => {
                    let _ = (socket.set_nodelay(true), set_tcp_user_timeout(&socket, MAX_STALL_MS));
                    connections.spawn(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes.clone())));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
}
