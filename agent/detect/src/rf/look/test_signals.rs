//! Textbook signals for the tests of each look.

use std::f32::consts::{PI, TAU};

use fastrand::Rng;

use super::baseband::Baseband;
use crate::rf::Complex32;

pub fn baseband(samples: &[Complex32], rate_hz: f64, width_hz: f64) -> Baseband<'_> {
    Baseband { samples, start: 0.0, center_hz: 0.0, rate_hz, width_hz }
}

/// Gaussian, of power 1.
pub fn noise(rng: &mut Rng, len: usize) -> Vec<Complex32> {
    (0..len)
        .map(|_| Complex32::from_polar((-(1.0 - rng.f32()).ln()).sqrt(), TAU * rng.f32()))
        .collect()
}

pub fn with_noise(rng: &mut Rng, samples: Vec<Complex32>, power: f32) -> Vec<Complex32> {
    noise(rng, samples.len())
        .into_iter()
        .zip(samples)
        .map(|(noise, x)| x + noise * power.sqrt())
        .collect()
}

/// `frequencies` are in turns a sample.
pub fn frequency_modulated(frequencies: impl Iterator<Item = f32>) -> Vec<Complex32> {
    let phases = frequencies.scan(0.0, |phase: &mut f32, frequency| {
        *phase = (*phase + frequency).fract();
        Some(*phase)
    });
    phases.map(|phase| Complex32::cis(TAU * phase)).collect()
}

pub fn fsk(rng: &mut Rng, len: usize, samples_per_bit: f32) -> Vec<Complex32> {
    let shifts: Vec<f32> = (0..len).map(|_| if rng.bool() { 0.4 } else { -0.4 }).collect();
    frequency_modulated(
        (0..len).map(|n| shifts[(n as f32 / samples_per_bit) as usize] / samples_per_bit),
    )
}

/// Symbols of power 1 with a prefix of 7%. Each is random, but for a Zadoff-Chu (root, length) in its middle.
pub fn ofdm(
    rng: &mut Rng,
    size: usize,
    carriers: usize,
    symbols: &[Option<(u32, u32)>],
) -> Vec<Complex32> {
    let fft = rustfft::FftPlanner::new().plan_fft_inverse(size);
    let mut samples = Vec::new();
    for code in symbols {
        let mut phases: Vec<f32> = (0..=carriers).map(|_| TAU * rng.f32()).collect();
        if let Some((root, length)) = *code {
            for (n, phase) in (0..length).zip(&mut phases[(carriers + 1 - length as usize) / 2..]) {
                *phase = -PI * (root * n * (n + 1) % (2 * length)) as f32 / length as f32;
            }
        }
        let mut symbol: Vec<_> =
            phases.iter().map(|phase| Complex32::cis(*phase) / (carriers as f32).sqrt()).collect();
        symbol.resize(size, Complex32::ZERO);
        symbol.rotate_left(carriers / 2);
        fft.process(&mut symbol);
        samples.extend_from_slice(&symbol[size - size * 9 / 128..]);
        samples.extend(symbol);
    }
    samples
}
