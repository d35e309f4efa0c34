//! Packets, receipts and heartbeats.

use std::time::Duration;

use anyhow::Result;
use rooivalk_contracts::link::{
    Boot, Digest, Health, Heartbeat, LossCause, Message, Presence, Ranges, RunId, SensorHealth,
    Uptime,
};
use rooivalk_contracts::{Channel, Label, RiskLevel, Timestamp};
use rooivalk_sim::rig::{ScriptedNode, Server, wait_until};
use serde_json::json;
use uuid::Uuid;

use crate::cloud::{Backend, Cloud, column};

pub fn each_event_is_printed_once_and_every_copy_is_confirmed(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let mut node = cloud.node("depot/mast")?;
    let records = [node.record(), node.record(), node.record()];
    cloud.deliver(&node, &records[2])?;
    cloud.send(&node, node.batch(&records))?;
    cloud.confirmed(&node, &records[0])?;
    let renumbered = node.record_with(|record| record.escalation = records[0].escalation.clone());
    cloud.deliver(&node, &renumbered)?;
    cloud.send(&node, node.json(&records[1]))?;
    cloud.wait_for_metric("repeats_total", 3)?;

    let lines = cloud.collector.wait_for_packets(3)?;
    assert_eq!(column(&lines, "/seq"), ["3", "1", "2"]);
    assert_eq!(lines[0]["packet"], json!(records[2].escalation.packet));
    assert_eq!(lines[0]["observed_at"], json!(records[2].escalation.observed_at));
    assert_eq!(lines[0]["node_id"], "mast");
    assert_eq!(cloud.rows(&["packets"])?.len(), 3);
    assert_eq!(column(&cloud.rows(&["verify"])?, "/range"), ["1-4"]);
    assert!(cloud.alerts()?.is_empty());
    Ok(())
}

pub fn a_heartbeat_learns_what_is_missing_and_its_losses_are_shown(
    backend: &Backend,
) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let mut node = cloud.node("depot/mast")?;
    let records: Vec<_> = (0..6).map(|_| node.record()).collect();
    cloud.deliver(&node, &records[3])?;
    let beat = node.heartbeat_with(|beat| {
        beat.awaiting.insert(beat.run, Ranges::span(3, 6));
        beat.lost.insert(LossCause::Full, Ranges::span(1, 2));
        let sensors = vec![SensorHealth { name: "roof".into(), state: "deaf".into() }];
        beat.health = Some(Health { sensors, ..Health::default() });
    });
    cloud.send(&node, beat)?;

    let answer = cloud.receipt(&node, "an answer", |receipt| !receipt.missing.is_empty())?;
    assert_eq!(answer.missing[&node.run].to_string(), "3, 5-6");
    assert_eq!(answer.held[&node.run].to_string(), "4");
    assert_eq!(answer.noted_lost, Ranges::span(1, 2));
    let listed = &cloud.rows(&["nodes"])?[0];
    assert_eq!(
        (&listed["lost"], &listed["deaf_sensors"]),
        (&json!({"full": [[1, 2]]}), &json!(["roof"]))
    );
    assert_eq!(column(&cloud.rows(&["verify"])?, "/finding"), ["intact", "pending", "lost"]);
    assert_eq!(cloud.alerts()?, ["loss"]);
    Ok(())
}

pub fn restarted_numbers_and_cloned_cards_lose_nothing(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let mut first = cloud.node("depot/mast")?;
    let mut clone = ScriptedNode { key: first.key.clone(), ..ScriptedNode::new("depot/mast")? };
    let record = first.record();
    cloud.deliver(&first, &record)?;

    let own = clone.record();
    let beat = clone.heartbeat(Ranges::span(1, 1));
    cloud.send(&clone, beat)?;
    cloud.receipt(&clone, "the clone's own number 1", |receipt| {
        receipt.missing.contains_key(&own.run)
    })?;
    cloud.deliver(&clone, &own)?;
    assert_eq!(cloud.alerts()?, ["reused_numbers"]);

    let beat = first.heartbeat(Ranges::default());
    cloud.send(&first, beat)?;
    cloud.wait_for_metric("alerts_total{kind=\"cloned\"}", 1)?;
    assert_eq!(column(&cloud.collector.wait_for_packets(2)?, "/seq"), ["1", "1"]);
    assert_eq!(column(&cloud.rows(&["verify"])?, "/finding"), ["intact", "reused"]);
    Ok(())
}

