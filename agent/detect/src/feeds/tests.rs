//! Each format, read as a live feed and as a recording.

use jiff::tz::{TimeZone, offset};
use rooivalk_contracts::Position;

use super::*;
use crate::Aircraft;

const NOON: f64 = 1_767_268_800.0;

const DETECTOR: &str = r#"{"event":"drone_alerts_batch","timestamp":"2026-01-01T14:00:02","alerts":[{"event":"drone_detected","timestamp":"2026-01-01T14:00:00.500000","source_id":"cam","detection":{"class_name":"drone","confidence":0.7,"bbox":[1,2,3,4],"drone_score":0.8,"track_id":3,"is_drone":true}}]}"#;
const FRIGATE: &str = r#"{"type":"new","after":{"id":"a1","camera":"gate","frame_time":1767268801.0,"label":"drone","score":0.9,"false_positive":false,"end_time":null}}"#;
const DRONEID: &str = r#"[{"Basic ID":{"id":"S1","ua_type":"Helicopter (or Multirotor)"},"MAC":"C2:00:00:00:00:01"},{"Location/Vector Message":{"latitude":"56.0010000","longitude":"-1.0","speed":"5.0 m/s","direction":361,"height_agl":"Undefined"}},{"System Message":{"latitude":55.5,"longitude":-1.5}}]"#;
const ESP32: &str = r#"{"Basic ID":{"id":"S1","MAC":"c2:00:00:00:00:01"},"Location/Vector Message":{"latitude":56.001,"longitude":-1},"System Message":{"latitude":56.001,"longitude":-1,"operator_lat":55.5,"operator_lon":-1.5}}"#;
const DRAGONSYNC: &str = r#"{"id":"drone-S1","mac":"c2:00:00:00:00:01","lat":56.001,"lon":-1.0,"height":0.0,"pilot_lat":55.5,"pilot_lon":-1.5}"#;
const MESH_MAPPER: &str = r#"{"mac":"c2:00:00:00:00:01","drone_lat":56.001,"drone_long":-1.0,"drone_altitude":-1000,"pilot_lat":55.5,"pilot_long":-1.5,"basic_id":"S1"}"#;
const SBS: &str = "MSG,4,1,1,F00001,1,2026/01/01,14:00:00.000,,,,,100,90,,,,,,,,0\r\nMSG,3,1,1,F00001,1,2026/01/01,14:00:01.000,,,,1000H,,,56.1,-1.1,,,0,,0,0\r\n";
const AIRCRAFT: &str = "{\"now\":1767268800,\n\"aircraft\":[\n{\"hex\":\"f00005\",\"category\":\"B6\",\"seen\":1},\n{\"hex\":\"f00001\",\"lat\":56.1,\"lon\":-1.1,\"seen_pos\":40},\n{\"hex\":\"f00002\",\"lat\":56.1,\"lon\":-1.1,\"seen_pos\":400}\n]}";
const RTL_433: &str = r#"{"time":"2026-01-01 14:00:03","model":"Nexus-TH","id":42,"freq":433.92}"#;
const GPSD: &str =
    r#"{"class":"TPV","mode":3,"time":"2026-01-01T12:00:00Z","lat":56.0,"lon":-1.0,"eph":20}"#;
const EVENT: &str = r#"{"time":1767268800.5,"sensor":"radar","kind":"external","class":"quad","drone":true,"confidence":0.9,"aircraft":{"id":"R1","position":{"lat":56.0,"lon":-1.0},"height_m":40.0},"features":{"rcs_m2":0.01}}"#;

fn items(text: &[u8], clock: Clock) -> Vec<Result<Item, LineError>> {
    let (mut reader, mut items) = (Reader::new("feed".into(), clock), Vec::new());
    reader.push(text, Timestamp::from_seconds(NOON + 100.0), |item| items.push(item));
    reader.finish(|item| items.push(item));
    items
}

/// Read where the clocks are two hours ahead of UTC.
fn recorded(text: &str) -> Vec<Observation> {
    let items = items(text.as_bytes(), Clock::Recording(TimeZone::fixed(offset(2))));
    items
        .into_iter()
        .filter_map(
            |item| if let Item::Observation(seen) = item.unwrap() { Some(seen) } else { None },
        )
        .collect()
}

fn live(text: &str) -> Result<Vec<Observation>, LineError> {
    read_events(text.as_bytes(), Timestamp::from_seconds(NOON + 100.0), &"feed".into())
}

fn seconds_past_noon(seen: &[Observation]) -> Vec<f64> {
    seen.iter().map(|seen| seen.time.seconds() - NOON).collect()
}

fn aircraft(seen: &Observation) -> Aircraft {
    seen.aircraft.clone().unwrap()
}

#[test]
fn a_live_feed_is_timed_by_receipt_and_a_recording_by_its_own_clocks() {
    let mixed = [DETECTOR, FRIGATE, SBS, RTL_433, AIRCRAFT].join("\n");
    assert_eq!(seconds_past_noon(&live(&mixed).unwrap()), [98.5, 100.0, 100.0, 100.0, 60.0, 99.0]);
    assert_eq!(seconds_past_noon(&recorded(&mixed)), [0.5, 1.0, 1.0, 3.0, -40.0, -1.0]);
}

