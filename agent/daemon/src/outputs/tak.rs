//! Sends Cursor on Target to a TAK client or server, over UDP, TCP or TLS.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use rustix::net::sockopt::set_tcp_user_timeout;
use rustls::pki_types::ServerName;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket, lookup_host};
use tokio::time::{MissedTickBehavior, timeout};
use tokio_rustls::TlsConnector;
use url::{Host, Url};

use super::Output;
use super::cot::{Markers, NODE_EVERY};
use crate::config::{Check, Section};
use crate::node::Event;
use crate::uplink::{Broker, BrokerUrl};
use crate::{Fault, clock};

const PATIENCE: Duration = Duration::from_secs(10);

/// `[[tak]]`: one receiver of Cursor on Target.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TakSettings {
    /// `udp://HOST:PORT`, `tcp://HOST:PORT` or `tls://HOST:PORT`. Only `tls` is encrypted.
    #[schemars(with = "String")]
    pub url: Address,
    /// The server's CA, in PEM. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// This node's client certificate, in PEM.
    pub cert_file: Option<PathBuf>,
    /// Its private key, in PEM with no passphrase.
    pub key_file: Option<PathBuf>,
    /// The name in the server's certificate. Default: the URL's host.
    pub server_name: Option<String>,
    /// Also send the site's own aircraft, as friendly. Default: false.
    #[serde(default)]
    pub own_aircraft: bool,
}

impl Section for TakSettings {
    fn settle(&mut self, check: &mut Check<'_>) {
        let has_tls_keys =
            self.ca_file.is_some() || self.cert_file.is_some() || self.server_name.is_some();
        if has_tls_keys && self.url.scheme != Scheme::Tls {
            check.fault(
                "url",
                Fault::new("certificates are set, but this URL uses none", "use tls://"),
            );
        }
        if self.server_name.is_some() && self.server_name().is_err() {
            check.fault(
                "server_name",
                Fault::new(
                    "`server_name` is not a host name",
                    "write the name alone, such as \"takserver\"",
                ),
            );
        }
        let mut files = self.credentials();
        files.settle("url", check);
        (self.ca_file, self.cert_file, self.key_file) =
            (files.ca_file, files.cert_file, files.key_file);
    }
}

impl TakSettings {
    /// Certificates are checked and loaded as a broker's are.
    fn credentials(&self) -> Broker {
        let Self { url: Address { host, port, .. }, ca_file, cert_file, key_file, .. } =
            self.clone();
        Broker {
            ca_file,
            cert_file,
            key_file,
            ..Broker::anonymous(BrokerUrl { tls: true, host, port })
        }
    }

    fn server_name(&self) -> io::Result<ServerName<'static>> {
        self.server_name
            .as_ref()
            .unwrap_or(&self.url.host)
            .clone()
            .try_into()
            .map_err(io::Error::other)
    }

    fn explain(&self, error: &io::Error) -> Fault {
        let fault = Fault::io(format_args!("send to TAK at {}", self.url), error);
        let fix = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => {
                "check `ca_file`, `server_name` and this box's clock"
            }
            Some(rustls::Error::AlertReceived(_)) => {
                "set `cert_file` and `key_file` to a certificate that the server accepts"
            }
            Some(_) => "check that this is the server's TLS port, usually 8089",
            None if error.kind() == io::ErrorKind::ConnectionRefused => return fault,
            None => "check the URL, the network and the server's log",
        };
        Fault { fix: fix.into(), ..fault }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scheme {
    Udp,
    Tcp,
    Tls,
}

/// Where a TAK client or server listens.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    scheme: Scheme,
    host: String,
    port: u16,
    written: String,
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, &'static str> {
        const FORM: &str = "a URL with its port, such as \"udp://239.2.3.1:6969\" or \"tls://tak.example.com:8089\"";
        let url = Url::parse(&written).map_err(|_| FORM)?;
        let scheme = match url.scheme() {
            "udp" | "udp+wo" => Scheme::Udp,
            "tcp" => Scheme::Tcp,
            "tls" | "ssl" => Scheme::Tls,
            _ => return Err(FORM),
        };
        let host = match url.host().ok_or(FORM)? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        // It is shown in status and logs, so it may hold nothing else.
        let is_bare = !written.contains(['@', '?', '#']) && url.path().len() <= 1;
        let port = url.port().filter(|port| is_bare && *port != 0).ok_or(FORM)?;
        Ok(Self { scheme, host, port, written })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

