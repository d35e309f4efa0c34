//! One sensor's finding at one time: the only thing that sensors hand to fusion.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use rooivalk_contracts::{Confidence, Position, Timestamp, word_enum};
use serde::{Deserialize, Serialize, Serializer};

/// One sensor's finding at one time. What the sensor does not know is `None`, never a sentinel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// When it was made, written as Unix seconds. A recording with no clock counts from 0.
    #[serde(serialize_with = "unix_seconds")]
    pub time: Timestamp,
    /// The sensor's name in the config, or the recording's file name.
    pub sensor: Arc<str>,
    /// How it was sensed.
    pub kind: SensorKind,
    /// What it is, in snake case, such as `dji_droneid` or `wifi`.
    pub class: Cow<'static, str>,
    /// Whether the evidence fits a drone.
    pub drone: bool,
    /// How sure the sensor is of `class`.
    pub confidence: Confidence,
    /// What is known of the aircraft.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aircraft: Option<Aircraft>,
    /// Personal data, which stays on the node unless the site chooses to share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<Operator>,
    /// What is known of the radio signal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emitter: Option<Emitter>,
    /// Other measurements, for the evidence. Each name ends in its unit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub features: BTreeMap<Cow<'static, str>, f64>,
    /// Pictures and samples, for the evidence.
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
}

impl Observation {
    /// The class of an emitter or object that fits no other.
    pub const UNKNOWN: &str = "unknown";
    /// The class of a band-wide rise of the noise floor.
    pub const INTERFERENCE: &str = "interference";
    /// The class of an aircraft with people aboard, which may explain a sound.
    pub const CREWED_AIRCRAFT: &str = "crewed_aircraft";

    /// An observation with no detail yet.
    pub fn new(
        time: Timestamp,
        sensor: Arc<str>,
        kind: SensorKind,
        class: impl Into<Cow<'static, str>>,
        drone: bool,
        confidence: Confidence,
    ) -> Self {
        Self {
            time,
            sensor,
            kind,
            class: class.into(),
            drone,
            confidence,
            aircraft: None,
            operator: None,
            emitter: None,
            features: BTreeMap::new(),
            attachments: Vec::new(),
        }
    }
}

/// `text.trim()`, with no decoding of the usual text that has nothing to lose.
#[inline]
pub(crate) fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
    }
}

fn unix_seconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.seconds())
}

word_enum!(
    /// A way of sensing. Two of them that agree count for more than two sensors of one kind.
    SensorKind {
        /// IQ samples or spectrum sweeps.
        Rf = "rf",
        /// What an aircraft broadcasts about itself.
        RemoteId = "remote_id",
        /// A microphone.
        Audio = "audio",
        /// A camera's detector.
        Camera = "camera",
        /// Any other program, such as an ADS-B receiver or a radar.
        External = "external",
    }
);

/// What an observation says of an aircraft. All of it is a claim, and its text can hold anything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Aircraft {
    /// Its serial number or registration: the same on every transport and sensor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// A handle that holds for a while: a MAC address, an ICAO address, a camera's track.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// How the claim arrived, such as `wifi-beacon` or `bt5`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport: Option<Cow<'static, str>>,
    /// Who made it, such as `DJI`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maker: Option<Cow<'static, str>>,
    /// Its build, such as `multirotor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub airframe: Option<Cow<'static, str>>,
    /// Where it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Height above the ground or its take-off point.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height_m: Option<f32>,
    /// Altitude above the WGS 84 ellipsoid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub altitude_m: Option<f32>,
    /// Speed over the ground.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed_mps: Option<f32>,
    /// Direction of travel, clockwise from true north.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub course_deg: Option<f32>,
    /// Strength of its signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rssi_dbm: Option<f32>,
}

/// The person who flies an aircraft.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Operator {
    /// Their registration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Where they stand, or where the aircraft took off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Free text about the flight, which may name them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// What an observation says of a radio signal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Emitter {
    /// The middle of the signal, or of the channels seen if it hops.
    pub center_hz: f64,
    /// The width of one burst.
    pub bandwidth_hz: f64,
    /// Power above the noise in its own band.
    pub snr_db: f32,
    /// Whether it moves between channels.
    pub hopping: bool,
    /// Whether it is new to the site and has persisted. Only then does a class that is no drone matter.
    pub novel: bool,
}

/// A file of evidence that goes with an observation.
#[derive(Debug, Clone, PartialEq)]
pub struct Attachment {
    /// Its media type, such as `image/png`.
    pub media_type: &'static str,
    /// Whether it may leave the node.
    pub sensitivity: Sensitivity,
    /// Its content.
    pub bytes: Arc<[u8]>,
}

/// Who may see a piece of evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sensitivity {
    /// Spectrograms, features and tracks, which may always leave the node.
    Shareable,
    /// Raw IQ, which leaves only with `privacy.share_iq`.
    RawIq,
}
