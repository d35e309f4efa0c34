//! The `[uplink]` table.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use rooivalk_contracts::units::{Size, Span};
use rooivalk_contracts::{NodeName, word_enum};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Broker, BrokerUrl};
use crate::Fault;
use crate::config::{Check, Section};

word_enum!(
    /// How packets travel.
    #[derive(Default)]
    Encoding {
        /// One JSON packet to a message, which any subscriber can read.
        #[default]
        Json = "json",
        /// Compressed batches, which need the collector.
        Compact = "compact",
    }
);

/// `[uplink]`: the link to the broker.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The broker, as "mqtts://HOST" or "mqtts://HOST:PORT".
    pub url: BrokerUrl,
    /// Whether "mqtt://", which has no TLS, may be used off loopback. Default: false.
    #[serde(default)]
    pub allow_plaintext: bool,
    /// "json" or "compact". Queued packets go in whichever is set when they are sent. Default: "json".
    #[serde(default)]
    pub encoding: Encoding,
    /// The CA certificates to trust, as PEM. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// The node's certificate chain, as PEM. A replaced file is used with no restart.
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`, as PEM.
    pub key_file: Option<PathBuf>,
    /// The user name at the broker.
    pub username: Option<String>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    /// The name of a systemd credential that holds the password.
    pub password_credential: Option<String>,
    /// The MQTT client id. Default: "SITE_ID:NODE_ID".
    pub client_id: Option<String>,
    /// The most messages a second. Default: no limit.
    pub max_publish_rate: Option<NonZeroU32>,
    /// The most bytes that await the broker's answer, however fast the link. Default: "512 KiB".
    #[serde(default = "default_in_flight")]
    pub max_in_flight: Size,
    /// After this many bytes in a UTC day, evidence and telemetry wait. Packets never do. Default: no limit.
    pub daily_budget: Option<Size>,
    /// The longest time between heartbeats. Default: "5 min".
    #[serde(default = "default_heartbeat")]
    pub heartbeat: Span,
}

fn default_in_flight() -> Size {
    Size(512 << 10)
}

fn default_heartbeat() -> Span {
    Span(Duration::from_secs(300))
}

impl Settings {
    /// Where to connect, and as whom.
    pub fn broker(&self) -> Broker {
        Broker {
            url: self.url.clone(),
            allow_plaintext: self.allow_plaintext,
            ca_file: self.ca_file.clone(),
            cert_file: self.cert_file.clone(),
            key_file: self.key_file.clone(),
            username: self.username.clone(),
            password_file: self.password_file.clone(),
            password_credential: self.password_credential.clone(),
        }
    }

    /// The service's client id. A tool that connects with it evicts the service, so add a suffix.
    pub fn client_id(&self, node: &NodeName) -> String {
        self.client_id.clone().unwrap_or_else(|| format!("{}:{}", node.site_id, node.node_id))
    }
}

impl Section for Settings {
    fn settle(&mut self, check: &mut Check<'_>) {
        let mut broker = self.broker();
        broker.settle("url", check);
        (self.ca_file, self.cert_file) = (broker.ca_file, broker.cert_file);
        (self.key_file, self.password_file) = (broker.key_file, broker.password_file);
        if !(1..=86_400).contains(&self.heartbeat.0.as_secs()) {
            let what = format!("a heartbeat every {} is out of range", self.heartbeat);
            check.fault("heartbeat", Fault::new(what, "write a time from \"1s\" to \"24h\""));
        }
        if !(4000..=16 << 20).contains(&self.max_in_flight.0) {
            let what = format!("{} in flight is out of range", self.max_in_flight);
            check.fault(
                "max_in_flight",
                Fault::new(what, "write a size from \"4 KiB\" to \"16 MiB\""),
            );
        }
        let is_id = |id: &String| (1..=100).contains(&id.len()) && !id.contains(char::is_control);
        if !self.client_id.iter().all(is_id) {
            let fault = Fault::new("this is not a client id", "write 1 to 100 plain characters");
            check.fault("client_id", fault);
        }
    }
}
