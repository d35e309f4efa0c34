//! Tells a lasting loss of samples from a hiccup.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(5);
const MOST_LOST: f64 = 0.01;
/// Bad periods in a row that make a loss lasting, and good ones that end it.
const PERIODS_TO_RAISE: u32 = 2;
const PERIODS_TO_CLEAR: u32 = 6;

pub(super) struct Loss {
    /// Whether the loss is lasting. It starts unknown, as an earlier run may have raised it.
    pub lasting: Option<bool>,
    /// The share lost in the last whole period.
    pub share: f64,
    started: Instant,
    kept: u64,
    lost: u64,
    /// Whether the last period was bad, and how many in a row were like it.
    streak: (bool, u32),
}

impl Loss {
    pub fn new(now: Instant) -> Self {
        Self { lasting: None, share: 0.0, started: now, kept: 0, lost: 0, streak: (false, 0) }
    }

    /// Counts a block that came after `lost` others. True if that changed [`Self::lasting`].
    pub fn count(&mut self, lost: u64, now: Instant) -> bool {
        (self.kept, self.lost) = (self.kept + 1, self.lost + lost);
        if now - self.started < PERIOD {
            return false;
        }
        self.share = self.lost as f64 / (self.kept + self.lost) as f64;
        (self.started, self.kept, self.lost) = (now, 0, 0);
        let bad = self.share > MOST_LOST;
        self.streak = (bad, if bad == self.streak.0 { self.streak.1.saturating_add(1) } else { 1 });
        let settled = self.streak.1 >= if bad { PERIODS_TO_RAISE } else { PERIODS_TO_CLEAR };
        settled && self.lasting.replace(bad) != Some(bad)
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
        assert_eq!([900, 0, 9, 9, 9, 12].map(&mut period), [None; 6]);
        assert_eq!([12, 0, 0, 0, 0, 0].map(&mut period), [Some(true); 6]);
        assert_eq!(period(0), Some(false));
    }
}
