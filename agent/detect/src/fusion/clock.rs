//! Fusion's own timeline, which never goes back and runs on across a restart.

use std::time::Duration;

use rooivalk_contracts::Timestamp;
use serde::{Deserialize, Serialize};

/// The present, by both clocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Now {
    /// Monotonic time since any fixed start. It times every interval.
    pub mono: Duration,
    /// The wall clock, which may step.
    pub wall: Timestamp,
}

impl Now {
    /// The present in a replay, where both clocks are the recording's.
    pub fn recorded(time: Timestamp) -> Self {
        Self { mono: time.since(Timestamp::EPOCH), wall: time }
    }
}

/// A time that differs by more than this comes from another clock, and is not merely late.
const MAX_LATENESS: Duration = Duration::from_secs(600);

/// Microseconds on fusion's timeline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(i64);

impl Moment {
    pub const NEVER: Self = Self(i64::MAX);

    /// The time from `earlier` to this, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn apart(self, other: Self) -> Duration {
        Duration::from_micros(self.0.abs_diff(other.0))
    }
}

fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}

impl std::ops::Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(micros(span)))
    }
}

/// When an observation was made and when it arrived. The first joins and orders observations. The
/// second runs the timers, so that a sensor whose clock lags does not seem to have fallen silent.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct When {
    pub made: Moment,
    pub arrived: Moment,
    /// The observation's own `time`.
    pub stamp: Timestamp,
}

#[derive(Debug, Default)]
pub struct Clock {
    offset: i64,
    now: Moment,
    wall: Timestamp,
}

impl Clock {
    /// A clock on which `now` is `moment`.
    pub fn resume(now: Now, moment: Moment) -> Self {
        Self { offset: moment.0.saturating_sub(micros(now.mono)), now: moment, wall: now.wall }
    }

    pub fn advance(&mut self, now: Now) {
        let moment = self.moment(now);
        if self.now.since(moment) > MAX_LATENESS {
            // A recording that starts its clock again.
            *self = Self::resume(now, self.now);
        } else if moment >= self.now {
            (self.now, self.wall) = (moment, now.wall);
        }
    }

    fn moment(&self, now: Now) -> Moment {
        Moment(micros(now.mono).saturating_add(self.offset))
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    /// Places an observation stamped `stamp` that arrives at `now`.
    pub fn when(&self, now: Now, stamp: Timestamp) -> When {
        let late = Some(now.wall.since(stamp)).filter(|late| *late <= MAX_LATENESS);
        let made = Moment(self.moment(now).0.saturating_sub(late.map_or(0, micros)));
        When { made, arrived: self.now, stamp }
    }

    pub fn wall_at(&self, moment: Moment) -> Timestamp {
        Timestamp::from_micros(self.wall.micros().saturating_sub(micros(self.now.since(moment))))
    }

    /// `moment` on the caller's monotonic clock.
    pub fn mono_at(&self, moment: Moment) -> Duration {
        moment.since(Moment(self.offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: f64) -> Now {
        Now::recorded(Timestamp::from_seconds(seconds))
    }

    #[test]
    fn a_recording_out_of_order_is_late_but_one_that_starts_again_runs_on() {
        let mut clock = Clock::default();
        clock.advance(at(5000.0));
        clock.advance(at(4990.0));
        let when = clock.when(at(4990.0), at(4990.0).wall);
        assert_eq!(when.arrived.since(when.made), Duration::from_secs(10));

        clock.advance(at(0.0));
        clock.advance(at(2.0));
        assert_eq!(clock.now().since(when.arrived), Duration::from_secs(2));
        assert_eq!(clock.mono_at(clock.now()), Duration::from_secs(2));
    }

    #[test]
    fn a_stamp_from_another_clock_counts_as_the_present() {
        let mut clock = Clock::default();
        clock.advance(at(5000.0));
        for stamp in [0.0, 9000.0] {
            assert_eq!(clock.when(at(5000.0), at(stamp).wall).made, clock.now());
        }
    }
}
