//! Bluetooth Low Energy: GFSK about 0.9 MHz wide, or twice that, in packets of up to 2.1 ms on channels 2 MHz
//! apart from 2402 MHz.
//!
//! Toy remotes use the same modulation, but stay on one channel and repeat themselves.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::ISM_2400;

pub const CLASS: Class = Class::new("ble", Role::Traffic, test);

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    let fits = burst.is_narrow(&[ISM_2400], 400e3..=2e6)
        && burst.length() < 2.25e-3
        && (burst.look.is_keyed() || burst.look.envelope.is_none());
    if !fits {
        return None;
    }
    let recent = history.alike(burst, 15e-3);
    if burst.band.off_raster(2402e6, 2e6) < 250e3 {
        (recent.filter(|other| other.shares_channel(burst)).count() < 9)
            .then(|| Verdict::new(0.65).hopping())
    } else {
        // Off the raster, only the modulation speaks for a lone packet; the stated frequency may be wrong.
        (burst.look.is_keyed() && history.alike(burst, 0.1).next().is_none())
            .then(|| Verdict::new(0.5).hopping())
    }
}