pub fn an_unset_clock_is_corrected_once_the_boot_is_dated(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let mut node = cloud.node("depot/mast")?;
    let boot = Boot { id: Uuid::new_v4(), at: "2026-05-01T08:00:00Z".parse()? };
    let early = |node: &mut ScriptedNode, ms| {
        node.record_with(|record| {
            record.escalation.observed_at = Timestamp::EPOCH + Duration::from_millis(ms);
            record.unset_clock = Some(Uptime { boot: boot.id, ms });
        })
    };
    let record = early(&mut node, 5000);
    cloud.deliver(&node, &record)?;
    node.run = RunId(1);
    let beat = node.heartbeat_with(|beat| {
        beat.boots.push(boot);
        beat.awaiting.insert(record.run, Ranges::span(9, 9));
    });
    cloud.send(&node, beat)?;
    cloud.receipt(&node, "an answer", |receipt| !receipt.missing.is_empty())?;
    let record = early(&mut node, 7000);
    cloud.deliver(&node, &record)?;

    let printed = cloud.collector.wait_for_packets(2)?;
    assert_eq!(column(&printed, "/clock"), ["unset", "corrected"]);
    assert_eq!(printed[1]["observed_at"], "2026-05-01T08:00:07Z");
    let stored = cloud.rows(&["packets", "--since", "2026-05-01", "--until", "2026-05-02"])?;
    assert_eq!(column(&stored, "/observed_at"), ["2026-05-01T08:00:05Z", "2026-05-01T08:00:07Z"]);
    assert_eq!(column(&cloud.rows(&["verify"])?, "/finding"), ["intact"]);
    Ok(())
}

pub fn a_silent_node_is_an_alert_that_reaches_a_flaky_webhook(backend: &Backend) -> Result<()> {
    let webhook =
        Server::start(|number, _| Some((if number == 0 { 503 } else { 204 }, String::new())))?;
    let cloud = Cloud::start(backend, &["--silence-grace", "100ms", "--webhook", &webhook.url])?;
    let (mut cut, mut overdue) = (cloud.node("depot/cut")?, cloud.node("depot/overdue")?);
    let _well = cloud.node("depot/well")?;
    let drill = cut.record_with(|record| record.escalation.test = true);
    cloud.deliver(&cut, &drill)?;
    wait_until("the retry", || webhook.requests().len() == 2)?;
    assert_eq!(column(&webhook.requests(), "/type"), ["drill", "drill"]);

    cloud.send(
        &cut,
        Heartbeat::new(Presence::Offline, cut.key.public(), cut.run)
            .to_message(&cut.name, &cut.key),
    )?;
    let last = overdue.heartbeat_with(|beat| beat.interval_s = Some(0));
    cloud.send(&overdue, last)?;
    wait_until("both alerts", || webhook.requests().len() == 4)?;
    assert_eq!(column(&webhook.requests()[2..], "/kind"), ["silent", "silent"]);
    assert_eq!(column(&cloud.rows(&["nodes"])?, "/state"), ["silent", "silent", "online"]);

    let again = cut.heartbeat(Ranges::default());
    cloud.send(&cut, again)?;
    cloud.wait_for_metric("alerts_total{kind=\"back\"}", 1)
}

