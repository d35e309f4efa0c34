//! What one transmitter sends, and when and where.

use fastrand::Rng;
use rustfft::FftPlanner;

use super::receiver::Receiver;
use super::wave::Wave;

/// A number drawn evenly from `low` to `high`.
pub(super) fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

/// `count` channels `step_hz` apart.
pub(super) fn raster(first_hz: f64, step_hz: f64, count: u32) -> Vec<f64> {
    (0..count).map(|n| first_hz + f64::from(n) * step_hz).collect()
}

/// One use of a wave.
#[derive(Debug, Clone, Copy)]
pub(super) struct Burst {
    pub start_s: f64,
    pub hertz: f64,
    /// Its place in [`Plan::waves`].
    pub wave: usize,
    /// Its power beside the transmitter's usual, as when the other end of a link answers.
    pub gain_db: f64,
    /// Whether it goes on from the burst before, with no break in phase.
    pub joined: bool,
}

/// A transmitter's bursts, as a mode draws them up. Only those that the receiver hears are kept.
pub(super) struct Plan<'a> {
    pub rng: Rng,
    pub planner: &'a mut FftPlanner<f32>,
    pub receiver: &'a Receiver,
    /// The scene's length.
    pub seconds: f64,
    pub waves: Vec<Wave>,
    pub bursts: Vec<Burst>,
}

impl Plan<'_> {
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        between(&mut self.rng, low, high)
    }

    /// Like [`Self::between`], for a range of several decades.
    pub fn log_between(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// `count` of `channels`, in a random order.
    pub fn hop_set(&mut self, mut channels: Vec<f64>, count: usize) -> Vec<f64> {
        self.rng.shuffle(&mut channels);
        channels.truncate(count);
        channels
    }

    /// The channel nearest to where the receiver is tuned.
    pub fn nearest(&self, channels: &[f64]) -> f64 {
        let distance = |hertz: &f64| (hertz - self.receiver.center_hz).abs();
        channels.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0.0)
    }

    /// Any channel within `reach_hz` of the span, or else the nearest.
    pub fn nearby(&mut self, channels: &[f64], reach_hz: f64) -> f64 {
        let reach_hz = self.receiver.rate_hz / 2.0 + reach_hz;
        let near =
            channels.iter().filter(|hertz| (*hertz - self.receiver.center_hz).abs() < reach_hz);
        let near: Vec<f64> = near.copied().collect();
        self.rng.choice(near).unwrap_or_else(|| self.nearest(channels))
    }

    /// Any frequency well inside the span.
    pub fn in_view(&mut self) -> f64 {
        self.receiver.center_hz + self.between(-0.35, 0.35) * self.receiver.rate_hz
    }

    /// A start for something that recurs every `period_s`, early enough for a short scene to hold it.
    pub fn first_time(&mut self, period_s: f64) -> f64 {
        self.between(0.0, period_s.min(0.7 * self.seconds))
    }

    /// Keeps `wave` for sending, and returns its number.
    pub fn keep(&mut self, wave: Wave) -> usize {
        self.waves.push(wave);
        self.waves.len() - 1
    }

    /// Keeps `count` waves from `make`, to be reused all through the scene.
    pub fn variants(
        &mut self,
        count: usize,
        mut make: impl FnMut(&mut Self) -> Wave,
    ) -> Vec<usize> {
        let mut next = || {
            let wave = make(self);
            self.keep(wave)
        };
        (0..count).map(|_| next()).collect()
    }

    /// Sends one of `waves`, and returns when it ends.
    pub fn send(&mut self, start_s: f64, hertz: f64, waves: &[usize], gain_db: f64) -> f64 {
        let wave = self.one_of(waves);
        self.push(Burst { start_s, hertz, wave, gain_db, joined: false })
    }

    /// Sends `pieces` end to end as one signal until they or the scene run out. Returns the end.
    pub fn send_joined(
        &mut self,
        mut start_s: f64,
        hertz: f64,
        pieces: impl IntoIterator<Item = usize>,
    ) -> f64 {
        for (n, wave) in pieces.into_iter().enumerate() {
            if start_s >= self.seconds {
                break;
            }
            start_s = self.push(Burst { start_s, hertz, wave, gain_db: 0.0, joined: n > 0 });
        }
        start_s
    }

    /// Sends `pieces` in a random order, with no break, for the whole scene.
    pub fn send_always(&mut self, hertz: f64, pieces: &[usize]) {
        let mut rng = self.rng.fork();
        self.send_joined(0.0, hertz, std::iter::from_fn(|| rng.choice(pieces).copied()));
    }

    /// Calls `slot` with a count and a time, every `period_s` by a clock that is a little off.
    pub fn every(&mut self, period_s: f64, mut slot: impl FnMut(&mut Self, usize, f64)) {
        let period_s = period_s * (1.0 + self.between(-40e-6, 40e-6));
        let first_s = self.first_time(period_s);
        for n in 0..((self.seconds - first_s) / period_s).ceil() as usize {
            slot(self, n, first_s + n as f64 * period_s);
        }
    }

    /// Sends one of `waves` every `period_s`, moving along `channels` after `per_hop` packets.
    pub fn hop(&mut self, period_s: f64, channels: &[f64], per_hop: usize, waves: &[usize]) {
        self.every(period_s, |plan, n, time| {
            plan.send(time, channels[n / per_hop % channels.len()], waves, 0.0);
        });
    }

    fn push(&mut self, burst: Burst) -> f64 {
        let wave = &self.waves[burst.wave];
        let end_s = burst.start_s + wave.seconds();
        let heard = self.receiver.hears(burst.hertz, wave.span_hz.min(2.0 * wave.bandwidth_hz));
        if heard && burst.start_s < self.seconds && end_s > 0.0 {
            self.bursts.push(burst);
        }
        end_s
    }
}
