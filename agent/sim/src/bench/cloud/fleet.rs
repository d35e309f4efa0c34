//! A thousand nodes return at once to two collectors on PostgreSQL, one of which is killed midway.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rooivalk_contracts::Channel;
use rooivalk_contracts::link::{Message, Ranges, Receipt};
use rumqttc::{AsyncClient, Event, Incoming, QoS};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinSet;

use crate::bench::{Report, Target};
use crate::rig::{Collector, Mosquitto, Postgres, ScriptedNode, options, publication, wait_until};

const NODES: u64 = 1000;
const NODES_PER_SITE: u64 = 4;
const PACKETS_EACH: u64 = 100;
/// Like the agent, a node asks what became of its packets when no receipt has come for a while.
const ASK_AFTER: Duration = Duration::from_secs(10);

pub fn run(report: &mut Report) -> Result<()> {
    // The broker inherits this, and needs a socket for each node.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(maximum.unwrap_or(8192).min(8192)), maximum },
    )?;
    let (broker, postgres) = (Mosquitto::started()?, Postgres::started()?);
    let url = postgres.create("fleet")?;
    let start = || Collector::start(&broker.url(), &["--database", &url]);
    let (survivor, mut victim) = (start()?, start()?);
    for collector in [&survivor, &victim] {
        wait_until("a collector", || collector.process.stderr().contains("subscribed"))?;
    }

    let nodes = (0..NODES).map(|number| {
        let mut node =
            ScriptedNode::new(&format!("site-{}/mast-{number}", number / NODES_PER_SITE))?;
        let records: Vec<_> = (0..PACKETS_EACH).map(|_| node.record()).collect();
        let backlog = records.iter().map(|record| node.json(record)).collect();
        Ok((node, backlog))
    });
    let nodes = nodes.collect::<Result<Vec<_>>>()?;
    let (confirmed, total) = (Arc::new(AtomicU64::new(0)), NODES * PACKETS_EACH);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (started, mut drains) = (Instant::now(), JoinSet::new());
    for (node, backlog) in nodes {
        drains.spawn_on(drain(node, backlog, broker.port, confirmed.clone()), runtime.handle());
    }

    wait_until("half of the packets", || confirmed.load(Relaxed) >= total / 2)?;
    let victim_mib = victim.process.peak_mib()?;
    victim.process.kill();
    let ended = runtime.block_on(async {
        tokio::time::timeout(Duration::from_secs(120), drains.join_all()).await
    });
    let resent =
        ended.context("some packets were never confirmed")?.into_iter().sum::<Result<u64>>()?;
    let seconds = started.elapsed().as_secs_f64();

    let counts =
        "SELECT count(*), count(DISTINCT event_id), count(DISTINCT (node, seq)) FROM records";
    let counts = postgres
        .query("fleet", counts)?
        .split('|')
        .map(str::parse)
        .collect::<Result<Vec<u64>, _>>()?;
    let wrong = counts.iter().map(|count| count.abs_diff(total)).max().context("no counts")?;
    ensure!(resent > 0, "the killed collector held no packet, so the run proves nothing");
    report.figure(
        "Fleet: of 100,000 packets, missing or stored twice",
        wrong as f64,
        Target::AtMost(0.0),
    );
    let peak_mib = victim_mib.max(survivor.process.peak_mib()?);
    report.figure("Fleet: a collector's peak memory, MiB", peak_mib, Target::AtMost(200.0));
    report.figure("Fleet: packets sent again", resent as f64, Target::None);
    report.figure("Fleet: seconds until the last receipt", seconds, Target::None);
    let cpu = survivor.process.cpu_time()?.as_secs_f64() * 1e6
        / survivor.process.stdout().lines().count() as f64;
    report.figure("Fleet: a collector's CPU time for a packet, µs", cpu, Target::None);
    let bytes: f64 = postgres.query("fleet", "SELECT pg_database_size('fleet')")?.parse()?;
    report.figure("Fleet: database bytes for a packet", bytes / total as f64, Target::None);
    Ok(())
}

/// Sends `backlog` until receipts cover it all, and returns how many packets went again.
async fn drain(
    mut node: ScriptedNode,
    backlog: Vec<Message>,
    port: u16,
    confirmed: Arc<AtomicU64>,
) -> Result<u64> {
    let (client, mut events) = AsyncClient::builder(options(port)).unbounded().try_build()?;
    let name = node.name.clone();
    let send = |message: Message| {
        let (topic, payload, options) = publication(&name, message);
        client.try_publish(topic, payload, options).map_err(anyhow::Error::from)
    };
    client.try_subscribe(Channel::Receipts.topic(&name), QoS::AtLeastOnce)?;
    send(node.heartbeat(Ranges::default()))?;
    backlog.iter().cloned().try_for_each(send)?;

    let (receipts, mut arriving) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Ok(event) = events.poll().await {
            if let Event::Incoming(Incoming::Publish(publish)) = event {
                let _ = receipts.send(publish.payload);
            }
        }
    });
    let (mut awaiting, mut resent) = (Ranges::span(1, PACKETS_EACH), 0);
    while !awaiting.is_empty() {
        let Ok(payload) = tokio::time::timeout(ASK_AFTER, arriving.recv()).await else {
            send(node.heartbeat(awaiting.clone()))?;
            continue;
        };
        let Receipt { held, missing, .. } =
            Receipt::decode(&payload.context("the broker hung up")?)?;
        for seqs in held.values() {
            confirmed.fetch_add(awaiting.within(seqs).count(), Relaxed);
            awaiting = awaiting.without(seqs);
        }
        for seq in missing.values().flat_map(Ranges::iter).filter(|seq| awaiting.contains(*seq)) {
            send(backlog[seq as usize - 1].clone())?;
            resent += 1;
        }
    }
    Ok(resent)
}
