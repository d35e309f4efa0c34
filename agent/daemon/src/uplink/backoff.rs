//! How long to wait before connecting again.

use std::time::{Duration, Instant};

const SECOND: Duration = Duration::from_secs(1);

/// How far an attempt got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    /// Nothing answered, which costs next to nothing. The link may be back at any moment.
    Unanswered,
    /// The broker refused or soon hung up, which costs a TLS handshake each time.
    Rebuffed,
    /// The connection lasted or delivered packets.
    Useful,
}

/// Waits for a share of the time that the trouble has lasted, so a short outage ends promptly and a
/// long one stays cheap.
pub struct Backoff {
    rng: fastrand::Rng,
    unanswered_since: Option<Instant>,
    rebuffed_since: Option<Instant>,
}

impl Backoff {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self { rng, unanswered_since: None, rebuffed_since: None }
    }

    pub fn delay(&mut self, now: Instant, attempt: Attempt) -> Duration {
        let longest = match attempt {
            Attempt::Unanswered => {
                let outage = now - *self.unanswered_since.get_or_insert(now);
                (outage / 4).clamp(SECOND / 4, SECOND * 3).max(outage / 100).min(SECOND * 30)
            }
            Attempt::Rebuffed => {
                self.unanswered_since = None;
                let trouble = now - *self.rebuffed_since.get_or_insert(now);
                (trouble / 3).clamp(SECOND / 2, SECOND * 60)
            }
            Attempt::Useful => {
                (self.unanswered_since, self.rebuffed_since) = (None, None);
                SECOND / 2
            }
        };
        // Jitter keeps a fleet from returning in step.
        longest.mul_f64(0.5 + self.rng.f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays_in_an_hour(seed: u64, attempt: Attempt) -> Vec<Duration> {
        let (mut backoff, start) = (Backoff::new(fastrand::Rng::with_seed(seed)), Instant::now());
        let (mut delays, mut elapsed) = (Vec::new(), Duration::ZERO);
        while elapsed < SECOND * 3600 {
            delays.push(backoff.delay(start + elapsed, attempt));
            elapsed += delays[delays.len() - 1];
        }
        delays
    }

    #[test]
    fn an_hour_of_refused_credentials_costs_under_a_megabyte() {
        // A TLS handshake with two certificate chains, the CONNECT and their TCP headers.
        const ATTEMPT_BYTES: usize = 8500;
        for seed in 0..50 {
            assert!(delays_in_an_hour(seed, Attempt::Rebuffed).len() * ATTEMPT_BYTES < 1_000_000);
        }
        assert_ne!(
            delays_in_an_hour(1, Attempt::Rebuffed),
            delays_in_an_hour(2, Attempt::Rebuffed)
        );
    }

    #[test]
    fn a_link_that_returns_within_five_minutes_is_found_in_three_seconds() {
        let delays = delays_in_an_hour(1, Attempt::Unanswered);
        let mut elapsed = Duration::ZERO;
        for delay in delays {
            assert!(delay <= SECOND * if elapsed < SECOND * 300 { 3 } else { 30 });
            elapsed += delay;
        }
    }
}
