//! DJI DroneID: 600 OFDM carriers 15 kHz apart, so 9 MHz wide, in one burst of nine symbols (645 µs) or on
//! older models eight (576 µs), about every 600 ms. Symbols 4 and 6 are Zadoff-Chu codes with roots 600 and
//! 147, which nothing else sends. Only its presence is found; the payload is never demodulated.
//!
//! LTE has the same carriers and width, but other codes, other bands and no bursts of this length.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::{Band, DJI};
use crate::rf::burst::Shape;

pub const CLASS: Class = Class::new("dji_droneid", Role::Drone, test).made_by("DJI");

/// The lowest channel straddles the edge of the band.
const LOWEST_CHANNEL: Band = Band::mhz(2399.0, 2400.0);

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    if burst.look.droneid_sync.is_some() {
        return Some(Verdict::new(0.97).hopping());
    }
    let ofdm = burst.look.ofdm.as_ref()?;
    // A stronger frame may have wiped out a code symbol, which leaves the outline.
    let has_outline = burst.shape == Shape::Wide
        && ofdm.is_wide
        && ofdm.correlation > 0.35
        && burst.is_whole()
        && (535e-6..=690e-6).contains(&burst.length())
        && (6.5e6..=9.6e6).contains(&burst.width())
        && (4..=9).contains(&ofdm.symbols);
    let is_alone = history.structured_near(burst, 20e-3).all(|other| other.length() < 750e-6);
    let in_band = burst.band.is_in(&DJI) || burst.band.is_in(&[LOWEST_CHANNEL]);
    (has_outline && is_alone && in_band && !history.has_lte_at(burst))
        .then(|| Verdict::new(0.8).hopping())
}
