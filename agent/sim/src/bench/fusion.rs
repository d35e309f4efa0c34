//! Scenarios, a flood of made-up IDs, a quiet day's bytes, a month's growth, and the time from observation to commit.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rooivalk_contracts::Label;
use rooivalk_detect::fusion::Outcome;
use serde_json::{Value, json};

use super::{Report, Target, percentile_ms, time};
use crate::rig::{Agent, Client, Collector, Link, Mosquitto, Proxy, corpus, wait_until};
use crate::scenario::{self, Scenario};
use crate::scene::{Radio, Scene};
use crate::soak::holdings;

/// Runs them all.
pub fn run(report: &mut Report) -> Result<()> {
    scenarios(report)?;
    flood(report)?;
    quiet_day(report)?;
    month(report)?;
    latency(report)
}

fn scenarios(report: &mut Report) -> Result<()> {
    let (all, mut right, mut slowest_s) = (scenario::all(), 0, 0.0_f64);
    for scenario in &all {
        let outcomes = scenario.run()?;
        let printed =
            scenario.deafness.is_some() || scenario.classify()? == scenario::printed(&outcomes)?;
        right += u32::from(printed && scenario.faults(&outcomes).is_empty());
        slowest_s = slowest_s.max(scenario.slowest_alarm_s(&outcomes));
    }
    report.ratio(
        "Scenarios that hold to their truth",
        right.into(),
        ("all", all.len() as f64),
        Target::AtLeast(1.0),
    );
    report.figure(
        "Longest from deciding observation to packet, ms",
        slowest_s * 1e3,
        Target::AtMost(1000.0),
    );
    Ok(())
}

/// The `[[sensor]]` tables that replay `scenario` from `folder`, after its own tables.
fn replaying(scenario: &Scenario, folder: &std::path::Path) -> Result<String> {
    let sensors = scenario.write(folder)?.into_iter().enumerate().map(|(number, path)| {
        let kind =
            if path.extension().is_some_and(|end| end == "pcap") { "remote-id" } else { "lines" };
        format!("[[sensor]]\nname = \"s{number}\"\nkind = \"{kind}\"\nfile = {path:?}\n")
    });
    Ok(scenario.config.clone() + &sensors.collect::<String>())
}

fn count_packets(outcomes: &[Outcome]) -> usize {
    outcomes.iter().filter(|outcome| outcome.escalation.is_some()).count()
}

fn is_replayed(status: &Value) -> bool {
    status["sensors"]
        .as_array()
        .is_some_and(|all| all.iter().all(|sensor| sensor["state"] == "finished"))
}

fn flood(report: &mut Report) -> Result<()> {
    let (flood, folder, broker) =
        (scenario::flood(10_000, 1), tempfile::tempdir()?, Mosquitto::started()?);
    let mut agent = Agent::started(&broker.url(), &replaying(&flood, folder.path())?)?;
    let status = agent.http.wait_for_status("the flood's end", is_replayed)?;
    let packets = status["queue"]["seq"].as_f64().context("status has no queue.seq")?;
    report.figure(
        "Packets for 10,000 made-up IDs and two real aircraft",
        packets,
        Target::AtMost(50.0),
    );
    report.figure(
        "Peak MiB of the agent in that flood",
        agent.process()?.peak_mib()?,
        Target::AtMost(32.0),
    );

    let usual = time(&flood.classify_command(folder.path())?, None, 3)?;
    let tenfold = time(&scenario::flood(100_000, 1).classify_command(folder.path())?, None, 3)?;
    let [usual_ms, tenfold_ms] = [usual, tenfold].map(|cost| cost.wall.as_secs_f64() * 1e3);
    report.ratio(
        "Milliseconds to classify 100,000 made-up IDs",
        tenfold_ms,
        ("10,000", usual_ms),
        Target::AtMost(10.0),
    );
    report.ratio(
        "Peak MiB of that",
        tenfold.peak_mib,
        ("10,000", usual.peak_mib),
        Target::AtMost(1.2),
    );
    Ok(())
}

/// A node with a collector behind a metered link.
struct Metered {
    agent: Agent,
    watcher: Client,
    link: Proxy,
    _collector: Collector,
    _broker: Mosquitto,
}

