//! What nodes publish, and the bundles that they export.

use std::fs::{self, File};
use std::net::TcpStream;

use anyhow::{Context, Result};
use rooivalk_contracts::Channel;
use rooivalk_contracts::link::{
    BundleWriter, Chunk, Digest, Heartbeat, Message, Presence, pack_blob,
};
use rooivalk_sim::rig::{
    Client, Collector, Http, MEMORY_CAP_BYTES, Mosquitto, Publisher, ScriptedNode, capped,
    cloud_command, embedded_broker, free_port, wait_until,
};
use rusqlite::Connection;

use crate::{KIB, MIB};

/// A collector under the caps, and a node whose key it has been sent.
pub struct Cloud {
    pub port: u16,
    pub collector: Collector,
    pub node: ScriptedNode,
    publisher: Publisher,
    metrics: Http,
}

impl Cloud {
    pub fn start(more: &[&str]) -> Result<Self> {
        Self::at(embedded_broker()?, more)
    }

    fn at(port: u16, more: &[&str]) -> Result<Self> {
        let metrics_port = free_port()?;
        let address = format!("127.0.0.1:{metrics_port}");
        let arguments = [&["--metrics", &address], more].concat();
        let mut cloud = Self {
            port,
            collector: Collector::capped(&format!("mqtt://127.0.0.1:{port}"), &arguments)?,
            node: ScriptedNode::new("depot/mast")?,
            publisher: Publisher::connect(port),
            metrics: Http::new(metrics_port),
        };
        cloud.wait_for_metric("broker_connected 1")?;
        let greeting = cloud.node.heartbeat(Default::default());
        cloud.send(greeting)?;
        Ok(cloud)
    }

    pub fn send(&self, message: Message) -> Result<()> {
        self.publisher.send(&self.node.name, message)
    }

    fn wait_for_metric(&self, line: &str) -> Result<()> {
        let shown = |(_, page): (u16, String)| page.contains(&format!("{line}\n"));
        wait_until(line, || self.metrics.get("/metrics").is_ok_and(shown))
            .with_context(|| self.collector.process.stderr())
    }

    fn database(&self) -> Result<Connection> {
        Ok(Connection::open(self.collector.data.path().join("collector.db"))?)
    }

    fn wait_for_refusals(&self, reason: &str, count: usize) -> Result<()> {
        self.wait_for_metric(&format!("refused_total{{reason=\"{reason}\"}} {count}"))
    }
}

/// The most bytes in a payload.
const LIMITS: [(Channel, usize); 7] = [
    (Channel::Escalations, 64 * KIB),
    (Channel::Batches, MIB),
    (Channel::Blobs, 256 * KIB + 52),
    (Channel::Status, 64 * KIB),
    (Channel::Resume, 8 * KIB),
    (Channel::ModelTelemetry, 4 * KIB),
    (Channel::ToolTelemetry, 4 * KIB),
];

/// Bytes that do not compress.
fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

#[test]
fn a_payload_is_read_up_to_its_limit_and_refused_unread_past_it() -> Result<()> {
    let mut cloud = Cloud::start(&[])?;
    for (count, (channel, most)) in (1..).zip(LIMITS) {
        for (len, reason) in [(most, "malformed"), (2 * MIB - KIB, "too_large")] {
            cloud.send(Message::bare(channel, vec![b'{'; len]))?;
            cloud.wait_for_refusals(reason, count)?;
        }
    }
    let record = cloud.node.record();
    cloud.send(cloud.node.json(&record))?;
    cloud.wait_for_metric("packets_total 1")
}

#[test]
fn idle_scrapers_take_few_descriptors_and_not_for_long() -> Result<()> {
    let cloud = Cloud::start(&[])?;
    let address = cloud.metrics.url.trim_start_matches("http://");
    let descriptors =
        || fs::read_dir(format!("/proc/{}/fd", cloud.collector.process.id())).map(Iterator::count);
    let (before, mut most) = (descriptors()?, 0);
    let idle = (0..60).map(|_| TcpStream::connect(address)).collect::<Result<Vec<_>, _>>()?;
    idle[0].set_nonblocking(true)?;
    wait_until("the first to be closed", || {
        most = most.max(descriptors().unwrap_or(0));
        idle[0].peek(&mut [0]).is_ok()
    })?;
    assert!((before + 25..before + 40).contains(&most), "{before} to {most}");
    cloud.wait_for_metric("broker_connected 1")
}

#[test]
fn the_records_of_a_batch() -> Result<()> {
    let mut cloud = Cloud::start(&[])?;
    for count in [2000, 6000, 15_000] {
        let records: Vec<_> = (0..count).map(|_| cloud.node.record()).collect();
        cloud.send(cloud.node.batch(&records))?;
    }
    cloud.wait_for_refusals("too_large", 2)?;
    cloud.wait_for_metric("packets_total 2000")
}

