//! A burst that is still on, and its measurement when it ends.

use std::ops::Range;

use super::runs::{NARROW_THRESHOLD, Row, Run, smaller};
use crate::rf::band::Band;
use crate::rf::burst::{Burst, Shape};
use crate::rf::grid::Grid;

/// The window alone spreads nine tenths of a tone's power over this many bins.
const TONE_BINS: f64 = 2.2;

pub(super) struct Track {
    pub shape: Shape,
    /// All the bins that it has been seen in.
    pub bins: Range<usize>,
    /// Running means of its runs.
    pub strength: f32,
    pub peak: f32,
    breadth: f32,
    /// The number of rows that it was seen in, and the first and last of them.
    pub hits: u32,
    pub first_row: u64,
    pub last_row: u64,
    /// Rows since `last_row` in which it would have been seen.
    pub misses: u32,
    /// Rows before the first, and after the last, in which it could not have been seen.
    pub hidden_before: f64,
    pub hidden_after: f64,
    /// Which of the tracker's spectra is its own.
    pub slot: usize,
    /// Its strength in the first and last rows, which it filled only in part.
    edges: (f32, f32),
    opening_strength: f32,
    first_hidden: Option<u64>,
    clear_since: u64,
    clearest: Range<u64>,
    on_wide: bool,
    outshone: bool,
}

impl Track {
    pub fn new(shape: Shape, run: &Run, row: u64, hidden_before: f64, slot: usize) -> Self {
        Self {
            shape,
            bins: run.bins.clone(),
            strength: 0.0,
            peak: 0.0,
            breadth: 0.0,
            hits: 0,
            first_row: row,
            last_row: row,
            misses: 0,
            hidden_before,
            hidden_after: 0.0,
            slot,
            edges: (run.strength, 0.0),
            opening_strength: run.strength,
            first_hidden: None,
            clear_since: row,
            clearest: row..row,
            on_wide: true,
            outshone: false,
        }
    }

    /// Whether it has been seen too often to be noise.
    pub fn is_established(&self) -> bool {
        self.hits >= if self.shape == Shape::Wide { 2 } else { 3 }
    }

    /// How many rows it may be missing from and still go on. A faint one dips under the threshold, and a
    /// faint thin one does so for longer.
    pub fn patience(&self) -> u32 {
        match self.hits {
            ..2 => 0,
            _ if self.shape == Shape::Wide || self.peak > 4.0 * NARROW_THRESHOLD => 1,
            2 => 1,
            6.. if self.strength < 8.0 * NARROW_THRESHOLD => 6,
            _ => 2,
        }
    }

    /// Whether runs of this many `bins` are too broad to be it alone.
    pub fn is_swamped_by(&self, bins: usize) -> bool {
        self.shape == Shape::Narrow && self.hits >= 4 && bins as f32 > 1.4 * self.breadth + 3.0
    }

    pub fn touches(&self, run: &Run) -> bool {
        run.bins.start <= self.bins.end && self.bins.start <= run.bins.end
    }

    /// Adds the run that continues it in `row`.
    pub fn hit(&mut self, run: &Run, row: u64, measured: &Row, spectrum: &mut [f32]) {
        let ratios = &measured.ratios;
        if self.shape == Shape::Wide {
            let power = run.strength * run.bins.len() as f32;
            self.outshone |= measured.wide.len() > 1
                || measured.narrow.iter().any(|other| other.strength > power);
        }
        self.bins = self.bins.start.min(run.bins.start)..self.bins.end.max(run.bins.end);
        // Bins far from the run may hold the ripple of another signal.
        let all = self.with_skirts(ratios.len());
        let bins = all.start.max(run.bins.start.saturating_sub(3))..all.end.min(run.bins.end + 3);
        // A strong narrow signal on top of a wide one must not pass for its middle.
        let highest = 4.0 * run.peak;
        for (sum, ratio) in spectrum[bins.clone()].iter_mut().zip(&ratios[bins]) {
            *sum += smaller(*ratio, highest) - run.ground;
        }
        self.hits += 1;
        self.breadth += (run.bins.len() as f32 - self.breadth) / self.hits.min(8) as f32;
        if self.hits <= 2 {
            (self.strength, self.peak) = (self.strength.max(run.strength), self.peak.max(run.peak));
        } else {
            let pace = 1.0 / (self.hits - 1).min(8) as f32;
            self.strength += (run.strength - self.strength) * pace;
            self.peak += (run.peak - self.peak) * pace;
        }
        if self.hits <= 6 {
            self.opening_strength = self.strength;
        }
        if self.hidden_after > 0.0 {
            self.first_hidden.get_or_insert(self.last_row);
            self.clear_since = row;
        }
        if row + 1 - self.clear_since >= self.clearest.end - self.clearest.start {
            self.clearest = self.clear_since..row + 1;
        }
        (self.last_row, self.misses, self.hidden_after) = (row, 0, 0.0);
        self.edges.1 = run.strength;
        self.on_wide &= run.ground > 1.0;
    }

