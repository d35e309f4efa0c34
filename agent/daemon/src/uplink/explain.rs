//! Turns a failed connection into its cause and its cure.

use std::error::Error;
use std::io;

use rooivalk_contracts::NodeName;
use rooivalk_contracts::Timestamp;
use rooivalk_contracts::link::{PublicKey, Standing};
use rooivalk_contracts::text::printable;
use rumqttc::{ConnectReturnCode, ConnectionError, DisconnectReasonCode, StateError};
use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError};

use super::Broker;
use crate::Fault;

/// The first error of type `T` under `error`.
fn find<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    // `source` skips what an IO error wraps, and the codec's error is not a source.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    let inner: Option<&(dyn Error + 'static)> = match error.downcast_ref() {
        Some(StateError::Deserialization(codec)) => Some(codec),
        _ => wrapped.map(|inner| inner as _).or_else(|| error.source()),
    };
    error.downcast_ref().or_else(|| find(inner?))
}

/// Whether the broker sent more than the client said it would take.
pub(super) fn is_oversized(error: &StateError) -> bool {
    matches!(
        error,
        StateError::IncomingPacketTooLarge { .. }
            | StateError::Deserialization(
                rumqttc::mqttbytes::Error::PayloadSizeLimitExceeded { .. }
            )
    )
}

fn date(time: &UnixTime) -> Timestamp {
    Timestamp::from_seconds(time.as_secs() as f64)
}

/// The fault of a `node` whose `key` the collector does not take. A node that never ran has none yet.
pub fn rejection(standing: Standing, node: &NodeName, key: Option<PublicKey>) -> Option<Fault> {
    let enrol = |more| match key {
        Some(key) => format!("have the cloud team run `rooivalk-cloud enrol {node} {key}{more}`"),
        None => "start the agent once to make its key, and run doctor again with sudo".to_owned(),
    };
    match standing {
        Standing::Accepted => None,
        Standing::Unenrolled => Some(Fault::new(
            format!("the collector answers, but {node} is not enrolled"),
            enrol(""),
        )),
        Standing::Mismatch => Some(Fault::new(
            format!("the collector knows {node} by another key"),
            format!("if another box has this name, change `node_id`; else {}", enrol(" --replace")),
        )),
    }
}

impl Broker {
    /// What `error` means for a connection to this broker.
    pub fn explain(&self, error: &ConnectionError) -> Fault {
        let url = &self.url;
        if let Some(error) = find(error) {
            return self.explain_tls(error);
        }
        match (error, find::<io::Error>(error)) {
            (ConnectionError::ConnectionRefused(code), _) => self.explain_refusal(*code),
            (ConnectionError::Timeout(_), _) => Fault::new(
                format!("{url} does not answer"),
                "check the modem, the route and any firewall, and that the port is the broker's",
            ),
            (ConnectionError::MqttState(StateError::AwaitPingResp), _) => self.silence(),
            (ConnectionError::MqttState(StateError::ServerDisconnect { reason_code, .. }), _) => {
                let fix = match reason_code {
                    DisconnectReasonCode::SessionTakenOver => {
                        "another client uses this node's name: give each box its own `node_id`"
                    }
                    _ => "look in the broker's log",
                };
                Fault::new(format!("{url} ended the session: {reason_code:?}"), fix)
            }
            (ConnectionError::MqttState(StateError::ConnectionAborted), _) => self.hang_up(),
            (ConnectionError::MqttState(error), _) if is_oversized(error) => Fault::new(
                format!("{url} sent an oversized message"),
                "clear the retained messages on this node's topics",
            ),
            (_, Some(error)) => self.explain_io(error),
            _ => Fault::new(
                format!("{url} breaks the protocol: {}", printable(&error.to_string(), 200)),
                "check that the port is that of an MQTT 5 broker, and whether it needs mqtts://",
            ),
        }
    }

    /// The fault of a broker whose Maximum QoS is 0.
    pub fn lacks_qos_1(&self) -> Fault {
        Fault::new(format!("{} does not allow QoS 1", self.url), "allow it, as with `max_qos 1`")
    }

