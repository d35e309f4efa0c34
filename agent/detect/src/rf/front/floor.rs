//! The noise floor of each bin. It falls at once and rises only under what never pauses, so it takes in
//! the filter's roll-off, the DC spike and carriers, and leaves bursts standing out.

use multiversion::multiversion;

use crate::rf::block::Block;
use crate::rf::grid::{Grid, MOST_BINS, ROWS_PER_TILE};

/// A tile of noise varies by 18%, so one this far above the floor holds a signal.
const SIGNAL: f32 = 1.7;
/// The lowest of many tiles of noise lies about this far below their mean.
const LOWEST_TO_MEAN: f32 = 1.4;
/// A bin that has held a signal for this long has a new floor. No drone link dwells as long.
const STEADY_S: f64 = 0.4;
/// The same for the whole span at once: a change of gain, or a jammer. No Wi-Fi frame is as long.
const STEP_S: f64 = 12e-3;
/// In less signal than this, a burst may fill its bins from end to end.
const TOO_SHORT_FOR_STEADY_S: f64 = 6e-3;

pub(super) struct Floor {
    levels: Vec<f32>,
    inverse: Vec<f32>,
    /// For each bin, how many tiles in a row have held a signal, and the lowest of them.
    busy_for: Vec<f32>,
    lowest: Vec<f32>,
    /// How many tiles in a row have held a signal in nearly every bin.
    all_busy_for: f32,
    least: f32,
    tile_seconds: f64,
}

impl Floor {
    /// The mean of the quietest tiles in each bin.
    pub fn learn<'a>(grid: &Grid, blocks: impl Iterator<Item = &'a Block> + Clone) -> Self {
        let bins = grid.bins;
        let rows: usize = blocks.clone().map(|block| block.rows.len() / bins).sum();
        let tiles =
            blocks.flat_map(|block| block.tiles.chunks(bins)).take((rows / ROWS_PER_TILE).max(1));
        let least = grid.format.rounding_noise();
        let quiet_mean = |bin: usize| {
            let powers = tiles.clone().map(|tile| tile[bin]);
            let limit = powers.clone().fold(f32::MAX, f32::min) * SIGNAL * LOWEST_TO_MEAN;
            let (sum, count) = powers
                .filter(|power| *power <= limit)
                .fold((0.0, 0.0), |(sum, count), power| (sum + power, count + 1.0));
            least.max(sum / count)
        };
        let mut levels: Vec<f32> = (0..bins).map(quiet_mean).collect();
        if rows as f64 * grid.row_seconds() < TOO_SHORT_FOR_STEADY_S {
            let highest = 1.5 * baseline(&levels);
            levels.iter_mut().for_each(|level| *level = level.min(highest));
        }
        Self {
            inverse: levels.iter().map(|level| level.recip()).collect(),
            levels,
            busy_for: vec![0.0; bins],
            lowest: vec![f32::MAX; bins],
            all_busy_for: 0.0,
            least,
            tile_seconds: grid.row_seconds() * ROWS_PER_TILE as f64,
        }
    }

    pub fn levels(&self) -> &[f32] {
        &self.levels
    }

    pub fn inverse(&self) -> &[f32] {
        &self.inverse
    }

    /// Learns from the next tile. If the floor has stepped up all across the span, returns by what factor.
    pub fn update(&mut self, tile: &[f32]) -> Option<f32> {
        let tiles_in = |seconds: f64| (seconds / self.tile_seconds).max(3.0) as f32;
        let (patience, step_patience) = (tiles_in(STEADY_S), tiles_in(STEP_S));
        let rise = if self.all_busy_for >= step_patience { self.step_up() } else { None };
        let Self { levels, inverse, busy_for, lowest, least, .. } = self;
        let busy = follow(tile, levels, inverse, busy_for, lowest, *least, patience);
        self.all_busy_for =
            if busy as usize * 5 >= tile.len() * 4 { self.all_busy_for + 1.0 } else { 0.0 };
        rise
    }

    /// Raises the busy bins to their lowest, unless they are only the skirts of one strong, long packet.
    fn step_up(&mut self) -> Option<f32> {
        let lasted = std::mem::take(&mut self.all_busy_for) / 2.0;
        let rise_of = |bin: usize| {
            if self.busy_for[bin] >= lasted {
                self.lowest[bin] * LOWEST_TO_MEAN * self.inverse[bin]
            } else {
                1.0
            }
        };
        let rises: heapless::Vec<f32, MOST_BINS> = (0..self.levels.len()).map(rise_of).collect();
        let rise = baseline(&rises);
        if rises.iter().any(|other| *other > 100.0 * rise) {
            return None;
        }
        for ((level, inverse), rise) in self.levels.iter_mut().zip(&mut self.inverse).zip(rises) {
            *level *= rise;
            *inverse = level.recip();
        }
        Some(rise)
    }
}

