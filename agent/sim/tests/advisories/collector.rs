//! A real node and a real collector.

use anyhow::{Result, ensure};
use rooivalk_sim::rig::{Agent, Client, Collector, Mosquitto, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

fn ask_for_advisories(node: &Agent, count: usize) -> Result<()> {
    let packet = json!({"event_label": "rf_anomaly", "summary": "A burst.", "confidence": 0.7});
    ensure!(node.http.post("/v1/escalations", &format!("{packet}\n").repeat(count))?.0 == 200);
    Ok(())
}

fn wait_for_advisories(node: &Agent, count: usize) -> Result<Value> {
    let is_done = |wire: &Value| wire["state"] == "live" && wire["advisories"] == count;
    let status =
        node.http.wait_for_status("the advisories", |status| is_done(&status["live_wire"]))?;
    assert_eq!(node.log().matches("complete=true").count(), count, "{}", node.log());
    Ok(status)
}

#[test]
#[ignore = "needs Mosquitto"]
fn advisories_written_while_the_node_was_away_arrive_once_though_everything_restarted() -> Result<()>
{
    let mut broker = Mosquitto::started()?;
    let mut collector = Collector::start(&broker.url(), &[])?;
    let mut node = Agent::started(&broker.url(), "")?;
    ask_for_advisories(&node, 1)?;
    wait_for_advisories(&node, 1)?;

    // The collector reads these only when the node is gone. They fill more than one page of replay.
    collector.process.signal(Signal::STOP)?;
    ask_for_advisories(&node, 30)?;
    node.http
        .wait_for_status("the broker to have them", |status| status["queue"]["pending"] == 0)?;
    node.kill();
    collector.process.signal(Signal::CONT)?;
    collector.wait_for_packets(31)?;
    broker.start("")?;
    collector.restart(&broker.url(), &[])?;

    node.start()?;
    wait_for_advisories(&node, 30)?;
    node.start()?;
    ask_for_advisories(&node, 1)?;
    let stream = wait_for_advisories(&node, 1)?["live_wire"]["stream_id"].clone();

    drop(collector);
    let _with_an_empty_database = Collector::start(&broker.url(), &[])?;
    node.start()?;
    let status = node
        .http
        .wait_for_status("the new stream", |status| status["live_wire"]["stream_id"] != stream)?;
    assert_eq!(status["live_wire"]["advisories"], 0);
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_published_policy_silences_the_sites_own_aircraft_and_no_other() -> Result<()> {
    let broker = Mosquitto::started()?;
    let collector = Collector::start(&broker.url(), &[])?;
    let key = String::from_utf8(collector.command(&["policy"])?.output()?.stdout)?;
    let node = Agent::started(&broker.url(), &format!("[policy]\ncloud_key = '{}'", key.trim()))?;
    ask_for_advisories(&node, 1)?;
    collector.wait_for_packets(1)?;

    let heartbeats = Client::subscribe(broker.port, "rooivalk/v1/+/+/status")?;
    let file = node.folder.path().join("policy.toml");
    std::fs::write(&file, "[[own_aircraft]]\nid = 'OURS-1'")?;
    let published = collector
        .command(&["policy", "depot-north", file.to_str().unwrap(), "--broker", &broker.url()])?
        .output()?;
    ensure!(published.status.success(), "{published:?}");
    node.http.wait_for_status("the policy", |status| status["policy"]["revision"] == 1)?;
    heartbeats
        .wait_for("its revision", |message| message.json()["health"]["policy_revision"] == 1)?;

    for (serial, lat) in [("OURS-1", 56.0), ("THEIRS-1", 56.01)] {
        let observation = json!({
            "time": rooivalk_agent::clock::wall(), "sensor": "feed", "kind": "remote_id", "class": "remote_id",
            "drone": true, "confidence": 0.95, "aircraft": {"id": serial, "position": {"lat": lat, "lon": -1.0}},
        });
        ensure!(node.http.post("/v1/events", &observation.to_string())?.0 == 200);
    }
    wait_until("the stranger", || collector.process.stdout().contains("THEIRS-1"))?;
    assert!(!collector.process.stdout().contains("OURS-1"));
    Ok(())
}