    pub(super) fn silence(&self) -> Fault {
        let fix = "check the modem and the cable; the queue drains by itself when the link is back";
        Fault::new(format!("{} has gone silent", self.url), fix)
    }

    fn hang_up(&self) -> Fault {
        let fix = if self.url.tls {
            "if it recurs, look in the broker's log: it may want a client certificate, or lack TLS"
        } else {
            "if it recurs, look in the broker's log, and check whether the port needs mqtts://"
        };
        Fault::new(format!("{} closed the connection", self.url), fix)
    }

    fn explain_io(&self, error: &io::Error) -> Fault {
        use io::ErrorKind::*;
        match error.kind() {
            UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe => self.hang_up(),
            // The standard library gives a failed look-up no kind of its own.
            _ if error.to_string().contains("lookup address") => Fault::new(
                format!("cannot find the address of {}: {error}", self.url.host),
                "check the spelling of the host, and that this box has DNS",
            ),
            _ => Fault::io(format_args!("connect to {}", self.url), error),
        }
    }

    fn explain_refusal(&self, code: ConnectReturnCode) -> Fault {
        use ConnectReturnCode::*;
        let (what, fix) = match code {
            BadUserNamePassword | NotAuthorized | Banned | BadAuthenticationMethod => (
                "refuses this node's credentials",
                "check `username`, the password and the certificate, and the node's account at the broker",
            ),
            RefusedProtocolVersion | UnsupportedProtocolVersion => {
                ("does not speak MQTT 5", "use a broker that does, such as Mosquitto 2")
            }
            BadClientId | ClientIdentifierNotValid => {
                ("refuses this node's client id", "set `client_id` to one that it allows")
            }
            QoSNotSupported => return self.lacks_qos_1(),
            RetainNotSupported => {
                ("takes no retained messages", "turn them on, as with `retain_available true`")
            }
            _ => ("refuses the connection", "look in the broker's log"),
        };
        Fault::new(format!("{} {what} ({code:?})", self.url), fix)
    }

    fn explain_tls(&self, error: &rustls::Error) -> Fault {
        use AlertDescription as Alert;
        use CertificateError::*;
        let url = &self.url;
        let distrust = |why: String, fix| Fault::new(format!("cannot trust {url}: {why}"), fix);
        match error {
            rustls::Error::InvalidCertificate(cause) => match cause {
                NotValidYetContext { not_before, .. } => distrust(
                    format!(
                        "this box's clock is behind its certificate, which starts at {}",
                        date(not_before)
                    ),
                    "set the clock (see `timedatectl status`); packets stay queued until then",
                ),
                ExpiredContext { not_after, .. } => distrust(
                    format!("its certificate expired at {}", date(not_after)),
                    "renew the broker's certificate, or correct this box's clock if it is ahead",
                ),
                NotValidForName | NotValidForNameContext { .. } => distrust(
                    format!("its certificate is not for the name {}", url.host),
                    "put a name from the certificate's subjectAltName in the URL",
                ),
                UnknownIssuer | BadSignature => distrust(
                    "its certificate is from an unknown CA".to_owned(),
                    "set `ca_file` to the CA that issued the broker's certificate",
                ),
                other => distrust(
                    printable(&other.to_string(), 200),
                    "give the broker a version 3 server certificate that a separate CA has signed",
                ),
            },
            rustls::Error::AlertReceived(
                alert @ (Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::UnknownCA
                | Alert::CertificateExpired
                | Alert::CertificateRevoked
                | Alert::CertificateUnknown
                | Alert::DecryptError
                | Alert::AccessDenied),
            ) => Fault::new(
                format!("{url} wants a client certificate that it trusts ({alert:?})"),
                "set `cert_file` and `key_file` to a current one from the broker's CA",
            ),
            other => Fault::new(
                format!("TLS with {url} failed: {other}"),
                "check that the port is the broker's TLS port, which is usually 8883",
            ),
        }
    }
}
