//! Finds the signals in one row, in two layers.
//!
//! The wide layer is what remains of the row when every peak narrower than about 4 MHz is cut off. Narrow
//! signals are the peaks that stand above it, so a control link is still seen on top of Wi-Fi.

use std::ops::Range;

use multiversion::multiversion;

use crate::rf::buffer::Buffer;
use crate::rf::grid::Grid;

/// Noise, smoothed over three bins, passes this in one bin of some thousands.
pub(super) const NARROW_THRESHOLD: f32 = 2.9;
/// Noise never passes this in every cell of 4 MHz.
const WIDE_THRESHOLD: f32 = 1.8;
/// The same for the ripple of a wide signal.
pub(super) const ABOVE_WIDE: f32 = 5.0;
const NARROWEST_WIDE_HZ: f64 = 3.9e6;
/// What lies this far below a neighbour is taken for its side lobe, and anywhere in the span for its spur.
const SIDE_LOBE: f32 = 1.0 / 150.0;
const SPUR: f32 = 1.0 / 20_000.0;
/// A carrier or the DC spike leaves a hole of this many bins in a signal.
const LONGEST_HOLE: usize = 3;

pub(super) const MOST_RUNS: usize = 32;
pub(super) type Runs = heapless::Vec<Run, MOST_RUNS>;

/// Neighbouring bins that hold a signal.
#[derive(Debug, Clone)]
pub(super) struct Run {
    pub bins: Range<usize>,
    /// What stays the same from row to row, in units of the floor: a narrow run's whole power, which holds
    /// for a chirp too, or a wide run's power in a bin.
    pub strength: f32,
    pub peak: f32,
    /// The noise, or the wide signal, that it stands on.
    pub ground: f32,
}

/// One row, measured against the floor.
pub(super) struct Row {
    /// Each bin's power over its floor.
    pub ratios: Buffer<f32>,
    pub narrow: Runs,
    pub wide: Runs,
    /// For each cell of a few bins, what a narrow signal must pass there to be seen.
    pub thresholds: Buffer<f32>,
    pub cell_bins: usize,
    smooth: Buffer<f32>,
    cells: Buffer<f32>,
    /// The wide layer, by cell, and the same spread by one cell to cover its edges.
    layer: Buffer<f32>,
    ground: Buffer<f32>,
    scratch: Buffer<f32>,
    /// The cells in the narrowest wide signal.
    reach: usize,
}

impl Row {
    pub fn new(grid: &Grid) -> Self {
        let cell_bins = if grid.bins >= 64 { 8 } else { 4 };
        let cells = grid.bins / cell_bins;
        let reach = (NARROWEST_WIDE_HZ / grid.bin_hz() / cell_bins as f64).ceil() as usize;
        Self {
            ratios: Buffer::filled(0.0, grid.bins),
            narrow: Runs::new(),
            wide: Runs::new(),
            thresholds: Buffer::filled(NARROW_THRESHOLD, cells),
            cell_bins,
            smooth: Buffer::filled(0.0, grid.bins),
            cells: Buffer::filled(0.0, cells),
            layer: Buffer::filled(0.0, cells),
            ground: Buffer::filled(1.0, cells),
            scratch: Buffer::filled(0.0, cells),
            reach: reach.min(cells - 1),
        }
    }

    pub fn measure(&mut self, power: &[f32], inverse_floor: &[f32]) {
        self.narrow.clear();
        self.wide.clear();
        if normalise(power, inverse_floor, &mut self.ratios, &mut self.smooth) <= NARROW_THRESHOLD {
            self.thresholds.fill(NARROW_THRESHOLD);
            return;
        }
        if separate_layers(self) {
            self.find_wide();
        }
        self.find_narrow();
    }

