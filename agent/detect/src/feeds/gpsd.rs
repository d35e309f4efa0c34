//! gpsd's reports, which give the node its position and check its clock.

use rooivalk_contracts::{Position, Timestamp};
use serde_json::Value;

use super::{Item, json};

/// A receiver's first fixes can be kilometres out, and would move every zone that is drawn round the node.
const MAX_ERROR_M: f64 = 100.0;

/// What a GNSS receiver with a fix says.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GnssFix {
    /// Where the node is, once that is known to within 100 m.
    pub position: Option<Position>,
    /// The true time.
    pub time: Option<Timestamp>,
}

pub(super) fn is_report(line: &Value) -> bool {
    let classes = [
        "VERSION", "DEVICES", "DEVICE", "WATCH", "POLL", "ERROR", "TPV", "SKY", "GST", "ATT",
        "IMU", "TOFF", "PPS", "OSC", "RAW", "SUBFRAME", "RTCM2", "RTCM3", "AIS",
    ];
    line["class"].as_str().is_some_and(|class| classes.contains(&class))
}

pub(super) fn read(line: &Value) -> Item {
    match line["class"].as_str() {
        Some("VERSION") => Item::GpsdGreeting,
        Some("TPV") if json::number(&line["mode"]) >= Some(2.0) => {
            // Each estimate is optional, and receivers differ in which they give.
            let error_m =
                ["eph", "epx", "epy"].into_iter().find_map(|key| json::number(&line[key]));
            let precise = error_m.is_none_or(|error_m| error_m <= MAX_ERROR_M);
            Item::Fix(GnssFix {
                position: json::position(line, "lat", "lon").filter(|_| precise),
                time: json::text(&line["time"]).and_then(|time| time.parse().ok()),
            })
        }
        _ => Item::Nothing,
    }
}

/// Decides whether the node's clock is wrong, from how far it is from GNSS time at each fix.
#[derive(Debug, Default)]
pub struct ClockCheck {
    wrong: Option<bool>,
    wrong_in_a_row: u8,
}

impl ClockCheck {
    /// A report takes up to a second or so to arrive.
    const RIGHT_WITHIN_S: f64 = 3.0;
    const WRONG_BEYOND_S: f64 = 5.0;
    /// One report may have waited in a buffer.
    const PATIENCE: u8 = 3;

    /// Whether the clock is wrong, if that is news.
    pub fn compare(&mut self, offset_s: f64) -> Option<bool> {
        let looks_wrong = offset_s.abs() > Self::WRONG_BEYOND_S;
        self.wrong_in_a_row = if looks_wrong { self.wrong_in_a_row.saturating_add(1) } else { 0 };
        let wrong = self.wrong_in_a_row >= Self::PATIENCE;
        let is_sure = wrong || offset_s.abs() <= Self::RIGHT_WITHIN_S;
        (is_sure && self.wrong.replace(wrong) != Some(wrong)).then_some(wrong)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_wrong_after_three_fixes_and_each_change_is_told_once() {
        let mut check = ClockCheck::default();
        let offsets = [0.2, 9.0, 0.2, -60.0, -60.0, -60.0, -60.0, 4.0, 0.1, 0.1];
        let news: Vec<_> = offsets
            .iter()
            .enumerate()
            .filter_map(|(at, s)| Some((at, check.compare(*s)?)))
            .collect();
        assert_eq!(news, [(0, false), (5, true), (8, false)]);
    }
}
