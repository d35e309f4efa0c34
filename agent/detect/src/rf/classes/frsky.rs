//! FrSky D8 and D16: one FSK packet every 9 ms, each on the next of 47 channels at 2.4 GHz. D8 is about 100 kHz
//! wide and 7 ms long, D16 about 200 kHz and 3 to 4.5 ms.
//!
//! Nothing common at 2.4 GHz is so narrow and so long.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::ISM_2400;
use crate::rf::look::Look;
use crate::rf::train::{Link, LookAlikes};

pub const CLASS: Class = Class::new("frsky", Role::Drone, test);

const LINK: Link = Link {
    bands: &[ISM_2400],
    spread_hz: 75e6,
    cycle: Some(47),
    widths_hz: 30e3..=310e3,
    look_alikes: LookAlikes::Few,
    lengths_s: 2.5e-3..=8.3e-3,
    period_s: 9e-3,
    pair_s: None,
    dwell: 1,
    modulation: Look::is_keyed,
};

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    LINK.fit_hopping(burst, history).map(|train| train.verdict())
}
