//! Input that has no end, or comes faster than it can be taken.

use std::fs::File;
use std::time::Duration;

use anyhow::Result;
use rooivalk_sim::rig::{
    Agent, Client, MEMORY_CAP_BYTES, Mosquitto, agent_command, capped, wait_for, wait_until,
};
use serde_json::json;

use crate::{KIB, MIB, NO_BROKER, event_with, padded};

/// A figure of the node's only sensor.
fn figure(agent: &Agent, name: &str) -> Option<u64> {
    agent.http.status().ok()?["sensors"][0][name].as_u64()
}

#[test]
fn a_recording_may_be_larger_than_the_memory() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x_915M_20000k.cf32");
    File::create(&path)?.set_len(2 * MEMORY_CAP_BYTES as u64)?;
    let ended = capped(agent_command()?.arg("classify").arg(path)).output()?;
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    Ok(())
}

#[test]
fn a_sensor_waits_while_fusion_is_held_up_by_the_store() -> Result<()> {
    let sighting = json!({"class": "drone", "confidence": 0.95, "aircraft": {"id": "A1"}});
    let script = format!("until [ -e go ]; do sleep 0.02; done; exec yes '{sighting}'");
    let command = json!(["sh", "-c", script]);
    let agent = Agent::capped(
        NO_BROKER,
        &format!("[[sensor]]\nname = 'feed'\nkind = 'lines'\ncommand = {command}"),
    )?;
    let other_writer = rusqlite::Connection::open(agent.state_dir().join("store.db"))?;
    other_writer.execute_batch("BEGIN IMMEDIATE")?;
    File::create(agent.folder.path().join("go"))?;
    let stalled_at = wait_for("the sensor to wait", || {
        let before = figure(&agent, "observations").filter(|count| *count >= 256);
        std::thread::sleep(Duration::from_millis(200));
        before.filter(|_| figure(&agent, "observations") == before)
    })?;
    drop(other_writer);
    wait_until("it to go on", || figure(&agent, "observations") > Some(stalled_at + 10_000))
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_feeds_broker_drops_a_message_that_is_too_large() -> Result<()> {
    let broker = Mosquitto::started()?;
    let feed = Client::subscribe(broker.port, "other")?;
    let keys = format!("name = 'feed'\nkind = 'lines'\nmqtt = '{}/feed'", broker.url());
    let agent = Agent::capped(NO_BROKER, &format!("[[sensor]]\n{keys}"))?;
    let send = |len| feed.publish("feed", padded(&event_with("0"), len, ""), false);
    // What is sent before the sensor has subscribed is lost.
    wait_until("the fullest message", || {
        send(MIB - KIB).is_ok() && figure(&agent, "observations") > Some(0)
    })?;
    send(MEMORY_CAP_BYTES)?;
    feed.publish("feed", "{}", false)?;
    wait_until("the next message", || figure(&agent, "refused") == Some(1))?;
    assert_eq!(figure(&agent, "restarts"), Some(0));
    Ok(())
}