#[test]
fn a_time_that_cannot_be_read_is_refused_in_a_recording_and_is_not_needed_live() {
    for time in ["\"01/02/2026 14:00\"", "1767268800000"] {
        let line = RTL_433.replace("\"2026-01-01 14:00:03\"", time);
        assert!(items(line.as_bytes(), Clock::Recording(TimeZone::UTC))[0].is_err(), "{time}");
        assert_eq!(seconds_past_noon(&live(&line).unwrap()), [100.0]);
    }
}

#[test]
fn numbers_read_alike_as_text_and_with_a_point() {
    assert_eq!(live(&DETECTOR.replace(":3,", ":3.0,").replace("0.8", "\"0.8\"")), live(DETECTOR));
}

#[test]
fn an_observation_may_be_late_but_never_from_the_future_or_from_1970() {
    let at = |time: f64| format!("{{\"drone\":true,\"confidence\":1,\"time\":{time}}}\n");
    let seen = live(&[NOON + 90.0, NOON + 9000.0, 12.0].map(at).concat()).unwrap();
    assert_eq!(seconds_past_noon(&seen), [90.0, 100.0, 100.0]);
}

#[test]
fn a_recording_with_no_times_holds_one_record_a_second_from_each_sender() {
    let other = MESH_MAPPER.replace("00:01", "00:02");
    let seen = recorded(&[MESH_MAPPER, &other, MESH_MAPPER, &other].join("\n"));
    assert_eq!(
        seen.iter().map(|seen| seen.time.seconds()).collect::<Vec<_>>(),
        [0.0, 0.0, 1.0, 1.0]
    );
}

