//! The words that scenarios are written in. Places are metres east and north of the site.

use rooivalk_contracts::{Confidence, Position, Timestamp};
use rooivalk_detect::{Aircraft, Emitter, Observation, SensorKind};

use super::{Scenario, Truth};
use crate::flight::{Flight, Transport, Waypoint, offset};

/// A site with a position and no zones.
pub const SITE: &str = "[site]\nposition = { lat = 56.0, lon = -1.0 }\ntimezone = \"UTC\"\n";

/// Follows [`SITE`]: a protected circle of 200 m, up to 120 m high.
pub const ZONES: &str = "[[zone]]\nname = \"yard\"\nradius = \"200 m\"\nceiling = \"120 m\"\n";

/// Noon on Monday 4 January 2027, in UTC.
const START_S: f64 = 1_799_064_000.0;

pub const OPERATOR_ID: &str = "SIMOPERATOR0042";

pub fn time(seconds: f64) -> Timestamp {
    Timestamp::from_seconds(START_S + seconds)
}

pub fn seconds(time: Timestamp) -> f64 {
    time.seconds() - START_S
}

pub fn place(east_m: f64, north_m: f64) -> Position {
    let site = Position::new(56.0, -1.0).and_then(|site| offset(site, east_m, north_m));
    site.expect("scenarios stay within kilometres of the site")
}

/// Where every operator stands.
pub fn operator_position() -> Position {
    place(-7777.0, -5555.0)
}

/// A square of 400 m round the site, with a public square of 100 m cut out of its east.
pub fn fence() -> String {
    let ring = |(east, half): (f64, f64)| {
        [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0)].map(|(x, y)| {
            let corner = place(east + x * half, y * half);
            [corner.lon(), corner.lat()]
        })
    };
    let geometry = serde_json::json!({"type": "Polygon", "coordinates": [ring((0.0, 200.0)), ring((120.0, 50.0))]});
    serde_json::json!({"type": "Feature", "properties": {"name": "Works"}, "geometry": geometry})
        .to_string()
}

/// A flight through `[seconds, east, north, height]`, with a Wi-Fi beacon each second.
pub fn flight(serial: &str, path: &[[i32; 4]]) -> Flight {
    let waypoint = |point: &[i32; 4]| {
        let [seconds, east, north, height] = point.map(f64::from);
        Waypoint::new(seconds, east, north, height)
    };
    let path: Vec<_> = path.iter().map(waypoint).collect();
    let operator = Some((OPERATOR_ID.to_owned(), operator_position()));
    Flight { operator, ..Flight::new(serial, place(0.0, 0.0), time(0.0), path) }
}

/// A flight that stays at `[east, north]`, 50 m up.
pub fn hover(serial: &str, [east, north]: [i32; 2], from: i32, until: i32) -> Flight {
    flight(serial, &[[from, east, north, 50], [until, east, north, 50]])
}

/// The same flight from another address.
pub fn over(transport: Transport, address: u8, flight: Flight) -> Flight {
    Flight { transport, mac: [0xC2, 1, 0, 0, 0, address], ..flight }
}

/// An observation with no time yet.
#[derive(Clone)]
pub struct Sign(Observation);

impl Sign {
    fn new(
        sensor: &str,
        kind: SensorKind,
        class: &'static str,
        drone: bool,
        confidence: f64,
    ) -> Self {
        Self(Observation::new(
            time(0.0),
            sensor.into(),
            kind,
            class,
            drone,
            Confidence::rounded(confidence),
        ))
    }

    pub fn at(&self, seconds: f64) -> Observation {
        Observation { time: time(seconds), ..self.0.clone() }
    }

    /// Once a second, half a second off the flights' beacons.
    pub fn during(&self, from: i32, until: i32) -> Vec<Observation> {
        (from..until).map(|second| self.at(f64::from(second) + 0.5)).collect()
    }

    pub fn unsure(mut self, confidence: f64) -> Self {
        self.0.confidence = Confidence::rounded(confidence);
        self
    }

    pub fn from(mut self, address: &str) -> Self {
        self.0.aircraft.get_or_insert_default().address = Some(address.to_owned());
        self
    }