impl Metered {
    fn start(config: &str) -> Result<Self> {
        let broker = Mosquitto::started()?;
        let watcher = Client::subscribe(broker.port, "rooivalk/#")?;
        let (collector, link) =
            (Collector::start(&broker.url(), &[])?, Proxy::start(broker.port, Link::FAST)?);
        let agent = Agent::started(&link.url(), config)?;
        Ok(Self { agent, watcher, link, _collector: collector, _broker: broker })
    }

    fn count(&self, topic: &str) -> usize {
        self.watcher.received().iter().filter(|message| message.topic.ends_with(topic)).count()
    }

    /// The bytes sent, once the recordings are replayed and the link has gone quiet.
    fn sent_in_all(&self) -> Result<f64> {
        self.agent.http.wait_for_status("an empty queue", |status| {
            is_replayed(status) && status["queue"]["pending"] == 0
        })?;
        let mut sent = 0;
        while std::mem::replace(&mut sent, self.link.bytes().0) != sent {
            std::thread::sleep(Duration::from_millis(700));
        }
        Ok(sent as f64)
    }
}

/// A day cannot be waited for, so its parts are metered apart and added up.
fn quiet_day(report: &mut Report) -> Result<()> {
    let (day, folder) = (scenario::quiet_days(1), tempfile::tempdir()?);
    let outcomes = day.run()?;
    let node = Metered::start(&replaying(&day, folder.path())?)?;
    let (incidents, packets) = (node.sent_in_all()?, count_packets(&outcomes));
    ensure!(
        node.count("/escalations") == packets,
        "the node sent other packets than the scenario gives"
    );
    let status =
        node.watcher.wait_for("a heartbeat", |message| message.topic.ends_with("/status"))?;
    let interval_s =
        status.json()["interval_s"].as_f64().context("a heartbeat has no interval_s")?;

    // Scripted sounds and emitters have no pictures, so each is given those of a real recording.
    let picture = |kind: &str, recording: &str| -> Result<f64> {
        let node = Metered::start(&format!(
            "[[sensor]]\nname = \"s\"\nkind = \"{kind}\"\nfile = {:?}\n",
            corpus(recording)?
        ))?;
        node.sent_in_all()?;
        let received = node.watcher.received();
        let blobs = received.iter().filter(|message| message.topic.ends_with("/blobs"));
        Ok(blobs.map(|chunk| chunk.payload.len() as f64).sum())
    };
    let opened = |label: Label| {
        let firsts = outcomes.iter().filter_map(|outcome| outcome.escalation.as_ref());
        firsts
            .filter(|sent| sent.state.as_str() == "open" && sent.packet.event_label == label.into())
            .count() as f64
    };
    let listened = outcomes.iter().filter(|outcome| !outcome.tools.is_empty()).count() as f64;
    // A live sound has one spectrogram from its sensor and one from the tool.
    let pictures =
        2.0 * listened * picture("audio", "sensors/audio/train-ok/drone/svanstrom-drone-001.wav")?
            + opened(Label::RfAnomaly)
                * picture("iq", "rf/iq/drone/dji_ocusync_uplink_mavicair2_2457.5M_50000k.cf32")?;

    let sensors = (0..3).map(|n| {
        format!("[[sensor]]\nname = \"sensor-{n}\"\nkind = \"lines\"\ncommand = \"sleep 60\"\n")
    });
    let idle = Metered::start(&format!(
        "heartbeat = \"1s\"\n{}{}",
        scenario::SITE,
        sensors.collect::<String>()
    ))?;
    let [first, last] = [3, 7].map(|beats| {
        wait_until("heartbeats", || idle.count("/status") >= beats).map(|()| idle.link.bytes().0)
    });
    let heartbeat = (last? - first?) as f64 / 4.0;
    // Each packet is followed by a heartbeat of its own, which asks for the receipt.
    let heartbeats = heartbeat * (86_400.0 / interval_s + packets as f64);

    report.figure("Packets in a quiet day", packets as f64, Target::None);
    report.figure("Their kB, with decisions and documents", incidents / 1e3, Target::None);
    report.figure("kB of their spectrograms", pictures / 1e3, Target::None);
    report.figure("kB of the day's heartbeats", heartbeats / 1e3, Target::None);
    report.figure(
        "kB of MQTT sent in a quiet day",
        (incidents + pictures + heartbeats) / 1e3,
        Target::AtMost(1000.0),
    );
    Ok(())
}

