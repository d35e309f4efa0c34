//! How much may be on its way. Nothing can overtake those bytes, so they bound an alarm's wait.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

/// The time that bytes in flight may spend queued, beyond the round trip.
const QUEUE_SECONDS: f64 = 0.6;
/// Until it is measured, a link is taken for 64 kbit/s.
const FIRST_BYTES_PER_SECOND: f64 = 8000.0;
const LEAST_BYTES: usize = 1024;
/// A measurement this old may be of another link.
const STALE: Duration = Duration::from_secs(10);

/// A limit in bytes that follows the link's rate, as the delay of acknowledgements shows it.
#[derive(Debug, Clone)]
pub struct Window {
    bytes: usize,
    most: usize,
    round_trip: Duration,
    measured_at: Instant,
}

impl Window {
    pub fn new(now: Instant, round_trip: Duration, most: usize) -> Self {
        let bytes = FIRST_BYTES_PER_SECOND * (round_trip.as_secs_f64() + QUEUE_SECONDS);
        Self { bytes: (bytes as usize).min(most), most, round_trip, measured_at: now }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn round_trip(&self) -> Duration {
        self.round_trip
    }

    /// Call while nothing is in flight.
    pub fn rest(&mut self, now: Instant) {
        if now > self.measured_at + STALE {
            self.bytes = self.bytes.min(Self::new(now, self.round_trip, self.most).bytes);
        }
    }

    /// A message of `size` bytes was acknowledged after `took`. With it, `flight` bytes had been in flight.
    pub fn measure(&mut self, now: Instant, took: Duration, size: usize, flight: usize) {
        self.measured_at = now;
        self.round_trip = self.round_trip.min(took);
        let (took, base) = (took.as_secs_f64().max(1e-6), self.round_trip.as_secs_f64());
        let (queued, span) = (took - base, base + QUEUE_SECONDS);
        // The link cleared the whole flight in the time taken, and this message in the time queued.
        let rate = (flight as f64 / took).max(size as f64 / (queued + 0.02));
        let fitting = (rate * span) as usize;
        self.bytes = if queued > QUEUE_SECONDS {
            fitting.min(self.bytes)
        } else {
            // A shaper may let a burst through, so growth is in steps, larger where rounds are dear.
            let step = if base < 0.25 { 2 } else { 8 };
            self.bytes.max(fitting.min(flight.saturating_mul(step)))
        }
        .clamp(LEAST_BYTES, self.most);
    }
}

/// Keeps messages under a rate in every second.
#[derive(Debug, Clone)]
pub struct Pacer {
    spacing: Duration,
    burst: u32,
    /// When the messages so far would all have gone, had they been evenly spaced.
    busy_until: Option<Instant>,
}

impl Pacer {
    pub fn new(per_second: NonZeroU32) -> Self {
        let burst = per_second.get().div_ceil(20);
        let spacing = Duration::from_secs_f64(1.05 / f64::from(per_second.get() + 1 - burst));
        Self { spacing, burst, busy_until: None }
    }

    /// How many messages may go now.
    pub fn allowance(&self, now: Instant) -> usize {
        let debt =
            self.busy_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        let owed = debt.as_nanos().div_ceil(self.spacing.as_nanos().max(1));
        u128::from(self.burst).saturating_sub(owed) as usize
    }

    pub fn spend(&mut self, now: Instant) {
        self.busy_until = Some(self.busy_until.map_or(now, |until| until.max(now)) + self.spacing);
    }

    /// When the next message may go.
    pub fn opens_at(&self) -> Option<Instant> {
        self.busy_until?.checked_sub(self.spacing * (self.burst - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_holds_more_than_the_publish_rate() {
        for rate in [1, 7, 100] {
            let (mut pacer, mut now) = (Pacer::new(rate.try_into().unwrap()), Instant::now());
            let mut sent = Vec::new();
            while sent.len() < 500 {
                for _ in 0..pacer.allowance(now) {
                    pacer.spend(now);
                    sent.push(now);
                }
                now = pacer.opens_at().unwrap();
            }
            let spans = sent.windows(rate as usize + 1).map(|run| run[rate as usize] - run[0]);
            assert!(spans.min().unwrap() > Duration::from_secs(1));
            assert!((now - sent[0]).as_secs_f64() < 1.15 * 500.0 / f64::from(rate));
        }
    }
}
