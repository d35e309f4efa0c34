//! A broker's address and credentials, for anything in the agent that speaks MQTT.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rumqttc::{MqttOptions, NetworkOptions, TlsConfiguration, Transport};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use url::{Host, Url};

use super::tls;
use crate::Fault;
use crate::config::Check;

/// With the wait for an answer, this finds a silent link within a minute.
const KEEP_ALIVE_SECONDS: u16 = 25;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// `mqtt://HOST[:PORT]` or `mqtts://HOST[:PORT]`. It never holds a password.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct BrokerUrl {
    /// Whether it is `mqtts`.
    pub tls: bool,
    /// A name or an address, with no brackets.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl BrokerUrl {
    /// Whether the broker is on this box.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl FromStr for BrokerUrl {
    /// What to write instead. It does not quote the text, which may hold a password.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        const FORM: &str =
            "a URL such as \"mqtts://broker.example.com\" or \"mqtt://127.0.0.1:1883\"";
        let url = Url::parse(text).map_err(|_| FORM)?;
        let tls = match url.scheme() {
            "mqtts" => true,
            "mqtt" => false,
            _ => return Err(FORM),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a URL with no login in it, and set `username` and `password_file`");
        }
        if url.path().len() > 1 || url.query().or(url.fragment()).is_some() || url.port() == Some(0)
        {
            return Err(FORM);
        }
        let host = match url.host().ok_or(FORM)? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string().to_lowercase(),
        };
        Ok(Self { tls, host, port: url.port().unwrap_or(if tls { 8883 } else { 1883 }) })
    }
}

impl TryFrom<String> for BrokerUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        text.parse()
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        let scheme = if self.tls { "mqtts" } else { "mqtt" };
        let (open, close) = if host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{scheme}://{open}{host}{close}:{port}")
    }
}

impl JsonSchema for BrokerUrl {
    fn schema_name() -> Cow<'static, str> {
        "BrokerUrl".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// Where to connect, and as whom. The fields mean what the keys of `[uplink]` do.
#[derive(Debug, Clone, PartialEq)]
pub struct Broker {
    /// The address.
    pub url: BrokerUrl,
    /// Whether `mqtt://` may be used off loopback.
    pub allow_plaintext: bool,
    /// The CAs to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate chain.
    pub cert_file: Option<PathBuf>,
    /// Its private key.
    pub key_file: Option<PathBuf>,
    /// The user name.
    pub username: Option<String>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    /// A systemd credential that holds the password.
    pub password_credential: Option<String>,
}

impl Broker {
    /// A broker that needs no credentials.
    pub fn anonymous(url: BrokerUrl) -> Self {
        Self {
            url,
            allow_plaintext: false,
            ca_file: None,
            cert_file: None,
            key_file: None,
            username: None,
            password_file: None,
            password_credential: None,
        }
    }

    /// Resolves the paths and reports conflicts, for a config table whose keys are named as the fields.
    pub fn settle(&mut self, url_key: &str, check: &mut Check<'_>) {
        let mut refuse = |key: &str, wrong: bool, what: &str, fix: &str| {
            if wrong {
                check.fault(key, Fault::new(what, fix));
            }
        };
        refuse(
            url_key,
            !(self.url.tls || self.url.is_loopback() || self.allow_plaintext),
            "mqtt:// would send everything unencrypted",
            "use mqtts://, or add `allow_plaintext = true` if the network is private",
        );
        refuse(
            url_key,
            !self.url.tls && (self.ca_file.is_some() || self.cert_file.is_some()),
            "certificates are set, but mqtt:// uses none",
            "use mqtts://",
        );
        refuse(
            if self.cert_file.is_some() { "cert_file" } else { "key_file" },
            self.cert_file.is_some() != self.key_file.is_some(),
            "a client certificate needs both `cert_file` and `key_file`",
            "set both, or neither",
        );
        refuse(
            "password_credential",
            self.password_file.is_some() && self.password_credential.is_some(),
            "`password_file` and `password_credential` are both set",
            "keep only one",
        );
        refuse(
            if self.password_file.is_some() { "password_file" } else { "password_credential" },
            self.password_path().is_some() && self.username.is_none(),
            "there is a password but no user name",
            "add `username`",
        );
        for (key, path) in [("ca_file", &mut self.ca_file), ("cert_file", &mut self.cert_file)] {
            path.iter_mut().for_each(|path| check.readable(key, path));
        }
        let secrets =
            [("key_file", &mut self.key_file), ("password_file", &mut self.password_file)];
        for (key, path) in secrets {
            path.iter_mut().for_each(|path| check.secret(key, path));
        }
        // The agent queues until such a file is mended, and reads it again at each connect.
        for (key, fault) in self.unusable_files() {
            check.warn(key, fault);
        }
    }

