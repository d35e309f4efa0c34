//! A carrier: a line in the spectrum that is always on, such as a clock's harmonic or a broadcast station.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::burst::Shape;

pub const CLASS: Class = Class::new("carrier", Role::Traffic, test);

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    let is_steady =
        history.has_lasted(burst) || burst.shape == Shape::Narrow && burst.length() > 0.14;
    (is_steady && burst.width() < 200e3 && burst.look.baud.is_none()).then(|| Verdict::new(0.65))
}
