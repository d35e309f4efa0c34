//! Zadoff-Chu symbols, with which DroneID and LTE mark their frames.
//!
//! From one carrier of such a symbol to the next, the phase steps by an amount that itself grows at a pace
//! set by the root. An error of timing or of tuning only adds a constant, so neither has to be searched.

use std::f32::consts::TAU;

use super::baseband::Baseband;
use super::ofdm::{Ofdm, SYMBOL_S, USEFUL_S};
use crate::rf::Complex32;
use crate::rf::block::Transforms;

/// Symbols 4 and 6 of DroneID, as (root, length).
pub(super) const DRONEID: [(i32, i32); 2] = [(600, 601), (147, 601)];
/// A burst at 0 dB nearly always scores over 30. Nearly idle LTE has reached 13.
const LEAST_DRONEID_SCORE: f32 = 17.0;
/// LTE's primary sync symbol fills 63 carriers. The third root, 34, is 29 mirrored.
const LTE_ROOTS: [i32; 2] = [25, 29];
const LTE_LENGTH: usize = 63;

#[derive(Default)]
pub(super) struct SymbolReader {
    transforms: Transforms,
    symbol: Vec<Complex32>,
    carriers: Vec<Complex32>,
    /// The phase step from each carrier to the next, low to high, at unit size.
    steps: Vec<Complex32>,
    sums: Vec<Complex32>,
}

impl SymbolReader {
    pub fn transforms(&mut self) -> &mut Transforms {
        &mut self.transforms
    }

    /// The score of the weaker of the two symbols, if both are there. Chance scores about 1.
    pub fn droneid_sync(&mut self, baseband: &Baseband, ofdm: &Ofdm) -> Option<f32> {
        // For each symbol, the scores of both roots, as sent and with I and Q swapped.
        let mut scores = heapless::Vec::<[[f32; 2]; 2], 20>::new();
        let unseen = 9 - ofdm.symbols.min(9) as i32;
        for symbol in -unseen..ofdm.symbols as i32 + unseen {
            if self.read(baseband, ofdm, symbol) {
                let score = |(root, length), sign: i32| {
                    unwound(&self.steps, sign * root, length).sum::<Complex32>().norm_sqr()
                        / self.steps.len() as f32
                };
                scores.push([1, -1].map(|sign| DRONEID.map(|code| score(code, sign)))).ok();
            }
        }
        let pairs = scores
            .array_windows()
            .flat_map(|[first, _, second]| [0, 1].map(|way| first[way][0].min(second[way][1])));
        pairs.reduce(f32::max).filter(|score| *score > LEAST_DRONEID_SCORE)
    }

    /// When the first of LTE's sync symbols starts, if there is one.
    pub fn lte_sync(&mut self, baseband: &Baseband, ofdm: &Ofdm) -> Option<f64> {
        let first = ((baseband.start - ofdm.start) / SYMBOL_S) as i32;
        let count = (baseband.samples.len() as f64 / baseband.rate_hz / SYMBOL_S) as i32;
        let symbol = (first..=first + count).find(|symbol| {
            self.read(baseband, ofdm, *symbol)
                && LTE_ROOTS
                    .into_iter()
                    .any(|root| self.holds_short_code(root) || self.holds_short_code(-root))
        })?;
        Some(ofdm.start + f64::from(symbol) * SYMBOL_S)
    }

    /// Whether some 63 carriers follow `root` and the rest do not, as they would in a longer code.
    fn holds_short_code(&mut self, root: i32) -> bool {
        const STEPS: usize = LTE_LENGTH - 1;
        let running =
            unwound(&self.steps, root, LTE_LENGTH as i32).scan(Complex32::ZERO, |sum, step| {
                *sum += step;
                Some(*sum)
            });
        self.sums.clear();
        self.sums.extend(running);
        let windows = self.sums.iter().zip(self.sums.iter().skip(STEPS)).step_by(4);
        let matches = windows
            .map(|(start, end)| (end - start).norm_sqr() / (STEPS * STEPS) as f32)
            .enumerate();
        let Some((place, best)) = matches.clone().max_by(|a, b| a.1.total_cmp(&b.1)) else {
            return false;
        };
        let elsewhere =
            matches.filter(|(other, _)| other.abs_diff(place) * 4 >= STEPS).map(|(_, other)| other);
        // Neighbouring cells send other roots at the same time, which leaves a real match at 0.3 to 0.9.
        best > 0.28
            && elsewhere.clone().all(|other| other < 0.2)
            && elsewhere.clone().sum::<f32>() <= 0.04 * elsewhere.count() as f32
    }

