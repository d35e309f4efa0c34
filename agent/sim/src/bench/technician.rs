//! The technician's tools on a node whose link has been down for a million packets.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Cost, Report, Target, time};
use crate::rig::{Agent, agent_command, free_port};

const USUAL: usize = 100_000;
const LINES_PER_POST: usize = 25_000;
const FORMATS: [&str; 5] = ["jsonl", "csv", "geojson", "kml", "bundle"];

fn queue(agent: &Agent, packets: usize) -> Result<()> {
    let line = |_| {
        let (mhz, db) = (fastrand::u32(2400..2484), fastrand::u32(8..40));
        format!(
            r#"{{"event_label":"rf_anomaly","summary":"A hopping link near {mhz} MHz, {db} dB over the floor.","confidence":0.9}}"#
        ) + "\n"
    };
    for _ in 0..packets / LINES_PER_POST {
        let (code, answer) = agent
            .http
            .post("/v1/escalations", &(0..LINES_PER_POST).map(line).collect::<String>())?;
        ensure!(code == 200, "the agent refused: {answer}");
    }
    Ok(())
}

fn exports(agent: &Agent) -> Result<Vec<Cost>> {
    FORMATS
        .iter()
        .map(|format| time(&agent.command(&["export", "--format", format])?, None, 1))
        .collect()
}

/// The quickest of five runs of a tool that ends by reporting a fault, here `why`.
fn time_to_fail(agent: &Agent, words: &[&str], why: &str) -> Result<Duration> {
    let once = |best: Duration, _| {
        let (mut command, started) = (agent.command(words)?, Instant::now());
        let printed = command.output()?.stdout;
        let elapsed = started.elapsed();
        ensure!(String::from_utf8_lossy(&printed).contains(why), "{words:?} did not say `{why}`");
        Ok(best.min(elapsed))
    };
    (0..5).try_fold(Duration::MAX, once)
}

/// Times each tool with a million packets queued, and `export` beside itself on a tenth of them.
pub fn run(report: &mut Report) -> Result<()> {
    let url = format!("mqtt://127.0.0.1:{}", free_port()?);
    let mut agent = Agent::started(&url, "[store]\nmax_size = '2 GB'")?;
    queue(&agent, USUAL)?;
    let usual = exports(&agent)?;
    queue(&agent, 9 * USUAL)?;
    ensure!(agent.http.status()?["queue"]["pending"] == 10 * USUAL, "not all packets are queued");

    let mut quick = |name: &str, wall: Duration| {
        report.figure(
            &format!("{name} with a million queued, ms"),
            wall.as_secs_f64() * 1e3,
            Target::AtMost(100.0),
        );
    };
    for words in ["check", "status", "status --json", "tail --no-follow"] {
        quick(
            &format!("`{words}`"),
            time(&agent.command(&words.split(' ').collect::<Vec<_>>())?, None, 5)?.wall,
        );
    }
    let mut init = agent_command()?;
    init.args(["init", "--force", "--site", "a", "--node", "b", "--url", &url, "--state-dir"]);
    init.arg(agent.state_dir()).arg("--config").arg(agent.folder.path().join("other.toml"));
    quick("`init`", time(&init, None, 5)?.wall);
    quick(
        "`drill`, not waiting for the link,",
        time_to_fail(&agent, &["drill", "--timeout", "0s"], "stays queued")?,
    );
    let large = exports(&agent)?;
    agent.kill();
    quick("`status` after `kill -9`", time_to_fail(&agent, &["status"], "pending")?);

    for ((format, usual), large) in FORMATS.iter().zip(usual).zip(large) {
        let rate = |cost: Cost, packets: usize| packets as f64 / cost.cpu.as_secs_f64();
        let measure = format!("`export` of a million as {format}");
        let tenth = "100,000 packets";
        report.ratio(
            &format!("{measure}, packets per CPU second"),
            rate(large, 10 * USUAL),
            (tenth, rate(usual, USUAL)),
            Target::AtLeast(0.8),
        );
        report.ratio(
            &format!("{measure}, peak MiB"),
            large.peak_mib,
            (tenth, usual.peak_mib),
            Target::AtMost(1.1),
        );
    }
    Ok(())
}