#[test]
fn every_receiver_keeps_the_aircraft_and_the_operator_apart() {
    for line in [DRONEID, ESP32, DRAGONSYNC, MESH_MAPPER] {
        let seen = live(line).unwrap().remove(0);
        let Aircraft { id, address, position, height_m, altitude_m, course_deg, .. } =
            aircraft(&seen);
        assert_eq!((id.unwrap(), address.unwrap()), ("S1".into(), "c2:00:00:00:00:01".into()));
        assert_eq!(
            (position, [height_m, altitude_m, course_deg]),
            (Position::new(56.001, -1.0), [None; 3])
        );
        assert_eq!(
            (seen.kind, seen.operator.unwrap().position),
            (SensorKind::RemoteId, Position::new(55.5, -1.5))
        );
    }
    let no_operator = ESP32.replace(r#","operator_lat":55.5,"operator_lon":-1.5"#, "");
    assert_eq!(live(&no_operator).unwrap()[0].operator, None);
}

#[test]
fn an_aircraft_with_no_fix_is_not_drawn_at_zero() {
    for line in [ESP32, DRAGONSYNC, MESH_MAPPER] {
        let line = line.replace("56.001", "0.0").replace(":-1.0,", ":0,").replace(":-1}", ":0}");
        assert_eq!(aircraft(&live(&line).unwrap()[0]).position, None, "{line}");
    }
}

#[test]
fn an_alert_is_a_drone_with_no_identity_and_no_place() {
    for line in [DRONEID.replace("S1", "drone-alert"), DRAGONSYNC.replace("S1", "alert")] {
        let seen = live(&line).unwrap().remove(0);
        assert_eq!(
            (seen.drone, seen.kind, aircraft(&seen).id, aircraft(&seen).position),
            (true, SensorKind::Rf, None, None)
        );
    }
}

#[test]
fn only_category_b6_of_ads_b_is_a_drone_and_sbs_lines_join_by_address() {
    let seen = live(&[AIRCRAFT, SBS].join("\n")).unwrap();
    assert_eq!(seen.iter().map(|seen| seen.drone).collect::<Vec<_>>(), [false, true, false]);
    let joined = aircraft(&seen[2]);
    assert_eq!(
        [joined.altitude_m, joined.speed_mps, joined.course_deg],
        [305.0, 51.0, 90.0].map(Some)
    );
    assert_eq!(seen[2].class, Observation::CREWED_AIRCRAFT);
}

#[test]
fn an_sbs_log_reads_the_same_after_a_spreadsheet() {
    let quoted = SBS.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    for log in [SBS.replace(',', ";").replace('.', ","), SBS.replace(',', "\t"), quoted] {
        assert!(is_feed(log.as_bytes()), "{log}");
        assert_eq!(recorded(&log), recorded(SBS), "{log}");
    }
}

#[test]
fn the_ground_flag_of_sbs_is_read_as_a_number() {
    for (flag, altitude_m) in [("0.0", Some(305.0)), ("-1", None), ("1.0", None)] {
        let seen = live(&SBS.replace(",0\r", &format!(",{flag}\r"))).unwrap();
        assert_eq!(aircraft(&seen[0]).altitude_m, altitude_m, "{flag}");
    }
}

#[test]
fn a_camera_reports_what_flies_and_nothing_else() {
    let classes = |body: String| {
        live(&body)
            .unwrap()
            .iter()
            .map(|seen| format!("{} {}", seen.class, seen.drone))
            .collect::<String>()
    };
    assert_eq!(classes(FRIGATE.into()), "drone true");
    assert_eq!(classes(FRIGATE.replace("drone", "bird")), "bird false");
    assert_eq!(classes(FRIGATE.replace("drone", "person")), "");
    assert_eq!(classes(FRIGATE.replace("false,", "true,")), "");
    assert_eq!(classes(FRIGATE.replace("null", "1767268809")), "");
    assert_eq!(aircraft(&live(DETECTOR).unwrap()[0]).address.unwrap(), "cam/3");
}

#[test]
fn the_webhook_of_a_camera_takes_no_other_format() {
    let read = |body: &str| read_camera(body.as_bytes(), Timestamp::EPOCH, &"camera".into());
    assert!([DETECTOR, FRIGATE].iter().all(|body| read(body).unwrap().len() == 1));
    assert!([EVENT, DRONEID, SBS, AIRCRAFT].iter().all(|body| read(body).is_err()));
}

#[test]
fn gpsd_gives_a_position_only_with_a_good_fix() {
    let read = |line: String| items(line.as_bytes(), Clock::Live).remove(0).unwrap();
    let fix = |position| Item::Fix(GnssFix { position, time: Some(Timestamp::from_seconds(NOON)) });
    assert_eq!(read(GPSD.into()), fix(Position::new(56.0, -1.0)));
    assert_eq!(read(GPSD.replace(":20}", ":1900}")), fix(None));
    assert_eq!(read(GPSD.replace("eph\":20", "epx\":1900")), fix(None));
    assert_eq!(read(GPSD.replace(":3,", ":1,")), Item::Nothing);
}

#[test]
fn every_observation_reads_back_as_it_was_printed() {
    let seen = recorded(&[EVENT, DETECTOR, DRONEID, SBS, RTL_433].join("\n"));
    let printed: Vec<_> = seen.iter().map(|seen| serde_json::to_string(seen).unwrap()).collect();
    assert_eq!(printed[0], EVENT);
    assert_eq!(recorded(&printed.join("\n")), seen);
}

#[test]
fn a_class_or_a_flag_and_a_confidence_are_enough() {
    for (given, class, drone) in [
        (r#""class":"FPV Drone""#, "fpv_drone", true),
        (r#""class":"not-drone""#, "not_drone", false),
        (r#""drone":true,"vendor_key":1"#, "drone", true),
        (r#""drone":false"#, "other", false),
    ] {
        let seen = live(&format!("{{{given},\"confidence\":0.7}}")).unwrap().remove(0);
        assert_eq!((&*seen.class, seen.drone, &*seen.sensor), (class, drone, "feed"));
    }
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    let many_features = (0..65).map(|n| format!("\"f{n}\":1")).collect::<Vec<_>>().join(",");
    for (line, cause) in [
        (r#"{"class":"drone"}"#.into(), "`confidence` is missing"),
        (r#"{"drone":true,"confidence":87}"#.into(), "not a confidence from 0 to 1"),
        (r#"{"drone":true,}"#.into(), "trailing comma at column 15"),
        (r#"{"weather":"fine"}"#.into(), "no known feed"),
        ("hello".into(), "neither a JSON object"),
        (SBS[..40].into(), "cut short"),
        (EVENT.replace("1767268800.5", "1767268800500"), "milliseconds"),
        (EVENT.replace("40.0", "-1000"), "left out when unknown"),
        (EVENT.replace("\"rcs_m2\":0.01", &many_features), "more than 64"),
        (format!("{}1{}", "{\"a\":".repeat(200), "}".repeat(200)), "recursion limit"),
        (
            format!("[{}]", [r#"{"drone":true,"confidence":1}"#; MAX_EVENTS].join(",")),
            "more than 10,000",
        ),
    ] {
        let error = live(&format!("{EVENT}\n{line}\n{EVENT}")).unwrap_err().to_string();
        assert!(error.starts_with("line 2: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn no_damage_to_a_line_causes_a_panic_or_costs_the_next() {
    let mut random = fastrand::Rng::with_seed(3);
    for good in [
        DETECTOR,
        FRIGATE,
        DRONEID,
        ESP32,
        DRAGONSYNC,
        MESH_MAPPER,
        SBS,
        AIRCRAFT,
        RTL_433,
        GPSD,
        EVENT,
    ] {
        for _ in 0..500 {
            let mut bytes = good.as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                bytes[random.usize(..good.len())] =
                    random.choice(*b"09e-.\"\\{}[],:\n\xff").unwrap();
            }
            let items = items(
                &[&bytes, &b"\n"[..], EVENT.as_bytes()].concat(),
                Clock::Recording(TimeZone::UTC),
            );
            assert!(
                matches!(items.last(), Some(Ok(Item::Observation(seen))) if &*seen.sensor == "radar")
            );
        }
    }
}
