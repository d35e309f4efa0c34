//! Values as other programs write them, where the same key may hold a number, `"5.0 m/s"` or `"Unknown"`.

use rooivalk_contracts::Position;
use serde_json::Value;

/// A number, or text that starts with one.
pub(super) fn number(value: &Value) -> Option<f64> {
    let written = || value.as_str()?.split_whitespace().next()?.parse().ok();
    value.as_f64().or_else(written).filter(|number| number.abs() < 1e15)
}

/// As [`number`], for a format in which 0 stands for unknown.
pub(super) fn nonzero(value: &Value) -> Option<f64> {
    number(value).filter(|number| *number != 0.0)
}

/// Text that is not blank.
pub(super) fn text(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

pub(super) fn position(object: &Value, lat: &str, lon: &str) -> Option<Position> {
    Position::new(number(&object[lat])?, number(&object[lon])?)
}

/// Someone else's label as a class of ours.
pub(super) fn snake_case(label: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase().chars().take(40).collect()
}

/// Whether a class names a drone, as `drone` and `fpv_quadcopter` do and `not_drone` does not.
pub(super) fn names_a_drone(class: &str) -> bool {
    let any_of = |words: &[&str]| class.split('_').any(|word| words.contains(&word));
    any_of(&["drone", "droneid", "uav", "uas", "quadcopter", "multirotor"])
        && !any_of(&["no", "non", "not"])
}
