//! Keys, quarantine, bundles and policy.

use anyhow::Result;
use rooivalk_contracts::BlobRef;
use rooivalk_contracts::cloud::Policy;
use rooivalk_contracts::link::{
    BundleWriter, Chunk, Digest, Heartbeat, Presence, Ranges, Record, pack_blob,
};
use rooivalk_sim::rig::{ScriptedNode, json_lines, wait_for};

use crate::cloud::{Backend, Cloud, column, holds};

pub fn a_packet_waits_for_its_key(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let mut node = ScriptedNode::new("depot/mast")?;
    let record = node.record();
    cloud.send(&node, node.json(&record))?;
    cloud.wait_for_refusals("awaiting_key", 1)?;
    assert!(cloud.receipts(&node).is_empty() && cloud.rows(&["nodes"])?.is_empty());

    let hello = node.heartbeat(Ranges::default());
    cloud.send(&node, hello)?;
    cloud.confirmed(&node, &record)?;
    assert_eq!(cloud.collector.wait_for_packets(1)?.len(), 1);
    assert!(cloud.rows(&["quarantine"])?.is_empty() && cloud.alerts()?.is_empty());
    Ok(())
}

pub fn what_strangers_send_takes_bounded_room(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let stranger = ScriptedNode::new("depot/stranger")?;
    let chunk = Chunk { digest: Digest::ZERO, total: 1 << 20, offset: 0, data: vec![0; 256 << 10] };
    (0..170).try_for_each(|_| cloud.send(&stranger, chunk.clone().into_message()))?;
    cloud.wait_for_refusals("awaiting_key", 170)?;
    // The room is 32 MiB, and is trimmed after every 8 MiB.
    let held = || cloud.sql("SELECT count(*) FROM set_aside").ok().flatten();
    wait_for("the oldest to give way", || held().filter(|count| *count <= 160)).map(drop)
}

pub fn forgeries_are_quarantined_until_the_box_is_replaced(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let mut old = cloud.node("depot/mast")?;
    let genuine = old.record();
    cloud.deliver(&old, &genuine)?;
    let foreign = old
        .record_with(|record| record.escalation.packet.site_id = "other".parse().expect("a name"));
    cloud.deliver(&old, &foreign)?;
    let mut altered = old.json(&genuine);
    altered
        .properties
        .iter_mut()
        .filter(|(name, _)| name == "risk")
        .for_each(|(_, risk)| *risk = "low".into());
    cloud.send(&old, altered)?;
    cloud.wait_for_refusals("bad_signature", 1)?;

    let mut new = ScriptedNode::new("depot/mast")?;
    let (record, hello) = (new.record(), new.heartbeat(Ranges::default()));
    cloud.send(&new, hello)?;
    cloud.wait_for_refusals("changed_key", 1)?;
    cloud.send(&new, new.json(&record))?;
    cloud.wait_for_refusals("bad_signature", 2)?;
    assert_eq!(cloud.alerts()?, ["wrong_site", "bad_signature", "changed_key"]);
    assert_eq!(cloud.rows(&["quarantine"])?.len(), 4);
    assert_eq!(cloud.collector.wait_for_packets(1)?.len(), 1);
    assert!(!cloud.receipts(&new).iter().any(|receipt| holds(receipt, &record)));

    let key = new.key.public().to_string();
    assert!(cloud.refusal(&["enrol", "depot/mast", &key])?.contains("--replace"));
    cloud.text(&["enrol", "depot/mast", &key, "--replace"])?;
    cloud.confirmed(&new, &record)?;
    assert_eq!(cloud.collector.wait_for_packets(2)?.len(), 2);
    assert_eq!(column(&cloud.rows(&["verify"])?, "/finding"), ["intact", "reused"]);
    Ok(())
}

