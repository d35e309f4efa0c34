//! Remote ID from a capture file, a Wi-Fi interface in monitor mode, or a Bluetooth controller.

mod bluetooth;
pub mod capture;
mod socket;
mod wifi;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use bluetooth::Controller;
use rooivalk_detect::remote_id::{Frame, Receiver};
use schemars::JsonSchema;
use serde::Deserialize;
pub use wifi::Interface;

use super::{CommandLine, Feed, Kind, Origin, Recording, Source};
use crate::Fault;
use crate::config::{Check, Section};

/// The kind.
pub const KIND: Kind = Kind::new::<Settings>("remote-id", replay);

/// Remote ID and Wi-Fi drones. Give one of these keys.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A pcap or pcapng file, replayed once.
    pub file: Option<PathBuf>,
    /// A Wi-Fi interface that is already in monitor mode, such as "wlan1".
    pub interface: Option<String>,
    /// A Bluetooth controller that nothing else uses, such as "hci0". It scans passively.
    pub hci: Option<Controller>,
    /// A sniffer that writes pcap or pcapng to its standard output.
    pub command: Option<CommandLine>,
}

impl Section for Settings {
    fn settle(&mut self, check: &mut Check<'_>) {
        check.exactly_one(&["file", "interface", "hci", "command"]);
        self.file.iter_mut().for_each(|file| check.readable("file", file));
        self.command.iter_mut().for_each(|command| command.settle(check));
    }
}

fn replay(recording: &Recording) -> Option<Arc<dyn Source>> {
    // By name too, so that a damaged capture is explained as one.
    let extension = recording.path.extension().unwrap_or_default();
    let named = ["pcap", "pcapng"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    let file = Some(recording.path.clone());
    (named || capture::is_capture(&recording.head))
        .then(|| Arc::new(Settings { file, ..Settings::default() }) as _)
}

impl Source for Settings {
    fn run(&self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        match self {
            Self { file: Some(path), .. } => read_capture(&Origin::File(path.clone()), feed),
            Self { command: Some(command), .. } => {
                read_capture(&Origin::Command(command.clone()), feed)
            }
            Self { interface: Some(name), .. } => Interface::open(name)?.listen(feed),
            Self { hci: Some(controller), .. } => controller.listen(feed),
            _ => Ok(()),
        }
    }

    fn recording(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn is_dated(&self) -> bool {
        true
    }

    /// A Wi-Fi adapter hears some network nearly anywhere, while Bluetooth can rightly be silent all night.
    fn deaf_after(&self) -> Option<Duration> {
        self.interface.as_ref().map(|_| Duration::from_secs(600))
    }
}

fn read_capture(origin: &Origin, feed: &mut Feed<'_>) -> Result<(), Fault> {
    let (stream, mut receiver) = (feed.open(origin)?, Receiver::default());
    let is_live = !matches!(origin, Origin::File(_));
    let mut uncounted = 0;
    let warnings = capture::read(stream, |_, frame| {
        uncounted += 1;
        // Counting reads the clock, which is a good part of what a recorded frame costs.
        if is_live || uncounted == 1024 {
            feed.heard(std::mem::take(&mut uncounted));
        }
        let time = if is_live { feed.now() } else { frame.time };
        pass_on(&Frame { time, ..frame }, &mut receiver, feed);
        Ok(())
    });
    if uncounted > 0 {
        feed.heard(uncounted);
    }
    match warnings {
        // A stop cuts the input short wherever it stands.
        _ if feed.is_stopping() => Ok(()),
        warnings => warnings.map(|all| all.into_iter().for_each(|warning| feed.warn(warning))),
    }
}

fn pass_on(frame: &Frame<'_>, receiver: &mut Receiver, feed: &mut Feed<'_>) {
    receiver.receive(frame, |heard| {
        if let Some(observation) = heard.observation(frame.time, feed.name()) {
            feed.observe(observation);
        }
    });
}
