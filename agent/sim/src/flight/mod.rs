//! Scripted flights, as the frames that a real receiver would capture of them.
//!
//! ```
//! use rooivalk_contracts::{Position, Timestamp};
//! use rooivalk_sim::flight::{Flight, Waypoint, pcap};
//!
//! let site = Position::new(56.0, -1.0).unwrap();
//! // From 400 m north of the site to overhead in 40 s, at a height of 60 m.
//! let path = [Waypoint::new(0.0, 0.0, 400.0, 60.0), Waypoint::new(40.0, 0.0, 0.0, 60.0)];
//! let flight = Flight::new("SIMF000000000001", site, Timestamp::from_seconds(1.8e9), path);
//! assert_eq!(flight.observations("roof").len(), 41);
//! assert!(pcap(&flight.frames()).len() > 41 * 100);
//! ```

mod encode;

use std::time::Duration;

pub use encode::{Captured, neighbour_beacon, pcap};
use rooivalk_contracts::{Position, Timestamp};
use rooivalk_detect::Observation;
pub use rooivalk_detect::remote_id::Transport;
use rooivalk_detect::remote_id::{Frame, Receiver};

const METRES_PER_DEGREE: f64 = 111_195.0;

/// Where an aircraft is at one moment. Between two waypoints it flies straight, at a steady speed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Waypoint {
    /// Time since the flight's start.
    pub seconds: f64,
    /// Distance east of the flight's origin.
    pub east_m: f64,
    /// Distance north of the flight's origin.
    pub north_m: f64,
    /// Height above take-off.
    pub height_m: f64,
}

impl Waypoint {
    /// A waypoint.
    pub const fn new(seconds: f64, east_m: f64, north_m: f64, height_m: f64) -> Self {
        Self { seconds, east_m, north_m, height_m }
    }
}

/// One aircraft that broadcasts Remote ID along a path.
#[derive(Debug, Clone, PartialEq)]
pub struct Flight {
    /// Its serial number, of at most 20 characters. With an empty one it sends no Basic ID.
    pub serial: String,
    /// Its address.
    pub mac: [u8; 6],
    /// How it broadcasts.
    pub transport: Transport,
    /// The place from which waypoints are measured.
    pub origin: Position,
    /// The time from which waypoints are measured.
    pub start: Timestamp,
    /// Its waypoints, in order of time.
    pub path: Vec<Waypoint>,
    /// The time between two reports of its position.
    pub interval: Duration,
    /// Its operator's registration and position, if it sends them.
    pub operator: Option<(String, Position)>,
}

/// What an aircraft reports at one moment.
struct Fix {
    time: Timestamp,
    position: Position,
    height_m: f64,
    /// East, north and up.
    velocity_mps: [f64; 3],
    rssi_dbm: i8,
}

impl Flight {
    /// A flight that sends a Wi-Fi beacon each second, from an address that follows from its serial.
    pub fn new(
        serial: &str,
        origin: Position,
        start: Timestamp,
        path: impl Into<Vec<Waypoint>>,
    ) -> Self {
        let [a, b, c, d] = crc32fast::hash(serial.as_bytes()).to_be_bytes();
        Self {
            serial: serial.to_owned(),
            mac: [0xC2, 0, a, b, c, d],
            transport: Transport::WifiBeacon,
            origin,
            start,
            path: path.into(),
            interval: Duration::from_secs(1),
            operator: None,
        }
    }

    /// Every frame from the first waypoint to the last, as a receiver at the origin captures it.
    pub fn frames(&self) -> Vec<Captured> {
        let first = self.path.first().map_or(0.0, |first| first.seconds);
        let step = self.interval.as_secs_f64().max(1e-3);
        let fixes =
            (0_u32..).map_while(|count| Some((count, self.fix(first + f64::from(count) * step)?)));
        fixes.flat_map(|(count, fix)| encode::frames(self, &fix, count as u8)).collect()
    }

    /// What the agent's own decoder makes of [`Self::frames`].
    pub fn observations(&self, sensor: &str) -> Vec<Observation> {
        let (mut receiver, mut seen, sensor) = (Receiver::default(), Vec::new(), sensor.into());
        for Captured { time, link, bytes } in self.frames() {
            let frame = Frame { time, link, bytes: &bytes, snapped: false };
            receiver.receive(&frame, |heard| seen.extend(heard.observation(time, &sensor)));
        }
        seen
    }

    fn fix(&self, seconds: f64) -> Option<Fix> {
        let next = self.path.iter().position(|point| point.seconds + 1e-9 >= seconds)?;
        let next = next.max(1).min(self.path.len() - 1);
        let (from, to) = (self.path[next.saturating_sub(1)], self.path[next]);
        let [start, end] = [from, to].map(|point| [point.east_m, point.north_m, point.height_m]);
        let velocity_mps =
            [0, 1, 2].map(|i| (end[i] - start[i]) / (to.seconds - from.seconds).max(1e-9));
        let [east_m, north_m, height_m] =
            [0, 1, 2].map(|i| start[i] + velocity_mps[i] * (seconds - from.seconds));
        // 20 dBm at 2.4 GHz through free space.
        let range_m = east_m.hypot(north_m).hypot(height_m).max(1.0);
        Some(Fix {
            time: Timestamp::from_seconds(self.start.seconds() + seconds),
            position: offset(self.origin, east_m, north_m)?,
            height_m,
            velocity_mps,
            rssi_dbm: (-20.0 - 20.0 * range_m.log10()) as i8,
        })
    }
}

/// The place so far east and north of `origin`, on a sphere. Good for a few kilometres.
pub fn offset(origin: Position, east_m: f64, north_m: f64) -> Option<Position> {
    let lon = origin.lon() + east_m / METRES_PER_DEGREE / origin.lat().to_radians().cos();
    Position::new(
        origin.lat() + north_m / METRES_PER_DEGREE,
        (lon + 180.0).rem_euclid(360.0) - 180.0,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_transport_carries_the_scripted_flight() {
        let site = Position::new(56.0, -1.0).unwrap();
        let path = [Waypoint::new(0.0, 300.0, 0.0, 50.0), Waypoint::new(20.0, 100.0, 0.0, 70.0)];
        for &transport in Transport::ALL {
            let operator = Some(("SIMOP1".into(), site));
            let flight =
                Flight { transport, operator, ..Flight::new("SIM1", site, Timestamp::EPOCH, path) };
            let seen = flight.observations("roof");
            let aircraft: Vec<_> = seen.iter().filter_map(|seen| seen.aircraft.as_ref()).collect();
            let fixes: Vec<_> = aircraft.iter().filter(|fix| fix.position.is_some()).collect();
            assert_eq!((fixes.len(), fixes[10].position), (21, offset(site, 200.0, 0.0)));
            let motion = [fixes[10].height_m, fixes[10].speed_mps, fixes[10].course_deg];
            assert_eq!(motion, [60.0, 10.0, 270.0].map(Some));
            assert_eq!(fixes[0].transport.as_deref(), Some(transport.as_str()));
            assert!(aircraft.iter().any(|aircraft| aircraft.id.as_deref() == Some("SIM1")));
            assert!(
                seen.iter()
                    .any(|seen| seen.operator.as_ref().is_some_and(|o| o.position == Some(site)))
            );
        }
    }
}
