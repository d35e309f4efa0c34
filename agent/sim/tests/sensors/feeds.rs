//! Other programs' output, by every way in.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use anyhow::Result;
use rooivalk_sim::rig::{Agent, Client, Mosquitto, corpus, wait_until};
use rustix::pty::{self, OpenptFlags};

use crate::{agent_with, observations, run, sensor_when};

const SIGHTING: &str =
    r#"{"mac":"c2:00:00:00:00:01","drone_lat":56.001,"drone_long":-1.0,"basic_id":"S1"}"#;
const DETECTION: &str = r#"{"event":"drone_detected","timestamp":"2026-01-01T12:00:09","detection":{"confidence":0.9,"is_drone":true}}"#;

fn lines_agent(keys: &str) -> Result<Agent> {
    agent_with(&format!("kind = \"lines\"\n{keys}"))
}

/// Repeats `send`, as what is sent before the sensor has opened its input is rightly lost.
fn send_until_observed(agent: &Agent, mut send: impl FnMut() -> Result<()>) -> Result<()> {
    let observed = || {
        agent
            .http
            .status()
            .is_ok_and(|status| status["sensors"][0]["observations"].as_u64() > Some(0))
    };
    wait_until("an observation", || send().is_ok() && observed())
}

#[test]
#[ignore = "needs the corpora"]
fn every_sample_is_read_with_no_word_of_its_format() -> Result<()> {
    for (file, drones, others) in [
        ("camera/detector-batch.json", 3, 0),
        ("camera/detector-no-track.json", 1, 0),
        ("camera/detector-single.json", 1, 0),
        ("camera/frigate-event.json", 1, 0),
        ("camera/frigate-events.jsonl", 2, 0),
        ("lines/aircraft.json", 1, 3),
        ("lines/dragonsync.jsonl", 2, 0),
        ("lines/droneid.jsonl", 5, 0),
        ("lines/gpsd.jsonl", 0, 0),
        ("lines/mesh-mapper.txt", 6, 0),
        ("lines/rtl_433.jsonl", 0, 5),
        ("lines/sbs.txt", 0, 4),
    ] {
        let seen = observations(&corpus("sensors")?.join(file))?;
        assert_eq!(
            [true, false].map(|drone| seen.iter().filter(|seen| seen["drone"] == drone).count()),
            [drones, others],
            "{file}"
        );
    }
    Ok(())
}

#[test]
fn a_bad_line_is_named_and_the_rest_are_read_but_a_file_of_nothing_else_fails() -> Result<()> {
    let command = ["classify", "--emit", "observations", "-"];
    let output = run(&command, format!("{SIGHTING}\n{}\n{SIGHTING}", &SIGHTING[..30]).as_bytes())?;
    assert_eq!(
        (output.status.code(), str::from_utf8(&output.stdout)?.lines().count()),
        (Some(0), 2)
    );
    assert!(str::from_utf8(&output.stderr)?.contains("line 2: it is cut short"));
    assert_eq!(run(&command, br#"{"type":"FeatureCollection"}"#)?.status.code(), Some(1));
    Ok(())
}

#[test]
fn gpsd_is_asked_for_reports_and_shows_up_a_wrong_clock() -> Result<()> {
    let server = TcpListener::bind("127.0.0.1:0")?;
    let agent = lines_agent(&format!("tcp = \"{}\"", server.local_addr()?))?;
    let (mut gpsd, mut request) = (server.accept()?.0, String::new());
    writeln!(gpsd, r#"{{"class":"VERSION","release":"3.22"}}"#)?;
    BufReader::new(&gpsd).read_line(&mut request)?;
    assert_eq!(request.trim(), r#"?WATCH={"enable":true,"json":true}"#);
    let fix = r#"{"class":"TPV","mode":3,"time":"2090-01-01T00:00:00Z","lat":56.0,"lon":-1.0}"#;
    writeln!(gpsd, "{fix}\n{fix}\n{fix}")?;
    sensor_when(&agent, "the clock's fault", |sensor| {
        sensor["fault"].to_string().contains("behind GNSS time")
    })?;
    agent.http.wait_for_status("a packet about it", |status| {
        status["queue"]["pending"].as_u64() > Some(0)
    })?;
    Ok(())
}

#[test]
fn a_serial_port_is_read_past_a_boot_log() -> Result<()> {
    let terminal = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::unlockpt(&terminal)?;
    let agent = lines_agent(&format!("serial = {:?}", pty::ptsname(&terminal, Vec::new())?))?;
    let mut device = File::from(terminal);
    send_until_observed(&agent, || Ok(write!(device, "rst:0x1 (POWERON_RESET)\r\n{SIGHTING}\r\n")?))
}

#[test]
fn a_watched_file_is_read_when_it_is_rewritten() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let agent = lines_agent(&format!("watch = {:?}", file.path()))?;
    let document = "{\"now\":1,\n\"aircraft\":[\n{\"hex\":\"f00005\",\"category\":\"B6\"}\n]}";
    send_until_observed(&agent, || Ok(std::fs::write(&file, document)?))
}

#[test]
fn a_source_that_stays_open_but_only_babbles_is_not_shown_as_healthy() -> Result<()> {
    let agent = lines_agent(
        "deaf_after = \"1s\"\ncommand = [\"sh\", \"-c\", \"while echo noise; do sleep 0.1; done\"]",
    )?;
    sensor_when(&agent, "deafness", |sensor| sensor["state"] == "deaf")?;
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_topic_is_read_but_not_what_the_broker_retained_on_it() -> Result<()> {
    let broker = Mosquitto::started()?;
    let client = Client::subscribe(broker.port, "feed/#")?;
    client.publish("feed/old", r#"{"stale":true}"#, true)?;
    client.wait_for("the retained message", |_| true)?;
    let agent = lines_agent(&format!("mqtt = \"{}\"\ntopic = \"feed/#\"", broker.url()))?;
    send_until_observed(&agent, || client.publish("feed/new", SIGHTING, false))?;
    assert_eq!(sensor_when(&agent, "status", |_| true)?["refused"], 0);
    Ok(())
}

#[test]
fn the_webhook_of_a_camera_makes_a_packet_and_refuses_other_bodies() -> Result<()> {
    let agent = lines_agent("command = \"sleep 600\"")?;
    for bad in [SIGHTING, "", "{\"event\":"] {
        assert_eq!(agent.http.post("/v1/camera", bad)?.0, 400, "{bad}");
    }
    assert_eq!(agent.http.post("/v1/camera", DETECTION)?, (200, r#"{"accepted":1}"#.into()));
    agent
        .http
        .wait_for_status("a packet", |status| status["queue"]["pending"].as_u64() > Some(0))?;
    Ok(())
}
