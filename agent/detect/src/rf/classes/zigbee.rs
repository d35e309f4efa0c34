//! ZigBee and other IEEE 802.15.4: O-QPSK with a constant envelope, about 1.7 MHz wide, in frames of 0.35 to
//! 4.3 ms on channels 5 MHz apart from 2405 MHz.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::ISM_2400;

pub const CLASS: Class = Class::new("zigbee", Role::Traffic, test);

fn test(burst: &Burst, _: &History) -> Option<Verdict> {
    let fits = burst.is_narrow(&[ISM_2400], 1.2e6..=2.4e6)
        && burst.may_last(0.3e-3..=4.5e-3)
        && burst.band.off_raster(2405e6, 5e6) < 300e3
        && (burst.look.is_keyed() || !burst.look.taken);
    fits.then(|| Verdict::new(if burst.look.taken { 0.8 } else { 0.6 }))
}