    fn find_wide(&mut self) {
        let mut from = 0;
        for group in self.layer.chunk_by(|a, b| (*a > WIDE_THRESHOLD) == (*b > WIDE_THRESHOLD)) {
            if group[0] > WIDE_THRESHOLD {
                let (core, peak) = core_of(group, 0.1);
                let strength = group[core.clone()].iter().sum::<f32>() / core.len() as f32;
                // One more cell each way holds the edges, which fill only part of it.
                let cells = (from + core.start).saturating_sub(1)
                    ..(from + core.end + 1).min(self.cells.len());
                let bins = cells.start * self.cell_bins..cells.end * self.cell_bins;
                self.wide.push(Run { bins, strength, peak, ground: 1.0 }).ok();
            }
            from += group.len();
        }
    }

    fn find_narrow(&mut self) {
        let mut open: Option<Range<usize>> = None;
        for cell in 0..self.cells.len() {
            let (first, threshold) = (cell * self.cell_bins, self.thresholds[cell]);
            if self.scratch[cell] <= threshold {
                continue;
            }
            for bin in first..first + self.cell_bins {
                if self.smooth[bin] > threshold {
                    match &mut open {
                        Some(bins) if bin - bins.end <= LONGEST_HOLE => bins.end = bin + 1,
                        _ => self.add_narrow(open.replace(bin..bin + 1)),
                    }
                }
            }
        }
        self.add_narrow(open);
    }

    fn add_narrow(&mut self, bins: Option<Range<usize>>) {
        let Some(bins) = bins else { return };
        let (core, peak) = core_of(&self.smooth[bins.clone()], 1.0 / 30.0);
        let bins = bins.start + core.start..bins.start + core.end;
        let ground = self.ground[bins.start.midpoint(bins.end - 1) / self.cell_bins];
        let with_skirts =
            &self.ratios[bins.start.saturating_sub(1)..(bins.end + 1).min(self.ratios.len())];
        let strength = with_skirts.iter().map(|ratio| ratio - ground).sum::<f32>().max(1.0);
        self.narrow.push(Run { bins, strength, peak, ground }).ok();
    }
}

/// The highest value, and the range from the first to the last that reaches `share` of it.
fn core_of(values: &[f32], share: f32) -> (Range<usize>, f32) {
    let peak = values.iter().copied().fold(0.0, larger);
    let strong = |value: &f32| *value >= peak * share;
    let first = values.iter().position(strong).unwrap_or(0);
    (first..values.iter().rposition(strong).unwrap_or(first) + 1, peak)
}

/// One instruction, where `f32::max` takes several to deal with NaN.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(super) fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

/// Positive floats are ordered like their bits, and the highest of some integers vectorises.
#[inline(always)]
fn highest(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |high, value| value.to_bits().max(high)))
}

/// Divides by the floor, smooths over three bins, and returns the highest smoothed value.
#[multiversion(targets("x86_64+avx2+fma"))]
fn normalise(power: &[f32], inverse_floor: &[f32], ratios: &mut [f32], smooth: &mut [f32]) -> f32 {
    for ((ratio, power), inverse) in ratios.iter_mut().zip(power).zip(inverse_floor) {
        // A signal with no noise at all can stand any distance above the floor.
        *ratio = smaller(power * inverse, 1e24);
    }
    let neighbours = ratios.iter().zip(&ratios[1..]).zip(&ratios[2..]);
    for (smooth, ((below, ratio), above)) in smooth[1..].iter_mut().zip(neighbours) {
        *smooth = 0.25 * (below + above) + 0.5 * ratio;
    }
    highest(smooth)
}

