//! A recording becomes packets in the cloud, and an answer comes back.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result};
use rooivalk_contracts::BlobRef;
use rooivalk_sim::rig::{
    Agent, Collector, Mosquitto, agent_command, corpus, json_lines, wait_for, wait_until,
};

use crate::file_sensor;

#[test]
#[ignore = "needs the corpora and Mosquitto"]
fn a_real_flight_outlives_an_outage_and_a_kill_and_arrives_once() -> Result<()> {
    let (capture, mut broker) =
        (corpus("sensors/remote-id/dji-air3-beacon.pcapng")?, Mosquitto::new()?);
    let classified = json_lines(&String::from_utf8(
        agent_command()?.arg("classify").arg(&capture).output()?.stdout,
    )?)?;
    let mut agent = Agent::started(&broker.url(), &file_sensor(&capture))?;
    let status = agent
        .http
        .wait_for_status("the packets", |status| status["queue"]["pending"] == classified.len())?;
    assert_eq!(status["link"]["state"], "offline");

    agent.kill();
    agent.configure(&broker.url(), "")?;
    agent.start()?;
    broker.start("")?;
    let collector = Collector::start(&broker.url(), &[])?;
    agent.http.wait_for_status("the receipts", |status| {
        status["queue"]["pending"] == 0 && status["queue"]["unconfirmed"] == 0
    })?;

    let arrivals = collector.wait_for_packets(2)?;
    let summaries: BTreeSet<_> =
        arrivals.iter().map(|arrival| arrival["packet"]["summary"].to_string()).collect();
    assert_eq!(summaries, classified.iter().map(|packet| packet["summary"].to_string()).collect());
    assert_eq!(arrivals.len(), classified.len());
    for packet in arrivals.iter().map(|arrival| &arrival["packet"]) {
        assert!(packet["summary"].to_string().contains("1581FTEST00000000004"), "{packet}");
        let reference = packet["telemetry_refs"][0].as_str().context("no evidence")?;
        let fetch = || {
            collector
                .command(&["blob", reference])
                .ok()?
                .output()
                .ok()
                .filter(|output| output.status.success())
        };
        let evidence = wait_for("the evidence", fetch)?.stdout;
        assert_eq!(BlobRef::of(&agent.name.site_id, &evidence).as_str(), reference);
        assert!(
            !String::from_utf8_lossy(&evidence).contains("55.9979"),
            "the operator's position left the node"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_packet_that_asks_for_analysis_gets_an_advisory_and_the_cursor_is_kept() -> Result<()> {
    let mut broker = Mosquitto::started()?;
    let _collector = Collector::start(&broker.url(), &[])?;
    let mut agent = Agent::started(&broker.url(), "")?;
    agent.http.post(
        "/v1/escalations",
        r#"{"event_label":"rf_anomaly","summary":"A new emitter.","confidence":0.7}"#,
    )?;
    let answered = agent
        .http
        .wait_for_status("the advisory", |status| status["live_wire"]["advisories"] == 1)?;
    wait_until("the log", || agent.log().contains("advisory"))?;

    broker.process = None;
    agent.start()?;
    let cursor = |status: &serde_json::Value| {
        ["epoch", "seq"].map(|key| status["live_wire"][key].as_u64().unwrap_or(0))
    };
    assert!(cursor(&answered) > [1, 0]);
    assert!(cursor(&agent.http.status()?) >= cursor(&answered));
    Ok(())
}

#[test]
fn the_demo_tells_the_whole_story() -> Result<()> {
    let output = Command::new(env!("CARGO_BIN_EXE_rooivalk-sim")).arg("demo").output()?;
    let story = String::from_utf8(output.stdout)?;
    assert!(output.status.success(), "{story}{}", String::from_utf8_lossy(&output.stderr));
    for step in [
        "link offline, 1 packets queued",
        "(critical perimeter_breach_candidate)",
        "ExpressLRS",
        "advisory",
        "dropped 0",
    ] {
        assert!(story.contains(step), "no `{step}` in:\n{story}");
    }
    Ok(())
}
