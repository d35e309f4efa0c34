//! The usual baseline's features: the mean and the spread of 13 mel-frequency cepstral coefficients.

use std::f32::consts::PI;

use rooivalk_detect::audio::{BIN_HZ, BINS, Slice};

const BANDS: usize = 40;
const COEFFICIENTS: usize = 13;

pub(super) fn describe(slices: &[Slice]) -> Vec<f32> {
    let mel = |bin: usize| (bin as f32 * BIN_HZ / 700.0).ln_1p();
    // Each bin lies between the peaks of two triangular bands.
    let places: Vec<_> = (0..BINS).map(|bin| mel(bin) / mel(BINS) * (BANDS + 1) as f32).collect();
    let cosines: [[f32; BANDS]; COEFFICIENTS] = std::array::from_fn(|order| {
        std::array::from_fn(|band| (PI * order as f32 * (band as f32 + 0.5) / BANDS as f32).cos())
    });
    let cepstrum = |slice: &Slice| {
        let mut bands = [1e-12; BANDS + 2];
        for (place, power) in places.iter().zip(slice.power) {
            bands[*place as usize] += power * (1.0 - place.fract());
            bands[*place as usize + 1] += power * place.fract();
        }
        let levels = bands.map(f32::ln);
        cosines.map(|row| {
            row.iter().zip(&levels[1..]).map(|(cosine, level)| cosine * level).sum::<f32>()
        })
    };
    let (cepstra, count): (Vec<_>, _) =
        (slices.iter().map(cepstrum).collect(), slices.len() as f32);
    let summary = |order: usize| {
        let mean = cepstra.iter().map(|all| all[order]).sum::<f32>() / count;
        [mean, (cepstra.iter().map(|all| (all[order] - mean).powi(2)).sum::<f32>() / count).sqrt()]
    };
    (0..COEFFICIENTS).flat_map(summary).collect()
}
