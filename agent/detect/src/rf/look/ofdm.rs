//! Cyclic prefixes. Each OFDM symbol opens with a copy of its own end, one useful symbol length earlier.
//!
//! At 15 kHz spacing the copy is only 7% of a symbol, so the correlation over a whole burst is lost in the
//! noise. But the copies come once a symbol, and summed at that pace they stand out at any bandwidth.

use super::baseband::{Baseband, Correlation, correlate, correlate_in_cells, mean, remove_offset};
use crate::rf::Complex32;

/// The useful length of a symbol at 15 kHz spacing, and its mean length with the prefix.
pub(super) const USEFUL_S: f64 = 1.0 / 15e3;
pub(super) const SYMBOL_S: f64 = 71.42e-6;

const CELLS_PER_SYMBOL: usize = 45;
const CELLS_PER_PREFIX: usize = 3;
/// The symbols summed at once: all of DJI's shortest burst.
const SUMMED: usize = 7;
/// What a score must pass, beyond the best of chance, to be worth a search for codes.
const HINT: f32 = 3.5;

/// OFDM with carriers 15 kHz apart.
#[derive(Debug, Clone)]
pub(in crate::rf) struct Ofdm {
    /// The squared height of the prefix peak, in units of the scatter around it.
    pub score: f32,
    /// Whether that is beyond chance. If not, it only says where codes might be.
    pub(super) is_sure: bool,
    /// The mean correlation of a prefix with its original.
    pub correlation: f32,
    /// The number of symbols in a row around the clearest, and when the first starts.
    pub symbols: usize,
    pub start: f64,
    /// Whether the carriers span more than about 4 MHz, or all of a narrower view.
    pub is_wide: bool,
    /// How far the carriers lie from multiples of 15 kHz, in radians a useful symbol.
    pub(super) turn: f32,
}

#[derive(Default)]
pub(super) struct PrefixFinder {
    cells: Vec<Correlation>,
    /// The correlation of a prefix that would start at each cell.
    likeness: Vec<Complex32>,
    sums: Vec<Complex32>,
}

impl PrefixFinder {
    pub fn find(&mut self, baseband: &Baseband) -> Option<Ofdm> {
        let cell_s = SYMBOL_S / CELLS_PER_SYMBOL as f64;
        self.cells.clear();
        self.cells.extend(correlate_in_cells(
            baseband.samples,
            baseband.samples_in(USEFUL_S),
            cell_s * baseband.rate_hz,
        ));
        // Each is scaled by its own energy, so a strong frame on top spoils only the symbols under it.
        self.likeness.clear();
        self.likeness.extend(self.cells.array_windows::<CELLS_PER_PREFIX>().map(|[a, b, c]| {
            let (product, energy) =
                (a.product + b.product + c.product, a.energy + b.energy + c.energy);
            Correlation { product, energy }.coefficient()
        }));
        let summed = self.likeness.len().div_ceil(CELLS_PER_SYMBOL).min(SUMMED);
        if summed < 4 {
            return None;
        }
        // A carrier is alike at every lag and time.
        let mean = mean(&self.likeness);
        remove_offset(&mut self.likeness, mean, 1.0);

        self.sums.clone_from(&self.likeness);
        for symbol in 1..summed {
            let later = &self.likeness[symbol * CELLS_PER_SYMBOL..];
            self.sums.iter_mut().zip(later).for_each(|(sum, likeness)| *sum += likeness);
        }
        let sizes = self.sums.iter().map(|sum| sum.norm_sqr().to_bits());
        let highest = sizes.clone().max()?;
        let best = sizes.clone().position(|size| size == highest)?;

        let window = best.max(CELLS_PER_PREFIX) - CELLS_PER_PREFIX
            ..(best + summed * CELLS_PER_SYMBOL).min(self.likeness.len());
        let is_between = |cell: &usize| {
            let phase = (cell + CELLS_PER_SYMBOL - best) % CELLS_PER_SYMBOL;
            (CELLS_PER_PREFIX..=CELLS_PER_SYMBOL - CELLS_PER_PREFIX).contains(&phase)
        };
        let between = window.filter(is_between).map(|cell| self.likeness[cell]);
        let count = between.clone().count().max(1) as f32;
        let ground = between.clone().sum::<Complex32>() / count;
        let scatter = between.map(|likeness| (likeness - ground).norm_sqr()).sum::<f32>() / count;
        let peak = self.sums[best] / summed as f32 - ground;
        let score = peak.norm_sqr() * summed as f32 / scatter.max(1e-4);
        // Chance gets more tries in a longer look. Few samples to a prefix make a large score impossible.
        let needed =
            7.0 + (self.sums.len() as f32).ln() + if baseband.width_hz > 4e6 { 6.0 } else { 0.0 };
        if score < needed.min(HINT + (self.sums.len() as f32).ln()) || peak.norm() < 0.12 {
            return None;
        }

        let (first, symbols) = self.symbols_around(best, summed, peak, ground);
        Some(Ofdm {
            is_sure: score >= needed && symbols >= 3,
            score,
            correlation: peak.norm(),
            symbols,
            start: baseband.start + first as f64 * cell_s,
            is_wide: is_wide(baseband, best as f64 * cell_s, summed),
            turn: (peak + ground + mean).arg(),
        })
    }

