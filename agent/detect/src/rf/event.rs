//! What the analyzer hands out.

use rooivalk_contracts::Timestamp;

use super::{Excerpt, Tuning};
use crate::Observation;

/// One result of the analyzer.
#[derive(Debug)]
pub enum Event<'a> {
    /// The spectrogram of the next block of samples.
    Spectrum(Spectrum<'a>),
    /// A burst, some 10 ms after the rows that show it.
    Burst(BurstBox),
    /// An emitter: a drone link at once, and any emitter at most once a second.
    Finding(Box<Finding>),
}

/// The spectrogram of one block. Power is linear, and white noise of power 1 reads 1 in every bin.
/// Bins run from low to high, and bin `bins / 2` is at the centre frequency. A steady DC offset is left out.
#[derive(Debug, Clone, Copy)]
pub struct Spectrum<'a> {
    /// When the first row starts.
    pub time: Timestamp,
    /// What the receiver was tuned to.
    pub tuning: Tuning,
    /// The length of a row.
    pub row_seconds: f64,
    /// The values in a row.
    pub bins: usize,
    /// One or more rows, end to end.
    pub rows: &'a [f32],
    /// The mean of the rows.
    pub mean: &'a [f32],
    /// The noise floor, with whatever has been on without a break for 0.4 s.
    pub floor: &'a [f32],
    /// The share of values at full scale.
    pub clipped: f32,
    /// The share of values that were NaN or infinite, and were read as zero.
    pub invalid: f32,
}

/// Where a burst lies in time and frequency, and what it was taken for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BurstBox {
    /// When it came into view.
    pub start: Timestamp,
    /// When it left.
    pub end: Timestamp,
    /// Its lower edge.
    pub low_hz: f64,
    /// Its upper edge.
    pub high_hz: f64,
    /// Power above the noise in its own band.
    pub snr_db: f32,
    /// Its class. The first hops of a link come before the evidence that names it.
    pub class: &'static str,
    /// Whether the class is a drone link.
    pub drone: bool,
}

/// An observation with the burst that decided it.
#[derive(Debug)]
pub struct Finding {
    /// The emitter, with its features.
    pub observation: Observation,
    /// The deciding burst.
    pub burst: BurstBox,
    /// Its samples. Empty when an emitter that is no drone is reported after it has stopped.
    pub samples: Excerpt,
}

/// Takes the analyzer's events.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Event<'_>);

/// The wall time at `seconds` after `epoch`.
pub(super) fn timestamp(epoch: Timestamp, seconds: f64) -> Timestamp {
    Timestamp::from_micros(epoch.micros().saturating_add((seconds * 1e6).round() as i64))
}
