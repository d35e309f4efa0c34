//! Whatever fits no other class. It matters only if it is new to the site and persists.

use super::{Burst, Class, History, Role, Verdict};
use crate::Observation;
use crate::rf::burst::Shape;

pub const CLASS: Class = Class::new(Observation::UNKNOWN, Role::Unexplained, test);

/// The envelope of sparks and clicks.
const IMPULSIVE: f32 = 5.0;

fn test(burst: &Burst, history: &History) -> Option<Verdict> {
    // Too little was seen of these to call them anything.
    let is_scrap = match burst.shape {
        Shape::Probe => true,
        Shape::Narrow | Shape::Wide => {
            burst.length() < 2.5 * burst.resolution || !burst.is_whole() && burst.length() < 5e-3
        }
        Shape::Steady => !history.has_lasted(burst),
        Shape::Step => false,
    };
    if is_scrap || burst.look.envelope.is_some_and(|envelope| envelope > IMPULSIVE) {
        return None;
    }
    let is_hop = |other: &&Burst| {
        !other.shares_channel(burst) && (other.length() / burst.length()).ln().abs() < 0.15
    };
    let verdict = Verdict::new(0.5);
    let hops =
        burst.shape == Shape::Narrow && history.alike(burst, 0.5).filter(is_hop).nth(2).is_some();
    Some(if hops { verdict.hopping() } else { verdict })
}
