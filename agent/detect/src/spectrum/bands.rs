//! The bands in which drones talk and navigate.

/// A stretch of spectrum whose usual levels are learned.
#[derive(Debug, PartialEq)]
pub struct Band {
    /// Its lower edge.
    pub low_hz: f64,
    /// Its upper edge.
    pub high_hz: f64,
    /// How finely it is learned: about the width of the narrowest link in it.
    pub(super) cell_hz: f64,
    /// Whether satellites' navigation signals lie here, so that anything strong is interference.
    pub(super) gnss: bool,
}

const fn band(low_mhz: f64, high_mhz: f64, cell_mhz: f64, gnss: bool) -> Band {
    Band { low_hz: low_mhz * 1e6, high_hz: high_mhz * 1e6, cell_hz: cell_mhz * 1e6, gnss }
}

/// The bands that the baseline watches, from the lowest up. Video at 1.2 GHz lies round GNSS L5 and L2.
pub static WATCHED: [Band; 11] = [
    band(433.0, 435.0, 0.05, false),
    band(863.0, 870.0, 0.1, false),
    band(902.0, 928.0, 0.2, false),
    band(1070.0, 1164.0, 1.0, false),
    band(1164.0, 1189.0, 0.25, true),
    band(1189.0, 1217.0, 1.0, false),
    band(1217.0, 1238.0, 0.25, true),
    band(1238.0, 1370.0, 1.0, false),
    band(1559.0, 1610.0, 0.25, true),
    band(2400.0, 2500.0, 1.0, false),
    band(5640.0, 5950.0, 1.0, false),
];

impl Band {
    /// Whether it shares any spectrum with `low_hz` to `high_hz`.
    pub fn overlaps(&self, low_hz: f64, high_hz: f64) -> bool {
        low_hz < self.high_hz && self.low_hz < high_hz
    }
}
