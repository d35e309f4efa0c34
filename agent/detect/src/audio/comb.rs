//! Lines in a spectrum, and combs of them: a line at every multiple of one pitch.

use std::ops::Range;

use super::frames::{BIN_HZ, BINS};

/// The floor under a bin is the median of this many bins on either side.
const FLOOR_REACH: usize = 12;
const HARMONICS: usize = 10;
/// From one pitch that is tried to the next. Fine enough that a rotor's tenth harmonic falls on its line.
pub(super) const PITCH_STEP: f32 = 1.005;
/// One loud tone must not pass for a comb.
const MOST_PER_LINE_DB: f32 = 12.0;
const LINE_HALF_WIDTH_BINS: f32 = 1.6;

/// By bin, the decibels above the neighbourhood, which leaves out the colour of microphone and air.
#[derive(Debug, Clone)]
pub(super) struct Lines([f32; BINS]);

/// The bins of a band.
pub(super) fn bins(hz: &Range<f32>) -> Range<usize> {
    (hz.start / BIN_HZ) as usize..(hz.end / BIN_HZ) as usize
}

/// The pitches that are tried within a band.
pub(super) fn pitches(hz: Range<f32>) -> Vec<f32> {
    let all = std::iter::successors(Some(hz.start), |pitch| Some(pitch * PITCH_STEP));
    all.take_while(|pitch| *pitch < hz.end).collect()
}

impl Lines {
    /// A median, unlike a mean, makes no line of the edge of a filter.
    pub fn new(levels_db: &[f32; BINS]) -> Self {
        let mut near = levels_db[..FLOOR_REACH].to_vec();
        near.sort_unstable_by(f32::total_cmp);
        Self(std::array::from_fn(|bin| {
            if let Some(&entering) = levels_db.get(bin + FLOOR_REACH) {
                near.insert(near.partition_point(|level| *level < entering), entering);
            }
            if let Some(leaving) = bin.checked_sub(FLOOR_REACH + 1).map(|bin| levels_db[bin]) {
                near.remove(near.partition_point(|level| *level < leaving));
            }
            levels_db[bin] - near[near.len() / 2]
        }))
    }

    /// For each pitch, how far its harmonics stand above the gaps between them, on average.
    pub fn comb_depths(&self, pitches_hz: &[f32]) -> Vec<f32> {
        let at = |bin: f32| match self.0.get(bin as usize..bin as usize + 2) {
            Some(&[below, above]) => {
                let level = below + (above - below) * (bin - bin as usize as f32);
                level.clamp(-MOST_PER_LINE_DB, MOST_PER_LINE_DB)
            }
            _ => 0.0,
        };
        let depth = |spacing: f32| {
            let teeth =
                (1..=HARMONICS).map(|n| at(n as f32 * spacing) - at((n as f32 + 0.5) * spacing));
            teeth.sum::<f32>() / HARMONICS as f32
        };
        pitches_hz.iter().map(|pitch_hz| depth(pitch_hz / BIN_HZ)).collect()
    }

    /// What is left when one source's harmonics are taken away.
    pub fn without_comb(&self, pitch_hz: f32) -> Self {
        let spacing = pitch_hz / BIN_HZ;
        Self(std::array::from_fn(|bin| {
            let past_tooth = bin as f32 % spacing;
            let on_tooth = past_tooth.min(spacing - past_tooth) < LINE_HALF_WIDTH_BINS;
            if on_tooth { self.0[bin].min(0.0) } else { self.0[bin] }
        }))
    }

    /// The levels within a band, smoothed over the width of a line that moves.
    pub fn ridges(&self, hz: &Range<f32>) -> Vec<f32> {
        self.0[bins(hz)].windows(3).map(|near| (near[0] + 2.0 * near[1] + near[2]) / 4.0).collect()
    }

    /// The highest line within a band.
    pub fn peak(&self, hz: &Range<f32>) -> f32 {
        self.0[bins(hz)].iter().copied().fold(0.0, f32::max)
    }
}