    pub fn made_by(mut self, maker: &'static str) -> Self {
        self.0.aircraft.get_or_insert_default().maker = Some(maker.into());
        self
    }

    pub fn placed(mut self, [east, north, height]: [i32; 3]) -> Self {
        let aircraft = self.0.aircraft.take().unwrap_or_default();
        let position = Some(place(east.into(), north.into()));
        self.0.aircraft = Some(Aircraft { position, height_m: Some(height as f32), ..aircraft });
        self
    }

    fn emitting(mut self, mhz: f64, width_mhz: f64, hopping: bool, novel: bool) -> Self {
        let (center_hz, bandwidth_hz) = (mhz * 1e6, width_mhz * 1e6);
        self.0.emitter = Some(Emitter { center_hz, bandwidth_hz, snr_db: 18.0, hopping, novel });
        self
    }
}

/// A drone's link. Video stays on its frequency, and the rest hop.
pub fn link(class: &'static str, mhz: f64) -> Sign {
    let video = class.contains("video");
    Sign::new("sdr", SensorKind::Rf, class, true, 0.9).emitting(
        mhz,
        if video { 9.0 } else { 1.0 },
        !video,
        false,
    )
}

/// An emitter that is no drone.
pub fn emitter(class: &'static str, mhz: f64, width_mhz: f64, novel: bool) -> Sign {
    Sign::new("sdr", SensorKind::Rf, class, false, 0.85).emitting(mhz, width_mhz, false, novel)
}

/// An access point with a drone maker's address prefix.
pub fn drone_wifi(maker: &'static str, address: &str) -> Sign {
    Sign::new("roof", SensorKind::Rf, "wifi_vendor_prefix", true, 0.7).made_by(maker).from(address)
}

pub fn sound(class: &'static str, confidence: f64) -> Sign {
    Sign::new("mic", SensorKind::Audio, class, class == "drone", confidence)
}

pub fn camera(class: &'static str, confidence: f64) -> Sign {
    Sign::new("gate-cam", SensorKind::Camera, class, class == "drone", confidence).from("track 1")
}

pub fn radar(class: &'static str, at: [i32; 3]) -> Sign {
    Sign::new("radar", SensorKind::External, class, class == "drone", 0.8).placed(at)
}

pub fn crewed(at: [i32; 3]) -> Sign {
    Sign::new("adsb", SensorKind::External, Observation::CREWED_AIRCRAFT, false, 0.99)
        .from("4ca1d3")
        .placed(at)
}

/// A Remote ID transmitter that has no fix.
pub fn unlocated(serial: &str) -> Sign {
    let mut sign =
        Sign::new("relay", SensorKind::RemoteId, "remote_id", true, 0.95).from("c2:02:00:00:00:01");
    sign.0.aircraft.get_or_insert_default().id = Some(serial.to_owned());
    sign
}

/// A scenario at the site with [`ZONES`].
pub fn scenario(name: &'static str) -> Scenario {
    Scenario { name, config: format!("{SITE}{ZONES}"), ..Scenario::default() }
}

impl Scenario {
    pub(super) fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(super) fn only(self, config: &str) -> Self {
        Self { config: config.to_owned(), ..self }
    }

    pub(super) fn with(self, config: &str) -> Self {
        Self { config: self.config + config, ..self }
    }

    pub(super) fn flies(mut self, flight: Flight) -> Self {
        self.flights.push(flight);
        self
    }

    pub(super) fn sees(mut self, signs: impl IntoIterator<Item = Observation>) -> Self {
        self.signs.extend(signs);
        self.signs.sort_by_key(|sign| sign.time);
        self
    }

    /// Call it after [`Self::sees`], which puts signs in order of time.
    pub(super) fn sees_late(mut self, arrival: f64, sign: Observation) -> Self {
        self.signs.extend([sound("other", 0.9).at(arrival), sign]);
        self
    }

    pub(super) fn so(self, truths: impl Into<Vec<Truth>>) -> Self {
        Self { truths: truths.into(), ..self }
    }
}
