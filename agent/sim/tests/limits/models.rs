//! What language models answer.

use anyhow::Result;
use rooivalk_contracts::link::Record;
use rooivalk_sim::rig::{Agent, Client, MEMORY_CAP_BYTES, Server, embedded_broker, wait_until};
use serde_json::json;

use crate::collector::Cloud;
use crate::{KIB, MIB, padded};

const WORDING: &str = "A drone was reported.";

/// Its first answer is `most` bytes long, and its second is larger than the memory.
fn wordy_server(most: usize) -> Result<Server> {
    let answer = json!({"model": "wordy", "choices": [{"message": {"content": WORDING}}]});
    Server::start(move |number, _| {
        Some((200, padded(&answer.to_string(), [most, MEMORY_CAP_BYTES + MIB][number], "")))
    })
}

fn for_analysis(record: &mut Record) {
    record.escalation.packet.requires_cloud_analysis = true;
    record.escalation.packet.telemetry_refs.clear();
}

#[test]
fn the_nodes_model() -> Result<()> {
    let (port, model) = (embedded_broker()?, wordy_server(64 * KIB)?);
    let cloud = Client::subscribe(port, "rooivalk/v1/+/+/telemetry/model")?;
    let config = format!("[model]\nurl = '{}'\ndeadline = '1 min'", model.url);
    let agent = Agent::capped(&format!("mqtt://127.0.0.1:{port}"), &config)?;
    for (megahertz, answered_by) in [(433, "wordy"), (868, "default")] {
        let emitter = json!({"center_hz": megahertz * 1_000_000, "bandwidth_hz": 1e5, "snr_db": 20, "hopping": false, "novel": true});
        let event = json!({"kind": "rf", "class": "unknown", "drone": false, "confidence": 0.9, "emitter": emitter});
        assert_eq!(agent.http.post("/v1/events", &event.to_string())?.0, 200);
        cloud.wait_for(answered_by, |usage| usage.json()["model_name"] == answered_by)?;
    }
    assert!(agent.log().contains("65536"), "{}", agent.log());
    Ok(())
}

#[test]
fn the_collectors_model() -> Result<()> {
    let model = wordy_server(MIB)?;
    let mut cloud = Cloud::start(&["--llm-url", &model.url, "--llm-timeout", "1min"])?;
    let frames = Client::subscribe(cloud.port, "rooivalk/v1/+/+/live-wire")?;
    for text in [WORDING, "as the model gave no answer"] {
        let record = cloud.node.record_with(for_analysis);
        cloud.send(cloud.node.json(&record))?;
        frames.wait_for(text, |frame| String::from_utf8_lossy(&frame.payload).contains(text))?;
    }
    assert_eq!(cloud.collector.process.stderr().matches("over 1 MiB").count(), 1);
    Ok(())
}

#[test]
fn the_rules_answer_what_a_silent_model_has_no_room_for() -> Result<()> {
    let model = Server::start(|_, _| None)?;
    let mut cloud = Cloud::start(&["--llm-url", &model.url, "--llm-timeout", "10min"])?;
    let frames = Client::subscribe(cloud.port, "rooivalk/v1/+/+/live-wire")?;
    let records: Vec<_> = (0..128 + 500).map(|_| cloud.node.record_with(for_analysis)).collect();
    cloud.send(cloud.node.batch(&records))?;
    let by_rules = || -> usize {
        let count = |bytes| String::from_utf8_lossy(bytes).matches("Written by rules").count();
        frames.received().iter().map(|frame| count(&frame.payload)).sum()
    };
    wait_until("the rules' answers", || by_rules() >= 500 && model.requests().len() >= 8)?;
    assert_eq!((by_rules(), model.requests().len()), (500, 8));
    Ok(())
}
