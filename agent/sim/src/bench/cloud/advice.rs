//! From a packet posted to a real node until that node has the first text of its advisory.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::bench::{Report, Target, percentile_ms};
use crate::rig::{Agent, Collector, Mosquitto};

const PACKETS: usize = 300;
const PAUSE: Duration = Duration::from_micros(500);

pub fn run(report: &mut Report) -> Result<()> {
    let broker = Mosquitto::started()?;
    let _collector = Collector::start(&broker.url(), &[])?;
    let agent = Agent::started(&broker.url(), "")?;
    agent
        .http
        .wait_for_status("live-wire", |status| status["live_wire"]["seq"].as_u64() > Some(0))?;

    let stored = |status: Value| status["live_wire"]["advisories"].as_u64();
    let mut delays = Vec::new();
    for before in 0..PACKETS as u64 {
        // With no evidence to wait for, the first text is the whole advisory, which status counts.
        let packet = json!({
            "event_label": "rf_anomaly",
            "summary": "Hopping emitter at 2437 MHz.",
            "confidence": 0.7,
            "requires_cloud_analysis": true,
        });
        let started = Instant::now();
        ensure!(agent.http.post("/v1/escalations", &packet.to_string())?.0 == 200);
        while stored(agent.http.status()?) <= Some(before) {
            ensure!(started.elapsed() < Duration::from_secs(30), "no advisory came");
            std::thread::sleep(PAUSE);
        }
        delays.push(started.elapsed());
    }
    let measure = "Packet posted to advisory stored on the node";
    report.figure(&format!("{measure}, median ms"), percentile_ms(&mut delays, 0.5), Target::None);
    report.figure(
        &format!("{measure}, p99 ms"),
        percentile_ms(&mut delays, 0.99),
        Target::AtMost(50.0),
    );
    Ok(())
}
