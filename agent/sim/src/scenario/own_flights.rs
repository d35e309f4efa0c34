//! The site's own aircraft, and those who would hide behind it.

use rooivalk_contracts::Label::{
    DroneDetected, OperatorAttentionRequired as Attention, PerimeterBreachCandidate as Breach,
    RfAnomaly,
};
use rooivalk_contracts::RiskLevel::{Critical, Low, Medium};
use rooivalk_contracts::{PolicyStatus, RoutePath};

use super::Scenario;
use super::Truth::{self, *};
use super::script::*;
use crate::flight::Flight;
use crate::flight::Transport::{Bt4, WifiBeacon};

/// A serial with DJI's maker code.
pub const OWN: &str = "1581FSIM000000000001";
const DENIED: Truth = Decided(PolicyStatus::Deny, RoutePath::Direct);

/// A site whose own aircraft may fly in the yard, up to 80 m, in `hours`.
pub fn permit(hours: &str) -> String {
    format!(
        "[[own_aircraft]]\nid = \"{OWN}\"\nzones = [\"yard\"]\nceiling = \"80 m\"\nhours = [\"{hours}\"]\n"
    )
}

/// A round of the yard that takes three minutes.
pub fn patrol(from: i32) -> Flight {
    let path = [[0, 0, 0, 0], [60, 120, 0, 50], [120, 0, 120, 50], [180, 0, 0, 0]];
    over(
        WifiBeacon,
        1,
        flight(OWN, &path.map(|[seconds, east, north, up]| [from + seconds, east, north, up])),
    )
}

fn at_work(name: &'static str) -> Scenario {
    scenario(name).with(&permit("Mon-Fri 08:00-17:00"))
}

pub fn all() -> Vec<Scenario> {
    [permits(), copies(), links()].concat()
}

fn permits() -> Vec<Scenario> {
    // Its position is heard two seconds before its ID.
    let slow_id = over(WifiBeacon, 1, flight("", &[[0, 0, 0, 0], [1, 0, 0, 0]]));
    let lost_id = over(WifiBeacon, 1, flight("", &[[0, 0, 0, 0], [9, 0, 0, 0]]));
    vec![
        at_work("the site's own patrol").flies(patrol(0)).so([DENIED, Incidents(0)]),
        at_work("its own patrol on Bluetooth 4")
            .flies(over(Bt4, 1, patrol(0)))
            .so([DENIED, Incidents(0)]),
        at_work("its own patrol, slow to give its ID")
            .flies(slow_id)
            .flies(patrol(2))
            .so([DENIED, Incidents(0)]),
        at_work("its own patrol, whose ID is missed for long")
            .flies(lost_id)
            .flies(patrol(10))
            .so([DENIED, Says("Stood down"), AtMostPackets(2)]),
        at_work("its own aircraft, waiting for a fix")
            .sees(unlocated(OWN).during(0, 60))
            .flies(patrol(60))
            .so([DENIED, Incidents(0)]),
        at_work("its serial with never a position")
            .sees(unlocated(OWN).during(0, 200))
            .so([Alarm(DroneDetected, Medium, 91.5)]),
        scenario("its serial on a day off")
            .with(&permit("Sat,Sun"))
            .flies(patrol(0))
            .so([Alarm(Breach, Critical, 0.0), Says("outside its permitted time")]),
        scenario("its flight past the end of its hours")
            .with(&permit("08:00-12:01"))
            .flies(patrol(0))
            .so([DENIED, Alarm(Breach, Critical, 60.0)]),
        at_work("its flight out of its zone")
            .flies(flight(OWN, &[[0, 0, 2, 50], [80, 0, 402, 50]]))
            .so([DENIED, Alarm(DroneDetected, Medium, 42.0), Says("permitted space")]),
        at_work("its climb above its ceiling")
            .flies(flight(OWN, &[[0, 0, 0, 1], [50, 0, 0, 101]]))
            .so([Alarm(Breach, Critical, 40.0)]),
        at_work("an aircraft with no ID where its own may fly")
            .flies(hover("", [50, 50], 0, 30))
            .so([Alarm(Breach, Critical, 3.0)]),
    ]
}

