//! A token bucket.

use std::time::Duration;

use super::clock::Moment;

/// Allows `burst` events at once, and then one every `interval`.
#[derive(Debug)]
pub struct Allowance {
    burst: u32,
    interval: Duration,
    full_at: Option<Moment>,
}

impl Allowance {
    pub const fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, full_at: None }
    }

    /// Takes one, if that leaves at least `reserve`.
    pub fn take(&mut self, now: Moment, reserve: u32) -> bool {
        let full_at = self.full_at.map_or(now, |full_at| full_at.max(now)) + self.interval;
        let allowed = full_at.since(now) <= self.interval * self.burst.saturating_sub(reserve);
        if allowed {
            self.full_at = Some(full_at);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_a_trickle_and_the_reserve_is_kept() {
        let (start, second) = (Moment::default(), Duration::from_secs(1));
        let mut allowance = Allowance::new(3, second);
        let taken = [2, 2, 0, 0, 0].map(|reserve| allowance.take(start, reserve));
        assert_eq!(taken, [true, false, true, true, false]);
        assert_eq!([0, 0].map(|reserve| allowance.take(start + second, reserve)), [true, false]);
    }
}