enum Link {
    Datagrams(UdpSocket, SocketAddr),
    Stream(Box<dyn Duplex>),
}

impl Link {
    async fn open(settings: &TakSettings, tls: Option<TlsConnector>) -> io::Result<Self> {
        let address = (settings.url.host.as_str(), settings.url.port);
        if settings.url.scheme == Scheme::Udp {
            let to = lookup_host(address)
                .await?
                .min_by_key(SocketAddr::is_ipv6)
                .ok_or(io::ErrorKind::NotFound)?;
            let any = if to.is_ipv4() {
                Ipv4Addr::UNSPECIFIED.into()
            } else {
                Ipv6Addr::UNSPECIFIED.into()
            };
            let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
            socket.set_broadcast(true)?;
            return Ok(Self::Datagrams(socket, to));
        }
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        set_tcp_user_timeout(&socket, 3 * PATIENCE.as_millis() as u32)?;
        Ok(Self::Stream(match tls {
            Some(tls) => Box::new(tls.connect(settings.server_name()?, socket).await?),
            None => Box::new(socket),
        }))
    }

    async fn send(&mut self, xml: &str) -> io::Result<()> {
        match self {
            Self::Datagrams(socket, to) => socket.send_to(xml.as_bytes(), *to).await.map(drop),
            Self::Stream(stream) => {
                stream.write_all(xml.as_bytes()).await?;
                stream.flush().await
            }
        }
    }

    /// A server sends each client everyone's events. They are thrown away unread.
    async fn ended(&mut self) -> io::Error {
        let Self::Stream(stream) = self else { return std::future::pending().await };
        let mut unread = [0; 1024];
        loop {
            match stream.read(&mut unread).await {
                Ok(0) => return io::Error::other("the server closed the connection"),
                Ok(_) => {}
                Err(error) => return error,
            }
        }
    }
}

/// One connection, until it fails.
pub(super) async fn send(settings: &TakSettings, output: &mut Output) -> Result<Infallible, Fault> {
    let tls = (settings.url.scheme == Scheme::Tls)
        .then(|| settings.credentials().tls_config())
        .transpose()?;
    relay(settings, tls.map(|config| Arc::new(config).into()), output)
        .await
        .map_err(|error| settings.explain(&error))
}

async fn relay(
    settings: &TakSettings,
    tls: Option<TlsConnector>,
    output: &mut Output,
) -> io::Result<Infallible> {
    let mut link = timeout(PATIENCE, Link::open(settings, tls)).await??;
    output.connected();
    let node = output.node.clone();
    let here = || node.health.borrow().position;
    let mut markers = Markers::new(node.name.clone(), settings.own_aircraft);
    let (mut beat, mut is_on_the_map) = (tokio::time::interval(NODE_EVERY), false);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        if !is_on_the_map && let Some(here) = here() {
            timeout(PATIENCE, link.send(&markers.node(clock::wall(), here, node.status().line())))
                .await??;
            beat.reset();
            is_on_the_map = true;
        }
        let events = tokio::select! {
            error = link.ended() => return Err(error),
            _ = beat.tick() => {
                is_on_the_map = false;
                continue;
            }
            event = output.next_event() => match event {
                Event::Tracks(tracks) => markers.tracks(clock::wall(), here(), &tracks),
                Event::Packet(packet) => Vec::from_iter(markers.packet(clock::wall(), here(), &packet)),
                Event::Advisory(_) => continue,
            },
        };
        for xml in events {
            timeout(PATIENCE, link.send(&xml)).await??;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_needs_a_known_scheme_and_a_port_and_holds_no_secret() {
        let parse = |text: &str| {
            Address::try_from(text.to_owned()).map(|url| (url.scheme, url.host, url.port))
        };
        assert_eq!(parse("SSL://[::1]:8089/"), Ok((Scheme::Tls, "::1".into(), 8089)));
        for bad in [
            "tak:8087",
            "udp://tak",
            "http://tak:8080",
            "tcp://a:secret@tak:1",
            "tcp://tak:1?token=a",
            "",
        ] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
