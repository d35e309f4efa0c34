//! Packets, and clients that post them at little cost of their own.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::rig::{Agent, free_port};

/// A packet of about 300 bytes with its own figures and ref, and a random id, which is the dearest kind.
pub fn packet(rng: &mut Rng) -> String {
    let id = uuid::Builder::from_random_bytes(rng.u128(..).to_be_bytes()).into_uuid();
    let summary = format!(
        "Hopper at {} MHz, {} dB, {} bursts.",
        rng.u32(2400..2484),
        rng.u32(6..40),
        rng.u32(5..900)
    );
    let (confidence, digest) = (rng.u32(80..100), [rng.u128(..), rng.u128(..)]);
    format!(
        r#"{{"event_id":"{id}","site_id":"depot-north","event_label":"rf_anomaly","summary":"{summary}","confidence":0.{confidence},"telemetry_refs":["blob://depot-north/{:032x}{:032x}"],"requires_cloud_analysis":false}}"#,
        digest[0], digest[1]
    )
}

/// `packet` with a `risk_level`.
pub fn with_risk(packet: &str, risk: &str) -> String {
    packet.replacen('{', &format!(r#"{{"risk_level":"{risk}","#), 1)
}

pub fn packets(count: usize) -> Vec<String> {
    let mut rng = Rng::new();
    (0..count).map(|_| packet(&mut rng)).collect()
}

/// A running agent whose broker is not there.
pub fn offline_agent(more: &str) -> Result<Agent> {
    Agent::started(&format!("mqtt://127.0.0.1:{}", free_port()?), more)
}

/// Queues `count` packets, quickly.
pub fn fill(agent: &Agent, count: usize) -> Result<()> {
    for done in (0..count).step_by(20_000) {
        post(agent, &packets((count - done).min(20_000)), 1, 1000)?;
    }
    Ok(())
}

/// Shares `packets` among `clients` that each wait for one answer before the next request. Returns
/// packets a second.
pub fn post(agent: &Agent, packets: &[String], clients: usize, per_request: usize) -> Result<f64> {
    let (port, mut shares) = (agent.port, vec![Vec::new(); clients]);
    for (index, lines) in packets.chunks(per_request).enumerate() {
        let body = lines.join("\n");
        shares[index % clients].push(format!(
            "POST /v1/escalations HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\
             Content-Type: application/x-ndjson\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        ));
    }
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let started = Instant::now();
        let clients: JoinSet<_> =
            shares.into_iter().map(|requests| client(port, requests)).collect();
        clients.join_all().await.into_iter().collect::<Result<()>>()?;
        Ok(packets.len() as f64 / started.elapsed().as_secs_f64())
    })
}

async fn client(port: u16, requests: Vec<String>) -> Result<()> {
    let mut socket = BufReader::new(TcpStream::connect(("127.0.0.1", port)).await?);
    socket.get_ref().set_nodelay(true)?;
    for request in requests {
        socket.write_all(request.as_bytes()).await?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(socket.read_line(&mut head).await? > 0, "the agent hung up");
        }
        ensure!(head.starts_with("HTTP/1.1 200"), "the agent answered {head}");
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        socket.read_exact(&mut vec![0; length.context("no length")?.parse()?]).await?;
    }
    Ok(())
}