pub fn nodes_that_see_one_aircraft_share_a_site_incident(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let noon: Timestamp = "2026-05-01T12:00:00Z".parse()?;
    let sight = |name, subject: &str, seconds, label: Label, risk| -> Result<String> {
        let mut node = cloud.node(name)?;
        let record = node.record_with(|record| {
            let escalation = &mut record.escalation;
            escalation.observed_at = noon + Duration::from_secs(seconds);
            (escalation.subject, escalation.risk) = (Some(subject.into()), risk);
            escalation.packet.event_label = label.into();
        });
        cloud.deliver(&node, &record)?;
        Ok(record.escalation.packet.event_id.to_string())
    };
    let first = sight("depot/a", "SERIAL1", 0, Label::FastIngress, RiskLevel::Critical)?;
    sight("depot/b", "SERIAL1", 20, Label::DroneDetected, RiskLevel::Medium)?;
    sight("depot/c", "SERIAL1", 70, Label::DroneDetected, RiskLevel::Medium)?;
    sight("depot/later", "SERIAL1", 600, Label::DroneDetected, RiskLevel::Medium)?;
    sight("depot/other", "SERIAL2", 10, Label::DroneDetected, RiskLevel::Medium)?;
    sight("elsewhere/a", "SERIAL1", 10, Label::DroneDetected, RiskLevel::Medium)?;

    let [incident] = &cloud.rows(&["incidents"])?[..] else { panic!("not one site incident") };
    assert_eq!(incident["nodes"], json!(["a", "b", "c"]));
    let decision =
        ["recommended_path", "risk_level", "intent"].map(|key| &incident["decision"][key]);
    assert_eq!(decision, ["mesh", "critical", "fast_ingress"]);
    assert!(cloud.text(&["trace", &first])?.contains(r#""recommended_path":"mesh""#));
    Ok(())
}

pub fn garbage_is_counted_and_stops_nothing(backend: &Backend) -> Result<()> {
    use Channel::*;
    let cloud = Cloud::start(backend, &[])?;
    let mut node = cloud.node("depot/mast")?;
    let mut rng = fastrand::Rng::with_seed(3);
    for channel in [
        Escalations,
        Batches,
        RoutingTelemetry,
        ModelTelemetry,
        ToolTelemetry,
        Blobs,
        Status,
        Resume,
    ] {
        for payload in [b"[".repeat(3000), (0..300).map(|_| rng.u8(..)).collect()] {
            cloud.send(&node, Message::bare(channel, payload))?;
        }
    }
    for site in ["..", "a b", "%2F"] {
        cloud.listener.publish(&format!("rooivalk/v1/{site}/mast/escalations"), "{}", false)?;
    }
    // A batch whose zstd frame says that it holds 4 GiB.
    let bomb =
        [&[0x0a, 9, 0x28, 0xb5, 0x2f, 0xfd, 0xa0, 255, 255, 255, 255, 0x1a, 64], &[0; 64][..]];
    cloud.send(&node, Message::bare(Batches, bomb.concat()))?;
    cloud.send(&node, Message::bare(ToolTelemetry, vec![b' '; 4097]))?;
    cloud.wait_for_refusals("malformed", 16)?;
    cloud.wait_for_refusals("bad_topic", 3)?;
    cloud.wait_for_refusals("too_large", 2)?;

    // Signed, but at the edge of what a database can hold.
    let extreme = node.record_with(|record| {
        record.escalation.packet.summary = "nul \0 here".parse().expect("a summary");
        record.escalation.packet.requires_cloud_analysis = true;
        record.unset_clock = Some(Uptime { boot: Uuid::nil(), ms: u64::MAX });
        (record.run, record.prev) = (RunId(u64::MAX), Digest([255; 32]));
    });
    cloud.deliver(&node, &extreme)?;
    assert_eq!(column(&cloud.rows(&["packets"])?, "/packet/summary"), ["nul \0 here"]);
    assert_eq!(cloud.collector.wait_for_packets(1)?.len(), 1);
    Ok(())
}
