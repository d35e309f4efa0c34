//! DroneID under a stronger signal, where neither its outline nor its prefixes show.
//!
//! Its first code is one straight sweep down its band, which the opposite sweep turns into a tone that stands above
//! whatever covers it. That says where both codes must lie, and each is then matched across all its carriers.

use std::f64::consts::TAU;
use std::ops::Range;

use multiversion::multiversion;

use super::baseband::Baseband;
use super::ofdm::{SYMBOL_S, USEFUL_S};
use super::zadoff_chu::{DRONEID, turning, unit};
use crate::rf::Complex32;
use crate::rf::band::Band;
use crate::rf::block::Transforms;
use crate::rf::buffer::Buffer;

const CARRIERS: usize = 601;
const WIDTH_HZ: f64 = CARRIERS as f64 / USEFUL_S;
const SLOPE_HZ_PER_S: f64 = -WIDTH_HZ / USEFUL_S;
/// A tone must pass this many times the power of the bins around it. Noise does in one window of a thousand.
const LEAST_TONE: f32 = 15.0;
const NEAR_BINS: usize = 48;
/// A score of `s` comes by chance once in `e^s` tries, and a band that is never quiet gives 10^11 pairs of tries
/// a second. Both together then pass about once in a century.
const LEAST_SCORE: f32 = 18.0;
const LEAST_SUM: f32 = 52.0;
const CELLS_PER_SWEEP: usize = 32;
/// The delays that are tried for a code, at under a third of the width of its peak apart.
const DELAYS: usize = 2048;

/// A DroneID burst that was found by its codes alone.
#[derive(Debug, Clone)]
pub(in crate::rf) struct Buried {
    /// That of the eight symbols that every model sends.
    pub time: Range<f64>,
    pub band: Band,
    /// That of the weaker code. Chance scores about 1, and a clean code 600.
    pub score: f32,
}

impl Buried {
    /// About how much of the power in its band is its own.
    pub fn share(&self) -> f32 {
        self.score / CARRIERS as f32
    }
}

#[derive(Default)]
pub(super) struct SweepFinder {
    /// The opposite sweep, and the rate that it was made for.
    opposite: (f64, Buffer),
    input: Buffer,
    output: Buffer,
}

impl SweepFinder {
    pub fn find(&mut self, baseband: &Baseband, transforms: &mut Transforms) -> Option<Buried> {
        if baseband.width_hz < 0.75 * WIDTH_HZ {
            return None;
        }
        // Short windows with gaps between them halve the work, and one still lies mostly in any sweep.
        let len = 1 << baseband.samples_in(0.6 * USEFUL_S).ilog2();
        let stride = baseband.samples_in(USEFUL_S) - len * 3 / 4;
        if self.opposite.0 != baseband.rate_hz {
            let from_middle = |n| (n as f64 - len as f64 / 2.0) / baseband.rate_hz;
            self.opposite =
                (baseband.rate_hz, (0..len).map(|n| unsweep(from_middle(n), 0.0)).collect());
        }
        let fft = transforms.forward(len);
        baseband.samples.windows(len).step_by(stride).enumerate().find_map(|(index, window)| {
            self.resize(len);
            multiply(window, &self.opposite.1, &mut self.input);
            transforms.run(&*fft, &mut self.input, &mut self.output);
            let turns = tone(&self.output)? as f64 / len as f64;
            let hertz = (turns - turns.round()) * baseband.rate_hz;
            self.confirm(baseband, index * stride + len / 2, hertz, transforms)
        })
    }

    /// Tests both codes, given that the sweep passes `hertz` at the sample `middle`.
    fn confirm(
        &mut self,
        baseband: &Baseband,
        middle: usize,
        hertz: f64,
        transforms: &mut Transforms,
    ) -> Option<Buried> {
        let start = sweep_start(baseband, middle, hertz)?;
        let to_center_s = (start as f64 - middle as f64) / baseband.rate_hz + USEFUL_S / 2.0;
        let center_hz = hertz + SLOPE_HZ_PER_S * to_center_s;
        let mut score = |start: usize, root: i32, center_hz: f64| {
            let symbol = baseband.samples.get(start..)?.get(..baseband.samples_in(USEFUL_S))?;
            Some(self.code_score(symbol, center_hz / baseband.rate_hz, root, transforms))
        };
        let [(sweep_root, _), (second_root, _)] = DRONEID;
        let first = score(start, sweep_root, center_hz).filter(|score| *score > LEAST_SCORE)?;
        // An error of whole carriers only moves a code's peak, but one of half a carrier splits it.
        let later = start + baseband.samples_in(2.0 * SYMBOL_S);
        let second = score(later, second_root, center_hz)?.max(score(
            later,
            second_root,
            center_hz + 0.5 / USEFUL_S,
        )?);
        let time = baseband.start + start as f64 / baseband.rate_hz - (SYMBOL_S - USEFUL_S);
        (second > LEAST_SCORE && first + second > LEAST_SUM).then(|| Buried {
            time: time - 2.0 * SYMBOL_S..time + 6.0 * SYMBOL_S,
            band: Band::around(baseband.center_hz + center_hz, 0.9 * WIDTH_HZ),
            score: first.min(second),
        })
    }

