//! How fast one collector on SQLite takes packets that wait at the broker, up to their receipts.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rooivalk_contracts::link::{Message, Ranges, Receipt, Record, Sealed};
use rustix::process::Signal;

use crate::bench::{Report, Target};
use crate::rig::{Client, Collector, Mosquitto, Publisher, ScriptedNode, wait_for};

const JSON_PACKETS: usize = 50_000;
const COMPACT_PACKETS: usize = 300_000;
const GROUP: usize = 1000;
/// Each rate is the best of so many runs, ours and the peer's in turn.
const ROUNDS: usize = 3;

pub fn run(report: &mut Report) -> Result<()> {
    let mut node = ScriptedNode::new("depot-north/mast-2")?;
    let hello = node.heartbeat(Ranges::default());
    let records: Vec<_> = (0..COMPACT_PACKETS).map(|_| node.record()).collect();

    let singles: Vec<_> = records[..JSON_PACKETS].iter().map(|record| node.json(record)).collect();
    let (ours, bare) = best_of(
        || ingest(&node, &hello, &singles, JSON_PACKETS),
        || bare_signature_checks(&node, &singles[..10_000]),
    )?;
    report.ratio("JSON ingest, packets/s", ours, ("signature checks", bare), Target::AtLeast(0.5));

    let batches: Vec<_> = records.chunks(GROUP).map(|records| node.batch(records)).collect();
    let (ours, bare) =
        best_of(|| ingest(&node, &hello, &batches, COMPACT_PACKETS), || bare_inserts(&records))?;
    report.ratio("Compact ingest, packets/s", ours, ("SQLite inserts", bare), Target::AtLeast(0.5));
    Ok(())
}

fn best_of(ours: impl Fn() -> Result<f64>, peer: impl Fn() -> Result<f64>) -> Result<(f64, f64)> {
    (0..ROUNDS).try_fold((0.0, 0.0), |best, _| Ok((ours()?.max(best.0), peer()?.max(best.1))))
}

fn ingest(
    node: &ScriptedNode,
    hello: &Message,
    messages: &[Message],
    packets: usize,
) -> Result<f64> {
    let broker = Mosquitto::started()?;
    let receipts = Client::subscribe(broker.port, "rooivalk/v1/+/+/receipts")?;
    let (collector, publisher) =
        (Collector::start(&broker.url(), &[])?, Publisher::connect(broker.port));
    publisher.send(&node.name, hello.clone())?;
    receipts.wait_for("the collector's greeting", |_| true)?;

    // The collector is paused while the broker fills, so that the senders' CPU time is not counted.
    collector.process.signal(Signal::STOP)?;
    messages.iter().try_for_each(|message| publisher.send(&node.name, message.clone()))?;
    publisher.send(&node.name, Receipt::default().to_message())?;
    wait_for("the broker to fill", || receipts.received().get(1).map(drop))?;
    let started = Instant::now();
    collector.process.signal(Signal::CONT)?;

    let mut held = Ranges::default();
    let finished = wait_for("the last receipt", || {
        let arrived = std::mem::take(&mut *receipts.received());
        let read = arrived.iter().filter_map(|message| Receipt::decode(&message.payload).ok());
        read.for_each(|receipt| receipt.held.values().for_each(|seqs| held.add(seqs)));
        (held.count() == packets as u64).then_some(arrived.last()?.arrived)
    })?;
    let printed = || collector.process.stdout().lines().count();
    ensure!(
        wait_for("the last line", || Some(printed()).filter(|lines| *lines >= packets))? == packets
    );
    Ok(packets as f64 / (finished - started).as_secs_f64())
}

fn bare_signature_checks(node: &ScriptedNode, messages: &[Message]) -> Result<f64> {
    let read = |message: &Message| Sealed::from_escalation(&message.payload, &message.properties);
    let (sealed, key) =
        (messages.iter().map(read).collect::<Result<Vec<_>, _>>()?, node.key.public());
    let started = Instant::now();
    sealed.iter().try_for_each(|sealed| sealed.verify(&node.name, &key))?;
    Ok(sealed.len() as f64 / started.elapsed().as_secs_f64())
}

/// The packets' JSON into one table with no index, with a sync for each group.
fn bare_inserts(records: &[Record]) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let mut db = rusqlite::Connection::open(folder.path().join("bare.db"))?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE packets (json BLOB)",
    )?;
    let payloads: Vec<_> = records.iter().map(Record::payload).collect();
    let started = Instant::now();
    for group in payloads.chunks(GROUP) {
        let transaction = db.transaction()?;
        let mut insert = transaction.prepare_cached("INSERT INTO packets VALUES (?1)")?;
        group.iter().try_for_each(|payload| insert.execute([payload]).map(drop))?;
        drop(insert);
        transaction.commit().context("cannot commit")?;
    }
    Ok(payloads.len() as f64 / started.elapsed().as_secs_f64())
}
