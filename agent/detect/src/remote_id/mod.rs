//! Captured Wi-Fi and Bluetooth frames in; Remote ID (ASTM F3411) and Wi-Fi drones out.
//!
//! A [`Receiver`] walks each frame's structures. It never searches for marker bytes, which also occur
//! inside other people's data. An observation holds only what its own frame said.

mod bluetooth;
mod claim;
pub mod hci;
mod maker;
mod message;
mod radiotap;
mod wifi;
mod wifi_drone;

use std::sync::Arc;

use rooivalk_contracts::{Timestamp, word_enum};
use serde::{Serialize, Serializer};

pub use bluetooth::advertising_crc;
pub(crate) use claim::{Claim, airframe};
pub use maker::maker_of_serial;
pub use message::{BasicId, Fields, Location, Message, Messages, System, decode};
pub use wifi_drone::WifiDrone;

use crate::Observation;

/// The header that a capture puts before each frame, numbered as in pcap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkType {
    /// Wi-Fi from an adapter in monitor mode.
    Radiotap = 127,
    /// Bluetooth HCI packets, each after four bytes of direction.
    Hci = 201,
    /// The Bluetooth LE link layer.
    LeLinkLayer = 256,
    /// The same from Nordic's sniffer.
    NordicSniffer = 272,
}

impl LinkType {
    /// `None` for a link type that this module cannot read.
    pub fn from_number(number: i32) -> Option<Self> {
        let all = [Self::Radiotap, Self::Hci, Self::LeLinkLayer, Self::NordicSniffer];
        all.into_iter().find(|link| *link as i32 == number)
    }
}

/// One captured frame.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    /// When it was received.
    pub time: Timestamp,
    /// The header that `bytes` start with.
    pub link: LinkType,
    /// The header and the frame.
    pub bytes: &'a [u8],
    /// Whether the capture left out its end, and with that its checksum.
    pub snapped: bool,
}

word_enum!(
    /// How a Remote ID broadcast travelled.
    Transport {
        /// In a Wi-Fi beacon.
        WifiBeacon = "wifi-beacon",
        /// In a Wi-Fi Aware service discovery frame.
        WifiNan = "wifi-nan",
        /// In a legacy Bluetooth advert.
        Bt4 = "bt4",
        /// In an extended Bluetooth advert.
        Bt5 = "bt5",
    }
);

word_enum!(
    /// What a frame's checksum says.
    Checksum {
        /// The frame is whole.
        Good = "good",
        /// The frame is damaged, however well it decodes.
        Bad = "bad",
        /// The capture stores none.
        Absent = "absent",
    }
);

impl Checksum {
    fn good_if(matches: bool) -> Self {
        if matches { Self::Good } else { Self::Bad }
    }
}

/// A transmitter's address, in the order in which it is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    /// Bluetooth sends the last byte first.
    fn reversed(mut bytes: [u8; 6]) -> Self {
        bytes.reverse();
        Self(bytes)
    }

    fn text(self) -> String {
        let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
        let pairs = self.0.map(|byte| [digit(byte >> 4), digit(byte & 15), b':']);
        str::from_utf8(&pairs.as_flattened()[..17]).unwrap_or_default().to_owned()
    }
}

impl Serialize for Mac {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text())
    }
}

/// A frame that carries the Remote ID marker.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Broadcast<'a> {
    /// How it travelled.
    pub transport: Transport,
    /// Who sent it. An extended Bluetooth advert need not say.
    pub mac: Option<Mac>,
    /// The strength of the signal.
    pub rssi_dbm: Option<i8>,
    /// Whether it arrived whole.
    pub checksum: Checksum,
    /// The sender's count of messages.
    pub counter: u8,
    /// One message or a pack, for [`decode`].
    #[serde(skip)]
    pub payload: &'a [u8],
}

/// What a frame can reveal.
#[derive(Debug, Clone, PartialEq)]
pub enum Heard<'a> {
    /// A Remote ID broadcast, which may be damaged or empty.
    RemoteId(Broadcast<'a>),
    /// An aircraft's own Wi-Fi network.
    WifiDrone(WifiDrone<'a>),
}

impl Heard<'_> {
    /// What this says of an aircraft. A damaged or empty broadcast says nothing.
    pub fn observation(&self, time: Timestamp, sensor: &Arc<str>) -> Option<Observation> {
        match self {
            Self::RemoteId(broadcast) => {
                Some(Claim::from_broadcast(broadcast)?.into_observation(time, sensor))
            }
            Self::WifiDrone(drone) => Some(drone.observation(time, sensor)),
        }
    }
}

/// Reads the frames of one capture or radio, in order.
#[derive(Debug, Default)]
pub struct Receiver {
    reports: hci::Reports,
}

impl Receiver {
    /// Calls `heard` with what `frame` reveals. Only an HCI event can reveal more than one thing.
    pub fn receive(&mut self, frame: &Frame<'_>, mut heard: impl FnMut(Heard<'_>)) {
        let found = match frame.link {
            LinkType::Radiotap => wifi::receive(frame),
            LinkType::LeLinkLayer => bluetooth::from_le_header(frame.bytes).map(Heard::RemoteId),
            LinkType::NordicSniffer => bluetooth::from_nordic(frame.bytes).map(Heard::RemoteId),
            LinkType::Hci => {
                let packet = frame.bytes.get(hci::DIRECTION_LEN..).unwrap_or_default();
                self.reports.receive(frame.time, packet, |found| heard(Heard::RemoteId(found)));
                None
            }
        };
        found.into_iter().for_each(heard);
    }
}

/// Takes fields off the front of a slice. Each call gives `None` if too little is left.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    /// A length byte, and that many bytes.
    fn counted(&mut self) -> Option<&'a [u8]> {
        let len = self.u8()?;
        self.take(len.into())
    }
}

#[cfg(test)]
mod tests;
