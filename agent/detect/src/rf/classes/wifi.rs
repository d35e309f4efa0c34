//! Wi-Fi: frames of 20 µs to 5.5 ms, 17 MHz or more wide with a cyclic prefix 3.2 or 12.8 µs before its original,
//! or in 802.11b a spread signal whose power lies within some 13 MHz.
//!
//! A Wi-Fi drone has the same waveform. Only its frames' contents, such as Remote ID, give it away.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::band::Band;
use crate::rf::burst::Shape;

pub const CLASS: Class = Class::new("wifi", Role::Occupant, test);

const BANDS: [Band; 2] = [Band::mhz(2400.0, 2495.0), Band::mhz(5150.0, 7125.0)];

fn test(burst: &Burst, _: &History) -> Option<Verdict> {
    if !burst.band.is_in(&BANDS) || burst.look.ofdm.is_some() || burst.look.line_comb.is_some() {
        return None;
    }
    // A narrow packet whose bits repeat can mimic the prefix, if the view is too narrow to tell.
    if burst.look.wifi_prefix && (burst.width() > 3e6 || burst.shape == Shape::Wide) {
        return Some(Verdict::new(0.9));
    }
    let is_frame =
        burst.shape == Shape::Wide && burst.length() < 5.8e-3 && burst.hidden_before.is_finite();
    (is_frame && (burst.width() > 7e6 || burst.truncated && burst.width() > 3e6))
        .then(|| Verdict::new(0.6))
}
