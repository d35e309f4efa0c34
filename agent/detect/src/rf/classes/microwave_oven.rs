//! A microwave oven: a carrier that wanders over some megahertz near 2450 MHz, on for about half of each cycle
//! of the mains.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::{Band, MAINS_HZ, off_lattice};
use crate::rf::burst::Shape;

pub const CLASS: Class = Class::new("microwave_oven", Role::Occupant, test);

const BAND: Band = Band::mhz(2415.0, 2490.0);

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    if !is_half_cycle(burst) {
        return None;
    }
    let earlier =
        history.alike(burst, 0.11).chain(history.wide()).filter(|other| is_half_cycle(other));
    let ages =
        earlier.map(|other| burst.start - other.start).filter(|age| (10e-3..0.11).contains(age));
    let mains_hz = MAINS_HZ.into_iter().find(|mains_hz: &f64| {
        ages.clone().filter(|age| off_lattice(*age, mains_hz.recip()).abs() < 0.6e-3).count() >= 2
    })?;
    Some(Verdict::new(0.8).with("mains_hz", mains_hz))
}

fn is_half_cycle(burst: &Burst) -> bool {
    let is_carrier = match burst.shape {
        Shape::Narrow => burst.width() > 1.5e6 && burst.length() > 1.5e-3,
        Shape::Wide => {
            burst.length() > 5.5e-3 && !burst.look.wifi_prefix && burst.look.ofdm.is_none()
        }
        _ => false,
    };
    is_carrier && burst.band.is_in(&[BAND]) && burst.length() < 12e-3
}