#[test]
fn a_blob_and_its_pieces() -> Result<()> {
    let cloud = Cloud::start(&[])?;
    let send = |bytes: &[u8], pieces: usize| {
        let (digest, packed) = (Digest::of(bytes), pack_blob(bytes));
        let edge = |piece| piece * packed.len() / pieces;
        // Every other piece first, so that as many as can be lie apart.
        (0..pieces).step_by(2).chain((1..pieces).step_by(2)).try_for_each(|piece| {
            let (total, offset) = (packed.len() as u32, edge(piece) as u32);
            let data = packed[edge(piece)..edge(piece + 1)].to_vec();
            cloud.send(Chunk { digest, total, offset, data }.into_message())
        })
    };
    send(&noise(8 * MIB), 2 * 1024)?;
    cloud.wait_for_metric(r#"blobs_total{outcome="done"} 1"#)?;
    send(&vec![0; MEMORY_CAP_BYTES + MIB], 1)?;
    cloud.wait_for_refusals("too_large", 1)?;
    send(&noise(4 * KIB), 4 * KIB)?;
    wait_until("the refusal", || cloud.collector.process.stderr().contains("pieces"))
}

/// The fullest chunk, of an upload that never ends.
fn unfinished(number: usize) -> Message {
    let (digest, data) = (Digest::of(&number.to_le_bytes()), vec![0; Chunk::MAX_DATA_BYTES]);
    Chunk { digest, total: MIB as u32, offset: 0, data }.into_message()
}

#[test]
#[ignore = "needs Mosquitto and 2 GiB of disk"]
fn unfinished_uploads_of_all_nodes_together() -> Result<()> {
    // With what their rows cost, 4,080 chunks fill 1 GiB.
    const PER_NODE: usize = 120;
    let broker = Mosquitto::started()?;
    let mut cloud = Cloud::at(broker.port, &[])?;
    let db = cloud.database()?;
    let count = |sql: &str| db.query_one(sql, [], |row| row.get::<_, u32>(0)).ok();
    let of_node = |number| {
        format!(
            "SELECT count(*) FROM uploads JOIN nodes ON nodes.id = node WHERE node_id = 'n{number}'"
        )
    };
    for number in 1..=68 {
        cloud.node = ScriptedNode::new(&format!("depot/n{number}"))?;
        let greeting = cloud.node.heartbeat(Default::default());
        cloud.send(greeting)?;
        (0..PER_NODE).try_for_each(|upload| cloud.send(unfinished(upload)))?;
        wait_until("a node's chunks", || count(&of_node(number)) == Some(PER_NODE as u32))?;
        if number == 34 {
            assert_eq!(count("SELECT count(*) FROM chunks"), Some(4080));
        }
    }
    // They are trimmed after every 8 MiB.
    wait_until("the trim", || {
        count("SELECT count(*) FROM chunks").is_some_and(|kept| kept <= 4080 + 32)
    })?;
    assert_eq!(
        [34, 36].map(|number| count(&of_node(number)) == Some(PER_NODE as u32)),
        [false, true]
    );
    Ok(())
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_broker_drops_what_is_too_large_and_keeps_what_comes_too_fast() -> Result<()> {
    let broker = Mosquitto::started()?;
    let mut cloud = Cloud::at(broker.port, &[])?;
    let other_writer = cloud.database()?;
    other_writer.execute_batch("BEGIN IMMEDIATE")?;
    let heard = Client::subscribe(broker.port, "rooivalk/v1/+/+/escalations")?;
    cloud.send(Message::bare(Channel::Batches, vec![0; MEMORY_CAP_BYTES]))?;
    let chunk = unfinished(0);
    (0..2 * MEMORY_CAP_BYTES / Chunk::MAX_DATA_BYTES)
        .try_for_each(|_| cloud.send(chunk.clone()))?;
    let record = cloud.node.record();
    cloud.send(cloud.node.json(&record))?;
    heard.wait_for("the broker to have it all", |_| true)?;
    drop(other_writer);
    cloud.wait_for_metric("packets_total 1")?;
    let log = cloud.collector.process.stderr();
    assert!(!log.contains("no connection") && !log.contains("limit"), "{log}");
    Ok(())
}

#[test]
fn a_frame_of_a_bundle() -> Result<()> {
    let (mut node, folder) = (ScriptedNode::new("depot/mast")?, tempfile::tempdir()?);
    let (blob, record) = (noise(8 * MIB), node.record());
    let beat = Heartbeat::new(Presence::Online, node.key.public(), node.run);
    let mut bundle = BundleWriter::new(Vec::new(), &node.name, &node.key, &beat)?;
    bundle.records(&[record])?;
    bundle.blob(&Digest::of(&blob), &pack_blob(&blob))?;
    let whole = bundle.finish()?;
    let endless =
        [&whole[..whole.len() - 5], b"B", &(MEMORY_CAP_BYTES as u32).to_be_bytes()].concat();

    for (bytes, zeros, words) in
        [(whole, 0, "1 blobs"), (endless, MEMORY_CAP_BYTES, "a frame's size")]
    {
        let path = folder.path().join("node.bundle");
        fs::write(&path, &bytes)?;
        File::options().write(true).open(&path)?.set_len((bytes.len() + zeros) as u64)?;
        let mut import = cloud_command()?;
        import.arg("import").arg(path).arg("--data").arg(folder.path().join(words));
        let ended = capped(&import).output()?;
        let said = String::from_utf8(ended.stderr)?;
        assert!(said.contains(words) && said.contains("1 new packets"), "{said}");
        assert_eq!(ended.status.code(), Some((zeros > 0).into()), "{said}");
    }
    Ok(())
}
