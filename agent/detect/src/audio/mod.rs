//! Samples in; `drone` or `other` out. Sound only ever corroborates.
//!
//! Each rotor's blades make a comb of harmonics, and each motor a high whine. A flight controller trims
//! every rotor on its own, several times a second, so a multirotor is several combs that waver while the
//! loudness holds. An engine, a voice or an insect is one comb, and a fan's lines stand still. The
//! features measure these things and none of the sound's colour, which says more of the microphone.

mod comb;
mod features;
mod frames;
mod model;
mod track;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use features::{FEATURE_NAMES, Features, WINDOW_SLICES, describe};
pub use frames::{BIN_HZ, BINS, Framer, Slice};
pub use model::{Model, Unit};
use rooivalk_contracts::{Confidence, Timestamp};

use crate::{Attachment, Observation, SensorKind, spectrum};

/// The windows that must agree, so that no single second raises an alarm.
const AGREEING_WINDOWS: usize = 4;
/// Of a clip that is shorter than one window, the least that can be judged: 0.8 s.
const FEWEST_SLICES: usize = 24;
/// No window counts for more than this in log-odds, which is also what silence counts against.
const SUREST: f32 = 4.0;
/// A row of the spectrogram spans 160 ms, about a syllable, so that speech cannot be rebuilt from it.
const PICTURE_ROW_SLICES: usize = 5;
const PICTURE_WIDTH: usize = BINS / 2;
/// About 12 s.
const PICTURE_ROWS: usize = 72;

/// What a stretch of sound was.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Verdict {
    /// The log-odds of a drone.
    pub score: f32,
    /// When the deciding windows ended, from the start of the sound.
    pub at: Duration,
    /// The features of the last of them, unless it was silent.
    pub features: Option<Features>,
}

impl Verdict {
    /// The verdict as an observation made at `time`.
    pub fn observation(&self, time: Timestamp, sensor: &Arc<str>) -> Observation {
        let drone = self.score > 0.0;
        let chance = 1.0 / (1.0 + f64::from(-self.score.abs()).exp());
        // In thousandths, so that clips can be ranked by it.
        let confidence = Confidence::try_from((chance * 1e3).round() / 1e3).unwrap_or_default();
        let class = if drone { "drone" } else { "other" };
        let mut seen =
            Observation::new(time, sensor.clone(), SensorKind::Audio, class, drone, confidence);
        let measured = FEATURE_NAMES.into_iter().zip(self.features.into_iter().flatten());
        seen.features = measured
            .map(|(name, value)| (name.into(), (f64::from(value) * 100.0).round() / 100.0))
            .collect();
        seen
    }
}

/// Judges one microphone or recording, a window of about a second at a time.
pub struct Listener {
    framer: Framer,
    rate: u32,
    windows_per_verdict: usize,
    window: Vec<Slice>,
    slices_heard: u64,
    scores: VecDeque<f32>,
    picture_db: Vec<f32>,
    /// The most drone-like moment since the last verdict, and the windows since then.
    best: Option<(Verdict, usize)>,
}

impl Listener {
    /// A listener for `rate` samples a second, which sums up each `windows_per_verdict` windows.
    pub fn new(rate: u32, windows_per_verdict: usize) -> Self {
        let (window, scores) = (Vec::with_capacity(WINDOW_SLICES), VecDeque::new());
        Self {
            framer: Framer::new(rate),
            rate,
            windows_per_verdict,
            window,
            slices_heard: 0,
            scores,
            picture_db: Vec::new(),
            best: None,
        }
    }

    /// Takes samples from -1 to 1 off the front of `samples` until a verdict is due.
    pub fn next_verdict(&mut self, samples: &mut &[f32]) -> Option<Verdict> {
        while let Some(slice) = self.framer.next_slice(samples) {
            self.window.push(slice);
            self.slices_heard += 1;
            if self.window.len() == WINDOW_SLICES {
                self.judge_window();
                let is_due = |windows: usize| {
                    windows >= self.windows_per_verdict && self.scores.len() == AGREEING_WINDOWS
                };
                if let Some((verdict, _)) = self.best.filter(|(_, windows)| is_due(*windows)) {
                    self.best = None;
                    return Some(verdict);
                }
            }
        }
        None
    }

    /// The verdict on what is left when the sound ends. Every clip gets one: if it is too short, a toss-up.
    pub fn finish(&mut self) -> Option<Verdict> {
        if self.scores.is_empty() && self.window.len() >= FEWEST_SLICES {
            self.judge_window();
        }
        let unsure = Verdict { score: 0.0, at: self.elapsed(), features: None };
        self.best.take().map(|(verdict, _)| verdict).or(self.scores.is_empty().then_some(unsure))
    }

    /// The last few seconds up to 8 kHz, oldest at the top. Sound itself is never kept.
    pub fn spectrogram(&self) -> Option<Attachment> {
        spectrum::spectrogram_png(&self.picture_db, PICTURE_WIDTH)
    }

