//! Linear chirps, as in LoRa.
//!
//! The phase turned over one lag is the frequency, and its change over another lag is the slope. In a chirp
//! that change always has the same sign. In FSK, OFDM and noise it is as often up as down.

use std::f64::consts::TAU;

use super::baseband::{Baseband, correlate};
use crate::rf::Complex32;

/// How one-sided the change must be. A clean chirp reaches 0.6 to 0.9.
const ONE_SIDED: f32 = 0.25;

/// The size of the slope, in hertz a second, if the samples are chirps of spreading factor 5 to 12.
pub(super) fn slope(baseband: &Baseband, scratch: &mut Vec<Complex32>) -> Option<f64> {
    let samples = baseband.samples;
    let per_chip = baseband.rate_hz / baseband.width_hz;
    let chance = 4.0 / (samples.len() as f64 / per_chip).sqrt() as f32;
    let mut best: Option<(f32, f64)> = None;
    // The change grows with the square of the lag, so at one of these it lies between 45 and 135 degrees.
    for chips in [2.5, 3.7, 5.5, 8.0, 12.0, 18.0, 27.0] {
        let lag = (chips * per_chip).round() as usize;
        if samples.len() < 8 * lag {
            break;
        }
        scratch.clear();
        scratch.extend(
            samples.iter().zip(&samples[lag..]).map(|(earlier, later)| later * earlier.conj()),
        );
        let change = correlate(scratch, &scratch[lag..]).coefficient();
        let one_sided = change.im.abs();
        if one_sided > best.map_or(ONE_SIDED.max(chance), |(best, _)| best) {
            let lag_s = lag as f64 / baseband.rate_hz;
            best = Some((one_sided, f64::from(change.arg().abs()) / TAU / lag_s.powi(2)));
        }
        // At longer lags the change would pass half a turn, and be misread.
        if change.re < 0.0 || change.norm() < ONE_SIDED {
            break;
        }
    }
    best.map(|(_, slope)| slope)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rf::look::test_signals::{baseband, frequency_modulated, fsk, with_noise};

    #[test]
    fn the_slope_of_each_spreading_factor_is_measured_either_way_up() {
        let mut rng = fastrand::Rng::with_seed(4);
        for (factor, sign) in [(5, 1.0), (6, -1.0), (7, 1.0), (8, -1.0), (9, 1.0)] {
            let len = 4usize << factor;
            let shifts: Vec<usize> = (0..4096 / len).map(|_| rng.usize(..len)).collect();
            let sweep = (0..4096)
                .map(|n| sign * (((n + shifts[n / len]) % len) as f32 / len as f32 - 0.5) / 4.0);
            let samples = with_noise(&mut rng, frequency_modulated(sweep), 0.15);
            let found = slope(&baseband(&samples, 2e6, 0.6e6), &mut Vec::new()).unwrap();
            let ratio = found / (500e3 * 500e3 / f64::from(1 << factor));
            assert!((0.8..1.25).contains(&ratio), "SF{factor}: {ratio}");
        }
    }

    #[test]
    fn keying_is_no_chirp() {
        let mut rng = fastrand::Rng::with_seed(5);
        for samples_per_bit in [2.0, 4.0, 9.0, 30.0] {
            let samples = fsk(&mut rng, 4096, samples_per_bit);
            assert_eq!(slope(&baseband(&samples, 2e6, 0.6e6), &mut Vec::new()), None);
        }
    }
}
