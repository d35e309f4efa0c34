//! Turns planned bursts into sample bytes, a block at a time.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use fastrand::Rng;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

use super::plan::Burst;
use super::receiver::Receiver;
use super::wave::phasor;
use super::{Scene, Transmitter};

const BLOCK: usize = 1 << 15;
/// Noise is made once, and read in short runs from random places.
const NOISE_LEN: usize = 1 << 18;
const NOISE_RUN: usize = 1 << 11;
/// Samples that are turned with one table of phasors.
const TURN_RUN: usize = 128;
const MOST_CACHED_SAMPLES: usize = 12 << 20;
/// More than any filter tail before a burst.
const LOOK_AHEAD_S: f64 = 1e-3;

/// A wave at the receiver's rate, and the seconds of filter tail before its start.
type Captured = (Arc<[Complex32]>, f64);

/// A burst that is on the air.
struct Playing {
    samples: Arc<[Complex32]>,
    first: i64,
    gain: Complex32,
    turns_per_sample: f64,
    turns: [Complex32; TURN_RUN],
}

impl Playing {
    /// Adds its share to `block`, which starts at sample `at`. False once it has ended.
    fn mix_into(&self, block: &mut [Complex32], at: i64) -> bool {
        let (end, block_end) = (self.first + self.samples.len() as i64, at + block.len() as i64);
        let (from, to) = (self.first.max(at), end.min(block_end));
        if from < to {
            let source = &self.samples[(from - self.first) as usize..(to - self.first) as usize];
            let runs =
                block[(from - at) as usize..].chunks_mut(TURN_RUN).zip(source.chunks(TURN_RUN));
            for ((sums, source), start) in runs.zip((from..).step_by(TURN_RUN)) {
                let gain = self.gain * phasor(start as f64 * self.turns_per_sample);
                for ((sum, sample), turn) in sums.iter_mut().zip(source).zip(&self.turns) {
                    *sum += sample * turn * gain;
                }
            }
        }
        end > block_end
    }
}

/// A scene's sample bytes. It is a [`BufRead`], whose buffer always holds whole samples.
pub struct Samples {
    receiver: Receiver,
    transmitters: Vec<Transmitter>,
    gain_steps: Vec<(f64, f64)>,
    /// Bursts to come with their transmitters' numbers, the latest first.
    waiting: Vec<(usize, Burst)>,
    playing: Vec<Playing>,
    /// By transmitter, wave and filter offset.
    cache: HashMap<(usize, usize, i64), Captured>,
    /// Each transmitter's last gain, which a joined burst keeps the phase of.
    phases: Vec<Complex32>,
    planner: FftPlanner<f32>,
    rng: Rng,
    noise: Vec<Complex32>,
    next: i64,
    len: i64,
    block: Vec<Complex32>,
    bytes: io::Cursor<Vec<u8>>,
}

impl Samples {
    pub(super) fn new(scene: Scene) -> Self {
        let Scene { receiver, seconds, mut rng, mut planner, transmitters, gain_steps, .. } = scene;
        let numbered = transmitters.iter().enumerate();
        let mut waiting: Vec<_> = numbered
            .flat_map(|(n, sender)| sender.bursts.iter().map(move |&burst| (n, burst)))
            .collect();
        waiting.sort_by(|a, b| b.1.start_s.total_cmp(&a.1.start_s));
        Self {
            noise: receiver.noise(&mut planner, &mut rng, NOISE_LEN),
            len: (seconds * receiver.rate_hz).round() as i64,
            phases: vec![Complex32::ONE; transmitters.len()],
            receiver,
            transmitters,
            gain_steps,
            waiting,
            playing: Vec::new(),
            cache: HashMap::new(),
            planner,
            rng,
            next: 0,
            block: Vec::new(),
            bytes: io::Cursor::default(),
        }
    }

    fn start(&mut self, number: usize, burst: Burst) {
        let (receiver, sender) = (&self.receiver, &self.transmitters[number]);
        let wave = &sender.waves[burst.wave];
        let error = (sender.error_ppm - receiver.error_ppm) * 1e-6;
        let offset_hz = burst.hertz * (1.0 + error) - receiver.center_hz;
        let filter_hz = receiver.filter_offset_hz(wave, offset_hz);
        let key = (number, burst.wave, filter_hz as i64);
        if !self.cache.contains_key(&key)
            && self.cache.values().map(|(samples, _)| samples.len()).sum::<usize>()
                > MOST_CACHED_SAMPLES
        {
            self.cache.clear();
        }
        let (samples, lead_s) = self.cache.entry(key).or_insert_with(|| {
            let (samples, lead_s) =
                receiver.capture(&mut self.planner, wave, filter_hz, sender.echo);
            (samples.into(), lead_s)
        });
        if !burst.joined {
            self.phases[number] = phasor(self.rng.f64());
        }
        let level_db = receiver.noise_dbfs + sender.snr_db(&burst);
        let power = 10f64.powf(level_db / 10.0) * wave.bandwidth_hz / receiver.rate_hz;
        let turns_per_sample = offset_hz / receiver.rate_hz;
        self.playing.push(Playing {
            samples: samples.clone(),
            first: ((burst.start_s - *lead_s) * receiver.rate_hz).round() as i64,
            gain: self.phases[number] * power.sqrt() as f32,
            turns_per_sample,
            turns: std::array::from_fn(|n| phasor(n as f64 * turns_per_sample)),
        });
    }

    fn render_block(&mut self) {
        let len = (self.len - self.next).min(BLOCK as i64) as usize;
        let start_s = self.next as f64 / self.receiver.rate_hz;
        let horizon_s = start_s + len as f64 / self.receiver.rate_hz + LOOK_AHEAD_S;
        while let Some((number, burst)) =
            self.waiting.pop_if(|(_, burst)| burst.start_s < horizon_s)
        {
            self.start(number, burst);
        }
        self.block.clear();
        while self.block.len() < len {
            let run = NOISE_RUN.min(len - self.block.len());
            self.block.extend_from_slice(&self.noise[self.rng.usize(..NOISE_LEN - run)..][..run]);
        }
        self.playing.retain(|burst| burst.mix_into(&mut self.block, self.next));

        let steps = self.gain_steps.iter().filter(|(time, _)| *time <= start_s);
        let gain = 10f64.powf(steps.map(|(_, db)| db).sum::<f64>() / 20.0) as f32;
        let (in_phase_gain, dc) = (gain * (1.0 + self.receiver.imbalance), self.receiver.dc);
        for sample in &mut self.block {
            *sample = Complex32::new(sample.re * in_phase_gain + dc.re, sample.im * gain + dc.im);
        }
        self.bytes.set_position(0);
        self.bytes.get_mut().clear();
        self.receiver.encoding.encode(&self.block, self.bytes.get_mut());
        self.next += len as i64;
    }
}

impl BufRead for Samples {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes.fill_buf()?.is_empty() {
            self.render_block();
        }
        self.bytes.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.bytes.consume(amount);
    }
}

impl Read for Samples {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.bytes.read(buffer)
    }
}
