//! Sensors, meters and remotes below 1 GHz: on-off keying or FSK, under 300 kHz wide, in packets of up to some
//! 200 ms. What hops on a control link's schedule has been taken by a drone class before this one.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::{Band, ISM_433, ISM_868, ISM_915};

pub const CLASS: Class = Class::new("ism_sensor", Role::Traffic, test);

const BANDS: [Band; 4] = [Band::mhz(300.0, 348.0), ISM_433, ISM_868, ISM_915];

fn test(burst: &Burst, _: &History) -> Option<Verdict> {
    let verdict = Verdict::new(0.6);
    let fits = burst.is_narrow(&BANDS, 0.0..=330e3) && burst.length() > 0.5e-3;
    // The meters of a street use the whole of the 915 MHz band between them.
    fits.then(|| if burst.band.is_in(&[ISM_915]) { verdict.hopping() } else { verdict })
}
