//! Wall-clock time.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::InvalidValue;

/// Microseconds since 1970 by some wall clock, up to the year 9999. Written as RFC 3339 in UTC, and
/// read from that or from Unix seconds. A wall clock can step, so never time a live interval with it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The start of 1970.
    pub const EPOCH: Self = Self(0);
    const MAX_MICROS: i64 = 253_402_207_200_000_000;

    /// The nearest time within the range.
    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(0, Self::MAX_MICROS))
    }

    /// The nearest time within the range. NaN gives [`Self::EPOCH`].
    pub fn from_seconds(seconds: f64) -> Self {
        Self::from_micros((seconds * 1e6).round() as i64)
    }

    /// Microseconds since 1970.
    pub const fn micros(self) -> i64 {
        self.0
    }

    /// Seconds since 1970.
    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// The time from `earlier` to this, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros((self.0 - earlier.0).try_into().unwrap_or(0))
    }

    /// A UUIDv7 that starts with this time.
    pub fn new_uuid(self) -> uuid::Uuid {
        let since_epoch = self.since(Self::EPOCH);
        uuid::Uuid::new_v7(uuid::Timestamp::from_unix(
            uuid::NoContext,
            since_epoch.as_secs(),
            since_epoch.subsec_nanos(),
        ))
    }
}

impl std::ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self::from_micros(self.0.saturating_add(span.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::EPOCH + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self::from_micros(time.as_microsecond())
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        Self::from_microsecond(time.0).unwrap_or(Self::MAX)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from(*self).fmt(f)
    }
}

impl FromStr for Timestamp {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let time = text.parse::<jiff::Timestamp>();
        time.map(Self::from).map_err(|_| {
            InvalidValue::new(text, "a time with a zone, such as 2026-01-31T08:00:00Z")
        })
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "a time must be Unix seconds or text such as 2026-01-31T08:00:00Z"
        )]
        enum Written {
            Seconds(f64),
            Text(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Seconds(seconds)
                if (0.0..=Self(Self::MAX_MICROS).seconds()).contains(&seconds) =>
            {
                Ok(Self::from_seconds(seconds))
            }
            Written::Seconds(other) => {
                Err(InvalidValue::new(other, "a time in Unix seconds (is it in milliseconds?)"))
            }
            Written::Text(text) => text.parse(),
        }
        .map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_read_alike() {
        let times: [Timestamp; 2] =
            serde_json::from_str(r#"[1728307374.047936, "2024-10-07T15:22:54.047936+02:00"]"#)
                .unwrap();
        assert_eq!(times.map(|time| time.to_string()), ["2024-10-07T13:22:54.047936Z"; 2]);
    }

    #[test]
    fn milliseconds_are_not_taken_for_seconds() {
        assert!(serde_json::from_str::<Timestamp>("1728307374047").is_err());
    }

    #[test]
    fn the_last_time_can_be_written_and_read() {
        let last = Timestamp::from_micros(i64::MAX) + Duration::MAX;
        assert_eq!(last.to_string().parse(), Ok(last));
    }
}
