//! LTE: OFDM at 15 kHz spacing, 1.4 to 20 MHz wide, without a break or in TDD blocks of a few milliseconds. It
//! keeps to licensed bands, and sends a sync symbol every 5 ms.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::DJI;

pub const CLASS: Class = Class::new("lte", Role::Occupant, test);

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    burst.look.ofdm.as_ref().filter(|ofdm| ofdm.symbols >= 5)?;
    if history.has_lte_at(burst) {
        Some(Verdict::new(0.95))
    } else {
        (!burst.band.is_in(&DJI)).then(|| Verdict::new(0.85))
    }
}
