//! Classic Bluetooth: packets 1 MHz wide and up to 2.9 ms long, which start on 625 µs slots and hop over 79
//! channels 1 MHz apart. BLE uses only the even ones.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::{ISM_2400, off_lattice};
use crate::rf::train::BLUETOOTH_SLOT_S;

pub const CLASS: Class = Class::new("bluetooth", Role::Traffic, test);

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    if !is_packet(burst) {
        return None;
    }
    let earlier = history
        .alike(burst, 0.1)
        .filter(|other| is_packet(other) && other.hidden_before == 0.0)
        .take(24);
    let in_step = earlier
        .clone()
        .filter(|other| off_lattice(burst.start - other.start, BLUETOOTH_SLOT_S).abs() < 35e-6);
    let is_odd = |burst: &Burst| burst.band.off_raster(2403e6, 2e6) < 300e3;
    let count = in_step.clone().count();
    let hops = in_step.clone().any(|other| !other.shares_channel(burst));
    let fits =
        hops && count >= 2 && count * 4 >= earlier.count() && in_step.chain([burst]).any(is_odd);
    fits.then(|| Verdict::new(if count >= 8 { 0.85 } else { 0.65 }).hopping())
}

fn is_packet(burst: &Burst) -> bool {
    burst.is_narrow(&[ISM_2400], 280e3..=1.3e6)
        && burst.length() < 3e-3
        && burst.band.off_raster(2402e6, 1e6) < 250e3
        && burst.look.chirp_slope.is_none()
}
