//! Baseband waveforms, each made at a rate that suits it, with a mean power near 1.

use std::f64::consts::TAU;

use fastrand::Rng;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

/// A piece of signal centred on 0 Hz.
#[derive(Debug, Clone)]
pub struct Wave {
    pub(super) samples: Vec<Complex32>,
    pub(super) rate_hz: f64,
    /// The width that counts for its SNR.
    pub(super) bandwidth_hz: f64,
    /// The transmitter's filter passes nothing outside this width.
    pub(super) span_hz: f64,
}

/// The point of the unit circle that is `turns` round from 1.
pub(super) fn phasor(turns: f64) -> Complex32 {
    Complex32::cis((turns.fract() * TAU) as f32)
}

/// A complex Gaussian value of mean power 1.
pub(super) fn gaussian(rng: &mut Rng) -> Complex32 {
    phasor(rng.f64()) * (-(1.0 - rng.f64()).ln()).sqrt() as f32
}

/// One of the four QPSK points.
pub(super) fn qpsk(rng: &mut Rng) -> Complex32 {
    let mut part = || if rng.bool() { 0.5f32.sqrt() } else { -(0.5f32.sqrt()) };
    Complex32::new(part(), part())
}

fn sign(rng: &mut Rng) -> f64 {
    if rng.bool() { 1.0 } else { -1.0 }
}

impl Wave {
    pub(super) fn new(samples: Vec<Complex32>, rate_hz: f64, bandwidth_hz: f64) -> Self {
        Self { samples, rate_hz, bandwidth_hz, span_hz: rate_hz }
    }

    /// Its length.
    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / self.rate_hz
    }

    /// A constant envelope whose frequency at each time is `hertz(time)`.
    pub(super) fn fm(
        rate_hz: f64,
        bandwidth_hz: f64,
        seconds: f64,
        mut hertz: impl FnMut(f64) -> f64,
    ) -> Self {
        let mut turns = 0.0;
        let samples = (0..(seconds * rate_hz).round() as usize).map(|n| {
            let sample = phasor(turns);
            turns += hertz((n as f64 + 0.5) / rate_hz) / rate_hz;
            sample
        });
        Self::new(samples.collect(), rate_hz, bandwidth_hz)
    }

    /// Two-level FSK with an alternating preamble. A change of level takes `blur` of a bit: about
    /// 1 is Gaussian shaping, and near 0 is none.
    pub(super) fn fsk(
        rng: &mut Rng,
        baud: f64,
        deviation_hz: f64,
        blur: f64,
        seconds: f64,
    ) -> Self {
        let count = (seconds * baud) as usize + 3;
        let preamble = (count / 8).min(32);
        let bits: Vec<f64> =
            (0..count).map(|n| if n < preamble { [1.0, -1.0][n % 2] } else { sign(rng) }).collect();
        let bandwidth_hz = 2.0 * deviation_hz + baud * (1.0 - 0.5 * blur);
        Self::fm(4.0 * bandwidth_hz, bandwidth_hz, seconds, |time| {
            let place = time * baud + 0.5;
            let (from, to) = (bits[place as usize], bits[place as usize + 1]);
            let progress = ((place.fract() - 0.5) / blur + 0.5).clamp(0.0, 1.0);
            deviation_hz * (from + (to - from) * progress * progress * (3.0 - 2.0 * progress))
        })
    }

    /// One LoRa symbol that starts `shift` (0 to 1) of the way through its sweep. It ends at the
    /// phase it began with, so symbols join up.
    pub(super) fn chirp(bandwidth_hz: f64, spreading: u32, shift: f64, up: bool) -> Self {
        let seconds = f64::from(1 << spreading) / bandwidth_hz;
        let slope = if up { bandwidth_hz } else { -bandwidth_hz };
        Self::fm(2.0 * bandwidth_hz, bandwidth_hz, seconds, |time| {
            ((time / seconds + shift).fract() - 0.5) * slope
        })
    }

    /// A LoRa packet: `preamble` up-chirps, two sync symbols, 2.25 down-chirps, then data.
    pub(super) fn lora(
        rng: &mut Rng,
        bandwidth_hz: f64,
        spreading: u32,
        preamble: usize,
        seconds: f64,
    ) -> Self {
        let chips = 1u32 << spreading;
        let symbol = |value: u32, up| {
            Self::chirp(bandwidth_hz, spreading, f64::from(value) / f64::from(chips), up).samples
        };
        let mut samples = symbol(0, true).repeat(preamble);
        samples.extend([symbol(8, true), symbol(16, true)].concat());
        samples.extend(symbol(0, false).iter().cycle().take(chips as usize * 2 * 9 / 4));
        let len = (seconds * 2.0 * bandwidth_hz) as usize;
        while samples.len() < len {
            samples.extend(symbol(rng.u32(..chips), true));
        }
        samples.truncate(len);
        Self::new(samples, 2.0 * bandwidth_hz, bandwidth_hz)
    }

    /// PSK symbols, each spread by `code`, filtered to the main lobe.
    pub(super) fn spread(rng: &mut Rng, chip_rate: f64, code: &[f32], seconds: f64) -> Self {
        const PER_CHIP: usize = 3;
        let rate_hz = chip_rate * PER_CHIP as f64;
        let len = (seconds * rate_hz) as usize;
        let mut samples = Vec::with_capacity(len);
        while samples.len() < len {
            let symbol = sign(rng) as f32;
            samples.extend(code.iter().flat_map(|chip| [Complex32::from(chip * symbol); PER_CHIP]));
        }
        samples.truncate(len);
        Self { span_hz: 2.0 * chip_rate, ..Self::new(samples, rate_hz, chip_rate) }
    }

    /// On-off keying with pulses of one or two units.
    pub(super) fn ook(rng: &mut Rng, unit_s: f64, seconds: f64) -> Self {
        const RATE_HZ: f64 = 250e3;
        let unit = (unit_s * RATE_HZ) as usize;
        let mut samples = Vec::new();
        while (samples.len() as f64) < seconds * RATE_HZ {
            let on = rng.usize(1..=2);
            samples.extend(std::iter::repeat_n(Complex32::ONE, on * unit));
            samples.extend(std::iter::repeat_n(Complex32::ZERO, (3 - on) * unit));
        }
        Self::new(samples, RATE_HZ, 4.0 / unit_s)
    }

    /// Flat Gaussian noise.
    pub(super) fn noise(rng: &mut Rng, bandwidth_hz: f64, seconds: f64) -> Self {
        let samples = (0..(seconds * bandwidth_hz).round() as usize).map(|_| gaussian(rng));
        Self::new(samples.collect(), bandwidth_hz, bandwidth_hz)
    }

    /// The same with its ends ramped over `seconds`, as an amplifier turns on and off.
    pub(super) fn ramped(mut self, seconds: f64) -> Self {
        let len = self.samples.len();
        let ramp = ((seconds * self.rate_hz) as usize).min(len / 2);
        for n in 0..ramp {
            let gain = (n as f32 + 0.5) / ramp as f32;
            self.samples[n] *= gain;
            self.samples[len - 1 - n] *= gain;
        }
        self
    }
}

