//! The console and the local outputs, on a real node whose uplink is down.
#![cfg(test)]

mod browser;
mod home_assistant;
mod page;
mod requests;
mod tak;

use anyhow::Result;
use rooivalk_agent::clock;
use rooivalk_sim::rig::{Agent, free_port};
use serde_json::json;

const SITE: &str = r#"
[site]
position = { lat = 56.0, lon = -1.0 }
[[zone]]
name = "depot"
radius = "150 m"
"#;

/// A serial number as anyone could broadcast it.
const MARKUP: &str = "<img src=x>\"&\0\x1b";
const OPERATOR_ID: &str = "GBR-OP-PRIVATE";
const OPERATOR_LAT: f64 = 56.007_654_3;

fn offline_node(more: &str) -> Result<Agent> {
    Agent::capped(&format!("mqtt://127.0.0.1:{}", free_port()?), &format!("{SITE}{more}"))
}

/// Reports a drone inside the fence, with its operator.
fn breach(node: &Agent, serial: &str) -> Result<()> {
    let observation = json!({
        "time": clock::wall(), "sensor": "feed", "kind": "remote_id", "class": "remote_id", "drone": true, "confidence": 0.95,
        "aircraft": {
            "id": serial, "position": {"lat": 56.0005, "lon": -1.0005},
            "height_m": 40, "altitude_m": 95.5, "speed_mps": 4, "course_deg": 90,
        },
        "operator": {"id": OPERATOR_ID, "position": {"lat": OPERATOR_LAT, "lon": -1.0}},
    });
    let (code, answer) = node.http.post("/v1/events", &observation.to_string())?;
    assert_eq!(code, 200, "{answer}");
    Ok(())
}

fn assert_no_operator(text: &str) {
    assert!(!text.contains(OPERATOR_ID) && !text.contains(&OPERATOR_LAT.to_string()), "{text}");
}
