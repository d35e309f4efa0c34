//! Radio, sound, cameras and radar, alone and together.

use rooivalk_contracts::Label::{
    DroneDetected, OperatorAttentionRequired as Attention, PerimeterBreachCandidate as Breach,
    RfAnomaly, RfInterference,
};
use rooivalk_contracts::PolicyStatus::{Allow, Deny, Review};
use rooivalk_contracts::RiskLevel::{Critical, High, Low, Medium};
use rooivalk_contracts::RoutePath::{Direct, Escalate, ToolFirst};

use super::Scenario;
use super::Truth::*;
use super::script::*;

pub fn all() -> Vec<Scenario> {
    [radio(), harmless(), together()].concat()
}

fn radio() -> Vec<Scenario> {
    let muted = |name| scenario(name).with("[[mute]]\nfrequency = \"2440 MHz\"\n");
    let restless = (0..300)
        .map(|step| emitter("unknown", 2400.0 + f64::from(step) * 0.3, 0.1, true).at(step.into()));
    vec![
        scenario("a control link with no Remote ID")
            .sees(link("expresslrs", 2440.0).during(0, 1000))
            .so([
                Alarm(RfAnomaly, Medium, 0.5),
                Says("(ExpressLRS) hopping in the 2.4 GHz band"),
                IncidentsOf("expresslrs 2.4 GHz", 1),
                Confidence(0.9),
                Decided(Allow, Escalate),
                AtMostPackets(2),
            ]),
        scenario("one DroneID burst, and no zones")
            .only("")
            .sees([link("dji_droneid", 2429.5).at(0.0)])
            .so([Alarm(RfAnomaly, High, 0.0)]),
        scenario("a faint link").sees(link("frsky", 2440.0).unsure(0.6).during(0, 20)).so([
            Alarm(RfAnomaly, Medium, 0.5),
            Decided(Review, Escalate),
            AsksCloud(true),
        ]),
        scenario("the three links of one DJI")
            .sees(link("dji_droneid", 2429.5).during(0, 30))
            .sees(link("ocusync_video", 5785.0).during(1, 30))
            .sees(link("ocusync_uplink", 2440.0).during(2, 30))
            .so([Incidents(1), Never(DroneDetected), Confidence(0.9)]),
        scenario("two video links")
            .sees(link("analog_video", 5740.0).during(0, 30))
            .sees(link("analog_video", 5880.0).during(5, 30))
            .so([Incidents(2)]),
        scenario("a Wi-Fi drone")
            .sees(drone_wifi("Parrot", "90:3a:e6:00:00:01").during(0, 30))
            .so([Alarm(RfAnomaly, Medium, 0.5), Says("vendor prefix"), Incidents(1)]),
        scenario("a new unknown emitter")
            .sees(emitter("unknown", 2455.0, 2.0, true).during(0, 600))
            .so([Alarm(RfAnomaly, Low, 0.5), AsksCloud(true), AtMostPackets(2)]),
        scenario("a band full of unknown emitters")
            .sees(restless)
            .so([Harmless, AtMostPackets(16)]),
        scenario("a GNSS jammer")
            .sees(emitter("interference", 1575.4, 20.0, true).during(0, 40))
            .so([Alarm(RfInterference, High, 0.5), Says("GNSS L1")]),
        muted("a muted video camera")
            .sees(link("analog_video", 2440.3).during(0, 60))
            .so([Decided(Deny, Direct), Incidents(0)]),
        muted("a drone's video beside a muted camera")
            .sees(link("analog_video", 2440.3).during(0, 60))
            .sees(link("analog_video", 2444.0).during(20, 60))
            .so([Alarm(RfAnomaly, Medium, 20.5), Incidents(1)]),
        muted("a link that hops over a muted frequency")
            .sees(link("expresslrs", 2440.0).during(0, 60))
            .so([Alarm(RfAnomaly, Medium, 0.5)]),
        muted("a jammer centred on a muted frequency")
            .sees(emitter("interference", 2440.0, 80.0, true).during(0, 20))
            .so([Alarm(RfInterference, High, 0.5)]),
    ]
}

fn harmless() -> Vec<Scenario> {
    let heard = |from, until| sound("drone", 0.95).during(from, until);
    vec![
        scenario("the site's Wi-Fi")
            .sees(emitter("wifi", 2437.0, 17.0, false).during(0, 100))
            .so([Incidents(0)]),
        scenario("a mower").sees(heard(0, 900)).so([
            Harmless,
            Decided(Review, ToolFirst),
            Never(DroneDetected),
            AtMostPackets(2),
        ]),
        scenario("a mower, and no zones")
            .only("")
            .sees(heard(0, 100))
            .so([Harmless, Decided(Review, Escalate)]),
        scenario("a mower beside a new emitter")
            .sees(heard(0, 100))
            .sees(emitter("unknown", 2455.0, 2.0, true).during(0, 100))
            .so([Harmless, Incidents(2)]),
        scenario("a helicopter")
            .sees(crewed([300, 300, 150]).during(0, 60))
            .sees(heard(10, 50))
            .so([Decided(Review, Direct), Incidents(0)]),
        scenario("a helicopter that is heard before it is seen")
            .sees(heard(0, 50))
            .sees([1.0, 20.0, 40.0].map(|at| crewed([300, 300, 150]).at(at)))
            .so([Incidents(0)]),
        scenario("a helicopter that a camera takes for a drone")
            .sees(crewed([300, 300, 150]).during(0, 60))
            .sees(heard(10, 50))
            .sees(camera("drone", 0.55).during(20, 25))
            .so([Harmless]),
        scenario("an airliner overhead explains no sound")
            .sees(crewed([0, 0, 10_000]).during(0, 60))
            .sees(heard(10, 50))
            .so([Alarm(Attention, Low, 10.5), Harmless]),
        scenario("a bird on camera").sees(camera("bird", 0.9).during(0, 20)).so([Incidents(0)]),
        scenario("a bird that a camera takes for a drone")
            .only("")
            .sees(camera("drone", 0.56).during(0, 5))
            .so([Harmless, Incidents(1)]),
        scenario("a bird over a mower")
            .sees(heard(0, 60))
            .sees(camera("bird", 0.9).during(10, 20))
            .so([Harmless]),
    ]
}