pub fn only_enrolled_nodes_are_taken_when_so_asked(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &["--enrolled-only"])?;
    let mut node = ScriptedNode::new("depot/mast")?;
    let (record, hello) = (node.record(), node.heartbeat(Ranges::default()));
    let probe = |nonce: &str| -> Result<String> {
        let mut message = hello.clone();
        message.properties.push(("probe".into(), nonce.into()));
        cloud.send(&node, message)?;
        let is_answer = |message: &rooivalk_sim::rig::Message| {
            message.property("probe") == Some(nonce) && message.topic.ends_with("receipts")
        };
        Ok(cloud
            .listener
            .wait_for("a probe's answer", is_answer)?
            .property("key")
            .unwrap_or_default()
            .into())
    };
    assert_eq!(probe("1")?, "unenrolled");
    cloud.send(&node, hello.clone())?;
    cloud.send(&node, node.json(&record))?;
    cloud.wait_for_refusals("not_enrolled", 2)?;
    assert!(cloud.rows(&["packets"])?.is_empty());

    cloud.text(&["enrol", "depot/mast", &node.key.public().to_string()])?;
    cloud.confirmed(&node, &record)?;
    assert_eq!(probe("2")?, "accepted");
    Ok(())
}

pub fn bundle(node: &ScriptedNode, records: &[Record], evidence: &[u8]) -> Result<Vec<u8>> {
    let beat = Heartbeat::new(Presence::Offline, node.key.public(), node.run);
    let mut writer = BundleWriter::new(Vec::new(), &node.name, &node.key, &beat)?;
    writer.records(records)?;
    writer.blob(&Digest::of(evidence), &pack_blob(evidence))?;
    Ok(writer.finish()?)
}

pub fn a_bundle_is_stored_once_also_when_the_link_returns(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let mut node = ScriptedNode::new("depot/mast")?;
    let name = BlobRef::of(&node.name.site_id, b"evidence");
    let records = [
        node.record(),
        node.record_with(|it| it.escalation.packet.telemetry_refs = vec![name.clone()]),
    ];
    let whole = bundle(&node, &records, b"evidence")?;
    let file = cloud.collector.data.path().join("bundle");
    let import = ["import", file.to_str().expect("a plain path")];

    std::fs::write(&file, &whole[..whole.len() - 20])?;
    assert!(cloud.refusal(&[&import[..], &["--enrolled-only"]].concat())?.contains("not enrolled"));
    let cut = cloud.output(&import)?;
    assert_eq!(
        (cut.status.code(), json_lines(&String::from_utf8(cut.stdout)?)?.len()),
        (Some(1), 2)
    );
    std::fs::write(&file, &whole)?;
    assert_eq!(cloud.text(&import)?, "");
    assert_eq!(cloud.text(&["blob", name.as_str()])?, "evidence");
    std::fs::write(&file, bundle(&ScriptedNode::new("depot/mast")?, &[node.record()], b"")?)?;
    assert!(cloud.refusal(&import)?.contains("not signed by the key that is pinned"));

    cloud.deliver(&node, &records[0])?;
    let later = node.record();
    cloud.deliver(&node, &later)?;
    assert_eq!(column(&cloud.collector.wait_for_packets(1)?, "/seq"), ["4"]);
    assert_eq!(cloud.rows(&["packets"])?.len(), 3);
    Ok(())
}

pub fn a_policy_is_signed_and_its_revision_rises(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let nodes = [cloud.node("depot/a")?, cloud.node("depot/b")?];
    let key = cloud.text(&["policy"])?.parse()?;
    let file = cloud.collector.data.path().join("policy.toml");
    let policy =
        |target| ["policy", target, file.to_str().expect("a plain path"), "--broker", &cloud.url];

    std::fs::write(&file, "\u{feff}[[mute]]\r\nfrequency = \"5800 MHz\"\r\n")?;
    cloud.text(&policy("depot/a"))?;
    assert_eq!(column(&json_lines(&cloud.text(&policy("depot"))?)?, "/revision"), ["2", "1"]);
    let signed = wait_for("the policy", || cloud.payloads(&nodes[1], "policy").pop())?;
    assert_eq!(Policy::verify(&signed, &key, &nodes[1].name)?.mutes[0].frequency.0, 5.8e9);
    let frame = wait_for("goalChanged", || cloud.payloads(&nodes[1], "live-wire").pop())?;
    assert!(String::from_utf8_lossy(&frame).contains(r#""revision":1"#));

    assert!(cloud.refusal(&policy("dpot"))?.contains("never been heard"));
    std::fs::write(&file, "[thresholds]\nreview_bellow = 0.7\n")?;
    assert!(cloud.refusal(&policy("depot"))?.contains("line 2"));
    std::fs::write(&file, "#".repeat((1 << 20) + 1))?;
    assert!(cloud.refusal(&policy("depot"))?.contains("over 1 MiB"));
    Ok(())
}