    /// How well the carriers round `center`, in turns a sample, follow `root` at the best delay. Only their
    /// phases count, so that no strong carrier can outvote the rest.
    fn code_score(
        &mut self,
        symbol: &[Complex32],
        center: f64,
        root: i32,
        transforms: &mut Transforms,
    ) -> f32 {
        let len = symbol.len();
        self.input = turning(symbol, (-TAU * center) as f32).collect();
        self.resize(len);
        let fft = transforms.forward(len);
        transforms.run(&*fft, &mut self.input, &mut self.output);
        self.output.rotate_right(CARRIERS.min(len) / 2);
        let undo = |n: usize| {
            let turns = (root as usize * (n * (n + 1) / 2) % CARRIERS) as f64 / CARRIERS as f64;
            Complex32::cis((TAU * turns) as f32)
        };
        self.input =
            (0..CARRIERS).zip(self.output.iter()).map(|(n, it)| unit(*it) * undo(n)).collect();
        self.resize(DELAYS);
        let fft = transforms.forward(DELAYS);
        transforms.run(&*fft, &mut self.input, &mut self.output);
        highest(&self.output).0 / CARRIERS.min(len) as f32
    }

    fn resize(&mut self, len: usize) {
        self.input.resize(len, Complex32::ZERO);
        self.output.resize(len, Complex32::ZERO);
    }
}

/// What stills a sweep, `seconds` after it passed `hertz`.
fn unsweep(seconds: f64, hertz: f64) -> Complex32 {
    let turns = (hertz + SLOPE_HZ_PER_S * seconds / 2.0) * seconds;
    Complex32::cis((-TAU * turns.fract()) as f32)
}

/// The sample at which the sweep starts: that of the stretch, as long as one, in which it sums highest.
fn sweep_start(baseband: &Baseband, middle: usize, hertz: f64) -> Option<usize> {
    let cell_len = baseband.samples_in(USEFUL_S / CELLS_PER_SWEEP as f64);
    let first = middle.saturating_sub(CELLS_PER_SWEEP * cell_len);
    let stilled = |n: usize| {
        baseband.samples[n] * unsweep((n as f64 - middle as f64) / baseband.rate_hz, hertz)
    };
    let starts = (first..=baseband.samples.len() - cell_len).step_by(cell_len);
    let cells: heapless::Vec<Complex32, { 2 * CELLS_PER_SWEEP }> = starts
        .take(2 * CELLS_PER_SWEEP)
        .map(|start| (start..start + cell_len).map(stilled).sum())
        .collect();
    // The tone's bin may be off by up to two turns in the length of the sweep.
    let height = |sweep: &[Complex32]| {
        let drifts =
            (-6..=6).map(|thirds| (TAU * f64::from(thirds) / 3.0) as f32 / CELLS_PER_SWEEP as f32);
        drifts.map(|drift| turning(sweep, drift).sum::<Complex32>().norm_sqr().to_bits()).max()
    };
    let (cell, _) =
        cells.windows(CELLS_PER_SWEEP).enumerate().max_by_key(|(_, sweep)| height(sweep))?;
    Some(first + cell * cell_len)
}

/// The strongest bin, if it stands clear of those around it.
fn tone(spectrum: &[Complex32]) -> Option<usize> {
    let (peak, total) = highest(spectrum);
    let len = spectrum.len();
    if peak * len as f32 <= LEAST_TONE * total {
        return None;
    }
    let bin = spectrum.iter().position(|bin| bin.norm_sqr() >= 0.999 * peak)?;
    let near = (3..3 + NEAR_BINS).flat_map(|away| [bin + away, bin + len - away]);
    let around: f32 = near.map(|bin| spectrum[bin % len].norm_sqr()).sum();
    (peak * (2 * NEAR_BINS) as f32 > LEAST_TONE * around).then_some(bin)
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn multiply(left: &[Complex32], right: &[Complex32], products: &mut [Complex32]) {
    for ((product, left), right) in products.iter_mut().zip(left).zip(right) {
        *product = left * right;
    }
}

/// The highest power among `values`, and the sum of all.
#[multiversion(targets("x86_64+avx2+fma"))]
fn highest(values: &[Complex32]) -> (f32, f32) {
    let (mut bits, mut sum) = (0, 0_f32);
    for power in values.iter().map(Complex32::norm_sqr) {
        (bits, sum) = (bits.max(power.to_bits()), sum.algebraic_add(power));
    }
    (f32::from_bits(bits), sum)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rf::look::test_signals::{baseband, noise, ofdm, with_noise};

    const RATE_HZ: f64 = 15.36e6;

    fn find(samples: &[Complex32]) -> Option<Buried> {
        SweepFinder::default()
            .find(&baseband(samples, RATE_HZ, RATE_HZ), &mut Transforms::default())
    }

    /// Nine symbols 2 MHz off tune, after `delay` samples, under noise that is 7 dB stronger in their band.
    fn covered(roots: [u32; 2], delay: usize) -> Vec<Complex32> {
        let mut rng = fastrand::Rng::with_seed(delay as u64);
        let [fourth, sixth] = roots.map(|root| Some((root, 601)));
        let burst =
            ofdm(&mut rng, 1024, 600, &[None, None, None, fourth, None, sixth, None, None, None]);
        let turned = turning(&burst, (TAU * 2e6 / RATE_HZ) as f32);
        with_noise(
            &mut rng,
            std::iter::repeat_n(Complex32::ZERO, delay).chain(turned).collect(),
            8.5,
        )
    }

    #[test]
    fn a_burst_is_placed_in_time_and_frequency_wherever_the_windows_fall() {
        for delay in (0..1024).step_by(93) {
            let found = find(&covered([600, 147], delay)).unwrap();
            assert!(
                (found.time.start - delay as f64 / RATE_HZ - SYMBOL_S).abs() < 8e-6,
                "{found:?}"
            );
            assert!((found.band.center() - 2e6).abs() < 1e6, "{found:?}");
        }
    }

    #[test]
    fn neither_noise_nor_one_code_alone_is_a_burst() {
        assert!(find(&noise(&mut fastrand::Rng::with_seed(1), 1 << 20)).is_none());
        for roots in [[600, 600], [600, 300], [300, 147]] {
            assert!(find(&covered(roots, 500)).is_none(), "{roots:?}");
        }
    }
}
