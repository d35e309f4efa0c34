//! LoRaWAN and other slow LoRa: chirps 125, 250 or 500 kHz wide below 1 GHz, in packets of 10 ms or more that
//! come seconds apart. What chirps on a fast, strict period has been taken by a drone class before this one.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::{ISM_433, ISM_868, ISM_915};

pub const CLASS: Class = Class::new("lorawan", Role::Traffic, test);

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    burst.look.chirp_slope?;
    let fits = burst.is_narrow(&[ISM_433, ISM_868, ISM_915], 60e3..=680e3) && burst.length() > 8e-3;
    // The first packets of a control link look the same, and a later finding may explain them.
    let confidence = if burst.length() > 35e-3
        || history.alike(burst, 0.1).next().is_none() && burst.width() < 300e3
    {
        0.85
    } else {
        0.65
    };
    fits.then(|| Verdict::new(confidence).hopping())
}
