//! FlySky: 500 kb/s FSK, 0.5 to 1 MHz wide, each packet on the next of 16 channels at 2.4 GHz. AFHDS sends about
//! 0.5 ms every 1.51 ms, and AFHDS 2A about 1 ms every 3.85 ms.
//!
//! Bluetooth packets look the same one by one, but neither period is a multiple of its slot.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::ISM_2400;
use crate::rf::look::Look;
use crate::rf::train::{Link, LookAlikes};

pub const CLASS: Class = Class::new("flysky", Role::Drone, test);

const AFHDS: Link = Link {
    bands: &[ISM_2400],
    spread_hz: 80e6,
    cycle: Some(16),
    look_alikes: LookAlikes::Many,
    widths_hz: 250e3..=1.3e6,
    lengths_s: 0.39e-3..=0.85e-3,
    period_s: 1.51e-3,
    pair_s: None,
    dwell: 1,
    modulation: Look::is_keyed,
};

const AFHDS_2A: Link = Link { lengths_s: 0.55e-3..=1.7e-3, period_s: 3.85e-3, ..AFHDS };

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    [AFHDS, AFHDS_2A]
        .iter()
        .find_map(|link| link.fit_hopping(burst, history))
        .map(|train| train.verdict())
}
