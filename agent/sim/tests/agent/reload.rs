//! SIGHUP, restarts and sensors that fail.

use anyhow::Result;
use rooivalk_agent::store::Reader;
use rooivalk_contracts::{Escalation, IncidentState};
use rooivalk_sim::rig::{Agent, Client, Message, embedded_broker, wait_for, wait_until};
use rustix::process::Signal;

use crate::{NO_BROKER, file_sensor, write_flight};

const SIGHTING: &str = r#"{"kind":"remote_id","class":"remote_id","drone":true,"confidence":0.95,"aircraft":{"id":"SIMF1","position":{"lat":56.0,"lon":-1.0}}}"#;

fn stored(agent: &Agent, at_least: usize) -> Result<Vec<Escalation>> {
    let read =
        || Reader::open(&agent.state_dir()).and_then(|store| store.packets_after(0, 100)).ok();
    let packets =
        wait_for("packets in the store", || read().filter(|packets| packets.len() >= at_least))?;
    Ok(packets.into_iter().map(|packet| packet.record.escalation).collect())
}

fn reload(agent: &mut Agent, broker_url: &str, more: &str, expected: &str) -> Result<()> {
    let before = agent.log().matches(expected).count();
    agent.configure(broker_url, more)?;
    agent.process()?.signal(Signal::HUP)?;
    wait_until(expected, || agent.log().matches(expected).count() > before)
}

#[test]
fn an_open_incident_outlives_a_wrong_reload_a_right_one_and_a_kill() -> Result<()> {
    let mut agent = Agent::started(NO_BROKER, "")?;
    assert_eq!(agent.http.post("/v1/events", SIGHTING)?.0, 200);
    let first = stored(&agent, 1)?.remove(0);
    reload(&mut agent, NO_BROKER, "[[zone]]\nnaem = 'fence'", "the old config stays in force")?;
    agent.start_as(agent.command(&["run"])?).expect_err("that config cannot start an agent");
    agent.configure(NO_BROKER, "")?;
    agent.start()?;

    let fence =
        "[site]\nposition = { lat = 56.0, lon = -1.0 }\n[[zone]]\nname = 'fence'\nradius = '100 m'";
    reload(&mut agent, NO_BROKER, fence, "the config was reloaded")?;
    agent.http.post("/v1/events", SIGHTING)?;
    wait_until("the breach", || agent.log().contains("perimeter_breach_candidate"))?;
    for later in &stored(&agent, 2)?[1..] {
        assert_eq!((later.incident, later.state), (first.incident, IncidentState::Update));
    }
    Ok(())
}

#[test]
fn a_reload_moves_the_uplink_and_does_not_replay_a_recording() -> Result<()> {
    let mut agent = Agent::new(NO_BROKER, "")?;
    let sensor = file_sensor(&write_flight(agent.folder.path(), 10.0)?);
    agent.configure(NO_BROKER, &sensor)?;
    agent.start()?;
    stored(&agent, 2)?;
    reload(
        &mut agent,
        &format!("mqtt://127.0.0.1:{}", embedded_broker()?),
        &sensor,
        "the config was reloaded",
    )?;
    let status =
        agent.http.wait_for_status("the drain", |status| status["queue"]["pending"] == 0)?;
    assert_eq!(
        (&status["queue"]["accepted"], &status["sensors"][0]["state"]),
        (&2.into(), &"finished".into())
    );
    Ok(())
}

#[test]
fn an_open_but_silent_source_is_deaf_until_it_is_heard_again() -> Result<()> {
    let sensor = "[[sensor]]\nname = 'feed'\nkind = 'lines'\ndeaf_after = '2s'\ncommand = ['sh', '-c', 'while sleep 0.1; do cat said; done']";
    let agent = Agent::started(NO_BROKER, sensor)?;
    agent.http.wait_for_status("deafness", |status| status["sensors"][0]["state"] == "deaf")?;
    let raised = stored(&agent, 1)?.remove(0);
    assert_eq!(raised.packet.event_label.as_str(), "operator_attention_required");
    assert!(
        raised.packet.summary.as_str().starts_with("Sensor feed is deaf"),
        "{}",
        raised.packet.summary
    );

    std::fs::write(agent.folder.path().join("said"), "{\"class\":\"TPV\",\"mode\":1}\n")?;
    wait_until("the all-clear", || {
        stored(&agent, 2).is_ok_and(|all| all.iter().any(|one| one.state == IncidentState::Closed))
    })
}

#[test]
fn a_first_packet_that_is_held_back_is_not_lost_by_a_stop() -> Result<()> {
    let mut agent = Agent::started(NO_BROKER, "")?;
    agent.http.post(
        "/v1/events",
        &SIGHTING.replace(r#""id":"SIMF1""#, r#""address":"c2:00:00:00:00:01""#),
    )?;
    agent.process()?.terminate()?;
    assert_eq!(stored(&agent, 0)?.len(), 1);
    Ok(())
}

#[test]
fn a_dead_source_is_reported_and_its_retries_do_not_starve_the_heartbeat() -> Result<()> {
    let broker = embedded_broker()?;
    let cloud = Client::subscribe(broker, "rooivalk/v1/+/+/status")?;
    let sensor = "heartbeat = '5s'\n[[sensor]]\nname = 'feed'\nkind = 'lines'\ncommand = 'false'";
    let agent = Agent::started(&format!("mqtt://127.0.0.1:{broker}"), sensor)?;
    let says_failed = |beat: &&Message| beat.json()["health"]["sensors"][0]["state"] == "failed";
    wait_until("two heartbeats", || cloud.received().iter().filter(says_failed).count() >= 2)?;
    let summary = stored(&agent, 1)?.remove(0).packet.summary;
    assert!(summary.as_str().starts_with("Sensor feed has failed"), "{summary}");
    Ok(())
}
