//! Power against frequency and time: sweep logs, the site's baseline, pictures, and the metadata of IQ files.

pub mod bands;
pub mod naming;
pub mod sigmf;
pub mod sweep;

mod baseline;
mod picture;
mod plot;

pub use baseline::Baseline;
pub use picture::{burst_png, spectrogram_png};
pub use plot::{Label, Plot};
use rooivalk_contracts::Timestamp;

/// The levels of adjacent frequency bins at one time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Look<'a> {
    /// When they were measured.
    pub time: Timestamp,
    /// The lower edge of the first bin.
    pub low_hz: f64,
    /// The width of each bin.
    pub step_hz: f64,
    /// Decibels on any fixed scale, with NaN where there is no reading.
    pub levels_db: &'a [f32],
}

impl Look<'_> {
    /// The upper edge of the last bin.
    pub fn high_hz(&self) -> f64 {
        self.low_hz + self.step_hz * self.levels_db.len() as f64
    }
}

/// A power ratio in decibels.
pub fn decibels(power: f32) -> f32 {
    10.0 * power.log10()
}

/// The power ratio of `db` decibels.
pub fn power(db: f32) -> f32 {
    (db * (std::f32::consts::LN_10 / 10.0)).exp()
}

/// The value that `share` of the finite `values` lie below.
pub fn quantile(values: impl IntoIterator<Item = f32>, share: f32) -> Option<f32> {
    let mut values: Vec<f32> = values.into_iter().filter(|value| value.is_finite()).collect();
    let place = (values.len().checked_sub(1)? as f32 * share).round() as usize;
    Some(*values.select_nth_unstable_by(place, f32::total_cmp).1)
}
