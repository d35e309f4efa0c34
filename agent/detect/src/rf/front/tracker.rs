//! Joins the runs of successive rows into bursts.
//!
//! A burst that a stronger one covers is not over, only hidden. It goes on if it is there when the cover
//! lifts, and otherwise its end is marked as unseen. That keeps a long packet whole among Wi-Fi frames.

use super::Bursts;
use super::runs::{ABOVE_WIDE, NARROW_THRESHOLD, Row, Run};
use super::track::Track;
use crate::rf::burst::Shape;
use crate::rf::grid::Grid;

const MOST_TRACKS: usize = 48;
/// A run this much stronger or weaker than a track is another signal.
const OTHER_SIGNAL: f32 = 5.0;
/// Longer than any Wi-Fi frame, and than a microwave oven's half cycle.
const LONGEST_HIDDEN_S: f64 = 11e-3;
/// Longer bursts are handed on in pieces, so that they are classified while they last.
const LONGEST_WIDE_S: f64 = 6e-3;
const LONGEST_NARROW_S: f64 = 0.15;

/// What covered a cell in the rows just gone.
#[derive(Clone, Copy, Default)]
struct Cover {
    since: u64,
    until: u64,
    /// What a signal had to pass in the last row and in the one before, which the cover filled.
    levels: [f32; 2],
}

enum Fate {
    Seen(Run),
    Hidden,
    Missing,
}

pub(super) struct Tracker {
    grid: Grid,
    /// The number of the next row.
    row: u64,
    /// Oldest first, as the oldest has first claim to a run.
    tracks: Box<heapless::Vec<Track, MOST_TRACKS>>,
    /// One spectrum for each track, end to end, and a bit for each that is in use.
    spectra: Vec<f32>,
    slots_in_use: u64,
    covers: Vec<Cover>,
    /// The widest that a chirp can jump when it wraps round.
    widest_chirp_bins: usize,
    /// The limits above, in rows.
    longest_hidden: u64,
    longest_wide: u64,
    longest_narrow: u64,
}

impl Tracker {
    pub fn new(grid: Grid) -> Self {
        let widest_chirp_hz = if grid.tuning.center_hz() < 1e9 { 520e3 } else { 850e3 };
        Self {
            grid,
            row: 0,
            tracks: Box::default(),
            spectra: vec![0.0; MOST_TRACKS * grid.bins],
            slots_in_use: 0,
            covers: Vec::new(),
            widest_chirp_bins: (widest_chirp_hz / grid.bin_hz()) as usize + 5,
            longest_hidden: grid.rows_in(LONGEST_HIDDEN_S),
            longest_wide: grid.rows_in(LONGEST_WIDE_S).max(8),
            longest_narrow: grid.rows_in(LONGEST_NARROW_S).max(8),
        }
    }

    /// Takes the next row, and adds the bursts that have ended to `bursts`.
    pub fn advance(&mut self, row: &Row, floor: &[f32], bursts: &mut Bursts) {
        if !(self.tracks.is_empty() && row.narrow.is_empty() && row.wide.is_empty()) {
            self.covers.resize(row.thresholds.len(), Cover::default());
            self.follow(Shape::Wide, row, &row.wide, floor, bursts);
            self.follow(Shape::Narrow, row, &row.narrow, floor, bursts);
            self.note_covers(row);
        }
        self.row += 1;
    }

    /// Ends every burst, as the samples end.
    pub fn finish(&mut self, floor: &[f32], bursts: &mut Bursts) {
        while let Some(track) = self.tracks.first_mut() {
            if track.misses == 0 {
                track.hidden_after = f64::INFINITY;
            }
            self.close(0, floor, bursts);
        }
    }

    fn follow(
        &mut self,
        shape: Shape,
        row: &Row,
        runs: &[Run],
        floor: &[f32],
        bursts: &mut Bursts,
    ) {
        // Bits for the runs that continue a track, and for those that continue one that was cut.
        let (mut claimed, mut continued) = (0, 0);
        let mut index = 0;
        while index < self.tracks.len() {
            if self.tracks[index].shape != shape {
                index += 1;
                continue;
            }
            let before = claimed;
            let fate = self.fate(&self.tracks[index], row, runs, &mut claimed);
            let track = &mut self.tracks[index];
            let longest =
                if shape == Shape::Wide { self.longest_wide } else { self.longest_narrow };
            let is_over = match fate {
                Fate::Seen(_) if self.row - track.first_row >= longest => {
                    track.hidden_after = f64::INFINITY;
                    continued |= claimed & !before;
                    claimed = before;
                    true
                }
                Fate::Seen(run) => {
                    let spectrum = &mut self.spectra[track.slot * self.grid.bins..];
                    track.hit(&run, self.row, row, spectrum);
                    false
                }
                Fate::Hidden => {
                    // A row that the cover only began in may have looked like a miss.
                    (track.hidden_after, track.misses) =
                        ((self.row - track.last_row + 1) as f64, 0);
                    let longest = if shape == Shape::Wide { longest } else { self.longest_hidden };
                    self.row - track.last_row > longest
                }
                Fate::Missing => {
                    track.misses += 1;
                    track.misses > track.patience()
                }
            };
            if is_over {
                self.close(index, floor, bursts);
            } else {
                index += 1;
            }
        }
        for (index, run) in runs.iter().enumerate().filter(|(index, _)| claimed & 1 << index == 0) {
            self.open(shape, run, row, continued & 1 << index != 0);
        }
    }

