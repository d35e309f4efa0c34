//! Spektrum DSM2 and DSMX: spread-spectrum packets about 1 MHz wide and 1.2 to 1.5 ms long, in pairs 4 ms apart,
//! every 11 or 22 ms. DSMX hops over 23 channels. DSM2 keeps to two, of which a receiver may see only one.
//!
//! Bluetooth packets look the same one by one, but none of those times is a multiple of its slot.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::ISM_2400;
use crate::rf::train::{Link, LookAlikes};

pub const CLASS: Class = Class::new("spektrum", Role::Drone, test);

const LINK: Link = Link {
    bands: &[ISM_2400],
    spread_hz: 38e6,
    widths_hz: 350e3..=2e6,
    lengths_s: 1e-3..=1.75e-3,
    period_s: 11e-3,
    pair_s: Some(4e-3),
    dwell: 1,
    cycle: None,
    look_alikes: LookAlikes::Many,
    // Chips keyed in phase dip in power at each change, though not as noise does.
    modulation: |look| {
        look.chirp_slope.is_none() && look.envelope.is_some_and(|envelope| envelope < 1.78)
    },
};

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    let train = LINK.fit(burst, history)?;
    (train.channels >= 2 && train.packets >= 4 || train.packets >= 10).then(|| train.verdict())
}