/// Fills in the wide layer and the thresholds, leaves each cell's peak in `scratch`, and says whether the
/// layer holds a signal.
#[multiversion(targets("x86_64+avx2+fma"))]
fn separate_layers(row: &mut Row) -> bool {
    /// Applies `pick` to each of `into` and the one of `from` that lies `shift` cells before it.
    #[inline(always)]
    fn merge(into: &mut [f32], from: &[f32], shift: usize, pick: impl Fn(f32, f32) -> f32) {
        into[shift..].iter_mut().zip(from).for_each(|(into, from)| *into = pick(*into, *from));
    }
    #[inline(always)]
    fn spread(into: &mut [f32], from: &[f32], reach: usize, pick: impl Fn(f32, f32) -> f32 + Copy) {
        for shift in 1..=reach {
            merge(into, from, shift, pick);
            merge(into, &from[shift..], 0, pick);
        }
    }
    #[inline(always)]
    fn by_cell(cells: &mut [f32], bins: &[f32], join: impl Fn(f32, f32) -> f32) {
        let four = |[a, b, c, d]: [f32; 4]| join(join(a, c), join(b, d));
        let fours = bins.as_chunks::<4>().0;
        if fours.len() == cells.len() {
            cells.iter_mut().zip(fours).for_each(|(cell, bins)| *cell = four(*bins));
        } else {
            for (cell, [a, b]) in cells.iter_mut().zip(fours.as_chunks().0) {
                *cell =
                    four([join(a[0], b[0]), join(a[1], b[1]), join(a[2], b[2]), join(a[3], b[3])]);
            }
        }
    }

    let Row { ratios, smooth, cells, layer, ground, thresholds, scratch, reach, cell_bins, .. } =
        row;
    by_cell(cells, ratios, |a, b| a + b);
    let weight = 1.0 / *cell_bins as f32;
    cells.iter_mut().for_each(|cell| *cell *= weight);
    let strongest = highest(cells);

    ground.fill(1.0);
    thresholds.fill(larger(NARROW_THRESHOLD, strongest * SPUR));
    let lit: u32 = cells.iter().map(|cell| u32::from(*cell > WIDE_THRESHOLD)).sum();
    let mut any_wide = false;
    if lit as usize >= *reach {
        let lows = &mut scratch[..=cells.len() - *reach];
        lows.fill(f32::MAX);
        (0..*reach).for_each(|shift| merge(lows, &cells[shift..], 0, smaller));
        any_wide = highest(lows) > WIDE_THRESHOLD;
        if any_wide {
            layer.fill(0.0);
            (0..*reach).for_each(|shift| merge(layer, lows, shift, larger));
            merge(ground, layer, 0, larger);
            spread(ground, layer, 1, larger);
            let over = |ground| if ground > WIDE_THRESHOLD { ground * ABOVE_WIDE } else { 0.0 };
            merge(thresholds, ground, 0, |threshold, ground| larger(threshold, over(ground)));
        }
    }
    if strongest * SIDE_LOBE > NARROW_THRESHOLD {
        spread(thresholds, cells, *reach, |threshold, cell| larger(threshold, cell * SIDE_LOBE));
    }
    by_cell(scratch, smooth, larger);
    any_wide
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::rf::{SampleFormat, Tuning};

    fn row_of(signals: &[(Range<usize>, f32)]) -> Row {
        let grid = Grid::new(SampleFormat::Cs8, Tuning::new(2437e6, 20e6).unwrap(), 0.0);
        let (mut row, mut power) = (Row::new(&grid), [1.0; 256]);
        for (bins, level) in signals {
            power[bins.clone()].iter_mut().for_each(|power| *power += level);
        }
        row.measure(&power, &[1.0; 256]);
        row
    }

    #[test]
    fn a_narrow_signal_is_seen_on_top_of_a_wide_one() {
        let row = row_of(&[(20..230, 10.0), (100..112, 200.0)]);
        assert_matches!(&row.wide[..], [run] if run.bins.len() > 200);
        assert_matches!(&row.narrow[..], [run] if run.bins == (99..113), "{:?}", row.narrow);
    }

    #[test]
    fn a_side_lobe_is_no_signal_but_a_distant_weak_one_is() {
        let row = row_of(&[(100..112, 1e4), (120..124, 20.0), (220..224, 20.0)]);
        let starts: Vec<usize> = row.narrow.iter().map(|run| run.bins.start).collect();
        assert_eq!(starts, [99, 219]);
    }
}
