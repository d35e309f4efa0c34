//! The envelope of a burst, and the symbol rate of FSK.

use std::ops::Range;

use super::baseband::Baseband;
use crate::rf::Complex32;
use crate::rf::block::Transforms;

const FEWEST_SAMPLES: usize = 48;
const LONGEST_TRANSFORM: usize = 8192;
/// How far the line at the symbol rate must stand above the bins around it.
const LINE: f32 = 11.0;

/// Mean squared power over squared mean power.
pub(super) fn envelope(samples: &[Complex32]) -> Option<f32> {
    let powers = samples.iter().map(|sample| f64::from(sample.norm_sqr()));
    let (sum, squares) =
        powers.fold((0.0, 0.0), |(sum, squares), power| (sum + power, squares + power * power));
    (samples.len() >= FEWEST_SAMPLES && sum > 0.0)
        .then(|| (squares * samples.len() as f64 / (sum * sum)) as f32)
}

/// The frequency passes through the middle only between symbols, so its square has a line at their rate.
pub(super) fn baud(
    baseband: &Baseband,
    transforms: &mut Transforms,
    scratch: &mut Vec<Complex32>,
) -> Option<f64> {
    let samples = &baseband.samples[..baseband.samples.len().min(LONGEST_TRANSFORM / 2)];
    // About half a symbol, for the usual ratios of width to rate.
    let lag = (baseband.rate_hz / baseband.width_hz).round().max(1.0) as usize;
    if samples.len() < 4 * FEWEST_SAMPLES + lag {
        return None;
    }
    let turns = samples.iter().zip(&samples[lag..]).map(|(earlier, later)| later * earlier.conj());
    let middle = Complex32::cis(-turns.clone().sum::<Complex32>().arg());
    scratch.clear();
    scratch.extend(
        turns.map(|turn| Complex32::from((turn * middle).im.powi(2) / turn.norm_sqr().max(1e-20))),
    );
    let mean = scratch.iter().sum::<Complex32>() / scratch.len() as f32;
    scratch.iter_mut().for_each(|value| *value -= mean);

    let len = (2 * scratch.len()).next_power_of_two();
    scratch.resize(2 * len, Complex32::ZERO);
    let (input, spectrum) = scratch.split_at_mut(len);
    let fft = transforms.forward(len);
    transforms.run(&*fft, input, spectrum);
    let bin_at = |share: f64| {
        ((share * baseband.width_hz / baseband.rate_hz * len as f64) as usize).min(len / 2)
    };
    let strongest = |bins: Range<usize>| bins.max_by_key(|bin| spectrum[*bin].norm_sqr().to_bits());
    let stands_out = |line: &usize| {
        let around = &spectrum[line * 3 / 4..line * 5 / 4 + 1];
        let ground = around.iter().map(|bin| bin.norm()).sum::<f32>() / around.len() as f32;
        spectrum[*line].norm_sqr() > LINE * ground * ground
    };
    let line = strongest(bin_at(0.15)..bin_at(1.0)).filter(stands_out)?;
    // With a wide deviation the second harmonic can be the stronger.
    let fundamental = strongest(line / 2..line / 2 + 2).filter(stands_out);
    Some(fundamental.unwrap_or(line) as f64 * baseband.rate_hz / len as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rf::look::test_signals::{baseband, fsk, noise};

    #[test]
    fn the_envelope_is_one_for_fsk_and_two_for_noise() {
        let mut rng = fastrand::Rng::with_seed(6);
        assert!((envelope(&fsk(&mut rng, 4000, 4.0)).unwrap() - 1.0).abs() < 0.01);
        assert!((envelope(&noise(&mut rng, 4000)).unwrap() - 2.0).abs() < 0.15);
        assert_eq!(envelope(&[Complex32::ZERO; 100]), None);
    }

    #[test]
    fn the_symbol_rate_is_measured() {
        let mut rng = fastrand::Rng::with_seed(7);
        for rate in [38.4e3, 64e3, 100e3] {
            let samples = fsk(&mut rng, 3000, 600e3 / rate as f32);
            let found = baud(
                &baseband(&samples, 600e3, 170e3),
                &mut Transforms::default(),
                &mut Vec::new(),
            );
            assert!((found.unwrap() / rate - 1.0).abs() < 0.01, "{found:?}");
        }
    }
}
