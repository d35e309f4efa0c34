//! What other programs print: receivers, cameras, ADS-B and gpsd. The format is told from the content.

mod mqtt;
mod relay;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use mqtt::Subscription;
use relay::Relay;
use rooivalk_detect::feeds::{self, Clock};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{CommandLine, Feed, Kind, Origin, Recording, Source};
use crate::Fault;
use crate::config::{Check, Section};

/// The kind.
pub const KIND: Kind = Kind::new::<Settings>("lines", replay);

const DEFAULT_BAUD: u32 = 115_200;
/// dump1090 and readsb rewrite their file this often.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Output of another program, in any format of docs/sensors.md. Give one place to read from.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A file, replayed once.
    pub file: Option<PathBuf>,
    /// A file that is read whole each time it is rewritten, such as "/run/readsb/aircraft.json".
    pub watch: Option<PathBuf>,
    /// A program whose standard output is read, such as "rtl_433 -F json".
    pub command: Option<CommandLine>,
    /// A serial port, such as "/dev/ttyUSB0". Nothing is written to it.
    pub serial: Option<PathBuf>,
    /// The serial port's speed. Default: 115200.
    pub baud: Option<u32>,
    /// A server's host and port, such as "127.0.0.1:30003" for SBS or "127.0.0.1:2947" for gpsd.
    pub tcp: Option<String>,
    /// An MQTT topic on this box's broker, such as "frigate/events", or a broker's URL.
    pub mqtt: Option<String>,
    /// The topic to read, when `mqtt` is a URL.
    pub topic: Option<String>,
    /// The user name at that broker.
    pub username: Option<String>,
    /// A file that holds that user's password.
    pub password_file: Option<PathBuf>,
    /// The CA certificates to trust for "mqtts://", as PEM. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// Whether "mqtt://", which has no TLS, may be used off loopback. Default: false.
    #[serde(default)]
    pub allow_plaintext: bool,
}

impl Section for Settings {
    fn settle(&mut self, check: &mut Check<'_>) {
        check.exactly_one(&["file", "watch", "command", "serial", "tcp", "mqtt"]);
        self.file.iter_mut().for_each(|file| check.readable("file", file));
        // These may appear only after the agent has started.
        self.watch.iter_mut().chain(&mut self.serial).for_each(|path| check.resolve(path));
        self.command.iter_mut().for_each(|command| command.settle(check));
        if self.baud.is_some_and(|baud| baud == 0 || self.serial.is_none()) {
            let fix = "use it with `serial`, and a speed such as 115200";
            check.fault("baud", Fault::new("`baud` cannot be used like this", fix));
        }
        match self.mqtt.as_ref().map(|mqtt| Subscription::new(mqtt, self)) {
            Some(Ok(Subscription { mut broker, .. })) => {
                broker.settle("mqtt", check);
                (self.ca_file, self.password_file) = (broker.ca_file, broker.password_file);
            }
            Some(Err(fault)) => check.fault("mqtt", fault),
            None if self.topic.is_some() => {
                check.fault("topic", Fault::new("`topic` needs `mqtt`", "add `mqtt`, or remove it"))
            }
            None => {}
        }
        let has_port = |address: &str| {
            address
                .rsplit_once(':')
                .is_some_and(|(host, port)| !host.contains('/') && port.parse::<u16>().is_ok())
        };
        if self.tcp.as_deref().is_some_and(|address| !has_port(address)) {
            check.fault(
                "tcp",
                Fault::new("`tcp` is not a host and a port", "write it as \"127.0.0.1:30003\""),
            );
        }
    }
}

fn replay(recording: &Recording) -> Option<Arc<dyn Source>> {
    let extension = recording.path.extension().unwrap_or_default();
    let named =
        ["jsonl", "ndjson", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    let file = Some(recording.path.clone());
    (named || feeds::is_feed(&recording.head))
        .then(|| Arc::new(Settings { file, ..Settings::default() }) as _)
}

impl Source for Settings {
    fn run(&self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        let origin = match self {
            Self { file: Some(path), .. } => {
                let mut relay = Relay::new(Clock::Recording(TimeZone::system()), feed);
                relay.read(&Origin::File(path.clone()))?;
                return relay.understood_any().map_err(|fault| fault.at(path.display()));
            }
            Self { watch: Some(path), .. } => return watch(path, feed),
            Self { mqtt: Some(mqtt), .. } => return Subscription::new(mqtt, self)?.listen(feed),
            Self { command: Some(command), .. } => Origin::Command(command.clone()),
            Self { serial: Some(path), baud, .. } => {
                Origin::Serial { path: path.clone(), baud: baud.unwrap_or(DEFAULT_BAUD) }
            }
            Self { tcp: Some(address), .. } => Origin::Tcp(address.clone()),
            _ => return Ok(()),
        };
        Relay::new(Clock::Live, feed).read(&origin)
    }

    fn recording(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn is_dated(&self) -> bool {
        true
    }

    /// Most feeds speak only when something happens, but a decoder that runs rewrites its file all the time.
    fn deaf_after(&self) -> Option<Duration> {
        self.watch.as_ref().map(|_| Duration::from_secs(120))
    }
}

/// What the file holds at the start may be hours old, so only a change is read.
fn watch(path: &Path, feed: &mut Feed<'_>) -> Result<(), Fault> {
    let origin = Origin::File(path.to_owned());
    let version = || match path.metadata() {
        Ok(file) => Ok((file.ino(), file.len(), file.modified().ok())),
        Err(error) => Err(Fault::io(format_args!("watch {origin}"), &error)),
    };
    let (monitor, mut last_read) = (feed.monitor(), version()?);
    let mut relay = Relay::new(Clock::Live, feed);
    while monitor.sleep(WATCH_INTERVAL) {
        let current = version()?;
        if std::mem::replace(&mut last_read, current) != current {
            relay.read(&origin)?;
        }
    }
    Ok(())
}
