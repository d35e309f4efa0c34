//! What it costs to take packets in and hold them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::bridge::Bridge;
use super::drain::{arrival, subscribed_broker};
use super::load::{fill, offline_agent, packets, post, with_risk};
use crate::bench::{Report, Target};
use crate::rig::{Agent, Link, Proxy, free_port};

const QUEUED: usize = 20_000;
const LARGE_STORE: &str = "[store]\nmax_size = '2 GiB'";

/// Bare SQLite inserts: WAL, `synchronous=FULL`, one table, no index.
struct Floor {
    db: Connection,
    _folder: tempfile::TempDir,
}

impl Floor {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let db = Connection::open(folder.path().join("floor.db"))?;
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE packets (body)",
        )?;
        let mut floor = Self { db, _folder: folder };
        floor.insert(&packets(QUEUED), 1000)?;
        Ok(floor)
    }

    /// Returns rows a second.
    fn insert(&mut self, packets: &[String], per_commit: usize) -> Result<f64> {
        let started = Instant::now();
        for group in packets.chunks(per_commit) {
            let commit = self.db.transaction()?;
            let mut insert = commit.prepare_cached("INSERT INTO packets VALUES (?)")?;
            group.iter().try_for_each(|packet| insert.execute([packet]).map(drop))?;
            drop(insert);
            commit.commit()?;
        }
        Ok(packets.len() as f64 / started.elapsed().as_secs_f64())
    }
}

pub fn losses(report: &mut Report) -> Result<()> {
    let (broker, subscriber) = subscribed_broker("")?;
    let proxy = Proxy::start(broker.port, Link::Cut)?;
    // A last packet shows when all that survived has come.
    let lost = |last: &str| -> Result<f64> { Ok(1000.0 - arrival(&subscriber, last)?.1 as f64) };
    let mut bridge = Bridge::start(proxy.port)?;
    bridge.publish(packets(1000))?;
    bridge.restart()?;
    let last = packets(1);
    bridge.publish(last.clone())?;
    proxy.set(Link::FAST);
    let theirs = lost(&last[0])?;

    let (mut agent, ours) = (offline_agent("")?, packets(1000));
    post(&agent, &ours, 20, 1)?;
    agent.configure(&broker.url(), "")?;
    agent.start()?;
    let last = [with_risk(&packets(1)[0], "low")];
    post(&agent, &last, 1, 1)?;
    report.ratio(
        "Lost of 1,000 acknowledged, `kill -9`",
        lost(&last[0])?,
        ("bridge", theirs),
        Target::AtMost(0.0),
    );
    Ok(())
}

/// The disk's speed drifts, so the two take turns, and each gets its mean over the same stretch.
pub fn rates(report: &mut Report) -> Result<()> {
    const TURNS: usize = 6;
    for (how, clients, per_request, group, share) in [
        ("20 clients of one packet each", 20, 1, 20, 0.8),
        ("one client, 100 packets a request", 1, 100, 100, 2.0 / 3.0),
    ] {
        let (agent, mut floor) = (offline_agent("")?, Floor::new()?);
        fill(&agent, QUEUED)?;
        let (mut ours, mut theirs) = (0.0, 0.0);
        for _ in 0..TURNS {
            let packets = packets(4000);
            ours += post(&agent, &packets, clients, per_request)?.recip();
            theirs += floor.insert(&packets, group)?.recip();
        }
        let (measure, peer) = (
            format!("Synced accepts a second, 20,000 queued, {how}"),
            format!("SQLite in groups of {group}"),
        );
        report.ratio(
            &measure,
            TURNS as f64 / ours,
            (&peer, TURNS as f64 / theirs),
            Target::AtLeast(share),
        );
    }
    Ok(())
}

pub fn disk_bytes(report: &mut Report) -> Result<()> {
    const COUNT: usize = 2000;
    let mut agent = offline_agent("")?;
    fill(&agent, QUEUED)?;
    let written = |agent: &mut Agent| agent.process()?.figure("io", "write_bytes");
    let before = written(&mut agent)?;
    post(&agent, &packets(COUNT), 1, 1)?;
    let after = written(&mut agent)?;
    report.figure(
        "Disk bytes per packet, one at a time",
        (after - before) as f64 / COUNT as f64,
        Target::AtMost(14_500.0),
    );

    let (broker, _subscriber) = subscribed_broker("")?;
    let mut agent = Agent::started(&broker.url(), "heartbeat = '1s'")?;
    post(&agent, &packets(10), 1, 1)?;
    std::thread::sleep(Duration::from_secs(1));
    let before = written(&mut agent)?;
    std::thread::sleep(Duration::from_secs(4));
    let idle = written(&mut agent)? - before;
    report.figure(
        "Disk bytes in four heartbeats, idle and connected",
        idle as f64,
        Target::AtMost(0.0),
    );
    Ok(())
}

pub fn large_queue(report: &mut Report) -> Result<()> {
    let bridge = Bridge::start(free_port()?)?;
    bridge.publish(packets(100_000))?;
    let peer = ("bridge with 100,000", bridge.process()?.peak_mib()?);
    let mut agent = offline_agent(LARGE_STORE)?;
    for (more, total) in [(100_000, "100,000"), (900_000, "a million")] {
        fill(&agent, more)?;
        let measure = format!("Peak memory, {total} queued, MiB");
        report.ratio(&measure, agent.process()?.peak_mib()?, peer, Target::AtMost(0.2));
    }
    let (broker, subscriber) = subscribed_broker("")?;
    agent.kill();
    agent.configure(&broker.url(), LARGE_STORE)?;
    let started = Instant::now();
    agent.start()?;
    subscriber.wait_for("the first packet", |_| true)?;
    let first = subscriber.received().first().context("no packet")?.arrived - started;
    report.figure(
        "Start after `kill -9` to first packet, a million queued, s",
        first.as_secs_f64(),
        Target::AtMost(1.0),
    );
    Ok(())
}