/// Replays a month of quiet days through the running agent, beside a third of one.
fn month(report: &mut Report) -> Result<()> {
    let held_after = |days| -> Result<[f64; 4]> {
        let folder = tempfile::tempdir()?;
        let mut node = Metered::start(&replaying(&scenario::quiet_days(days), folder.path())?)?;
        node.sent_in_all()?;
        let status = node.agent.http.status()?;
        let sent = node.count("/escalations");
        ensure!(status["queue"]["accepted"] == sent, "{sent} packets arrived of {status}");
        let [_, descriptors, threads, disk_kib] = holdings(&mut node.agent)?.map(|n| n as f64);
        Ok([node.agent.process()?.peak_mib()?, descriptors, threads, disk_kib])
    };
    let measures = ["peak MiB", "descriptors", "threads", "KiB on disk"];
    for ((measure, month), third) in measures.into_iter().zip(held_after(30)?).zip(held_after(10)?)
    {
        let measure = format!("After 30 quiet days: {measure}");
        report.ratio(&measure, month, ("10 days", third), Target::AtMost(1.2));
    }
    Ok(())
}

/// Posts observations that each open an incident, while a HackRF's worth of a busy band flows in.
fn latency(report: &mut Report) -> Result<()> {
    const BYTES_A_SECOND: f64 = 40e6;
    let (mut scene, mut samples) = (Scene::new(Radio::Hackrf.at(2440e6, 1), 0.25, 1), Vec::new());
    scene.add_traffic(4);
    scene.samples().read_to_end(&mut samples)?;
    let (folder, broker) = (tempfile::tempdir()?, Mosquitto::started()?);
    let pipe = folder.path().join("radio");
    ensure!(Command::new("mkfifo").arg(&pipe).status()?.success(), "mkfifo failed");
    let config = format!(
        "[gate]\nlost_after = \"1s\"\nclose_after = \"1.05s\"\n[[sensor]]\nname = \"sdr\"\nkind = \"iq\"\n\
         command = [\"cat\", {pipe:?}]\nformat = \"cs8\"\nrate = \"20 MS/s\"\ncenter = \"2440 MHz\"\n"
    );
    let agent = Agent::started(&broker.url(), &config)?;
    let mut radio = std::fs::OpenOptions::new().write(true).open(&pipe)?;
    let (done, began) = (AtomicBool::new(false), Instant::now());
    let (mut waits, bytes) = std::thread::scope(|scope| {
        let feeder = scope.spawn(|| {
            let mut written = 0;
            for block in samples.chunks(1 << 18).cycle().take_while(|_| !done.load(Relaxed)) {
                std::thread::sleep(
                    Duration::from_secs_f64(written as f64 / BYTES_A_SECOND)
                        .saturating_sub(began.elapsed()),
                );
                written += radio.write_all(block).map_or(0, |()| block.len());
            }
            written
        });
        let waits = (0..200).map(|number| post_one(&agent, number)).collect::<Result<Vec<_>>>();
        done.store(true, Relaxed);
        waits.map(|waits| (waits, feeder.join().unwrap_or(0)))
    })?;
    let dropped = agent.http.status()?["sensors"][0]["dropped_percent"].as_f64().unwrap_or(0.0);
    let rate = bytes as f64 / 2e6 / began.elapsed().as_secs_f64() * (1.0 - dropped / 100.0);
    report.figure("MS/s of IQ analysed meanwhile", rate, Target::AtLeast(19.5));
    report.figure(
        "Observation to committed packet, p50 ms",
        percentile_ms(&mut waits, 0.5),
        Target::None,
    );
    report.figure(
        "Observation to committed packet, p99 ms",
        percentile_ms(&mut waits, 0.99),
        Target::AtMost(50.0),
    );
    Ok(())
}

/// The time until the post is answered, which is after its packet's commit.
fn post_one(agent: &Agent, number: u32) -> Result<Duration> {
    // Slowly enough that each incident has closed before the table of them is full.
    std::thread::sleep(Duration::from_millis(110));
    let stored = || agent.http.status().map(|status| status["queue"]["seq"].as_u64());
    let event =
        json!({"kind": "rf", "class": format!("link_{number}"), "drone": true, "confidence": 0.9});
    let (before, started) = (stored()?, Instant::now());
    let (status, answer) = agent.http.post("/v1/events", &event.to_string())?;
    let waited = started.elapsed();
    ensure!(status == 200 && stored()? > before, "an observation gave no packet: {answer}");
    Ok(waited)
}
