//! What nodes publish.

use anyhow::{Context, Result};
use rooivalk_contracts::Channel;
use rooivalk_contracts::link::Message;
use rooivalk_sim::rig::{
    Http, Process, Publisher, ScriptedNode, cloud_command, embedded_broker, free_port, wait_until,
};

use crate::{KIB, MIB, capped};

/// The most bytes in a payload.
const LIMITS: [(Channel, usize); 6] = [
    (Channel::Escalations, 64 * KIB),
    (Channel::Batches, MIB),
    (Channel::Blobs, 256 * KIB + 52),
    (Channel::Status, 64 * KIB),
    (Channel::ModelTelemetry, 4 * KIB),
    (Channel::ToolTelemetry, 4 * KIB),
];

#[test]
fn a_payload_is_read_up_to_its_limit_and_refused_unread_past_it() -> Result<()> {
    let (port, metrics_port, data) = (embedded_broker()?, free_port()?, tempfile::tempdir()?);
    let mut run = cloud_command()?;
    run.args(["run", "--broker", &format!("mqtt://127.0.0.1:{port}")]);
    run.args(["--metrics", &format!("127.0.0.1:{metrics_port}"), "--data"]).arg(data.path());
    let (collector, metrics) = (Process::spawn(&mut capped(&run))?, Http::new(metrics_port));
    let wait_for_metric = |line: String| {
        let shown =
            || metrics.get("/metrics").is_ok_and(|(_, page)| page.contains(&format!("{line}\n")));
        wait_until(&line, shown).with_context(|| collector.stderr())
    };
    wait_for_metric("broker_connected 1".into())?;

    let (publisher, mut node) = (Publisher::connect(port), ScriptedNode::new("depot/mast")?);
    for (count, (channel, most)) in (1..).zip(LIMITS) {
        for (len, reason) in [(most, "malformed"), (2 * MIB - KIB, "too_large")] {
            publisher.send(&node.name, Message::bare(channel, vec![b'{'; len]))?;
            wait_for_metric(format!("refused_total{{reason=\"{reason}\"}} {count}"))?;
        }
    }

    let (greeting, record) = (node.heartbeat(Default::default()), node.record());
    publisher.send(&node.name, greeting)?;
    publisher.send(&node.name, node.json(&record))?;
    wait_for_metric("packets_total 1".into())
}
