//! What sensors show of themselves, in status and on the console.

use std::collections::BTreeMap;
use std::sync::Arc;

use rooivalk_contracts::{Timestamp, word_enum};
use serde::{Deserialize, Serialize};

use crate::Fault;

word_enum!(
    /// How a sensor is doing.
    SensorState {
        /// Opened, with nothing heard yet.
        Starting = "starting",
        /// Heard from lately.
        Listening = "listening",
        /// Open, but silent for over a minute, which is not yet too long for its kind.
        Silent = "silent",
        /// Silent for too long.
        Deaf = "deaf",
        /// Its source failed. A live one is being restarted.
        Failed = "failed",
        /// A recording that has been replayed.
        Finished = "finished",
    }
);

/// One sensor in `GET /v1/status`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SensorStatus {
    /// Its name in the config.
    pub name: Arc<str>,
    /// Its kind in the config.
    pub kind: String,
    /// How it is doing.
    pub state: SensorState,
    /// Frames, lines or blocks read.
    pub heard: u64,
    /// Seconds since the last of them.
    pub last_heard_s: Option<u64>,
    /// Those that could not be used.
    pub refused: u64,
    /// Observations made.
    pub observations: u64,
    /// Times that its source was started again.
    pub restarts: u64,
    /// Why it is deaf or has failed, or else its latest warning.
    pub fault: Option<Fault>,
    /// What its kind measures, such as `noise_floor_db` or `revisit_s`.
    #[serde(flatten)]
    pub figures: BTreeMap<String, f64>,
}

/// One line of the console's waterfall.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SpectrumRow {
    /// The sensor.
    pub sensor: Arc<str>,
    /// When it was measured.
    pub time: Timestamp,
    /// The frequency at the left edge.
    pub low_hz: f64,
    /// The frequency at the right edge.
    pub high_hz: f64,
    /// Whole decibels above the noise floor, in at most 512 equal bins.
    pub levels_db: Vec<u8>,
    /// The emitters in view.
    pub emitters: Vec<EmitterBox>,
}

/// An emitter's place on the waterfall.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct EmitterBox {
    /// Its class.
    pub class: String,
    /// Whether that is a drone's.
    pub drone: bool,
    /// Its lower edge.
    pub low_hz: f64,
    /// Its upper edge.
    pub high_hz: f64,
}
