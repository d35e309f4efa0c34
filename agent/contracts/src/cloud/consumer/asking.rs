//! When to publish `resume`: soon enough to recover, seldom enough for a metered link.

use std::time::{Duration, Instant};

pub const AFTER_BROKEN_FENCE: Duration = Duration::from_secs(1);
pub const AFTER_FAILED_WRITE: Duration = Duration::from_secs(30);

/// Long enough for a page of replay to cross a slow link.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const SLOWEST_RETRY: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Default)]
pub struct Asking {
    due: Option<Instant>,
    retry_after: Duration,
    /// A gap brings no request before this, as the frames behind one loss each show the same gap.
    quiet_until: Option<Instant>,
    /// While a gap is open, the highest `seq` seen beyond it.
    gap_up_to: Option<u64>,
}

impl Asking {
    pub fn at(due: Instant) -> Self {
        Self { due: Some(due), quiet_until: Some(due), ..Self::default() }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn gap_is_open(&self) -> bool {
        self.gap_up_to.is_some()
    }

    pub fn asked(&mut self, now: Instant) {
        self.retry_after = (self.retry_after * 2).clamp(FIRST_RETRY, SLOWEST_RETRY);
        self.due = Some(now + self.retry_after);
        self.quiet_until = self.gap_up_to.map(|_| now + FIRST_RETRY);
    }

    pub fn saw_gap(&mut self, now: Instant, up_to: u64) {
        let soonest = self.quiet_until.map_or(now, |quiet| quiet.max(now));
        self.due = Some(self.due.map_or(soonest, |due| due.min(soonest)));
        self.gap_up_to = self.gap_up_to.max(Some(up_to));
    }

    pub fn advanced_to(&mut self, seq: u64) {
        (self.quiet_until, self.retry_after) = (None, Duration::ZERO);
        if self.gap_up_to <= Some(seq) {
            *self = Self::default();
        }
    }
}
