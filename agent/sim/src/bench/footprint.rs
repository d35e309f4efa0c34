//! What the agent costs a box when nothing happens.

use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Report, Target, percentile_ms};
use crate::rig::{Agent, Collector, Mosquitto, Process};

/// Long enough to hold a ping and several rounds of the watchdog.
const IDLE: Duration = Duration::from_secs(65);

pub fn run(report: &mut Report) -> Result<()> {
    let broker = Mosquitto::started()?;
    let _collector = Collector::start(&broker.url(), &[])?;
    let agent = Agent::new(&broker.url(), "")?;
    let address = agent.folder.path().join("notify");
    let systemd = UnixDatagram::bind(&address)?;
    systemd.set_read_timeout(Some(Duration::from_secs(10)))?;
    let start = || -> Result<(Process, Duration)> {
        let mut command = agent.command(&["run"])?;
        command.env("NOTIFY_SOCKET", &address);
        let (started, process, mut said) =
            (Instant::now(), Process::spawn(&mut command)?, [0; 256]);
        while !said.starts_with(b"READY=1") {
            systemd.recv(&mut said)?;
        }
        Ok((process, started.elapsed()))
    };

    let (mut starts, mut stops) = (Vec::new(), Vec::new());
    for _ in 0..11 {
        let (mut process, took) = start()?;
        agent.http.wait_for_status("the link", |status| status["link"]["state"] == "connected")?;
        let stopping = Instant::now();
        ensure!(process.terminate()?.success(), "{}", process.stderr());
        starts.push(took);
        stops.push(stopping.elapsed());
    }
    report.figure(
        "First start to ready, ms",
        percentile_ms(&mut starts[..1], 1.0),
        Target::AtMost(100.0),
    );
    report.figure(
        "Later starts to ready, slowest of 10, ms",
        percentile_ms(&mut starts[1..], 1.0),
        Target::AtMost(100.0),
    );
    report.figure(
        "SIGTERM to exit, slowest, ms",
        percentile_ms(&mut stops, 1.0),
        Target::AtMost(2000.0),
    );

    let (process, _) = start()?;
    agent.http.wait_for_status("the link", |status| status["link"]["state"] == "connected")?;
    std::thread::sleep(Duration::from_secs(3));
    let before = process.cpu_time()?;
    std::thread::sleep(IDLE);
    let share = (process.cpu_time()? - before).div_duration_f64(IDLE);
    report.figure("Idle and connected: CPU, % of a core", share * 100.0, Target::AtMost(0.1));
    report.figure(
        "Idle and connected: resident memory, MiB",
        process.figure("status", "VmRSS")? as f64 / 1024.0,
        Target::AtMost(10.0),
    );
    report.figure(
        "The same, less the program's own pages, MiB",
        process.figure("status", "RssAnon")? as f64 / 1024.0,
        Target::None,
    );
    Ok(())
}