fn copies() -> Vec<Scenario> {
    let during = |name| at_work(name).flies(patrol(0));
    vec![
        during("an intruder during its flight")
            .flies(hover("B", [-100, -100], 30, 60))
            .so([AlarmFor("B", Breach, 30.0), Incidents(1)]),
        during("an intruder with no ID during its flight")
            .flies(over(WifiBeacon, 2, hover("", [90, 20], 30, 60)))
            .so([Alarm(Breach, Critical, 30.0), Incidents(1)]),
        during("its serial, copied outside the fence")
            .flies(over(WifiBeacon, 2, hover(OWN, [0, -600], 30, 60)))
            .so([Alarm(DroneDetected, Medium, 30.0), Says("two places at once")]),
        during("its serial, copied inside the fence")
            .flies(over(WifiBeacon, 2, hover(OWN, [-120, -100], 30, 60)))
            .so([Alarm(Breach, Critical, 30.0), Incidents(2), AsksCloud(true)]),
        during("its serial, copied in lower case")
            .flies(over(WifiBeacon, 2, hover(&OWN.to_lowercase(), [-120, -100], 30, 60)))
            .so([Alarm(Breach, Critical, 30.0), Incidents(2)]),
        during("its serial, copied on Bluetooth 4")
            .flies(over(Bt4, 2, hover(OWN, [-120, -100], 30, 60)))
            .so([Alarm(Breach, Critical, 30.0), Incidents(2)]),
        during("its serial and its address, both copied")
            .flies(over(WifiBeacon, 1, hover(OWN, [-120, -100], 30, 60)))
            .so([Alarm(Breach, Critical, 31.0), Incidents(2)]),
        during("radar on its own aircraft")
            .sees([radar("drone", [125, 5, 50]).at(60.5)])
            .so([Incidents(0)]),
        during("radar on another aircraft during its flight")
            .sees([radar("drone", [-120, -100, 50]).at(60.5)])
            .so([Alarm(Breach, Critical, 60.5), Incidents(1)]),
    ]
}

fn links() -> Vec<Scenario> {
    let video = || link("ocusync_video", 2437.0);
    let linked = |name| at_work(name).flies(patrol(100)).sees(video().during(101, 290));
    vec![
        linked("its own links")
            .sees(link("dji_droneid", 2429.5).during(102, 280))
            .so([DENIED, Incidents(0)]),
        at_work("its own link, just before its Remote ID")
            .flies(patrol(100))
            .sees(video().during(99, 280))
            .so([Incidents(0)]),
        at_work("its own link, up ten seconds early")
            .flies(patrol(100))
            .sees(video().during(90, 280))
            .so([Says("Stood down"), AtMostPackets(2)]),
        at_work("a listed link of its own")
            .with("links = [\"expresslrs\"]\n")
            .flies(patrol(100))
            .sees(link("expresslrs", 2440.0).during(100, 280))
            .so([Incidents(0)]),
        linked("another maker's link that begins with its flight")
            .sees(link("expresslrs", 2440.0).during(101, 150))
            .so([Alarm(RfAnomaly, Medium, 101.5), Incidents(1), Says("own aircraft flies")]),
        linked("its maker's link, beginning in mid-flight")
            .sees(link("ocusync_video", 5785.0).during(180, 220))
            .so([Alarm(RfAnomaly, Medium, 180.5), Incidents(1)]),
        at_work("its maker's link, there long before its flight")
            .flies(patrol(100))
            .sees(video().during(0, 280))
            .so([Alarm(RfAnomaly, Medium, 0.5), Incidents(1), Says("Ended after 5 min")]),
        linked("a link that outlasts its flight")
            .sees(video().during(290, 500))
            .so([Alarm(RfAnomaly, Medium, 340.5)]),
        linked("the sound of its flight")
            .sees(sound("drone", 0.9).during(101, 280))
            .so([Alarm(Attention, Low, 101.5), Harmless]),
        linked("a camera hit during its flight")
            .sees(camera("drone", 0.9).during(150, 160))
            .so([Alarm(Attention, Medium, 150.5)]),
    ]
}
