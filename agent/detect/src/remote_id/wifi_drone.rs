//! Aircraft that send no Remote ID, but run a Wi-Fi network for their controller.
//!
//! Three things give one away: DJI's own element, the maker's address block, and a factory-set name.
//! Look-alikes are the makers' other goods (cameras, car kits, headphones) and routers named by a fan.
//! The network's name is only compared, never kept.

use std::sync::Arc;

use rooivalk_contracts::{Confidence, Position, Timestamp};

use super::maker::{self, DJI, PARROT};
use super::message::{BasicId, Padded};
use super::{Claim, Cursor, Mac};
use crate::{Aircraft, Observation, SensorKind};

/// DJI's element: this, three bytes that vary, the record's type, and the record.
const DJI_ELEMENT: [u8; 3] = [0x26, 0x37, 0x12];
const DJI_FLIGHT: u8 = 0x10;
const DJI_PURPOSE: u8 = 0x11;
/// DJI gives coordinates in units of 1e-7 radians.
const DJI_UNITS_PER_DEGREE: f64 = 174_532.925;

/// How a factory-set name starts, and the maker. The name ends in part of a serial number or address.
const FACTORY_NAMES: &[(&str, &str)] = &[
    ("TELLO", DJI),
    ("Mavic", DJI),
    ("Phantom3", DJI),
    ("DJI-MAVIC", DJI),
    ("DJI-MINI", DJI),
    ("DJI-AIR", DJI),
    ("DJI-AVATA", DJI),
    ("DJI-NEO", DJI),
    ("Anafi", PARROT),
    ("Bebop", PARROT),
    ("ardrone", PARROT),
    ("SoloLink", "3DR"),
    ("Skydio", "Skydio"),
    ("YD_UFO", "Attop"),
    ("YD-UFO", "Attop"),
    ("XBM-720P", "XBM"),
    ("FPV_WIFI", "Syma"),
];
/// Aircraft whose names are also everyday words or, like Spark, an internet provider's.
const COMMON_NAMES: &[(&str, &str)] =
    &[("Spark", DJI), ("Phantom", DJI), ("Disco", PARROT), ("Mambo", PARROT)];
/// Parts of the names of what these makers sell that does not fly.
const GROUND_GOODS: &[&str] = &[
    "osmo",
    "pocket",
    "action",
    "ronin",
    "robomaster",
    "rms1",
    "rmep",
    "romo",
    "power",
    "jumping",
    "zik",
    "asteroid",
    "sequoia",
];

/// A network that belongs to an aircraft.
#[derive(Debug, Clone, PartialEq)]
pub struct WifiDrone<'a> {
    mac: Mac,
    rssi_dbm: Option<i8>,
    maker: &'static str,
    sign: Sign<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Sign<'a> {
    DjiElement(&'a [u8]),
    PrefixAndSsid,
    Prefix,
    Ssid,
}

impl<'a> WifiDrone<'a> {
    /// The record's type and body, if this vendor element is DJI's.
    pub(super) fn dji_record(element: &[u8]) -> Option<&[u8]> {
        let record = element.strip_prefix(&DJI_ELEMENT)?.get(3..)?;
        matches!(*record.first()?, DJI_FLIGHT | DJI_PURPOSE).then_some(record)
    }

    pub(super) fn recognise(
        mac: Mac,
        rssi_dbm: Option<i8>,
        ssid: &[u8],
        dji_record: Option<&'a [u8]>,
    ) -> Option<Self> {
        let named = |names: &'static [(&str, &'static str)]| {
            names.iter().find(|(start, _)| starts_with(ssid, start)).map(|(_, maker)| *maker)
        };
        let factory_name = named(FACTORY_NAMES).filter(|_| ends_in_serial(ssid));
        let (maker, sign) = match (dji_record, maker::by_address(mac)) {
            (Some(record), _) => (DJI, Sign::DjiElement(record)),
            (None, None) => (factory_name?, Sign::Ssid),
            (None, Some(prefix)) => {
                let sign = if named(FACTORY_NAMES).or(named(COMMON_NAMES)) == Some(prefix.maker) {
                    Sign::PrefixAndSsid
                } else if prefix.shared || GROUND_GOODS.iter().any(|word| contains(ssid, word)) {
                    return None;
                } else {
                    Sign::Prefix
                };
                (prefix.maker, sign)
            }
        };
        Some(Self { mac, rssi_dbm, maker, sign })
    }

    /// Its class says what gave the aircraft away. One sign alone stays low enough for review.
    pub(super) fn observation(&self, time: Timestamp, sensor: &Arc<str>) -> Observation {
        let (class, confidence) = match self.sign {
            Sign::DjiElement(record) => {
                return self.dji_claim(record).into_observation(time, sensor);
            }
            Sign::PrefixAndSsid => ("wifi_vendor_prefix_and_ssid", 0.85),
            Sign::Prefix => ("wifi_vendor_prefix", 0.6),
            Sign::Ssid => ("wifi_ssid", 0.55),
        };
        let confidence = Confidence::rounded(confidence);
        let aircraft = Some(Aircraft {
            address: Some(self.mac.text()),
            transport: Some("wifi".into()),
            maker: Some(self.maker.into()),
            rssi_dbm: self.rssi_dbm.map(f32::from),
            ..Aircraft::default()
        });
        let bare = Observation::new(time, sensor.clone(), SensorKind::Rf, class, true, confidence);
        Observation { aircraft, ..bare }
    }

    fn dji_claim(&self, record: &'a [u8]) -> Claim<'a> {
        let mut claim = Claim {
            class: Some("dji_wifi_element"),
            address: Some(self.mac.text()),
            transport: Some("wifi"),
            maker: Some(DJI),
            rssi_dbm: self.rssi_dbm.map(f64::from),
            ..Claim::default()
        };
        read_dji_record(Cursor(record), &mut claim);
        claim
    }
}

