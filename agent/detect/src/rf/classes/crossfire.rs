//! TBS Crossfire: 85 kBd FSK about 170 kHz wide, 2 to 3 ms long, every 6.67 ms on a new channel in the 868 or
//! 915 MHz band. Its slow mode sends a LoRa packet every 20 ms.
//!
//! Utility meters hop with packets as narrow, but keep no period in common.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::{ISM_868, ISM_915};

use crate::rf::train::{Link, LookAlikes};

pub const CLASS: Class = Class::new("crossfire", Role::Drone, test);

const FSK: Link = Link {
    bands: &[ISM_868, ISM_915],
    spread_hz: 26e6,
    widths_hz: 70e3..=300e3,
    lengths_s: 1.1e-3..=3.7e-3,
    period_s: 1.0 / 150.0,
    pair_s: None,
    dwell: 1,
    // SiK's shortest packets are the same size, at 64 kBd.
    modulation: |look| {
        look.is_keyed() && !look.baud.is_some_and(|baud| (62e3..66e3).contains(&baud))
    },
    cycle: Some(50),
    look_alikes: LookAlikes::Many,
};

/// Where the symbol rate can be measured, fewer packets will do.
const MEASURED_FSK: Link = Link {
    modulation: |look| look.baud.is_some_and(|baud| (83e3..87e3).contains(&baud)),
    look_alikes: LookAlikes::Few,
    ..FSK
};

const LORA: Link = Link {
    widths_hz: 150e3..=680e3,
    lengths_s: 3e-3..=17e-3,
    period_s: 20e-3,
    modulation: |look| look.chirp_slope.is_some(),
    look_alikes: LookAlikes::Few,
    ..FSK
};

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    let lora = || LORA.fit_hopping(burst, history).filter(|_| !dwells(burst, history));
    [FSK, MEASURED_FSK]
        .iter()
        .find_map(|link| link.fit_hopping(burst, history))
        .or_else(lora)
        .map(|train| train.verdict())
}

/// ExpressLRS also hops every 20 or 40 ms, but sends several packets on each channel.
fn dwells(burst: &Burst, history: &History) -> bool {
    let chirps = [burst].into_iter().chain(history.alike(burst, 1.0));
    let chirps = chirps.filter(|it| it.look.chirp_slope.is_some() && it.length() > 3e-3);
    chirps.clone().zip(chirps.skip(1)).any(|(later, earlier)| {
        // Crossfire's own channels overlap.
        (later.band.center() - earlier.band.center()).abs() < 100e3
            && later.start - earlier.start < 21e-3
            && (later.length() / earlier.length() - 1.0).abs() < 0.1
    })
}
