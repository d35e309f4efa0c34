//! The radio that records a scene, and what it does to a signal.

use std::f64::consts::FRAC_PI_2;

use fastrand::Rng;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

use super::plan::between;
use super::wave::{Wave, gaussian, phasor};

/// How samples are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Encoding {
    /// Unsigned 8 bits.
    Cu8,
    /// Signed 8 bits.
    Cs8,
    /// Signed 16 bits.
    Cs16,
    /// 32-bit floats.
    Cf32,
}

impl Encoding {
    /// Appends `samples` to `bytes`, clipping at full scale.
    pub(super) fn encode(self, samples: &[Complex32], bytes: &mut Vec<u8>) {
        let values: &[f32] = bytemuck::cast_slice(samples);
        // Adding 2^23 leaves the rounded value in the low bits, and unlike a cast it vectorises.
        let whole = |value: f32, most: f32| (value.clamp(0.0, most) + 8_388_608.0).to_bits();
        match self {
            Self::Cu8 => bytes.extend(values.iter().map(|v| whole(v * 128.0 + 127.5, 255.0) as u8)),
            Self::Cs8 => {
                bytes.extend(values.iter().map(|v| whole(v * 128.0 + 128.0, 255.0) as u8 ^ 0x80));
            }
            Self::Cs16 => bytes.extend(values.iter().flat_map(|v| {
                (whole(v * 32768.0 + 32768.0, 65535.0) as u16 ^ 0x8000).to_le_bytes()
            })),
            Self::Cf32 => bytes.extend(values.iter().flat_map(|v| v.to_le_bytes())),
        }
    }
}

/// The two receivers that the agent is designed for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Radio {
    /// 20 MS/s, signed 8 bits, up to 6 GHz.
    Hackrf,
    /// 2.4 MS/s, unsigned 8 bits, up to 1766 MHz.
    RtlSdr,
}

impl Radio {
    /// Whether it can tune to `hertz`.
    pub fn reaches(self, hertz: f64) -> bool {
        self == Self::Hackrf || (24e6..=1766e6).contains(&hertz)
    }

    /// One such radio tuned to `center_hz`, with flaws drawn from `seed`.
    pub fn at(self, center_hz: f64, seed: u64) -> Receiver {
        let rng = &mut Rng::with_seed(seed ^ 0x7261_6469_6f00);
        let (rate_hz, encoding, most_ppm, most_dc) = match self {
            Self::Hackrf => (20e6, Encoding::Cs8, 20.0, 0.04),
            Self::RtlSdr => (2.4e6, Encoding::Cu8, 50.0, 0.008),
        };
        Receiver {
            center_hz,
            rate_hz,
            encoding,
            noise_dbfs: between(rng, -38.0, -28.0),
            error_ppm: between(rng, -most_ppm, most_ppm),
            dc: phasor(rng.f64()) * between(rng, 0.2 * most_dc, most_dc) as f32,
            imbalance: between(rng, -0.02, 0.02) as f32,
            flat: between(rng, 0.7, 0.9),
        }
    }
}

/// A receiver's settings and flaws. Start from [`Radio::at`] and change what you need.
#[derive(Debug, Clone, PartialEq)]
pub struct Receiver {
    /// Where it is tuned.
    pub center_hz: f64,
    /// Its sample rate.
    pub rate_hz: f64,
    /// How it writes samples.
    pub encoding: Encoding,
    /// The power that its noise would have if flat across the span.
    pub noise_dbfs: f64,
    /// How far its oscillator is off.
    pub error_ppm: f64,
    /// The offset that makes the spike at the centre.
    pub dc: Complex32,
    /// How much more gain I has than Q, which mirrors strong signals.
    pub imbalance: f32,
    /// The share of the span that its filter leaves untouched.
    pub flat: f64,
}

/// The filter passes nothing further from the centre than this share of the rate. What lies
/// between a half and this wraps round to the other edge.
const STOP: f64 = 0.6;

/// A second path from the transmitter, which makes fading differ across a wide signal.
#[derive(Debug, Clone, Copy)]
pub(super) struct Echo {
    pub gain: Complex32,
    pub delay_s: f64,
}

impl Receiver {
    /// A name from which the agent reads the centre, rate and format.
    pub fn file_name(&self, stem: &str) -> String {
        let extension = format!("{:?}", self.encoding).to_lowercase();
        format!("{stem}_{}M_{}k.{extension}", self.center_hz / 1e6, self.rate_hz / 1e3)
    }