/// The layout of an OFDM signal.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ofdm {
    pub spacing_hz: f64,
    /// Points of the transform.
    pub size: usize,
    /// Carriers in use, half on each side of an empty centre.
    pub carriers: usize,
}

impl Ofdm {
    /// One symbol for each prefix length. `value` is given the symbol's number and the carrier's,
    /// counted from the lowest, the centre included.
    pub fn wave(
        self,
        planner: &mut FftPlanner<f32>,
        prefixes: impl IntoIterator<Item = usize>,
        mut value: impl FnMut(usize, usize) -> Complex32,
    ) -> Wave {
        let fft = planner.plan_fft_inverse(self.size);
        let scale = (self.carriers as f32).sqrt().recip();
        let half = self.carriers / 2;
        let mut samples = Vec::new();
        for (symbol, prefix) in prefixes.into_iter().enumerate() {
            let mut bins = vec![Complex32::ZERO; self.size];
            for carrier in (0..=self.carriers).filter(|&carrier| carrier != half) {
                bins[(carrier + self.size - half) % self.size] = value(symbol, carrier) * scale;
            }
            fft.process(&mut bins);
            samples.extend_from_slice(&bins[self.size - prefix..]);
            samples.extend(bins);
        }
        let bandwidth_hz = (self.carriers + 1) as f64 * self.spacing_hz;
        Wave::new(samples, self.size as f64 * self.spacing_hz, bandwidth_hz)
    }
}

/// Element `n` of the Zadoff-Chu sequence of odd length `len`.
pub(super) fn zadoff_chu(root: usize, len: usize, n: usize) -> Complex32 {
    phasor(-((root as u64 * (n * (n + 1) / 2) as u64 % len as u64) as f64) / len as f64)
}