/// Reads as far as the record goes. Published layouts disagree after the position, so the rest is left.
fn read_dji_record<'a>(mut record: Cursor<'a>, claim: &mut Claim<'a>) -> Option<()> {
    let in_flight = record.u8()? == DJI_FLIGHT;
    let mut has_fix = false;
    if in_flight {
        let [_version, _, _, state, _] = record.array()?;
        has_fix = state & 0x40 != 0;
    }
    if let Some(serial) = Padded::to_nul(record.take(16)?).printable() {
        claim.offer_id(serial.into(), BasicId::SERIAL);
    }
    let mut degrees =
        || Some(f64::from(i32::from_le_bytes(record.array()?)) / DJI_UNITS_PER_DEGREE);
    let (lon, lat) = (degrees()?, degrees()?);
    claim.position = Position::new(lat, lon).filter(|_| has_fix);
    Some(())
}

fn starts_with(ssid: &[u8], start: &str) -> bool {
    ssid.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
}

fn contains(ssid: &[u8], word: &str) -> bool {
    (0..ssid.len()).any(|at| starts_with(&ssid[at..], word))
}

/// Whether a name ends as a factory ends it, and not as in `Mavic-Guest`, `Tello_5GHz` or `Anafi-2024`.
fn ends_in_serial(ssid: &[u8]) -> bool {
    let Some(at) = ssid.iter().rposition(|byte| matches!(byte, b'-' | b'_')) else { return false };
    let tail = &ssid[at + 1..];
    let digits = tail.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_year =
        tail.len() == 4 && digits == 4 && matches!(tail[..2], [b'1', b'9'] | [b'2', b'0']);
    let is_hex = tail.len() >= 4 && digits > 0 && tail.iter().all(u8::is_ascii_hexdigit);
    let is_serial = tail.len() >= 6
        && digits >= 2
        && tail.iter().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    !ssid.contains(&b' ') && !is_year && (is_hex || is_serial)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DJI_BLOCK: Mac = Mac([0x60, 0x60, 0x1F, 1, 2, 3]);
    const OLD_PARROT_BLOCK: Mac = Mac([0xA0, 0x14, 0x3D, 1, 2, 3]);
    const ROUTER: Mac = Mac([0x02, 0x11, 0x22, 1, 2, 3]);

    fn observe(mac: Mac, ssid: &str, record: Option<&[u8]>) -> Option<Observation> {
        let drone = WifiDrone::recognise(mac, Some(-70), ssid.as_bytes(), record)?;
        Some(drone.observation(Timestamp::EPOCH, &"roof".into()))
    }

    #[test]
    fn the_class_says_what_gave_the_aircraft_away() {
        for (mac, ssid, class) in [
            (DJI_BLOCK, "Spark-1a2b3c", "wifi_vendor_prefix_and_ssid"),
            (OLD_PARROT_BLOCK, "Bebop2-L123456", "wifi_vendor_prefix_and_ssid"),
            (DJI_BLOCK, "", "wifi_vendor_prefix"),
            (Mac([0xE0, 0xB6, 0xF5, 0x8F, 0, 0]), "mine", "wifi_vendor_prefix"),
            (ROUTER, "TELLO-5A3F21", "wifi_ssid"),
            (ROUTER, "AnafiThermal-T000123", "wifi_ssid"),
        ] {
            assert_eq!(observe(mac, ssid, None).unwrap().class, class, "{ssid}");
        }
    }

    #[test]
    fn other_goods_and_routers_named_after_a_drone_are_no_drones() {
        for (mac, ssid) in [
            (DJI_BLOCK, "OsmoPocket3-1A2B"),
            (OLD_PARROT_BLOCK, "Parrot Zik 3"),
            (OLD_PARROT_BLOCK, "My Car"),
            (OLD_PARROT_BLOCK, "JumpingSumo-a12345"),
            (Mac([0xE0, 0xB6, 0xF5, 0x70, 0, 0]), "next to Yuneec's block"),
            (ROUTER, "SPARK-4F7A21"),
            (ROUTER, "Mavic"),
            (ROUTER, "Mavic Fans_123456"),
            (ROUTER, "Tello_5GHz"),
            (ROUTER, "Bebop-Cafe"),
            (ROUTER, "Anafi-2024"),
        ] {
            assert_eq!(observe(mac, ssid, None), None, "{ssid}");
        }
    }

    #[test]
    fn the_element_of_dji_gives_a_serial_and_a_position_once_it_has_a_fix() {
        for (state, position) in [(0x41, Some((56.0, -1.0))), (0x01, None)] {
            let mut element =
                vec![0x26, 0x37, 0x12, 0x58, 0x62, 0x13, DJI_FLIGHT, 2, 0, 0, state, 0];
            element.extend(b"0ASUF1234567\0\0\0\0");
            element.extend([-174_533_i32, 9_773_844].map(i32::to_le_bytes).as_flattened());
            let seen = observe(ROUTER, "", WifiDrone::dji_record(&element)).unwrap();
            let aircraft = seen.aircraft.unwrap();
            let rounded = |degrees: f64| (degrees * 1e5).round() / 1e5;
            assert_eq!(
                (&*seen.class, aircraft.id.as_deref()),
                ("dji_wifi_element", Some("0ASUF1234567"))
            );
            assert_eq!(
                aircraft.position.map(|at| (rounded(at.lat()), rounded(at.lon()))),
                position
            );
        }
    }
}
