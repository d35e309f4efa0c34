//! Strangers that broadcast Remote ID.

use rooivalk_contracts::Label::{
    DroneDetected, FastIngress, Loitering, PerimeterBreachCandidate as Breach, SignalLoss,
};
use rooivalk_contracts::RiskLevel::{Critical, High, Medium};
use rooivalk_contracts::{PolicyStatus, RoutePath};

use super::Scenario;
use super::Truth::*;
use super::script::*;
use crate::flight::Transport::{Bt4, Bt5, WifiBeacon, WifiNan};

pub fn all() -> Vec<Scenario> {
    [movements(), zones(), identities()].concat()
}

/// From the north at 8 m/s. Its first report from inside the fence is at 51 s.
const APPROACH: &[[i32; 4]] = &[[0, 0, 604, 50], [70, 0, 44, 50]];
/// West to east at 8 m/s, never within 200 m of the fence.
const PASS: &[[i32; 4]] = &[[0, -400, 400, 50], [100, 400, 400, 50]];

fn movements() -> Vec<Scenario> {
    let orbit = [[0, 300, 300, 50], [50, -100, 300, 50], [100, 300, 300, 50]];
    let weave: Vec<_> = (0..=20).map(|step| [step * 2, 0, 205 - step % 2 * 12, 50]).collect();
    vec![
        scenario("a slow approach").flies(flight("A", APPROACH)).so([
            Alarm(DroneDetected, Medium, 0.0),
            Alarm(Breach, Critical, 51.0),
            Never(FastIngress),
            Incidents(1),
            Says("605 m N (000°) of the site, 405 m and 51 s from the yard fence, 50 m up, heading S at 8 m/s"),
            Decided(PolicyStatus::Redact, RoutePath::Escalate),
            AsksCloud(false),
        ]),
        scenario("a fast approach")
            .flies(flight("A", &[[0, 0, 1210, 50], [60, 0, 10, 50]]))
            .so([Alarm(FastIngress, Critical, 21.0), Alarm(Breach, Critical, 51.0), Incidents(1)]),
        scenario("a fast approach that turns away")
            .flies(flight("A", &[[0, 0, 700, 50], [10, 0, 500, 50], [50, 800, 500, 50]]))
            .so([Alarm(FastIngress, Critical, 0.0), Alarm(DroneDetected, Medium, 21.0), Never(Breach)]),
        scenario("a fast flight that passes the site by")
            .flies(flight("A", &[[0, -800, 260, 50], [80, 800, 260, 50]]))
            .so([Alarm(DroneDetected, Medium, 0.0), AtMostPackets(2)]),
        scenario("a slow flight that passes the site by").flies(flight("A", PASS)).so([Never(Loitering), AtMostPackets(2)]),
        scenario("a hover outside the fence")
            .flies(hover("A", [0, 300], 0, 100))
            .so([Alarm(Loitering, High, 60.0), Never(SignalLoss), Says("has loitered for 60 s")]),
        scenario("pacing along the fence").flies(flight("A", &orbit)).so([Alarm(Loitering, High, 67.0)]),
        scenario("a hover far away").flies(hover("A", [1500, 0], 0, 200)).so([Never(Loitering), AtMostPackets(2)]),
        scenario("a take-off inside the fence")
            .flies(flight("A", &[[0, 50, 50, 0], [20, 50, 50, 40]]))
            .so([Alarm(Breach, Critical, 0.0), Says("at ground level")]),
        scenario("a track that vanishes inside")
            .flies(flight("A", APPROACH))
            .so([Alarm(SignalLoss, High, 85.0), Says("vanished 15 s ago inside yard")]),
        scenario("a track that vanishes and comes back")
            .flies(hover("A", [0, 50], 0, 20))
            .flies(hover("A", [0, 80], 100, 120))
            .so([Alarm(SignalLoss, High, 35.0), Incidents(1)]),
        scenario("a crossing that leaves again")
            .flies(flight("A", &[[0, 0, 404, 50], [150, 0, -796, 50]]))
            .so([Alarm(Breach, Critical, 26.0), Never(SignalLoss), AtMostPackets(6)]),
        scenario("weaving over the fence").flies(flight("A", &weave)).so([Alarm(Breach, Critical, 1.0), AtMostPackets(5)]),
        scenario("two visits, an hour apart")
            .flies(hover("A", [900, 0], 0, 20))
            .flies(hover("A", [900, 0], 3600, 3620))
            .so([Incidents(2)]),
    ]
}