/// The level of plain noise: that of the quieter bins, away from the edges where the filter rolls off.
pub(super) fn baseline(levels: &[f32]) -> f32 {
    let edge = levels.len() / 8;
    let mut middle: heapless::Vec<f32, MOST_BINS> =
        levels[edge..levels.len() - edge].iter().copied().collect();
    let rank = middle.len() / 6;
    *middle.select_nth_unstable_by(rank, f32::total_cmp).1
}

/// Moves each bin's floor, and counts the bins that hold a signal.
#[multiversion(targets("x86_64+avx2+fma"))]
fn follow(
    tile: &[f32],
    levels: &mut [f32],
    inverse: &mut [f32],
    busy_for: &mut [f32],
    lowest: &mut [f32],
    least: f32,
    patience: f32,
) -> u32 {
    let mut busy_bins = 0;
    let state = levels.iter_mut().zip(inverse).zip(busy_for.iter_mut().zip(lowest));
    for (&power, ((level, inverse), (busy_for, lowest))) in tile.iter().zip(state) {
        let ratio = power * *inverse;
        let busy = ratio > SIGNAL;
        let low = if power < *lowest { power } else { *lowest };
        let adopt = busy & (*busy_for >= patience);
        let pace = if ratio < 0.55 { 0.25 } else { 1.0 / 32.0 };
        let quiet = if ratio < 0.3 { power * 1.15 } else { *level + (power - *level) * pace };
        let held = if adopt { low * LOWEST_TO_MEAN } else { *level };
        let next = if busy { held } else { quiet };
        *level = if next > least { next } else { least };
        *inverse = 1.0 / *level;
        *busy_for = if busy & !adopt { *busy_for + 1.0 } else { 0.0 };
        *lowest = if busy & !adopt { low } else { f32::MAX };
        busy_bins += u32::from(busy);
    }
    busy_bins
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::rf::buffer::Buffer;
    use crate::rf::{SampleFormat, Tuning};

    fn flat_floor() -> Floor {
        let grid = Grid::new(SampleFormat::Cf32, Tuning::new(2437e6, 20e6).unwrap(), 0.0);
        let mut block = Block::new(grid);
        (block.rows, block.tiles) = (Buffer::filled(1.0, 256 * 128), Buffer::filled(1.0, 256 * 16));
        Floor::learn(&grid, [&block].into_iter())
    }

    #[test]
    fn a_long_packet_leaves_the_floor_alone_and_a_carrier_joins_it() {
        let (mut floor, mut tile) = (flat_floor(), [1.0; 256]);
        tile[9] = 50.0;
        let mut after = |tiles| {
            assert!((0..tiles).all(|_| floor.update(&tile).is_none()));
            floor.levels()[9]
        };
        assert_eq!(after(400), 1.0);
        assert!((after(800) - 50.0).abs() < 1.0);
    }

    #[test]
    fn a_change_of_gain_is_followed_within_milliseconds_both_ways() {
        let mut floor = flat_floor();
        let steps: Vec<f32> = (0..40).filter_map(|_| floor.update(&[10.0; 256])).collect();
        assert_matches!(steps[..], [rise] if (10.0..15.0).contains(&rise), "{steps:?}");
        floor.update(&[1.0; 256]);
        assert!(floor.levels()[0] < 1.2);
    }
}
