//! Gives each record its time. Other programs' clocks differ from ours, and many name no zone.

use std::collections::HashSet;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use rooivalk_contracts::Timestamp;
use serde_json::Value;

use super::{FeedError, json};

/// The start of 2000. A time before it is an offset, or comes from a clock that was never set.
const FIRST_REAL_SECOND: f64 = 946_684_800.0;
/// A larger number is in milliseconds.
const LAST_REAL_SECOND: f64 = 1e11;
const MAX_SENDERS: usize = 4096;

/// Where a feed's times come from.
#[derive(Debug, Clone)]
pub enum Clock {
    /// A record's time is when it was received, less its age where it states one.
    Live,
    /// A record's time is its own, read in this zone if it names none.
    Recording(TimeZone),
}

#[derive(Debug)]
pub(super) struct Timeline {
    clock: Clock,
    /// The time of receipt, or how far a recording has come.
    now: Timestamp,
    /// In a recording, who has sent an undated record since `now` last moved.
    senders: HashSet<String>,
}

impl Timeline {
    pub fn new(clock: Clock) -> Self {
        Self { clock, now: Timestamp::EPOCH, senders: HashSet::new() }
    }

    pub fn receive(&mut self, now: Timestamp) {
        if matches!(self.clock, Clock::Live) {
            self.now = now;
        }
    }

    /// The time of a record that writes it as Unix seconds, as ISO 8601, or as `@` and an offset.
    pub fn stamp(&mut self, written: &Value) -> Result<Timestamp, FeedError> {
        if let Clock::Recording(zone) = &self.clock
            && (written.is_number() || json::text(written).is_some())
        {
            let why = "it is neither Unix seconds nor written as 2026-01-31T08:00:00";
            let time = parse(written, zone).ok_or_else(|| FeedError::invalid("time", why))?;
            if is_real(time) || !is_real(self.now) {
                self.now = time;
            }
        }
        Ok(self.now)
    }

    /// The time of an observation that states one with its zone. It may be late, but never early.
    pub fn stated(&mut self, time: Timestamp) -> Timestamp {
        match self.clock {
            Clock::Live if is_real(time) => time.min(self.now),
            Clock::Live => self.now,
            Clock::Recording(_) => {
                self.now = time;
                time
            }
        }
    }

    /// The time of a record that has none. A recording is taken to hold one a second from each
    /// sender, which is the rate of Remote ID.
    pub fn undated(&mut self, sender: &str) -> Timestamp {
        if matches!(self.clock, Clock::Recording(_)) {
            if self.senders.contains(sender) || self.senders.len() == MAX_SENDERS {
                self.senders.clear();
                self.now = self.now + Duration::from_secs(1);
            }
            self.senders.insert(sender.chars().take(64).collect());
        }
        self.now
    }
}

/// `age_s` before `time`.
pub(super) fn before(time: Timestamp, age_s: f64) -> Timestamp {
    Timestamp::from_micros(time.micros() - (age_s.clamp(0.0, 86_400.0) * 1e6) as i64)
}

/// The time between two readings of the same clock, for which its zone does not matter.
pub(super) fn seconds_between(earlier: &Value, later: &Value) -> Option<f64> {
    Some(parse(later, &TimeZone::UTC)?.since(parse(earlier, &TimeZone::UTC)?).as_secs_f64())
}

fn is_real(time: Timestamp) -> bool {
    time.seconds() >= FIRST_REAL_SECOND
}

fn parse(written: &Value, zone: &TimeZone) -> Option<Timestamp> {
    let text = json::text(written).unwrap_or_default();
    let seconds = || text.trim_start_matches('@').trim_end_matches('s').parse().ok();
    let local = || Some(zone.to_timestamp(text.parse::<DateTime>().ok()?).ok()?.into());
    match written.as_f64().or_else(seconds) {
        Some(seconds) => {
            (0.0..LAST_REAL_SECOND).contains(&seconds).then(|| Timestamp::from_seconds(seconds))
        }
        None => text.parse().ok().or_else(local),
    }
}
