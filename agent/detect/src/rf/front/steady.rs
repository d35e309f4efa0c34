//! Samples what is always on. It is part of the floor and so makes no bursts, yet it may be a video link.

use std::ops::Range;

use super::Bursts;
use super::floor::baseline;
use super::track::{blank_burst, occupied_band};
use crate::rf::burst::{Burst, Shape};
use crate::rf::grid::{Grid, MOST_BINS};

/// Long enough to hold one of LTE's sync symbols, which come every 5 ms.
const SAMPLE_S: f64 = 5.4e-3;
/// A new view is sampled often, so that 60 ms of video is enough, and a known one seldom.
const EAGER_SURVEYS: u32 = 5;
const EAGER_PERIOD_S: f64 = 10e-3;
const PERIOD_S: f64 = 0.25;
/// More than a receiver's own ripple.
const HUMP: f32 = 3.0;
const LONGEST_DIP_HZ: f64 = 300e3;
/// Only the humps with the most power are sampled.
const MOST_HUMPS: usize = 6;

pub(super) struct Survey {
    due: f64,
    eager: u32,
    step: Option<f32>,
}

impl Survey {
    pub fn new(now: f64) -> Self {
        Self { due: now, eager: EAGER_SURVEYS, step: None }
    }

    /// The whole floor has risen by a factor of `rise`, so the view is new.
    pub fn note_step(&mut self, rise: f32, now: f64) {
        *self = Self { step: Some(rise), ..Self::new(now) };
    }

    /// If a survey is due, adds a burst for each steady signal. The samples of `in_hand` can be read.
    pub fn run(
        &mut self,
        grid: &Grid,
        floor: &[f32],
        now: f64,
        in_hand: Range<f64>,
        bursts: &mut Bursts,
    ) {
        if now < self.due {
            return;
        }
        self.eager = self.eager.saturating_sub(1);
        self.due = now + if self.eager > 0 { EAGER_PERIOD_S } else { PERIOD_S };
        let start = (now - SAMPLE_S).max(in_hand.start);
        let end = (start + SAMPLE_S).min(in_hand.end);
        let noise = baseline(floor);
        let sample = |shape, band, snr| Burst {
            shape,
            start,
            end,
            hidden_before: f64::INFINITY,
            hidden_after: f64::INFINITY,
            first_hidden: end,
            clear: start..end,
            snr,
            level: (snr + 1.0) * noise,
            ..blank_burst(grid, band)
        };

        let excess: heapless::Vec<f32, MOST_BINS> =
            floor.iter().map(|level| (level / noise - 1.0).min(1e24)).collect();
        let mut widest: f64 = 0.0;
        for bins in humps(grid, &excess) {
            let truncated = bins.start == 0 || bins.end == grid.bins;
            let (band, power) = occupied_band(grid, &excess, bins);
            let is_dc_spike = band.width() < 2.0 * grid.bin_hz()
                && (band.center() - grid.tuning.center_hz()).abs() < grid.bin_hz();
            if !is_dc_spike {
                let snr = power / (band.width() / grid.bin_hz()).max(1.0) as f32;
                bursts.push(Burst { truncated, ..sample(Shape::Steady, band, snr) }).ok();
                widest = widest.max(band.width());
            }
        }
        let step = self.step.take();
        if step.is_some() || widest < 3e6 {
            let shape = if step.is_some() { Shape::Step } else { Shape::Probe };
            let whole = sample(shape, grid.tuning.span(), step.unwrap_or(0.0));
            bursts.push(Burst { truncated: true, ..whole }).ok();
        }
    }
}

/// The strongest ranges of bins in which the floor stands above plain noise.
fn humps(grid: &Grid, excess: &[f32]) -> impl Iterator<Item = Range<usize>> {
    let longest_dip = (LONGEST_DIP_HZ / grid.bin_hz()).min(8.0) as usize;
    let mut humps = heapless::Vec::<(f32, Range<usize>), 64>::new();
    for (bin, excess) in excess.iter().enumerate().filter(|(_, excess)| **excess > HUMP - 1.0) {
        match humps.last_mut() {
            Some((power, bins)) if bin - bins.end <= longest_dip => {
                (*power, bins.end) = (*power + excess, bin + 1)
            }
            _ => drop(humps.push((*excess, bin..bin + 1))),
        }
    }
    humps.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    humps.into_iter().take(MOST_HUMPS).map(|(_, bins)| bins)
}
