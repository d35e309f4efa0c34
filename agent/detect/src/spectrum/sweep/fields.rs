//! The fields of a line of a sweep log.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use rooivalk_contracts::Timestamp;

/// Comma-separated fields, read from the left.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn text(&mut self) -> &'a [u8] {
        let end = self.0.iter().position(|&byte| byte == b',').unwrap_or(self.0.len());
        let field = &self.0[..end];
        self.0 = self.0.get(end + 1..).unwrap_or_default();
        field.trim_ascii()
    }

    /// The next field as a number, or NaN if any of it is not one: `-1.#J` is not -1.
    #[inline]
    pub fn number(&mut self) -> f64 {
        self.0 = self.0.trim_ascii_start();
        let (value, len) = fast_float2::parse_partial(self.0).unwrap_or((f64::NAN, 0));
        self.0 = &self.0[len..];
        if let [b',', rest @ ..] = self.0 {
            self.0 = rest;
            return value;
        }
        if self.text().is_empty() { value } else { f64::NAN }
    }
}

/// A level in dB, or NaN if no receiver could have measured it.
pub(super) fn level(value: f64) -> f32 {
    if value.abs() < 300.0 { value as f32 } else { f32::NAN }
}

/// Reads dates and times.
#[derive(Default)]
pub(super) struct Calendar {
    /// The zone of rows' times, if it is not UTC. A log names none.
    pub zone: Option<TimeZone>,
    /// The last date and its text, as it seldom changes.
    today: Option<(Vec<u8>, Date)>,
    latest: Timestamp,
    /// The last row's date and time as written, commas included, as a sweep's rows share them.
    stamp: (Vec<u8>, Option<Timestamp>),
    month_first: Option<bool>,
    /// Whether a date such as 01/02/2024 had to be taken as day first with nothing to go by.
    pub guessed: bool,
    /// Whether `zone` has moved any time.
    pub shifted: bool,
}

impl Calendar {
    /// Takes the date and the time off the front of a row.
    pub fn take(&mut self, fields: &mut Fields<'_>) -> Option<Timestamp> {
        let (line, (text, time)) = (fields.0, &self.stamp);
        if time.is_some() && text.ends_with(b",") && line.starts_with(text) {
            fields.0 = &line[text.len()..];
            return *time;
        }
        self.stamp.1 = self.civil(fields.text(), fields.text()).and_then(|civil| self.local(civil));
        line[..line.len() - fields.0.len()].clone_into(&mut self.stamp.0);
        self.stamp.1
    }

    /// Takes rows' times as UTC from now on, and says whether that is a change.
    pub fn drop_zone(&mut self) -> bool {
        self.zone.take().inspect(|_| self.stamp.1 = None).is_some()
    }

    pub fn read_utc(&mut self, date: &[u8], time: &[u8]) -> Option<Timestamp> {
        at(Offset::UTC, self.civil(date, time)?)
    }

    fn civil(&mut self, date: &[u8], time: &[u8]) -> Option<DateTime> {
        let today = match &self.today {
            Some((text, today)) if text == date => *today,
            _ => {
                let today = self.date(date)?;
                self.today.insert((date.to_vec(), today)).1
            }
        };
        Some(today.to_datetime(time_of_day(time)?))
    }

    /// When clocks go back an hour comes twice, and a log that steps back has reached the second.
    fn local(&mut self, civil: DateTime) -> Option<Timestamp> {
        let Some(zone) = &self.zone else { return at(Offset::UTC, civil) };
        self.latest = match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Fold { before, after } => {
                let first =
                    at(before, civil).filter(|time| self.latest.since(*time).as_secs() < 60);
                first.or(at(after, civil))?
            }
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. } => at(offset, civil)?,
        };
        self.shifted |= at(Offset::UTC, civil) != Some(self.latest);
        Some(self.latest)
    }

    fn date(&mut self, text: &[u8]) -> Option<Date> {
        let mut parts =
            str::from_utf8(text).ok()?.split(['-', '/', '.']).map(|part| part.parse::<i16>().ok());
        let [first, second, third] = [parts.next()??, parts.next()??, parts.next()??];
        let (year, month, day) = if first > 31 {
            (first, second, third)
        } else {
            if first.max(second) > 12 {
                self.month_first = Some(second > 12);
            }
            self.guessed |= self.month_first.is_none() && first != second && text.contains(&b'/');
            let year = if third < 100 { third + 2000 } else { third };
            if self.month_first == Some(true) {
                (year, first, second)
            } else {
                (year, second, first)
            }
        };
        Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
    }
}

fn at(offset: Offset, civil: DateTime) -> Option<Timestamp> {
    offset.to_timestamp(civil).ok().map(Into::into)
}

fn time_of_day(text: &[u8]) -> Option<Time> {
    const PARSER: jiff::fmt::temporal::DateTimeParser = jiff::fmt::temporal::DateTimeParser::new();
    // Spreadsheets drop the leading zero, add AM or PM, and show fractions as minutes and seconds alone.
    let resaved = || {
        let formats = ["%H:%M:%S%.f", "%I:%M:%S%.f %p", "%I:%M %p", "%H:%M"];
        let time = formats.iter().find_map(|format| Time::strptime(format, text).ok());
        time.or_else(|| PARSER.parse_time([b"00:", text].concat()).ok())
    };
    PARSER.parse_time(text).ok().or_else(resaved)
}
