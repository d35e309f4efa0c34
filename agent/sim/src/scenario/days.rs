//! Scenarios at scale: swarms, floods of made-up IDs, and whole days.

use fastrand::Rng;
use rooivalk_contracts::Label::{DroneDetected, FastIngress, PerimeterBreachCandidate as Breach};
use rooivalk_contracts::RiskLevel::Critical;

use super::Scenario;
use super::Truth::*;
use super::own_flights::{patrol, permit};
use super::script::*;
use crate::flight::{Flight, Waypoint};

const DAY: i32 = 86_400;

pub fn swarms() -> Vec<Scenario> {
    let formation = |name, count: i32| {
        let member =
            |n| flight(&format!("M{n}"), &[[0, n * 8 - 120, 604, 50], [70, n * 8 - 120, 44, 50]]);
        Scenario { flights: (0..count).map(member).collect(), ..scenario(name) }
    };
    vec![
        formation("a swarm of five", 5).so([Incidents(5), Alarm(Breach, Critical, 54.0)]),
        formation("a swarm of thirty", 30)
            .so([IncidentsOf("swarm", 1), AlarmFor("swarm", Breach, 51.0)]),
        formation("an aircraft that comes after a swarm", 30)
            .flies(hover("LATE", [900, 0], 40, 60))
            .so([AlarmFor("LATE", DroneDetected, 40.0)]),
        flood(10_000, 1),
        flood(10_000, 1).named("a flood where no zones are set").only("").so([
            IncidentsOf("swarm", 1),
            IncidentsOf("KNOWN", 1),
            IncidentsOf("NEWCOMER", 1),
            AtMostPackets(50),
        ]),
        flood(2_000, 4).named("a flood of IDs that each fly for a while"),
    ]
}

/// `count` made-up IDs in the minute from 30 s, each sent `frames` times, all over the site. One
/// real aircraft is known before them, and another flies in among them.
pub fn flood(count: u32, frames: u32) -> Scenario {
    let mut random = Rng::with_seed(count.into());
    let forged = |number: u32| {
        let seconds = 30.0 + 60.0 * f64::from(number) / f64::from(count);
        let [east, north] = [(); 2].map(|()| random.f64() * 2000.0 - 1000.0);
        let point = |step: u32| {
            Waypoint::new(seconds + f64::from(step), east + f64::from(step), north, 50.0)
        };
        Flight {
            path: (0..frames).map(point).collect(),
            ..flight(&format!("FAKE{number:08}"), &[])
        }
    };
    Scenario { flights: (0..count).map(forged).collect(), ..scenario("a flood of made-up IDs") }
        .flies(flight("KNOWN", &[[0, 0, 604, 50], [150, 0, -596, 50]]))
        .flies(flight("NEWCOMER", &[[50, -990, 0, 50], [130, 610, 0, 50]]))
        .so([
            IncidentsOf("swarm", 1),
            AtMostPackets(50),
            IncidentsOf("KNOWN", 1),
            AlarmFor("KNOWN", Breach, 51.0),
            AlarmFor("NEWCOMER", FastIngress, 60.0),
            AlarmFor("NEWCOMER", Breach, 90.0),
        ])
}

/// Days at a busy site with no intruder: traffic on every band, airliners, birds, helicopters,
/// mowers, the site's own patrols, a neighbour's drone, and emitters that come and go.
pub fn quiet_days(days: usize) -> Scenario {
    let every = |seconds: usize| (0..days as i32 * DAY).step_by(seconds);
    let steady = |sign: Sign, seconds| every(seconds).map(move |second| sign.at(second.into()));
    let mut signs = Vec::new();
    for (class, mhz, width) in [
        ("wifi", 2437.0, 17.0),
        ("ble", 2402.0, 1.0),
        ("lorawan", 868.1, 0.1),
        ("unknown", 915.0, 0.2),
    ] {
        signs.extend(steady(emitter(class, mhz, width, false), 10));
    }
    signs.extend(steady(link("analog_video", 5800.0), 10));
    signs.extend(steady(sound("other", 0.9), 10));
    signs.extend(steady(crewed([8000, 3000, 9000]), 10));
    signs.extend(steady(camera("bird", 0.9), 300));
    signs.extend(every(3600).map(|start| camera("drone", 0.55).at(f64::from(start + 1000))));
    let mut flights = Vec::new();
    for start in every(3 * 3600) {
        flights.push(patrol(start + 2000));
        signs.extend(link("ocusync_video", 2457.0).during(start + 2001, start + 2190));
        signs.extend(sound("drone", 0.9).during(start + 2010, start + 2170));
        signs.extend(crewed([500, 500, 200]).during(start + 5000, start + 5100));
        signs.extend(sound("drone", 0.7).during(start + 5020, start + 5080));
        signs.extend(sound("drone", 0.7).during(start + 6000, start + 7200));
        signs.extend(
            emitter("unknown", 2410.0 + f64::from(start % DAY) / 1e3, 1.0, true)
                .during(start + 9000, start + 9600),
        );
    }
    flights.extend(
        every(6 * 3600).map(|start| hover("NEIGHBOUR", [1500, 800], start + 3000, start + 3900)),
    );
    Scenario { flights, ..scenario("a quiet day at a busy site") }
        .with(&permit("00:00-24:00"))
        .with("[[mute]]\nfrequency = \"5800 MHz\"\n")
        .sees(signs)
        .so([Never(Breach), IncidentsOf("NEIGHBOUR", 4 * days), AtMostPackets(110 * days)])
}