    /// The first cell and the length of the longest unbroken row of prefixes through the best window.
    fn symbols_around(
        &self,
        best: usize,
        summed: usize,
        peak: Complex32,
        ground: Complex32,
    ) -> (usize, usize) {
        let is_prefix = |cell: &usize| {
            let near = &self.likeness[cell.saturating_sub(1)..(cell + 2).min(self.likeness.len())];
            near.iter()
                .any(|likeness| ((likeness - ground) * peak.conj()).re > 0.5 * peak.norm_sqr())
        };
        let starts = (best..self.likeness.len()).step_by(CELLS_PER_SYMBOL).take(summed);
        let rows = starts.filter(is_prefix).map(|start| {
            let before =
                (0..=start).rev().step_by(CELLS_PER_SYMBOL).skip(1).take_while(is_prefix).count();
            let after = (start..self.likeness.len())
                .step_by(CELLS_PER_SYMBOL)
                .take_while(is_prefix)
                .count();
            (start - before * CELLS_PER_SYMBOL, before + after)
        });
        rows.max_by_key(|(_, symbols)| *symbols).unwrap_or((best, 0))
    }
}

/// The wider the carriers, the sooner a prefix stops resembling its original as the lag goes wrong. Unlike the
/// width of the burst, this is not misled by other signals in it.
fn is_wide(baseband: &Baseband, first_s: f64, symbols: usize) -> bool {
    let (lag, error) = (baseband.samples_in(USEFUL_S), baseband.samples_in(0.24e-6).max(1));
    let likeness = |lag: usize| {
        let prefixes = (0..symbols).filter_map(|symbol| {
            let prefix =
                baseband.samples.get(baseband.samples_in(first_s + symbol as f64 * SYMBOL_S)..)?;
            Some(
                correlate(
                    prefix.get(..baseband.samples_in(SYMBOL_S - USEFUL_S))?,
                    prefix.get(lag..)?,
                )
                .coefficient(),
            )
        });
        prefixes.sum::<Complex32>().norm()
    };
    likeness(lag.saturating_sub(error)) + likeness(lag + error) < 0.7 * likeness(lag)
}

/// Wi-Fi's useful symbol lasts 3.2 µs, twice that in a half-width channel, or 12.8 µs from 802.11ax on.
pub(super) fn has_wifi_prefix(baseband: &Baseband) -> bool {
    let samples = &baseband.samples[..baseband.samples.len().min(baseband.samples_in(250e-6))];
    let likeness = |lag_s: f64| {
        let later = samples.get(baseband.samples_in(lag_s)..).unwrap_or_default();
        correlate(samples, later).coefficient().norm()
    };
    let chance =
        3.5 / (samples.len() as f32 * (baseband.width_hz / baseband.rate_hz) as f32).sqrt();
    baseband.width_hz > 1.5e6
        && [3.2e-6, 6.4e-6, 12.8e-6].into_iter().any(|lag_s| {
            let prefix = likeness(lag_s);
            // A narrow signal may repeat at that lag by chance, but is still more alike at a short one.
            prefix > chance
                && prefix > 2.5 * likeness(lag_s + 1.3e-6)
                && prefix > 0.6 * likeness(0.48e-6)
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rf::look::test_signals::{baseband, noise, ofdm, with_noise};

    #[test]
    fn the_symbols_of_a_burst_are_found_and_counted() {
        let mut rng = fastrand::Rng::with_seed(1);
        let samples = [vec![Complex32::ZERO; 700], ofdm(&mut rng, 1024, 600, &[None; 9])].concat();
        let samples = with_noise(&mut rng, [samples, vec![Complex32::ZERO; 3000]].concat(), 0.5);
        let found = PrefixFinder::default().find(&baseband(&samples, 15.36e6, 9e6)).unwrap();
        assert_eq!(found.symbols, 9);
        assert!((found.start - 700.0 / 15.36e6).abs() < 3e-6, "{found:?}");
    }

    #[test]
    fn neither_noise_nor_a_carrier_has_a_prefix() {
        let mut rng = fastrand::Rng::with_seed(2);
        let carrier = (0..20_000).map(|n| Complex32::cis(n as f32 * 0.1)).collect();
        for samples in [noise(&mut rng, 20_000), with_noise(&mut rng, carrier, 0.1)] {
            let baseband = baseband(&samples, 15.36e6, 9e6);
            assert!(
                PrefixFinder::default().find(&baseband).is_none_or(|ofdm| !ofdm.is_sure)
                    && !has_wifi_prefix(&baseband)
            );
        }
    }
}
