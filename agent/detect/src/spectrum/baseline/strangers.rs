//! Emitters of no known class that come in bursts, and so leave the floor alone.

use serde::{Deserialize, Serialize};

use super::cell::LEAST_WINDOWS;
use super::watch::{EMITTER_STAYS_S, Watch};
use crate::Emitter;

const MOST: usize = 64;
/// An emitter has gone once it is missed in this many windows of listening to its frequency.
const MOST_MISSED: u32 = 3;

/// Enough of an emitter to know it again.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Likeness {
    center_hz: f64,
    bandwidth_hz: f64,
    hopping: bool,
}

impl Likeness {
    fn fits(&self, other: &Emitter, watch: &Watch) -> bool {
        let (narrow, wide) =
            (self.bandwidth_hz.min(other.bandwidth_hz), self.bandwidth_hz.max(other.bandwidth_hz));
        let near =
            (self.center_hz - other.center_hz).abs() <= (wide / 2.0).max(watch.band.cell_hz / 2.0);
        let roams =
            self.hopping && other.hopping && watch.band.overlaps(self.center_hz, self.center_hz);
        (near || roams) && wide <= (2.5 * narrow).max(watch.band.cell_hz)
    }
}

struct Stay {
    likeness: Likeness,
    since_s: f64,
    last_s: f64,
    sightings: u32,
    /// Its cell's count of windows at the last sighting.
    window: u32,
}

#[derive(Default)]
pub(super) struct Strangers {
    /// Those that were here while the site was being learned.
    pub usual: heapless::Vec<Likeness, MOST>,
    stays: heapless::Vec<Stay, MOST>,
}

impl Strangers {
    /// Notes a sighting, and says whether the emitter is new to the site and has stayed.
    pub fn sight(&mut self, emitter: &Emitter, watch: &Watch, now_s: f64, learn_s: f32) -> bool {
        if self.usual.iter().any(|usual| usual.fits(emitter, watch)) {
            return false;
        }
        let cell = |hertz: f64| {
            &watch.cells[watch.span(hertz, hertz + 1.0).start.min(watch.cells.len() - 1)]
        };
        let &Emitter { center_hz, bandwidth_hz, hopping, .. } = emitter;
        let likeness = Likeness { center_hz, bandwidth_hz, hopping };
        let before = self.stays.iter().position(|stay| stay.likeness.fits(emitter, watch));
        let before = before.map(|index| self.stays.remove(index)).filter(|stay| {
            cell(stay.likeness.center_hz).windows.wrapping_sub(stay.window) <= MOST_MISSED
        });
        let (since_s, sightings) = before.map_or((now_s, 1), |stay| {
            (stay.since_s, stay.sightings + u32::from(now_s - stay.last_s >= 0.5))
        });
        let here = cell(center_hz);
        if here.is_learning(learn_s) && sightings >= 2 && now_s >= here.held_until_s {
            // With no room left it is still not novel until the learning ends.
            let _ = self.usual.push(likeness);
            return false;
        }
        if self.stays.is_full() {
            self.stays.remove(0);
        }
        let _ = self.stays.push(Stay {
            likeness,
            since_s,
            last_s: now_s,
            sightings,
            window: here.windows,
        });
        !here.is_learning(learn_s)
            && sightings >= LEAST_WINDOWS
            && now_s - since_s >= EMITTER_STAYS_S
    }
}
