//! The same sound as another machine, microphone or place would give it.

use std::f32::consts::TAU;
use std::sync::Arc;

use fastrand::Rng;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::Sound;

/// Two seconds at 16 kHz.
const LEN: usize = 32_768;

/// Makes variants of clips, the same ones on every run.
pub(super) struct Augmenter {
    random: Rng,
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
}

impl Augmenter {
    pub fn new(seed: u64) -> Self {
        let mut planner = FftPlanner::new();
        let (forward, inverse) = (planner.plan_fft_forward(LEN), planner.plan_fft_inverse(LEN));
        Self { random: Rng::with_seed(seed), forward, inverse }
    }

    /// A piece of `sound`: faster or slower, perhaps in a room or over one of `backgrounds`, and recoloured.
    /// With `tone_db`, a single pitched source of up to that level is laid over it.
    pub fn vary(&mut self, sound: &Sound, backgrounds: &[&Sound], tone_db: Option<f32>) -> Sound {
        // Calling the rate another changes every pitch, as a smaller or larger rotor or engine does.
        let rate = sound.rate / 16
            * self.random.choice([12, 14, 15, 16, 16, 18, 20, 24, 28]).unwrap_or(16);
        let mut spectrum = self.piece(sound);
        if let Some(most_db) = tone_db {
            let tone = self.tone(rate);
            let gain = (energy(&spectrum) / energy(&tone)).sqrt()
                * amplitude(most_db - self.between(0.0, 15.0));
            spectrum.iter_mut().zip(tone).for_each(|(bin, tone)| *bin += tone * gain);
        }
        if self.random.f32() < 0.4 {
            let room = self.room(rate);
            spectrum.iter_mut().zip(room).for_each(|(bin, gain)| *bin *= gain);
        }
        if let Some(background) = self.random.choice(backgrounds).filter(|_| self.random.bool()) {
            let noise = self.piece(background);
            let gain =
                (energy(&spectrum) / energy(&noise)).sqrt() * amplitude(-self.between(3.0, 25.0));
            spectrum.iter_mut().zip(noise).for_each(|(bin, noise)| *bin += noise * gain);
        }
        self.recolour(&mut spectrum, rate);
        self.inverse.process(&mut spectrum);
        Sound { rate, samples: spectrum.iter().map(|sample| sample.re / LEN as f32).collect() }
    }

    fn between(&mut self, least: f32, most: f32) -> f32 {
        least + (most - least) * self.random.f32()
    }

    fn piece(&mut self, sound: &Sound) -> Vec<Complex32> {
        let start = self.random.usize(..=sound.samples.len().saturating_sub(LEN));
        self.spectrum(sound.samples.iter().cycle().skip(start).copied())
    }

    fn spectrum(&self, samples: impl Iterator<Item = f32>) -> Vec<Complex32> {
        let mut bins: Vec<_> = samples.take(LEN).map(Complex32::from).collect();
        bins.resize(LEN, Complex32::ZERO);
        self.forward.process(&mut bins);
        bins
    }

    /// One pitch with its overtones: either fixed, as a mains motor hums, or wavering in pitch and level.
    fn tone(&mut self, rate: u32) -> Vec<Complex32> {
        let wavers = self.random.bool();
        let (pitch_hz, bend, swell_db) = match wavers {
            true => {
                (self.between(11.0, 25.0).powi(2), self.between(0.01, 0.06), self.between(2.0, 7.0))
            }
            false => (self.between(5.0, 24.0).powi(2), 0.0, 0.0),
        };
        let fall = if wavers { self.between(0.8, 2.0) } else { self.between(0.0, 1.5) };
        let overtones = 1..(0.4 * rate as f32 / pitch_hz).min(40.0) as usize;
        let mut cycle = vec![Complex32::ZERO; LEN];
        for n in overtones {
            let level = amplitude(self.between(if wavers { -10.0 } else { -30.0 }, 0.0))
                / (n as f32).powf(fall);
            cycle[n] = Complex32::from_polar(level, self.between(0.0, TAU));
        }
        self.inverse.process(&mut cycle);
        let (bends, swells, mut phase) = (self.drift(), self.drift(), 0.0);
        self.spectrum(bends.zip(swells).map(|(bent, swollen)| {
            phase = (phase + pitch_hz * (1.0 + bend * bent) / rate as f32).fract();
            cycle[(phase * LEN as f32) as usize % LEN].re * amplitude(swell_db * swollen)
        }))
    }

    /// A value for each sample that strays about 0, turning a few times a second.
    fn drift(&mut self) -> impl Iterator<Item = f32> + use<> {
        let step = self.random.usize(1500..6000);
        let turns: Vec<f32> = (0..LEN / step + 2).map(|_| self.between(-1.7, 1.7)).collect();
        (0..LEN).map(move |at| {
            turns[at / step]
                + (turns[at / step + 1] - turns[at / step]) * (at % step) as f32 / step as f32
        })
    }

    /// The direct sound, and an echo that dies away in 0.2 to 0.8 s.
    fn room(&mut self, rate: u32) -> Vec<Complex32> {
        let len = (self.between(0.2, 0.8) * rate as f32) as usize;
        let (decay, mut level) = (amplitude(-60.0 / len as f32), 1.0);
        let mut response: Vec<f32> = (0..len)
            .map(|_| {
                level *= decay;
                self.between(-level, level)
            })
            .collect();
        response[0] = response.iter().map(|tap| tap * tap).sum::<f32>().sqrt()
            * amplitude(self.between(-6.0, 10.0));
        self.spectrum(response.into_iter())
    }

    /// A tilt for distance, a wind filter, and now and then the narrow band of a telephone.
    fn recolour(&mut self, spectrum: &mut [Complex32], rate: u32) {
        let (tilt, low_cut_hz) = (self.between(-0.7, 0.7), self.between(4.0, 17.0).powi(2));
        let high_cut_hz =
            if self.random.f32() < 0.1 { self.between(3800.0, 7000.0) } else { f32::MAX };
        for (bin, value) in spectrum[..LEN / 2].iter_mut().enumerate().skip(1) {
            let hz = bin as f32 * rate as f32 / LEN as f32;
            let gain = (0.2 + hz / 1000.0).powf(tilt) / (1.0 + (low_cut_hz / hz).powi(2));
            *value *= if hz < high_cut_hz { 2.0 * gain } else { 0.0 };
        }
        // The real part of the result holds the whole sound.
        spectrum[LEN / 2..].fill(Complex32::ZERO);
    }
}

/// Above 250 Hz, so that wind does not set the level.
fn energy(spectrum: &[Complex32]) -> f32 {
    spectrum[LEN / 64..LEN / 2].iter().map(Complex32::norm_sqr).sum::<f32>().max(1e-9)
}

fn amplitude(decibels: f32) -> f32 {
    10_f32.powf(decibels / 20.0)
}
