//! What it costs to send a backlog, and how an alarm fares behind one.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rooivalk_contracts::link::Sealed;

use super::bridge::Bridge;
use super::load::{fill, offline_agent, packets, post, with_risk};
use crate::bench::{Report, Target};
use crate::rig::{Agent, Client, Collector, Link, Message, Mosquitto, Proxy, wait_until};

pub const JSON: &str = "encoding = 'json'";
pub const COMPACT: &str = "encoding = 'compact'";

const NARROW: Link =
    Link::Up { round_trip: Duration::from_millis(100), bits_per_second: Some(64_000) };
const LONG: Link = Link::Up { round_trip: Duration::from_millis(600), bits_per_second: None };

/// A broker with Receive Maximum 20, and a plain subscriber to the packets of `encoding`.
pub fn subscribed_broker(encoding: &str) -> Result<(Mosquitto, Client)> {
    let mut broker = Mosquitto::new()?;
    broker.start("max_inflight_messages 20")?;
    let channel = if encoding == COMPACT { "batches" } else { "escalations" };
    let subscriber = Client::subscribe(broker.port, &format!("rooivalk/v1/+/+/{channel}"))?;
    Ok((broker, subscriber))
}

/// The `event_id` of each packet in a message.
pub fn ids(message: &Message) -> Vec<String> {
    match Sealed::from_batch(&message.payload) {
        Ok(batch) => {
            batch.records.iter().map(|it| it.escalation.packet.event_id.to_string()).collect()
        }
        Err(_) => message.json()["event_id"].as_str().map(str::to_owned).into_iter().collect(),
    }
}

/// When `packet` came, however long that takes. What came before it is counted and thrown away.
pub fn arrival(subscriber: &Client, packet: &str) -> Result<(Instant, usize)> {
    let mut before = 0;
    loop {
        subscriber.wait_for("a packet", |_| true)?;
        for message in std::mem::take(&mut *subscriber.received()) {
            let ids = ids(&message);
            if ids.iter().any(|id| packet.contains(id)) {
                return Ok((message.arrived, before));
            }
            before += ids.len();
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// An agent with `backlog` queued, which then finds its broker behind `proxy`.
fn draining_agent(encoding: &str, backlog: &[String], proxy: &Proxy) -> Result<Agent> {
    let mut agent = offline_agent(encoding)?;
    post(&agent, backlog, 1, 1000)?;
    agent.configure(&proxy.url(), encoding)?;
    agent.start()?;
    Ok(agent)
}

/// Seconds from the post to the subscriber.
pub fn alarm(encoding: &str) -> Result<f64> {
    let (broker, subscriber) = subscribed_broker(encoding)?;
    let proxy = Proxy::start(broker.port, NARROW)?;
    let agent = draining_agent(encoding, &packets(5000), &proxy)?;
    subscriber.wait_for("the drain", |_| true)?;
    let mut worst = Duration::ZERO;
    for alarm in packets(5) {
        std::thread::sleep(Duration::from_millis(fastrand::u64(..800)));
        let posted = Instant::now();
        post(&agent, &[with_risk(&alarm, "critical")], 1, 1)?;
        worst = worst.max(arrival(&subscriber, &alarm)?.0 - posted);
    }
    Ok(worst.as_secs_f64())
}

pub fn bridge_alarm() -> Result<f64> {
    let (broker, subscriber) = subscribed_broker(JSON)?;
    let proxy = Proxy::start(broker.port, NARROW)?;
    let (bridge, alarm) = (Bridge::start(proxy.port)?, packets(1));
    bridge.publish(packets(5000))?;
    let posted = Instant::now();
    bridge.publish(alarm.clone())?;
    Ok((arrival(&subscriber, &alarm[0])?.0 - posted).as_secs_f64())
}

/// Both ways, with the connection, the heartbeats and the collector's receipts.
pub fn wire_bytes(report: &mut Report) -> Result<()> {
    const COUNT: usize = 5000;
    let per_packet = |proxy: &Proxy| (proxy.bytes().0 + proxy.bytes().1) as f64 / COUNT as f64;
    let (broker, subscriber) = subscribed_broker(JSON)?;
    let proxy = Proxy::start(broker.port, Link::FAST)?;
    let bridge = Bridge::start(proxy.port)?;
    bridge.publish(packets(COUNT))?;
    wait_until("the bridge's drain", || subscriber.received().len() >= COUNT)?;
    let peer = ("bridge", per_packet(&proxy));

    let mixed = packets(COUNT)
        .into_iter()
        .map(|it| with_risk(&it, ["low", "medium", "high"][fastrand::usize(..3)]));
    for (how, encoding, backlog, target) in [
        ("compact", COMPACT, packets(COUNT), Target::AtMost(0.25)),
        ("compact, three lanes shuffled", COMPACT, mixed.collect(), Target::None),
        ("JSON, signed", JSON, packets(COUNT), Target::None),
    ] {
        let broker = Mosquitto::started()?;
        let (proxy, collector) =
            (Proxy::start(broker.port, Link::FAST)?, Collector::start(&broker.url(), &[])?);
        let agent = draining_agent(encoding, &backlog, &proxy)?;
        collector.wait_for_packets(COUNT)?;
        agent.http.wait_for_status("the receipts", |it| it["queue"]["unconfirmed"] == 0)?;
        report.ratio(
            &format!("Wire bytes per packet in a drain, {how}"),
            per_packet(&proxy),
            peer,
            target,
        );
    }
    Ok(())
}

/// Packets a second, over whole round trips from the first packet's sending to the last one's answer.
fn drain_rate(subscriber: &Client, count: usize) -> Result<f64> {
    let (mut seen, mut times) = (0, Vec::new());
    wait_until("the drain", || {
        for message in std::mem::take(&mut *subscriber.received()) {
            seen += ids(&message).len();
            times.push(message.arrived);
        }
        seen >= count
    })?;
    ensure!(seen == count, "packets came twice");
    let (first, last) = times.first().zip(times.last()).context("no packet")?;
    Ok(count as f64 / (*last - *first + Duration::from_millis(600)).as_secs_f64())
}

pub fn long_link(report: &mut Report) -> Result<()> {
    let (broker, subscriber) = subscribed_broker(JSON)?;
    let proxy = Proxy::start(broker.port, Link::Cut)?;
    let bridge = Bridge::start(proxy.port)?;
    bridge.publish(packets(400))?;
    proxy.set(LONG);
    let peer = ("bridge", drain_rate(&subscriber, 400)?);
    for (how, encoding, count, times) in
        [("compact", COMPACT, 20_000, 100.0), ("JSON", JSON, 400, 0.9)]
    {
        let (broker, subscriber) = subscribed_broker(encoding)?;
        let proxy = Proxy::start(broker.port, Link::Cut)?;
        let agent = Agent::started(&proxy.url(), encoding)?;
        fill(&agent, count)?;
        proxy.set(LONG);
        let measure =
            format!("Packets a second at 600 ms, Receive Maximum 20, {how}, {count} queued");
        report.ratio(&measure, drain_rate(&subscriber, count)?, peer, Target::AtLeast(times));
    }
    Ok(())
}
