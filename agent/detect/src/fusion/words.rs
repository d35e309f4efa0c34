//! Measurements and names as a guard would say them.

use std::time::Duration;

use rooivalk_contracts::text::printable;

use super::site::{Vector, bearing_deg};
use crate::SensorKind;

/// `text` cut to the 64 bytes that fusion keeps of anything from outside.
pub fn clip(text: &str) -> &str {
    if text.len() <= 64 { text } else { &text[..text.floor_char_boundary(64)] }
}

pub fn distance(metres: f64) -> String {
    if metres < 999.5 { format!("{metres:.0} m") } else { format!("{:.1} km", metres / 1e3) }
}

pub fn duration(span: Duration) -> String {
    match span.as_secs_f64().round() {
        seconds @ ..120.0 => format!("{seconds} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.0} h", seconds / 3600.0),
    }
}

pub fn compass(way: Vector) -> &'static str {
    const POINTS: [&str; 8] = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];
    POINTS[(bearing_deg(way) / 45.0).round() as usize % POINTS.len()]
}

pub fn megahertz(hz: f64) -> String {
    match hz / 1e6 {
        mhz @ ..1.0 => format!("{:.0} kHz", mhz * 1e3),
        mhz => format!("{} MHz", (mhz * 10.0).round() / 10.0),
    }
}

/// The everyday name of the band that holds `hz`.
pub fn band(hz: f64) -> String {
    match hz / 1e6 {
        420.0..450.0 => "433 MHz".into(),
        855.0..880.0 => "868 MHz".into(),
        895.0..935.0 => "915 MHz".into(),
        1160.0..1360.0 => "1.2 GHz".into(),
        1555.0..1615.0 => "GNSS L1".into(),
        2380.0..2520.0 => "2.4 GHz".into(),
        5140.0..5360.0 => "5.2 GHz".into(),
        5630.0..5960.0 => "5.8 GHz".into(),
        mhz => format!("{mhz:.0} MHz"),
    }
}

/// A class in snake case as its makers spell it.
pub fn class(class: &str) -> String {
    const SPELLINGS: [&str; 19] = [
        "DJI",
        "DroneID",
        "OcuSync",
        "ExpressLRS",
        "LoRa",
        "LoRaWAN",
        "FLRC",
        "Crossfire",
        "FrSky",
        "FlySky",
        "Spektrum",
        "SiK",
        "PAL",
        "NTSC",
        "BLE",
        "LTE",
        "SSID",
        "ZigBee",
        "Bluetooth",
    ];
    let spelt = |word| match word {
        "wifi" => "Wi-Fi",
        _ => SPELLINGS.into_iter().find(|known| known.eq_ignore_ascii_case(word)).unwrap_or(word),
    };
    printable(&class.split('_').map(spelt).collect::<Vec<_>>().join(" "), 32)
}

pub fn sense(kind: SensorKind) -> &'static str {
    match kind {
        SensorKind::Rf => "radio",
        SensorKind::RemoteId => "Remote ID",
        SensorKind::Audio => "sound",
        SensorKind::Camera => "camera",
        SensorKind::External => "an external sensor",
    }
}

/// `a`, `a and b`, `a, b and c`.
pub fn list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}
