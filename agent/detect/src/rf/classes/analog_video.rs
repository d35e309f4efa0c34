//! Analog video: a carrier that is always on, frequency-modulated over about 6 MHz by PAL or NTSC. After
//! demodulation it repeats at the line rate, 15625 or 15734 Hz.
//!
//! Saturated Wi-Fi and swept clocks are as wide and as steady, but do not repeat once a line.

use super::{Burst, Class, History, Role, Verdict};

pub const CLASS: Class = Class::new("analog_video", Role::Drone, test);

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    let comb = burst.look.line_comb?;
    let mut others = history.structured_near(burst, 0.6).filter(|other| other.end <= burst.start);
    let is_repeated = others.any(|other| other.look.line_comb.is_some());
    (is_repeated || comb.share > 0.15)
        .then(|| Verdict::new(0.88).with("line_repeat_ratio", comb.share.into()))
}