    /// What is wrong inside the files that can be opened.
    fn unusable_files(&self) -> impl Iterator<Item = (&'static str, Fault)> {
        fn present(path: &Option<PathBuf>) -> Option<&Path> {
            path.as_deref().filter(|path| path.is_file() && File::open(path).is_ok())
        }
        let pair = present(&self.cert_file).zip(present(&self.key_file));
        let faults = [
            ("ca_file", present(&self.ca_file).and_then(|path| tls::certificates(path).err())),
            ("cert_file", pair.and_then(|(cert, key)| tls::identity(cert, key).err())),
            ("password_file", present(&self.password_file).and_then(|path| read(path).err())),
        ];
        faults.into_iter().filter_map(|(key, fault)| Some((key, fault?)))
    }

    /// Outside the service, a credential is looked for where systemd shows the service's to root.
    fn password_path(&self) -> Option<PathBuf> {
        let credential = |name| {
            let folder = std::env::var_os("CREDENTIALS_DIRECTORY");
            PathBuf::from(folder.unwrap_or("/run/credentials/rooivalk-agent.service".into()))
                .join(name)
        };
        self.password_file.clone().or_else(|| self.password_credential.as_ref().map(credential))
    }

    /// When each file of the credentials last changed.
    pub(super) fn file_times(&self) -> [Option<SystemTime>; 4] {
        [&self.ca_file, &self.cert_file, &self.key_file, &self.password_path()]
            .map(|path| path.as_ref()?.metadata().ok()?.modified().ok())
    }

    /// Options for one clean session, with the credentials as they are on disk now.
    pub fn options(&self, client_id: &str) -> Result<MqttOptions, Fault> {
        let mut options = MqttOptions::new(client_id, (self.url.host.as_str(), self.url.port));
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        options.set_network_options(network).set_keep_alive(KEEP_ALIVE_SECONDS);
        options.set_connect_timeout(Duration::from_secs(10));
        // The default of 65,535 would reserve megabytes.
        options.set_outgoing_inflight_upper_limit(super::flow::MAX_MESSAGES as u16);
        if self.url.tls {
            let config = TlsConfiguration::Rustls(Arc::new(self.tls_config()?));
            options.set_transport(Transport::Tls(config));
        }
        if let Some(username) = &self.username {
            match self.password_path() {
                Some(path) => options.set_credentials(username, read_secret(&path)?),
                None => options.set_username(username),
            };
        }
        Ok(options)
    }
}

/// The password or token in a file.
pub fn read_secret(path: &Path) -> Result<Vec<u8>, Fault> {
    Ok(first_line(&read(path)?).to_vec())
}

/// A password as an editor saves it, without the byte order mark and the line's end.
fn first_line(bytes: &[u8]) -> &[u8] {
    let bytes = bytes.trim_prefix("\u{feff}".as_bytes());
    bytes.split(|byte| b"\r\n".contains(byte)).find(|line| !line.is_empty()).unwrap_or_default()
}

/// A certificate, key or password file.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Fault::io(format_args!("read {}", path.display()), &error))?;
    let unusable =
        |why| Fault::new(format!("{} {why}", path.display()), "name a small UTF-8 text file");
    match bytes.len() as u64 {
        size if size > MAX_FILE_BYTES => Err(unusable("is over 1 MiB")),
        _ if bytes.contains(&0) => Err(unusable("is binary or UTF-16")),
        _ => Ok(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gets_its_scheme_s_port() {
        let shown = ["mqtts://Broker.example.com/", "MQTT://[::1]:9"]
            .map(|text| text.parse::<BrokerUrl>().unwrap().to_string());
        assert_eq!(shown, ["mqtts://broker.example.com:8883", "mqtt://[::1]:9"]);
    }

    #[test]
    fn a_url_with_a_login_or_a_path_is_refused() {
        for bad in ["mqtt://a:secret@b", "mqtt://b/topic", "http://b", "b:1883", "mqtt://", ""] {
            assert!(bad.parse::<BrokerUrl>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_password_saved_by_notepad_is_the_same_password() {
        assert_eq!(first_line("\u{feff}pass word\r\n".as_bytes()), b"pass word");
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(read("/dev/zero".as_ref()).unwrap_err().what.contains("over 1 MiB"));
    }
}
