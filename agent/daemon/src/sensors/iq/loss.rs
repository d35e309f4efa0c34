//! Tells a lasting loss of samples from a hiccup.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(5);
const MOST_LOST: f64 = 0.01;
/// Bad periods in a row that make a loss lasting, and good ones that end it.
const PERIODS_TO_RAISE: u32 = 2;
const PERIODS_TO_CLEAR: u32 = 6;

pub(super) struct Loss {
    /// Whether the loss is lasting.
    pub lasting: bool,
    /// The share lost in the last whole period.
    pub share: f64,
    started: Instant,
    kept: u64,
    lost: u64,
    /// Periods in a row that speak against `lasting`.
    contrary: u32,
}

impl Loss {
    pub fn new(now: Instant) -> Self {
        Self { lasting: false, share: 0.0, started: now, kept: 0, lost: 0, contrary: 0 }
    }

    /// Counts a block that came after `lost` others. True if that changed [`Self::lasting`].
    pub fn count(&mut self, lost: u64, now: Instant) -> bool {
        (self.kept, self.lost) = (self.kept + 1, self.lost + lost);
        if now - self.started < PERIOD {
            return false;
        }
        self.share = self.lost as f64 / (self.kept + self.lost) as f64;
        (self.started, self.kept, self.lost) = (now, 0, 0);
        self.contrary =
            if (self.share > MOST_LOST) == self.lasting { 0 } else { self.contrary + 1 };
        let changes =
            self.contrary >= if self.lasting { PERIODS_TO_CLEAR } else { PERIODS_TO_RAISE };
        if changes {
            (self.lasting, self.contrary) = (!self.lasting, 0);
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_loss_over_one_percent_counts() {
        let mut now = Instant::now();
        let mut loss = Loss::new(now);
        let mut period = |lost_in_1000| {
            for block in 0..1000 {
                now += PERIOD / 1000;
                loss.count(if block == 0 { lost_in_1000 } else { 0 }, now);
            }
            loss.lasting
        };
        assert_eq!([900, 0, 9, 9, 9, 12].map(&mut period), [false; 6]);
        assert_eq!([12, 0, 0, 0, 0, 0].map(&mut period), [true; 6]);
        assert!(!period(0));
    }
}
