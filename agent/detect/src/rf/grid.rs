//! What the receiver is tuned to, and the spectrogram's cells that follow from it.

use std::ops::RangeInclusive;

use super::SampleFormat;
use super::band::Band;
use crate::units::Hertz;

/// Transforms averaged into one row. Fewer would leave too much noise, more would blur short bursts.
pub(super) const FRAMES_PER_ROW: usize = 4;
/// Rows averaged into one tile, from which the noise floor is learned.
pub(super) const ROWS_PER_TILE: usize = 8;
pub(super) const MOST_BINS: usize = 2048;

const RATES_HZ: RangeInclusive<f64> = 8e3..=128e6;
const CENTERS_HZ: RangeInclusive<f64> = 0.0..=100e9;
const LONGEST_BLOCK_S: f64 = 7e-3;
const LARGEST_BLOCK_BYTES: usize = 512 << 10;

/// The centre frequency and sample rate of a stream.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tuning {
    center_hz: f64,
    rate_hz: f64,
}

/// A tuning that no receiver has.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum TuningError {
    /// The centre frequency is out of range.
    #[error("a centre frequency of {} is not between 0 and 100 GHz", Hertz(*.0))]
    Center(f64),
    /// The sample rate is out of range.
    #[error("a rate of {0} samples a second is not between 8 kS/s and 128 MS/s")]
    Rate(f64),
}

impl Tuning {
    /// Checks both values.
    pub fn new(center_hz: f64, rate_hz: f64) -> Result<Self, TuningError> {
        if !CENTERS_HZ.contains(&center_hz) {
            Err(TuningError::Center(center_hz))
        } else if !RATES_HZ.contains(&rate_hz) {
            Err(TuningError::Rate(rate_hz))
        } else {
            Ok(Self { center_hz, rate_hz })
        }
    }

    /// The frequency in the middle of the span.
    pub const fn center_hz(self) -> f64 {
        self.center_hz
    }

    /// Samples a second, which is also the width of the span.
    pub const fn rate_hz(self) -> f64 {
        self.rate_hz
    }

    pub(super) fn span(self) -> Band {
        Band::around(self.center_hz, self.rate_hz)
    }
}

/// The geometry of one unbroken stretch of samples. Times are seconds since the analyzer's first sample.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Grid {
    pub format: SampleFormat,
    pub tuning: Tuning,
    /// The time of the stretch's first sample.
    pub origin: f64,
    pub bins: usize,
    pub rows_per_block: usize,
}

impl Grid {
    pub fn new(format: SampleFormat, tuning: Tuning, origin: f64) -> Self {
        // Links below 1 GHz are narrower and slower, so they get finer bins and longer rows.
        let widest_bin_hz = if tuning.center_hz < 1e9 { 50e3 } else { 100e3 };
        let bins = ((tuning.rate_hz / widest_bin_hz).ceil() as usize).next_power_of_two();
        let mut grid =
            Self { format, tuning, origin, bins: bins.clamp(32, MOST_BINS), rows_per_block: 128 };
        while grid.rows_per_block > ROWS_PER_TILE
            && (grid.block_seconds() > LONGEST_BLOCK_S || grid.block_bytes() > LARGEST_BLOCK_BYTES)
        {
            grid.rows_per_block /= 2;
        }
        grid
    }

    pub fn bin_hz(&self) -> f64 {
        self.tuning.rate_hz / self.bins as f64
    }

    pub fn row_samples(&self) -> usize {
        self.bins * FRAMES_PER_ROW
    }

    pub fn row_seconds(&self) -> f64 {
        self.row_samples() as f64 / self.tuning.rate_hz
    }

    pub fn block_bytes(&self) -> usize {
        self.rows_per_block * self.row_samples() * self.format.bytes_per_sample()
    }

    pub fn block_seconds(&self) -> f64 {
        self.rows_per_block as f64 * self.row_seconds()
    }

    /// How many rows last about `seconds`; at least one.
    pub fn rows_in(&self, seconds: f64) -> u64 {
        (seconds / self.row_seconds()).ceil() as u64
    }

    pub fn time_of_row(&self, row: f64) -> f64 {
        self.origin + row * self.row_seconds()
    }

    pub fn time_of_sample(&self, sample: u64) -> f64 {
        self.origin + sample as f64 / self.tuning.rate_hz
    }

    pub fn sample_at(&self, time: f64) -> u64 {
        ((time - self.origin) * self.tuning.rate_hz) as u64
    }

    /// The frequency at `edge`, where bin `k` reaches from edge `k` to edge `k + 1`.
    pub fn frequency_at(&self, edge: f64) -> f64 {
        self.tuning.span().low + (edge - 0.5) * self.bin_hz()
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn tunings_that_no_receiver_has_are_refused() {
        for rate in [0.0, -1.0, 7e3, 1e9, f64::NAN] {
            assert_matches!(Tuning::new(2437e6, rate), Err(TuningError::Rate(_)), "{rate}");
        }
        for center in [-1.0, 1e12, f64::NAN] {
            assert_matches!(Tuning::new(center, 2e6), Err(TuningError::Center(_)), "{center}");
        }
    }

    #[test]
    fn a_row_is_short_enough_for_the_shortest_drone_burst_at_any_rate() {
        for rate in [2e6, 2.4e6, 8e6, 12.9e6, 20e6, 50e6, 61.44e6] {
            let grid = Grid::new(SampleFormat::Cf32, Tuning::new(2437e6, rate).unwrap(), 0.0);
            assert!(grid.row_seconds() <= 80e-6 && grid.block_bytes() <= LARGEST_BLOCK_BYTES);
        }
    }
}