    fn draw_window(&mut self) {
        for row in self.window.as_chunks::<PICTURE_ROW_SLICES>().0 {
            let power = |pixel: usize| {
                row.iter().flat_map(|slice| &slice.power[2 * pixel..][..2]).sum::<f32>()
            };
            self.picture_db
                .extend((0..PICTURE_WIDTH).map(|pixel| 10.0 * (power(pixel) + 1e-12).log10()));
        }
        self.picture_db.drain(..self.picture_db.len().saturating_sub(PICTURE_ROWS * PICTURE_WIDTH));
    }

    fn judge_window(&mut self) {
        let features = describe(&self.window);
        self.draw_window();
        self.window.clear();
        let was_warming_up = self.scores.len() < AGREEING_WINDOWS;
        if !was_warming_up {
            self.scores.pop_front();
        }
        let score = features.map_or(-SUREST, |features| Model::shipped().score(&features));
        self.scores.push_back(score.clamp(-SUREST, SUREST));
        let score = self.scores.iter().sum::<f32>() / self.scores.len() as f32;
        let latest = Verdict { score, at: self.elapsed(), features };
        self.best = Some(match self.best {
            Some((best, windows)) if best.score >= score && !was_warming_up => (best, windows + 1),
            other => (latest, other.map_or(1, |(_, windows)| windows + 1)),
        });
    }

    fn elapsed(&self) -> Duration {
        let samples = self.slices_heard * self.framer.hop() as u64;
        Duration::from_millis(samples * 1000 / u64::from(self.rate.max(1)))
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::f32::consts::TAU;

    use super::*;

    /// Combs at these pitches over noise, each wavering at a pace of its own by the share `waver`.
    fn combs(rate: u32, seconds: f32, pitches_hz: &[f32], waver: f32) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(4);
        let noise = 0.03 * (rate as f32 / 16e3).sqrt();
        let sample = |at| {
            let time = at as f32 / rate as f32;
            let rotor = |(index, pitch_hz): (usize, &f32)| {
                let pace = TAU * (0.9 + 0.45 * index as f32);
                let turns = (pitch_hz * (time + waver * (pace * time).sin() / pace)).fract();
                (1..=14)
                    .map(|n| (TAU * n as f32 * turns).sin() * 0.02 / (n as f32).sqrt())
                    .sum::<f32>()
            };
            pitches_hz.iter().enumerate().map(rotor).sum::<f32>() + noise * (random.f32() - 0.5)
        };
        (0..(seconds * rate as f32) as u32).map(sample).collect()
    }

    fn quadcopter(rate: u32, seconds: f32) -> Vec<f32> {
        combs(rate, seconds, &[182.0, 188.0, 203.0, 211.0], 0.01)
    }

    fn verdicts(rate: u32, samples: &[f32], piece_len: usize) -> Vec<Verdict> {
        let (mut listener, mut verdicts) = (Listener::new(rate, 2), Vec::new());
        for mut piece in samples.chunks(piece_len) {
            verdicts.extend(std::iter::from_fn(|| listener.next_verdict(&mut piece)));
        }
        verdicts.extend(listener.finish());
        verdicts
    }

    #[test]
    fn four_wavering_rotors_are_a_drone_at_any_sample_rate() {
        for rate in [8000, 16_000, 22_050, 48_000] {
            let verdicts = verdicts(rate, &quadcopter(rate, 3.0), 4096);
            assert_matches!(verdicts[..], [Verdict { score: 0.5.., .. }], "{rate}: {verdicts:?}");
        }
    }

    #[test]
    fn silence_noise_and_a_steady_hum_are_not() {
        let not_numbers = [f32::NAN, f32::INFINITY, f32::MAX, -f32::MAX].repeat(12_000);
        for samples in [
            vec![0.0; 48_000],
            not_numbers,
            combs(16_000, 3.0, &[], 0.0),
            combs(16_000, 3.0, &[200.0], 0.0),
        ] {
            let seen =
                verdicts(16_000, &samples, 4096)[0].observation(Timestamp::EPOCH, &"mic".into());
            assert!(
                seen.class == "other" && !seen.drone && seen.confidence.get() > 0.6,
                "{seen:?}"
            );
            assert!(seen.features.values().all(|value| value.is_finite()));
        }
    }

    #[test]
    fn one_second_of_rotors_raises_no_alarm() {
        let samples = [quadcopter(16_000, 1.0), combs(16_000, 4.0, &[], 0.0)].concat();
        let verdicts = verdicts(16_000, &samples, 4096);
        assert!(verdicts.iter().all(|verdict| verdict.score < 0.0), "{verdicts:?}");
    }

    #[test]
    fn the_size_of_reads_changes_nothing() {
        let samples = quadcopter(8000, 7.0);
        assert_eq!(verdicts(8000, &samples, 77), verdicts(8000, &samples, samples.len()));
        assert_eq!(verdicts(8000, &samples, 77).len(), 3);
    }

    #[test]
    fn even_an_empty_clip_gets_a_verdict() {
        let seen = verdicts(16_000, &[], 1)[0].observation(Timestamp::EPOCH, &"mic".into());
        assert_eq!((seen.drone, seen.confidence.get()), (false, 0.5));
    }
}