fn zones() -> Vec<Scenario> {
    let polygon = format!("{SITE}[[zone]]\nname = \"works\"\ngeojson = \"fence.geojson\"\n");
    let watch = "[[zone]]\nname = \"approach\"\nkind = \"watch\"\nradius = \"1 km\"\n";
    let floor = format!("{SITE}[[zone]]\nname = \"roofs\"\nradius = 200\nfloor = \"30 m\"\n");
    vec![
        scenario("any drone where no zones are set").only("").flies(flight("A", PASS)).so([
            Alarm(DroneDetected, High, 0.0),
            Says("at 56.00360, -1.00643"),
            AtMostPackets(6),
        ]),
        scenario("a site with a position and no zones")
            .only(SITE)
            .flies(hover("A", [300, 300], 0, 100))
            .so([Alarm(DroneDetected, High, 0.0), Says("NE (045°) of the site"), Never(Loitering)]),
        scenario("an overflight above the ceiling")
            .flies(flight("A", &[[0, 0, 600, 150], [60, 0, -600, 150]]))
            .so([Never(Breach), Never(FastIngress), AtMostPackets(2)]),
        scenario("a descent through the ceiling")
            .flies(flight("A", &[[0, 0, 50, 151], [30, 0, 50, 91]]))
            .so([Says("over yard but outside its heights"), Alarm(Breach, Critical, 16.0)]),
        scenario("a climb through the floor")
            .only(&floor)
            .flies(flight("A", &[[0, 0, 50, 1], [30, 0, 50, 61]]))
            .so([Alarm(Breach, Critical, 15.0)]),
        scenario("into the corner of a polygon")
            .only(&polygon)
            .flies(flight("A", &[[0, -180, 604, 50], [70, -180, 44, 50]]))
            .so([Alarm(Breach, Critical, 51.0), Says("inside Works")]),
        scenario("in a polygon's hole")
            .only(&polygon)
            .flies(hover("A", [120, 0], 0, 30))
            .so([Never(Breach), Incidents(1)]),
        scenario("vanishing in a watch zone").with(watch).flies(hover("A", [0, 900], 0, 20)).so([
            Alarm(DroneDetected, Medium, 0.0),
            Alarm(SignalLoss, High, 35.0),
            Never(Breach),
        ]),
    ]
}

fn identities() -> Vec<Scenario> {
    let (first_half, second_half) =
        ([[0, -400, 400, 50], [49, -8, 400, 50]], [[50, 0, 400, 50], [100, 400, 400, 50]]);
    let abreast = [[0, -400, 425, 50], [100, 400, 425, 50]];
    let glitch = unlocated("A").from("c2:01:00:00:00:01").placed([3000, 3000, 50]).at(10.5);
    vec![
        scenario("one aircraft on two transports")
            .flies(over(WifiBeacon, 1, flight("A", PASS)))
            .flies(over(WifiNan, 2, flight("A", PASS)))
            .so([Incidents(1)]),
        scenario("one aircraft with no ID on two transports")
            .flies(over(WifiBeacon, 1, flight("", PASS)))
            .flies(over(WifiNan, 2, flight("", PASS)))
            .so([Incidents(1)]),
        scenario("Bluetooth 4, one message at a time")
            .flies(over(Bt4, 1, flight("A", APPROACH)))
            .so([Alarm(DroneDetected, Medium, 0.0), AlarmFor("A", Breach, 51.0), Incidents(1)]),
        scenario("a Bluetooth address that changes in flight")
            .flies(over(Bt4, 1, flight("A", &first_half)))
            .flies(over(Bt4, 2, flight("A", &second_half)))
            .so([Incidents(1)]),
        scenario("an address that changes, and never an ID")
            .flies(over(Bt5, 1, flight("", &first_half)))
            .flies(over(Bt5, 2, flight("", &second_half)))
            .so([Incidents(1), Says("with no ID")]),
        scenario("two aircraft abreast")
            .flies(flight("A", PASS))
            .flies(flight("B", &abreast))
            .so([Incidents(2)]),
        scenario("two aircraft abreast with no IDs")
            .flies(over(WifiBeacon, 1, flight("", PASS)))
            .flies(over(WifiBeacon, 2, flight("", &abreast)))
            .so([Incidents(2)]),
        scenario("two aircraft with no IDs, one over the fence")
            .flies(over(WifiBeacon, 1, flight("", PASS)))
            .flies(over(WifiBeacon, 2, hover("", [0, 100], 20, 40)))
            .so([Alarm(Breach, Critical, 20.0), Incidents(2)]),
        scenario("one wild fix")
            .flies(over(WifiBeacon, 1, flight("A", PASS)))
            .sees([glitch])
            .so([Incidents(1), AtMostPackets(2)]),
        scenario("a stranger's serial in two places")
            .flies(over(WifiBeacon, 1, flight("A", PASS)))
            .flies(over(WifiBeacon, 2, hover("A", [0, -900], 20, 100)))
            .so([Incidents(2), Says("two places at once"), AsksCloud(true)]),
        scenario("a transmitter with no fix").sees(unlocated("A").during(0, 30)).so([
            Alarm(DroneDetected, Medium, 0.5),
            Says("gives no position"),
            AtMostPackets(2),
        ]),
    ]
}
