//! The line rate of analog video. Whatever the picture, each line opens with the same sync pulse, so the
//! frequency of the FM signal repeats in part from line to line.

use std::f32::consts::TAU;

use super::baseband::{Baseband, Correlation, correlate_in_cells};
use crate::rf::Complex32;

/// PAL and NTSC.
const LINE_RATES_HZ: [f64; 2] = [15_625.0, 15_734.26];
/// Rates that no video has, which show what chance gives on this signal.
const OTHER_RATES_HZ: [f64; 2] = [14_400.0, 17_000.0];
const CELL_S: f64 = 1e-6;
const PLACES: usize = 32;
/// The odd ones, from the first to the fifteenth.
const HARMONICS: usize = PLACES / 4;
/// Lines are compared in groups of 16, over which a cheap camera's clock does not slip.
const GROUP_CELLS: usize = 1024;

#[derive(Debug, Clone, Copy)]
pub(in crate::rf) struct LineComb {
    pub rate_hz: f64,
    /// The share of the frequency's variance that repeats once a line. Chance gives 0.02.
    pub share: f32,
}

pub(super) fn find(baseband: &Baseband, frequencies: &mut Vec<Complex32>) -> Option<LineComb> {
    if baseband.samples.len() < baseband.samples_in(2.0 * GROUP_CELLS as f64 * CELL_S)
        || baseband.rate_hz < 1.0 / CELL_S
    {
        return None;
    }
    frequencies.clear();
    let cells = correlate_in_cells(baseband.samples, 1, CELL_S * baseband.rate_hz);
    frequencies.extend(cells.map(Correlation::coefficient));
    let share_at = |rate_hz: f64| {
        let groups = frequencies.as_chunks::<GROUP_CELLS>().0.iter();
        let mut harmonics = [0.0; HARMONICS];
        groups.clone().for_each(|group| add_harmonics(group, rate_hz, &mut harmonics));
        // Two carriers can beat at one overtone of the line rate. A sync pulse has them all.
        let strongest_overtone = harmonics[1..].iter().copied().fold(0.0, f32::max);
        (harmonics.iter().sum::<f32>() - strongest_overtone) / groups.len().max(1) as f32
    };
    let [pal, ntsc] = LINE_RATES_HZ.map(|rate_hz| LineComb { rate_hz, share: share_at(rate_hz) });
    let best = if pal.share >= ntsc.share { pal } else { ntsc };
    (best.share > 0.05
        && OTHER_RATES_HZ.into_iter().all(|rate_hz| best.share > 2.5 * share_at(rate_hz)))
    .then_some(best)
}

/// Adds each odd harmonic's share of the variance. The even ones are left out: sixteen Wi-Fi symbols last exactly
/// one PAL line, and a spread-spectrum clock sweeps at about twice the line rate.
fn add_harmonics(frequencies: &[Complex32], rate_hz: f64, shares: &mut [f32; HARMONICS]) {
    let step = (rate_hz * CELL_S * PLACES as f64 * 65536.0) as usize;
    let mean = frequencies.iter().sum::<Complex32>() / frequencies.len() as f32;
    let mut line = [Complex32::ZERO; PLACES];
    let mut variance = 1e-12;
    for (cell, frequency) in frequencies.iter().enumerate() {
        line[((cell * step) >> 16) % PLACES] += frequency - mean;
        variance += (frequency - mean).norm_sqr();
    }
    for (share, harmonic) in shares.iter_mut().zip((1_u8..).step_by(2)) {
        let turn = Complex32::cis(TAU * f32::from(harmonic) / PLACES as f32);
        let power =
            |turn| line.iter().fold(Complex32::ZERO, |sum, place| sum * turn + place).norm_sqr();
        *share += (power(turn) + power(turn.conj())) / frequencies.len() as f32 / variance;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rf::look::test_signals::{baseband, frequency_modulated, with_noise};

    fn comb_of(line_rate_hz: f32) -> Option<f64> {
        let mut rng = fastrand::Rng::with_seed(8);
        let picture: Vec<f32> = (0..5000).map(|_| 0.3 + 0.7 * rng.f32()).collect();
        let video = (0..50_000).map(|n| {
            let is_sync = (n as f32 * line_rate_hz / 10e6).fract() < 0.075;
            0.4 * (if is_sync { 0.0 } else { picture[n / 10] } - 0.5)
        });
        let samples = with_noise(&mut rng, frequency_modulated(video), 0.2);
        find(&baseband(&samples, 10e6, 8e6), &mut Vec::new()).map(|comb| comb.rate_hz)
    }

    #[test]
    fn pal_and_ntsc_are_told_apart_under_a_picture_of_noise() {
        assert_eq!(LINE_RATES_HZ.map(|rate| comb_of(rate as f32)), LINE_RATES_HZ.map(Some));
    }

    #[test]
    fn carriers_that_beat_at_an_overtone_of_the_line_rate_are_not_video() {
        for overtone in [3.0, 7.0, 13.0] {
            let beat = |n: u32| (f64::from(n) * overtone * LINE_RATES_HZ[0] / 10e6).fract() as f32;
            let carriers = (0..50_000).map(|n| 1.0 + 0.3 * Complex32::cis(TAU * beat(n)));
            let samples = with_noise(&mut fastrand::Rng::with_seed(8), carriers.collect(), 0.05);
            assert!(find(&baseband(&samples, 10e6, 8e6), &mut Vec::new()).is_none(), "{overtone}");
        }
    }

    #[test]
    fn other_rates_are_not_video_even_at_multiples_of_the_line_rate() {
        assert_eq!([12e3, 31_250.0, 250e3].map(comb_of), [None; 3]);
    }
}