    fn fate(&self, track: &Track, row: &Row, runs: &[Run], claimed: &mut u32) -> Fate {
        let touching = runs.iter().enumerate().filter(|(_, run)| track.touches(run));
        let breadth = touching.clone().map(|(_, run)| run.bins.len()).sum();
        let found =
            touching.map(|(index, run)| (1 << index, run.clone())).reduce(|(bits, a), (bit, b)| {
                let strength = match track.shape {
                    Shape::Wide => a.strength.max(b.strength),
                    _ => a.strength + b.strength,
                };
                (
                    bits | bit,
                    Run { bins: a.bins.start..b.bins.end, strength, peak: a.peak.max(b.peak), ..a },
                )
            });
        let cell = track.bins.start.midpoint(track.bins.end - 1) / row.cell_bins;
        let is_covered = track.shape == Shape::Narrow
            && row.thresholds[cell] > (0.6 * track.peak).max(1.5 * NARROW_THRESHOLD);
        let hidden = if track.is_established() { Fate::Hidden } else { Fate::Missing };
        match found.or_else(|| self.wrapped_chirp(track, runs)) {
            Some((_, run)) if track.hits > 1 && run.strength > track.strength * OTHER_SIGNAL => {
                hidden
            }
            Some((_, run))
                if track.is_swamped_by(breadth) && run.strength > 0.7 * track.strength =>
            {
                hidden
            }
            Some((bits, run))
                if bits & *claimed == 0 && run.strength * OTHER_SIGNAL > track.strength =>
            {
                *claimed |= bits;
                Fate::Seen(run)
            }
            _ if is_covered => hidden,
            _ => Fate::Missing,
        }
    }

    /// A slow chirp is a thin line that leaps from one edge of its channel to the other. Once a track has
    /// covered its channel, what lies beside it is something else.
    fn wrapped_chirp(&self, track: &Track, runs: &[Run]) -> Option<(u32, Run)> {
        if track.shape != Shape::Narrow || track.hidden_after > 0.0 || track.hits > 12 {
            return None;
        }
        let fits = |run: &Run| {
            let reach = track.bins.end.max(run.bins.end) - track.bins.start.min(run.bins.start);
            reach <= self.widest_chirp_bins
                && (0.4..2.5).contains(&(run.strength / track.strength))
                && !self.tracks.iter().any(|other| {
                    other.shape == Shape::Narrow && other.is_established() && other.touches(run)
                })
        };
        runs.iter().position(fits).map(|index| (1 << index, runs[index].clone()))
    }

    fn open(&mut self, shape: Shape, run: &Run, row: &Row, is_continued: bool) {
        // The last slots are for wide bursts, which a crowd of narrow ones must not shut out.
        if self.tracks.len() >= MOST_TRACKS - if shape == Shape::Wide { 0 } else { 4 } {
            return;
        }
        let cover = self.covers[run.bins.start.midpoint(run.bins.end - 1) / row.cell_bins];
        let hiding_level = match shape {
            Shape::Wide => 3.0 * ABOVE_WIDE * run.strength,
            _ => 0.6 * run.peak,
        };
        let hidden_before = if is_continued || self.row == 0 {
            f64::INFINITY
        } else if cover.until + 1 >= self.row && cover.levels[0].max(cover.levels[1]) > hiding_level
        {
            (self.row - cover.since + 1) as f64
        } else {
            0.0
        };
        let slot = self.slots_in_use.trailing_ones() as usize;
        self.slots_in_use |= 1 << slot;
        let mut track = Track::new(shape, run, self.row, hidden_before, slot);
        track.hit(run, self.row, row, &mut self.spectra[slot * self.grid.bins..]);
        self.tracks.push(track).ok();
    }

    fn close(&mut self, index: usize, floor: &[f32], bursts: &mut Bursts) {
        let track = self.tracks.remove(index);
        let spectrum = &mut self.spectra[track.slot * self.grid.bins..];
        if track.is_established() {
            bursts.push(track.measure(&self.grid, spectrum, floor)).ok();
        }
        spectrum[track.with_skirts(self.grid.bins)].fill(0.0);
        self.slots_in_use &= !(1 << track.slot);
    }

    fn note_covers(&mut self, row: &Row) {
        let now = self.row;
        let note = |cover: &mut Cover, level: f32| {
            if cover.until < now {
                *cover = Cover { since: now, ..Cover::default() };
            }
            if cover.until <= now {
                cover.levels = [0.0, cover.levels[0]];
            }
            (cover.until, cover.levels[0]) = (now + 1, cover.levels[0].max(level));
        };
        for (cover, threshold) in self.covers.iter_mut().zip(row.thresholds.iter()) {
            if *threshold > 1.5 * NARROW_THRESHOLD {
                note(cover, *threshold);
            }
        }
        let is_seen = |track: &&Track| {
            track.shape == Shape::Narrow && track.is_established() && track.last_row == now
        };
        for track in self.tracks.iter().filter(is_seen) {
            let cells = track.bins.start / row.cell_bins..track.bins.end.div_ceil(row.cell_bins);
            self.covers[cells].iter_mut().for_each(|cover| note(cover, track.peak / OTHER_SIGNAL));
        }
    }
}