    fn response(&self, offset_hz: f64) -> f32 {
        let knee = self.flat / 2.0;
        let past = ((offset_hz / self.rate_hz).abs() - knee) / (STOP - knee);
        if past <= 0.0 { 1.0 } else { (past.min(1.0) * FRAC_PI_2).cos().powi(2) as f32 }
    }

    /// Whether any of a signal this wide at `hertz` gets through the filter.
    pub(super) fn hears(&self, hertz: f64, width_hz: f64) -> bool {
        (hertz - self.center_hz).abs() - width_hz / 2.0 < STOP * self.rate_hz
    }

    /// Whether all of it lies in the span, and its middle where the filter takes under 3 dB.
    pub(super) fn holds(&self, hertz: f64, width_hz: f64) -> bool {
        let offset_hz = (hertz - self.center_hz).abs();
        offset_hz + width_hz / 2.0 <= self.rate_hz / 2.0 && self.response(offset_hz) > 0.71
    }

    /// The offset at which to filter `wave`, rounded so that one result serves many bursts.
    pub(super) fn filter_offset_hz(&self, wave: &Wave, offset_hz: f64) -> f64 {
        let step = self.rate_hz / 100.0;
        let untouched = offset_hz.abs() + wave.span_hz / 2.0 < self.flat * self.rate_hz / 2.0;
        if untouched { 0.0 } else { (offset_hz / step).round() * step }
    }

    /// `wave` at this receiver's rate, filtered as if it lay at `offset_hz` but still centred on
    /// 0 Hz, and the seconds of filter tail that come before its start.
    pub(super) fn capture(
        &self,
        planner: &mut FftPlanner<f32>,
        wave: &Wave,
        offset_hz: f64,
        echo: Echo,
    ) -> (Vec<Complex32>, f64) {
        let ratio = self.rate_hz / wave.rate_hz;
        let margin = (16.0 / ratio.min(1.0)) as usize;
        let (from, to) = transform_sizes(wave.samples.len() + 2 * margin, ratio);
        let mut spectrum = vec![Complex32::ZERO; from];
        spectrum[margin..][..wave.samples.len()].copy_from_slice(&wave.samples);
        planner.plan_fft_forward(from).process(&mut spectrum);

        // The echo reshapes the spectrum, but leaves the power and so the SNR alone.
        let (mut before, mut after) = (f64::MIN_POSITIVE, f64::MIN_POSITIVE);
        let mut samples = vec![Complex32::ZERO; to];
        let bin_hz = wave.rate_hz / from as f64;
        let last = ((wave.span_hz / 2.0 / bin_hz) as i64).min((from as i64 - 1) / 2);
        for bin in -last..=last {
            let hertz = bin as f64 * bin_hz;
            let sent = spectrum[bin.rem_euclid(from as i64) as usize];
            let arrived = sent * (1.0 + echo.gain * phasor(-hertz * echo.delay_s));
            before += f64::from(sent.norm_sqr());
            after += f64::from(arrived.norm_sqr());
            samples[bin.rem_euclid(to as i64) as usize] +=
                arrived * self.response(hertz + offset_hz);
        }
        planner.plan_fft_inverse(to).process(&mut samples);
        samples.truncate(((wave.samples.len() + 2 * margin) as f64 * ratio) as usize);
        let scale = ((before / after).sqrt() / from as f64) as f32;
        samples.iter_mut().for_each(|sample| *sample *= scale);
        (samples, margin as f64 / wave.rate_hz)
    }

    /// `len` samples of its own noise, which sags at the edges less than signals do.
    pub(super) fn noise(
        &self,
        planner: &mut FftPlanner<f32>,
        rng: &mut Rng,
        len: usize,
    ) -> Vec<Complex32> {
        let scale = (10f64.powf(self.noise_dbfs / 10.0) / len as f64).sqrt() as f32;
        let shaped = |bin: usize| {
            let response = self.response(bin.min(len - bin) as f64 / len as f64 * self.rate_hz);
            gaussian(rng) * scale * (0.9 * response * response + 0.1).sqrt()
        };
        let mut samples: Vec<_> = (0..len).map(shaped).collect();
        planner.plan_fft_inverse(len).process(&mut samples);
        samples
    }
}

/// Transform lengths for resampling at least `len` samples by as near to `ratio` as can be.
fn transform_sizes(len: usize, ratio: f64) -> (usize, usize) {
    const STEP: usize = 96;
    let miss = |from: usize| (from as f64 * ratio - (from as f64 * ratio).round()).abs();
    let sizes = (0..64).map(|n| len.next_multiple_of(STEP) + n * STEP);
    let from = sizes.min_by_key(|&from| (miss(from) * 100.0) as u32).unwrap_or(len);
    (from, (from as f64 * ratio).round() as usize)
}
