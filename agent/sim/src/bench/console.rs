//! The console on a node with a million packets queued, and what watching costs the pipeline.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rooivalk_agent::clock;
use serde_json::json;

use super::{Report, Target, percentile_ms};
use crate::rig::{Agent, free_port};

fn post(agent: &Agent, path: &str, lines: &str) -> Result<()> {
    let (code, answer) = agent.http.post(path, lines)?;
    ensure!(code == 200, "the agent refused: {answer}");
    Ok(())
}

/// Observations fused in a second, of ten aircraft.
fn fusion_rate(agent: &Agent) -> Result<f64> {
    const LINES: u32 = 1_000;
    let (started, mut count) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_secs(1) {
        let line = |number: u32| {
            let position = json!({"lat": 56.0 + f64::from(number % 10) / 100.0, "lon": -1.0});
            let observation = json!({
                "time": clock::wall(), "sensor": "feed", "kind": "remote_id", "class": "remote_id", "drone": true,
                "confidence": 0.95, "aircraft": {"id": format!("SIM{}", number % 10), "position": position},
            });
            format!("{observation}\n")
        };
        post(
            agent,
            "/v1/events",
            &(0..10).map(line).collect::<String>().repeat(LINES as usize / 10),
        )?;
        count += LINES;
    }
    Ok(f64::from(count) / started.elapsed().as_secs_f64())
}

/// The same while 20 consoles read and one does not.
fn watched_fusion_rate(agent: &Agent) -> Result<f64> {
    let open = |_| -> io::Result<TcpStream> {
        let mut socket = TcpStream::connect(("127.0.0.1", agent.port))?;
        socket.write_all(b"GET /console/live HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        Ok(socket)
    };
    let consoles = (0..21).map(open).collect::<io::Result<Vec<_>>>()?;
    std::thread::scope(|scope| {
        for mut console in &consoles[1..] {
            scope.spawn(move || io::copy(&mut console, &mut io::sink()));
        }
        let rate = fusion_rate(agent);
        consoles.iter().for_each(|console| drop(console.shutdown(Shutdown::Both)));
        rate
    })
}

/// The peer of a watched node is the same node unwatched.
pub fn run(report: &mut Report) -> Result<()> {
    let agent = Agent::started(
        &format!("mqtt://127.0.0.1:{}", free_port()?),
        "[store]\nmax_size = '2 GB'",
    )?;
    let packet = json!({"event_label": "rf_anomaly", "summary": "A hopping link near 2440 MHz.", "confidence": 0.9});
    (0..40)
        .try_for_each(|_| post(&agent, "/v1/escalations", &format!("{packet}\n").repeat(25_000)))?;

    // Short turns, in which neither always goes first, so that the machine's drift falls on both alike.
    const ROUNDS: u32 = 15;
    let (mut alone, mut watched) = (0.0, 0.0);
    for _ in 0..ROUNDS {
        let first = fusion_rate(&agent)?;
        watched +=
            (watched_fusion_rate(&agent)? + watched_fusion_rate(&agent)?) / f64::from(2 * ROUNDS);
        alone += (first + fusion_rate(&agent)?) / f64::from(2 * ROUNDS);
    }
    report.ratio(
        "Observations a second with 21 consoles open",
        watched,
        ("with none", alone),
        Target::AtLeast(0.95),
    );

    let listed: serde_json::Value = agent.http.get("/console/incidents")?.1.parse()?;
    let evidence = format!(
        "/console/evidence?ref={}",
        listed[0]["evidence"][0]["ref"].as_str().unwrap_or_default()
    );
    for (name, path) in
        [("page", "/"), ("incidents", "/console/incidents"), ("evidence", &evidence)]
    {
        let once = |_| {
            let started = Instant::now();
            ensure!(agent.http.get(path)?.0 == 200, "{path} was refused");
            Ok(started.elapsed())
        };
        let p99 = percentile_ms(&mut (0..200).map(once).collect::<Result<Vec<_>>>()?, 0.99);
        report.figure(
            &format!("The {name} with a million queued, p99 ms"),
            p99,
            Target::AtMost(100.0),
        );
    }
    Ok(())
}