    /// Fills `steps` from the symbol that lies `symbol` after the first, if the samples hold it.
    fn read(&mut self, baseband: &Baseband, ofdm: &Ofdm, symbol: i32) -> bool {
        let len = baseband.samples_in(USEFUL_S);
        let start = ofdm.start + f64::from(symbol) * SYMBOL_S + (SYMBOL_S - USEFUL_S) / 2.0
            - baseband.start;
        let samples =
            baseband.samples.get(baseband.samples_in(start)..).and_then(|rest| rest.get(..len));
        let Some(samples) = samples.filter(|_| start >= 0.0 && len > LTE_LENGTH) else {
            return false;
        };
        self.symbol.clear();
        self.symbol.extend(turning(samples, -ofdm.turn / len as f32));
        self.carriers.resize(len, Complex32::ZERO);
        let fft = self.transforms.forward(len);
        self.transforms.run(&*fft, &mut self.symbol, &mut self.carriers);
        self.carriers.rotate_right(len / 2);
        let outside = len.saturating_sub((baseband.width_hz * USEFUL_S) as usize) / 2;
        self.steps.clear();
        let pairs = self.carriers[outside..len - outside].array_windows();
        self.steps.extend(pairs.map(|[below, above]| unit(above * below.conj())));
        !self.steps.is_empty()
    }
}

/// The steps with the growth that `root` causes taken out, so that they add up if the root is right.
fn unwound(steps: &[Complex32], root: i32, length: i32) -> impl Iterator<Item = Complex32> {
    turning(steps, TAU * root as f32 / length as f32)
}

/// `value` at a size of 1.
pub(super) fn unit(value: Complex32) -> Complex32 {
    value / value.norm_sqr().sqrt().max(1e-15)
}

/// Each of `values` turned by `angle` more than the one before.
pub(super) fn turning(values: &[Complex32], angle: f32) -> impl Iterator<Item = Complex32> {
    let step = Complex32::cis(angle);
    values.iter().scan(Complex32::ONE, move |turn, value| {
        *turn *= step;
        Some(value * *turn)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rf::look::ofdm::PrefixFinder;
    use crate::rf::look::test_signals::{baseband, ofdm, with_noise};

    /// What is found in nine symbols, two of them given, off tune and as strong as the noise.
    fn found(fourth: Option<(u32, u32)>, sixth: Option<(u32, u32)>, noise: f32) -> (bool, bool) {
        let mut rng = fastrand::Rng::with_seed(3);
        let symbols = [None, None, None, fourth, None, sixth, None, None, None];
        let samples = turning(&ofdm(&mut rng, 1024, 600, &symbols), 0.047).collect();
        let samples = with_noise(&mut rng, samples, noise);
        let baseband = baseband(&samples, 15.36e6, 10e6);
        let ofdm = PrefixFinder::default().find(&baseband).unwrap();
        let mut reader = SymbolReader::default();
        (
            reader.droneid_sync(&baseband, &ofdm).is_some(),
            reader.lte_sync(&baseband, &ofdm).is_some(),
        )
    }

    #[test]
    fn droneid_needs_both_of_its_roots() {
        assert_eq!(found(Some((600, 601)), Some((147, 601)), 1.0), (true, false));
        assert_eq!(found(Some((600, 601)), Some((300, 601)), 1.0), (false, false));
    }

    #[test]
    fn lte_sync_is_found_with_each_root_but_not_in_a_long_code_of_like_pace() {
        for root in [25, 29, 34] {
            assert_eq!(found(Some((root, 63)), None, 0.2), (false, true), "{root}");
        }
        assert_eq!(found(Some((238, 601)), None, 0.01), (false, false));
    }
}