    pub fn with_skirts(&self, bins: usize) -> Range<usize> {
        self.bins.start.saturating_sub(1)..(self.bins.end + 1).min(bins)
    }

    /// The finished burst. `spectrum` is the sum of its rows, in units of `floor`.
    pub fn measure(&self, grid: &Grid, spectrum: &[f32], floor: &[f32]) -> Burst {
        let bins = self.with_skirts(grid.bins);
        let (band, power) = occupied_band(grid, spectrum, bins.clone());
        let snr = power / self.hits as f32 / (band.width() / grid.bin_hz()).max(1.0) as f32;
        let noise = floor[bins.clone()].iter().sum::<f32>() / bins.len() as f32;
        let span = grid.tuning.span();
        let to_edge = (band.low - span.low).min(span.high - band.high);
        let filled = |edge: f32, full: f32| f64::from((edge / full).min(1.0));
        let start = (self.first_row + 1) as f64 - filled(self.edges.0, self.opening_strength);
        let end = self.last_row as f64 + filled(self.edges.1, self.strength);
        let time = |row: u64| grid.time_of_row((row as f64).clamp(start, end.max(start)));
        Burst {
            shape: self.shape,
            start: grid.time_of_row(start),
            end: grid.time_of_row(end),
            hidden_before: self.hidden_before * grid.row_seconds(),
            hidden_after: self.hidden_after * grid.row_seconds(),
            first_hidden: time(self.first_hidden.unwrap_or(u64::MAX)),
            clear: time(self.clearest.start)..time(self.clearest.end),
            truncated: to_edge < 0.25 * band.width().min(8e6) + grid.bin_hz(),
            on_wide: self.on_wide,
            outshone: self.outshone,
            snr,
            level: (snr + 1.0) * noise,
            ..blank_burst(grid, band)
        }
    }
}

/// A burst in `band`, with what follows from the grid alone.
pub(super) fn blank_burst(grid: &Grid, band: Band) -> Burst {
    Burst {
        band,
        resolution: grid.row_seconds(),
        span_hz: grid.tuning.rate_hz(),
        ..Burst::default()
    }
}

/// The band that holds nine tenths of the power in `bins`, and all of that power.
pub(super) fn occupied_band(grid: &Grid, spectrum: &[f32], bins: Range<usize>) -> (Band, f32) {
    let powers = spectrum[bins.clone()].iter().map(|power| power.max(0.0));
    let total: f32 = powers.clone().sum();
    let tail = |powers: &mut dyn Iterator<Item = f32>| {
        let mut left = 0.05 * total;
        for (index, power) in powers.enumerate() {
            if power > left {
                return index as f64 + f64::from(left / power);
            }
            left -= power;
        }
        0.0
    };
    let low = bins.start as f64 + tail(&mut powers.clone());
    let high = bins.end as f64 - tail(&mut powers.rev());
    let width = ((high - low).powi(2) - TONE_BINS.powi(2)).max(0.25).sqrt();
    (Band::around(grid.frequency_at(low.midpoint(high)), width * grid.bin_hz()), total)
}
