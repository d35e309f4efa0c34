//! How to reach the broker.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rumqttc::{MqttOptions, NetworkOptions, TlsConfiguration, Transport};
use url::Url;

use crate::net;

/// How to reach the broker. The files are read again at each connect.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Broker")]
pub struct BrokerSettings {
    /// mqtts://HOST[:PORT], or mqtt://HOST[:PORT] on this machine
    #[arg(long = "broker", env = "ROOIVALK_BROKER", value_name = "URL", hide_env_values = true)]
    pub url: String,
    /// Allow mqtt:// to another machine
    #[arg(long)]
    pub allow_plaintext: bool,
    /// Trust these PEM certificates instead of the system's
    #[arg(long, value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Log in with this PEM certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    pub cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "cert")]
    pub key: Option<PathBuf>,
    /// Log in with this name
    #[arg(long, value_name = "NAME")]
    pub username: Option<String>,
    /// A file that holds the password
    #[arg(long, value_name = "FILE", requires = "username")]
    pub password_file: Option<PathBuf>,
    /// The MQTT client id, which no other client may have [default: made up]
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
}

impl BrokerSettings {
    /// Options for one connection. An error is a fault in the settings or their files.
    pub(crate) fn options(&self) -> anyhow::Result<MqttOptions> {
        const FORM: &str = "cannot use --broker\nfix: write it as mqtts://HOST or mqtt://HOST:PORT";
        let url = Url::parse(&self.url).context(FORM)?;
        let host = url.host_str().context(FORM)?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "--broker holds a login, which other users of this machine can read\n\
             fix: use --username and --password-file"
        );
        let (transport, default_port) = match url.scheme() {
            "mqtts" => {
                let identity = self.cert.as_deref().zip(self.key.as_deref());
                let tls = Arc::new(net::tls(self.ca.as_deref(), identity)?);
                (Transport::tls_with_config(TlsConfiguration::Rustls(tls)), 8883)
            }
            "mqtt" if self.ca.is_some() || self.cert.is_some() => {
                bail!("mqtt:// uses no certificates\nfix: use mqtts://{host}")
            }
            "mqtt" if self.allow_plaintext || net::is_loopback(host) => (Transport::tcp(), 1883),
            "mqtt" => bail!(
                "mqtt://{host} would cross the network unencrypted\n\
                 fix: use mqtts://{host}, or add --allow-plaintext"
            ),
            _ => bail!(FORM),
        };

        let id = self
            .client_id
            .clone()
            .unwrap_or_else(|| format!("rooivalk-{:012x}", fastrand::u64(..1 << 48)));
        // TLS takes no brackets round an IPv6 address.
        let address = (host.trim_matches(['[', ']']), url.port().unwrap_or(default_port));
        let mut options = MqttOptions::new(id, address);
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        options.set_network_options(network).set_transport(transport);
        options.set_keep_alive(30).set_connect_timeout(Duration::from_secs(15));
        options.set_outgoing_inflight_upper_limit(256);
        match (&self.username, &self.password_file) {
            (Some(name), Some(file)) => {
                options.set_credentials(name, crate::files::read_secret(file)?)
            }
            (Some(name), None) => options.set_username(name),
            (None, _) => options.clear_auth(),
        };
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn an_ipv6_address_is_given_to_the_client_as_tls_can_read_it() {
        let command = BrokerSettings::augment_args(Command::new("run"));
        let matches = command.get_matches_from(["run", "--broker", "mqtt://[::1]"]);
        let options = BrokerSettings::from_arg_matches(&matches).unwrap().options().unwrap();
        assert_eq!(options.broker().tcp_address(), Some(("::1", 1883)));
    }
}
