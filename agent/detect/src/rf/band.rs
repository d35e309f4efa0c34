//! Ranges of frequency, and the bands in which links live.

/// A range of radio frequencies, in hertz.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Band {
    pub low: f64,
    pub high: f64,
}

pub(super) const ISM_433: Band = Band::mhz(432.9, 435.0);
pub(super) const ISM_868: Band = Band::mhz(859.5, 886.0);
pub(super) const ISM_915: Band = Band::mhz(899.5, 928.5);
pub(super) const ISM_2400: Band = Band::mhz(2399.8, 2484.0);
/// Where the middle of an OcuSync signal can lie. LTE has 2300 to 2400 MHz and all above 2483.5.
pub(super) const DJI: [Band; 3] = [ISM_2400, Band::mhz(5150.0, 5250.0), Band::mhz(5715.0, 5875.0)];
pub(super) const ANALOG_VIDEO: [Band; 3] =
    [Band::mhz(1070.0, 1370.0), Band::mhz(2360.0, 2520.0), Band::mhz(5300.0, 6000.0)];

/// A microwave oven radiates once in each cycle of the mains.
pub(super) const MAINS_HZ: [f64; 2] = [50.0, 60.0];

impl Band {
    pub const fn mhz(low: f64, high: f64) -> Self {
        Self { low: low * 1e6, high: high * 1e6 }
    }

    pub fn around(center: f64, width: f64) -> Self {
        Self { low: center - width / 2.0, high: center + width / 2.0 }
    }

    pub fn center(self) -> f64 {
        (self.low + self.high) / 2.0
    }

    pub fn width(self) -> f64 {
        self.high - self.low
    }

    pub fn contains(self, frequency: f64) -> bool {
        (self.low..=self.high).contains(&frequency)
    }

    /// Whether its middle lies in one of `bands`.
    pub fn is_in(self, bands: &[Band]) -> bool {
        bands.iter().any(|band| band.contains(self.center()))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.low < other.high && other.low < self.high
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// How far its middle lies from the nearest of the channels `first + k * spacing`.
    pub fn off_raster(self, first: f64, spacing: f64) -> f64 {
        off_lattice(self.center() - first, spacing).abs()
    }
}

/// `value` less the nearest multiple of `step`.
pub(super) fn off_lattice(value: f64, step: f64) -> f64 {
    value - (value / step).round() * step
}
