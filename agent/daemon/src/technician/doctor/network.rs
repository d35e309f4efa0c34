//! DNS, TCP and TLS, one at a time, with the uplink's own settings and explanations.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rumqttc::ConnectionError;
use rustls::ClientConnection;
use rustls::pki_types::ServerName;

use super::{Chart, Verdict};
use crate::Fault;
use crate::technician::screen::to_the_second;
use crate::uplink::{Broker, BrokerUrl, expiry};

const MOST_ADDRESSES: usize = 4;
const EXPIRY_WARNING: Duration = Duration::from_secs(14 * 86_400);

/// `None` if a link is broken.
pub(super) fn examine(broker: &Broker, patience: Duration, chart: &mut Chart) -> Option<()> {
    let addresses = chart.pass("dns", look_up(broker, patience))?;
    let socket = chart.pass("tcp", connect(&addresses, patience))?;
    if !broker.url.tls {
        return chart.note("tls", Ok(Verdict::Ok("not used, as the URL is mqtt://".into())));
    }
    for warning in broker.expiry_warnings(crate::clock::wall()) {
        chart.note("tls", Ok(Verdict::Warn(warning)));
    }
    let shaken = broker.clone();
    let verdict = within(patience, move || shake_hands(&shaken, socket)).unwrap_or_else(|| {
        let what = format!("{} takes the connection, but does not answer in TLS", broker.url);
        Err(Fault::new(what, "check that the port is the broker's TLS port, and the modem's MTU"))
    });
    chart.note("tls", verdict)
}

/// Runs what has no deadline of its own, and abandons it after `patience`.
fn within<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (reply, answer) = mpsc::channel();
    std::thread::Builder::new().spawn(move || drop(reply.send(work()))).ok()?;
    answer.recv_timeout(patience).ok()
}

fn look_up(broker: &Broker, patience: Duration) -> Result<(Vec<SocketAddr>, Verdict), Fault> {
    let BrokerUrl { host, port, .. } = &broker.url;
    let query = (host.clone(), *port);
    let found = within(patience, move || query.to_socket_addrs()).ok_or_else(|| {
        let what = format!("cannot find the address of {host}: the name server does not answer");
        Fault::new(what, "check the modem, the route and /etc/resolv.conf")
    })?;
    let found = found.map_err(|error| broker.explain(&ConnectionError::Io(error)))?;
    let addresses: Vec<_> = found.take(MOST_ADDRESSES).collect();
    let listed =
        addresses.iter().map(|address| address.ip().to_string()).collect::<Vec<_>>().join(", ");
    let facts = if listed == *host {
        format!("not needed for {host}")
    } else {
        format!("{host} is {listed}")
    };
    Ok((addresses, Verdict::Ok(facts)))
}

fn connect(addresses: &[SocketAddr], patience: Duration) -> Result<(TcpStream, Verdict), Fault> {
    let mut fault = Fault::new("the broker's name has no address", "check its DNS record");
    for address in addresses {
        let started = Instant::now();
        fault = match TcpStream::connect_timeout(address, patience) {
            Ok(socket) => {
                let facts = format!("{address} answered in {} ms", started.elapsed().as_millis());
                return Ok((socket, Verdict::Ok(facts)));
            }
            Err(error) if error.kind() == io::ErrorKind::TimedOut => Fault::new(
                format!("{address} does not answer a TCP connection"),
                format!(
                    "check the modem and the route, and have the firewall let port {} out",
                    address.port()
                ),
            ),
            Err(error) => Fault::io(format_args!("connect to {address}"), &error),
        };
    }
    Err(fault)
}

fn shake_hands(broker: &Broker, mut socket: TcpStream) -> Result<Verdict, Fault> {
    let explain = |error| broker.explain(&ConnectionError::Io(error));
    let host = &broker.url.host;
    let name = ServerName::try_from(host.clone())
        .map_err(|_| Fault::new(format!("no certificate can be for `{host}`"), "correct `url`"))?;
    let connection = ClientConnection::new(Arc::new(broker.tls_config()?), name);
    let mut connection = connection.map_err(|error| explain(io::Error::other(error)))?;
    while connection.is_handshaking() {
        connection.complete_io(&mut socket).map_err(explain)?;
    }
    connection.send_close_notify();
    let _ = connection.write_tls(&mut socket);
    let certificate = connection.peer_certificates().and_then(<[_]>::first);
    let Some(end) = certificate.and_then(expiry) else {
        return Ok(Verdict::Ok(format!("trusted for {host}")));
    };
    Ok(if end < crate::clock::wall() + EXPIRY_WARNING {
        let what = format!("the broker's certificate expires soon, at {}", to_the_second(end));
        Verdict::Warn(Fault::new(what, "have the cloud team renew it"))
    } else {
        Verdict::Ok(format!("trusted for {host} until {}", to_the_second(end)))
    })
}