fn together() -> Vec<Scenario> {
    let (elrs, heard) = (link("expresslrs", 2440.0), sound("drone", 0.8));
    let near = |serial, from, until| hover(serial, [0, 300], from, until);
    let plots = (0..20).map(|step| {
        radar("drone", [0, 285 - step * 10, 50]).from("plot 7").at(f64::from(step) * 2.0)
    });
    vec![
        scenario("a link, then its sound")
            .sees(elrs.during(0, 40))
            .sees(heard.during(20, 40))
            .so([Alarm(DroneDetected, Medium, 20.5), Incidents(1), Confidence(0.96)]),
        scenario("a sound, then a camera hit")
            .sees(heard.during(0, 40))
            .sees(camera("drone", 0.7).during(20, 40))
            .so([Alarm(DroneDetected, Medium, 20.5), Incidents(1), AsksCloud(false)]),
        scenario("a link, then its Remote ID")
            .sees(link("ocusync_video", 2437.0).during(0, 40))
            .flies(near("1581FSIM000000000002", 20, 40))
            .so([Alarm(DroneDetected, Medium, 20.0), Incidents(1)]),
        scenario("Remote ID, then its link and its sound")
            .flies(near("A", 0, 40))
            .sees(elrs.during(5, 40))
            .sees(heard.during(10, 40))
            .so([Incidents(1), Says("radio, Remote ID and sound")]),
        scenario("a DJI, and another maker's link")
            .flies(near("1581FSIM000000000002", 0, 40))
            .sees(elrs.during(5, 40))
            .so([Alarm(RfAnomaly, Medium, 5.5), Incidents(2)]),
        scenario("a sound too far from the known aircraft")
            .flies(hover("A", [2500, 0], 0, 40))
            .sees(heard.during(10, 40))
            .so([Incidents(2)]),
        scenario("a link, and a sound minutes later")
            .sees(elrs.during(0, 10))
            .sees(heard.during(100, 110))
            .so([Never(DroneDetected), Incidents(2)]),
        scenario("a late camera hit on an open incident")
            .sees(elrs.during(0, 10))
            .sees_late(60.0, camera("drone", 0.9).at(5.0))
            .so([Alarm(DroneDetected, Medium, 60.0), Incidents(1)]),
        scenario("a late camera hit on a closed incident")
            .sees(elrs.during(0, 10))
            .sees(link("crossfire", 868.0).during(290, 300))
            .sees_late(300.0, camera("drone", 0.9).at(5.0))
            .so([Never(DroneDetected), Incidents(2)]),
        scenario("a camera's track that is renumbered")
            .sees(camera("drone", 0.9).during(0, 10))
            .sees(camera("drone", 0.9).from("track 2").during(10, 20))
            .so([Incidents(1)]),
        scenario("two drones on one camera")
            .sees(camera("drone", 0.9).during(0, 20))
            .sees(camera("drone", 0.9).from("track 2").during(10, 20))
            .so([Incidents(2)]),
        scenario("a link while a camera sees only a bird")
            .sees(elrs.during(0, 40))
            .sees(camera("bird", 0.9).during(10, 20))
            .so([Alarm(Attention, Medium, 10.5), AsksCloud(true), Incidents(1)]),
        scenario("a bird does not put Remote ID in doubt")
            .flies(near("A", 0, 40))
            .sees(camera("bird", 0.9).during(10, 20))
            .so([Never(Attention), AsksCloud(false)]),
        scenario("radar and Remote ID on one aircraft")
            .flies(near("A", 0, 40))
            .sees(radar("drone", [15, 310, 45]).from("plot 7").during(5, 40))
            .so([Incidents(1)]),
        scenario("radar alone, over the fence")
            .sees(plots)
            .so([Alarm(Breach, Critical, 18.0), Incidents(1)]),
        Scenario { deafness: Some((60.0, 200.0)), ..scenario("a deaf sensor") }.so([
            Alarm(Attention, High, 60.0),
            Says("Cleared after"),
            Incidents(1),
        ]),
        Scenario {
            deafness: Some((5.0, 200.0)),
            ..scenario("a link while another sensor is deaf")
        }
        .sees(elrs.during(30, 40))
        .so([Alarm(RfAnomaly, Medium, 30.5), Incidents(2)]),
    ]
}
