//! What a site expects and does not want reported. A config and a signed policy list them alike.

use jiff::civil::{DateTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::checked_string;
use crate::units::{Hertz, Metres};
use crate::{Name, Timestamp};

/// One of the site's own aircraft, with where and when it may fly. Anywhere or any time else, and
/// in two places at once, it is reported like any other: a serial is easy to copy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OwnAircraft {
    /// The serial number or registration that it broadcasts.
    pub id: String,
    /// The zones where it may fly. With none, it may fly anywhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<Name>,
    /// The greatest height at which it may fly, such as `"120 m"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Metres>,
    /// When it may fly, in the site's time zone, such as `["Mon-Fri 08:00-17:00"]`. With none, at any hour.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hours: Vec<Hours>,
    /// The start of its permit, such as `"2027-03-01T08:00:00+02:00"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Timestamp>,
    /// The end of its permit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Its maker, such as `"DJI"`, if its serial does not tell. That maker's radio links are expected with its flights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maker: Option<String>,
    /// Other classes of radio link that are expected with its flights, such as `["analog_video"]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<String>,
}

/// A fixed emitter that is not reported. It names a frequency, never a class: a link that hops is still reported.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mute {
    /// The emitter's centre, such as `"5800 MHz"`.
    pub frequency: Hertz,
    /// The width of the band round `frequency` in which its centre may lie, at most 40 MHz.
    #[serde(default = "Mute::default_width")]
    pub width: Hertz,
    /// What the emitter is, for the next technician.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Mute {
    /// The widest mute. A wider one would blind the node to a whole band.
    pub const MAX_WIDTH: Hertz = Hertz(40e6);

    fn default_width() -> Hertz {
        Hertz(2e6)
    }
}

checked_string!(
    /// Days, a span of the day, or both: `Mon-Fri 08:00-17:00`, `Sat,Sun`, `22:00-06:00`. A span that
    /// passes midnight belongs to the day on which it starts.
    Hours,
    "days and hours such as \"Mon-Fri 08:00-17:00\", \"Sat,Sun\" or \"22:00-06:00\"",
    |text| Week::parse(text).is_some()
);

impl Hours {
    /// Whether the local time `at` lies within these hours.
    pub fn contain(&self, at: DateTime) -> bool {
        Week::parse(self.as_str()).is_some_and(|week| week.contains(at))
    }
}

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

struct Week {
    days: [bool; 7],
    start: Time,
    end: Time,
}

impl Week {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase().replace('–', "-");
        let (days, span) =
            text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
        let mut week = Self { days: [days.is_empty(); 7], start: Time::MIN, end: Time::MIN };
        for range in days.split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (day(first)?, day(last)?);
            (0..=(last + 7 - first) % 7).for_each(|step| week.days[(first + step) % 7] = true);
        }
        if !span.is_empty() {
            let (start, end) = span.split_once('-')?;
            (week.start, week.end) = (time(start)?, time(end)?);
        }
        (!text.is_empty()).then_some(week)
    }

    fn contains(&self, at: DateTime) -> bool {
        let today = usize::from(at.weekday().to_monday_zero_offset().unsigned_abs());
        let (started, ended) = (at.time() >= self.start, at.time() >= self.end);
        if self.start < self.end {
            self.days[today] && started && !ended
        } else {
            (self.days[today] && started) || (self.days[(today + 6) % 7] && !ended)
        }
    }
}

fn day(name: &str) -> Option<usize> {
    let name = name.trim();
    DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name))
}

fn time(text: &str) -> Option<Time> {
    let (hour, minute) = text.trim().split_once(':')?;
    match (hour.parse().ok()?, minute.parse().ok()?) {
        (24, 0) => Some(Time::MIN),
        (hour, minute) => Time::new(hour, minute, 0, 0).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within(hours: &str, at: &str) -> bool {
        hours.parse::<Hours>().unwrap().contain(at.parse().unwrap())
    }

    #[test]
    fn hours_hold_on_their_days_only() {
        assert!(within("Mon-Fri 8:00 - 17:00", "2027-01-01T08:00"));
        assert!(!within("Mon-Fri 08:00-17:00", "2027-01-01T17:00"));
        assert!(!within("Mon-Fri 08:00-17:00", "2027-01-02T12:00"));
        assert!(within("saturday, SUN", "2027-01-02T23:59"));
        assert!(within("Fri-Mon 12:00-24:00", "2027-01-04T23:59"));
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_starts() {
        assert!(within("Fri 22:00-06:00", "2027-01-02T05:00"));
        assert!(!within("Fri 22:00-06:00", "2027-01-01T05:00"));
    }

    #[test]
    fn unclear_hours_are_refused() {
        for bad in ["", "8-17", "T 08:00-09:00", "Mon 25:00-26:00", "08:00", "always", "é1"] {
            assert!(bad.parse::<Hours>().is_err(), "{bad}");
        }
    }
}
