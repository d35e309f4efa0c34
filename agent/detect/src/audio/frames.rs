//! Cuts sound into slices of 64 ms. Every sample rate gives the same bins, so nothing is resampled.

use std::f32::consts::PI;
use std::ops::Range;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

/// The width of a bin.
pub const BIN_HZ: f32 = 15.625;
/// The bins that are kept, which reach 8 kHz.
pub const BINS: usize = 512;
/// 1 to 3 kHz: above wind and traffic, and within what every microphone passes.
const ENVELOPE_BAND: Range<usize> = 64..192;
const ENVELOPE_LEN: usize = 256;

/// What 64 ms of sound hold.
#[derive(Debug, Clone)]
pub struct Slice {
    /// Power by bin, where a sine at full scale gives 1. Zero above half the sample rate.
    pub power: [f32; BINS],
    /// How much of the energy comes in bangs: about 2 for steady noise, and more for an engine's firing.
    pub peakiness: f32,
}

/// Turns samples into slices that overlap by half.
pub struct Framer {
    fft: Arc<dyn RealToComplex<f32>>,
    envelope_fft: Arc<dyn Fft<f32>>,
    taper: Vec<f32>,
    envelope_taper: Vec<f32>,
    pending: Vec<f32>,
    tapered: Vec<f32>,
    spectrum: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

fn hann(len: usize) -> impl Iterator<Item = f32> {
    (0..len).map(move |at| (PI * at as f32 / len as f32).sin().powi(2))
}

impl Framer {
    /// A framer for `rate` samples a second.
    pub fn new(rate: u32) -> Self {
        let len = 2 * ((rate as f32 / BIN_HZ / 2.0).round() as usize).max(1);
        let fft = RealFftPlanner::new().plan_fft_forward(len);
        Self {
            envelope_fft: FftPlanner::new().plan_fft_inverse(ENVELOPE_LEN),
            taper: hann(len).map(|weight| weight * 4.0 / len as f32).collect(),
            envelope_taper: hann(ENVELOPE_LEN).collect(),
            pending: Vec::with_capacity(len),
            tapered: fft.make_input_vec(),
            spectrum: fft.make_output_vec(),
            scratch: fft.make_scratch_vec(),
            fft,
        }
    }

    /// The samples from the start of one slice to the start of the next.
    pub fn hop(&self) -> usize {
        self.taper.len() / 2
    }

    /// Takes samples off the front of `samples` until they complete a slice.
    pub fn next_slice(&mut self, samples: &mut &[f32]) -> Option<Slice> {
        let wanted = (self.taper.len() - self.pending.len()).min(samples.len());
        // A file of floats can hold anything.
        let sane = |sample: &f32| if sample.is_finite() { sample.clamp(-1e6, 1e6) } else { 0.0 };
        self.pending.extend(samples.split_off(..wanted)?.iter().map(sane));
        if self.pending.len() < self.taper.len() {
            return None;
        }
        for ((tapered, sample), weight) in
            self.tapered.iter_mut().zip(&self.pending).zip(&self.taper)
        {
            *tapered = sample * weight;
        }
        self.pending.drain(..self.hop());
        self.fft
            .process_with_scratch(&mut self.tapered, &mut self.spectrum, &mut self.scratch)
            .ok()?;
        let power =
            std::array::from_fn(|bin| self.spectrum.get(bin).map_or(0.0, Complex32::norm_sqr));
        Some(Slice { power, peakiness: self.peakiness() })
    }

    /// The fourth moment of the band's envelope, over the middle of the slice, where the taper can be undone.
    fn peakiness(&self) -> f32 {
        let mut band = [Complex32::ZERO; ENVELOPE_LEN];
        band.iter_mut()
            .zip(self.spectrum.get(ENVELOPE_BAND).unwrap_or_default())
            .for_each(|(to, from)| *to = *from);
        self.envelope_fft.process_with_scratch(&mut band, &mut [Complex32::ZERO; ENVELOPE_LEN]);
        let middle = ENVELOPE_LEN / 8..ENVELOPE_LEN * 7 / 8;
        let powers = middle
            .clone()
            .map(|at| f64::from(band[at].norm_sqr() / self.envelope_taper[at].powi(2)));
        let (sum, squares) =
            powers.fold((0.0, 0.0), |(sum, squares), power| (sum + power, squares + power * power));
        if sum > 0.0 { (squares * middle.len() as f64 / (sum * sum)) as f32 } else { 2.0 }
    }
}
