//! `classify` on IQ and on sweeps, and the daemon's delay from a burst to its packet.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rooivalk_detect::rf::{Complex32, SampleFormat};

use super::{Report, Target, percentile_ms, time};
use crate::rig::{Agent, agent_command, free_port, json_lines};
use crate::scene::{Mode, Radio, Scene, write_sweep_log};

const RATE_HZ: f64 = 20e6;
const SECONDS: f64 = 5.0;
const RUNS: usize = 7;
const READ_CSV: &str = "import sys, time, pandas
start = time.perf_counter()
pandas.read_csv(sys.argv[1], header=None)
print(time.perf_counter() - start)";

/// Needs `rtl_433`, and pandas for `python3` or for the program that `PYTHON` names.
pub fn run(report: &mut Report) -> Result<()> {
    let folder = tempfile::tempdir()?;
    iq(report, folder.path())?;
    delay(report)?;
    sweeps(report, folder.path())
}

/// `command`, held to the first `count` of the cores that this process may use.
fn on_cores(count: usize, command: &Command) -> Result<Command> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let ranges = allowed.unwrap_or_default().trim().split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    });
    let cores: Vec<_> = ranges.flatten().take(count).map(|core| core.to_string()).collect();
    ensure!(cores.len() == count, "this needs {count} cores");
    let mut held = Command::new("taskset");
    held.args(["-c", &cores.join(",")]).arg(command.get_program()).args(command.get_args());
    Ok(held)
}

fn classify(file: &Path) -> Result<Command> {
    let mut command = agent_command()?;
    command.arg("classify").arg(file);
    Ok(command)
}

fn scene(modes: &[(&str, f64)], seconds: f64, seed: u64) -> Result<Scene> {
    let mut scene = Scene::new(Radio::Hackrf.at(2431.5e6, seed), seconds, seed);
    for (name, snr_db) in modes {
        scene.add(Mode::named(name).context("no such mode")?, *snr_db);
    }
    Ok(scene)
}

fn iq(report: &mut Report, folder: &Path) -> Result<()> {
    let crowd = [
        ("wifi/busy", 15.0),
        ("wifi/11b", 10.0),
        ("bluetooth/data", 20.0),
        ("ble/1m", 20.0),
        ("zigbee", 20.0),
        ("expresslrs/2400-250hz", 20.0),
        ("dji_droneid/9-symbols", 20.0),
    ];
    let speed = |wall: Duration| SECONDS * RATE_HZ / 1e6 / wall.as_secs_f64();
    for (name, modes, target) in
        [("quiet", &[("ble/adverts", 15.0)][..], 4.0), ("busy", &crowd, 2.0)]
    {
        let file = scene(modes, SECONDS, 1)?.save(folder, name)?;
        let one = time(&on_cores(1, &classify(&file)?)?, None, RUNS)?;
        let peer = time(&on_cores(1, Command::new("rtl_433").arg("-r").arg(&file))?, None, 2)?;
        let measure = format!("MS/s on one core, {name} band");
        report.ratio(
            &measure,
            speed(one.wall),
            ("rtl_433", speed(peer.wall)),
            Target::AtLeast(target),
        );
        report.ratio(
            &measure,
            speed(one.wall),
            ("bare FFT", speed(bare_fft(&file)?)),
            Target::None,
        );
        if name == "busy" {
            let two = time(&on_cores(2, &classify(&file)?)?, None, RUNS)?;
            report.ratio(
                "MS/s on two cores, busy band",
                speed(two.wall),
                ("one core", speed(one.wall)),
                Target::AtLeast(1.7),
            );
            report.figure("Peak MiB on two cores, busy band", two.peak_mib, Target::AtMost(32.0));
            let found = |cores| {
                Ok::<_, anyhow::Error>(
                    on_cores(cores, classify(&file)?.args(["--emit", "observations"]))?
                        .output()?
                        .stdout,
                )
            };
            let (alone, together) = (found(1)?, found(2)?);
            ensure!(alone == together, "one core and two gave different observations");
            ensure!(
                json_lines(str::from_utf8(&alone)?)?.iter().any(|line| line["drone"] == true),
                "no drone was found"
            );
        }
        std::fs::remove_file(file)?;
    }
    Ok(())
}

/// The least time to read the file, convert its samples and transform each of them once.
fn bare_fft(file: &Path) -> Result<Duration> {
    const POINTS: usize = 256;
    let fft = rustfft::FftPlanner::new().plan_fft_forward(POINTS);
    let (mut bytes, mut samples) = (vec![0; 256 * POINTS], vec![Complex32::ZERO; 8 * POINTS]);
    let mut scratch = vec![Complex32::ZERO; fft.get_inplace_scratch_len()];
    let mut least = Duration::MAX;
    for _ in 0..RUNS {
        let (started, mut input) = (Instant::now(), File::open(file)?);
        while input.read_exact(&mut bytes).is_ok() {
            for piece in bytes.chunks(2 * samples.len()) {
                SampleFormat::Cs8.decode(piece, &mut samples);
                fft.process_with_scratch(std::hint::black_box(&mut samples), &mut scratch);
            }
        }
        least = least.min(started.elapsed());
    }
    Ok(least)
}

/// Plays one DroneID burst to a new agent at the true rate, through a named pipe, several times.
fn delay(report: &mut Report) -> Result<()> {
    const STEP: Duration = Duration::from_millis(1);
    let mut delays = Vec::new();
    for seed in 0..10 {
        let scene = scene(&[("dji_droneid/9-symbols", 20.0)], 1.0, seed)?;
        let burst_end = Duration::from_secs_f64(scene.truth()[0].first_s + 645e-6);
        let mut bytes = Vec::new();
        scene.samples().read_to_end(&mut bytes)?;
        let sensor = "[[sensor]]\nname = 'hackrf'\nkind = 'iq'\ncommand = 'cat pipe'\nformat = 'cs8'\ncenter = '2431.5M'\nrate = '20M'";
        let mut agent = Agent::new(&format!("mqtt://127.0.0.1:{}", free_port()?), sensor)?;
        let pipe = agent.folder.path().join("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU)?;
        agent.start()?;
        let (mut pipe, started) = (File::create(pipe)?, Instant::now());
        let delay = std::thread::scope(|scope| {
            // On its own thread, so that asking for the status does not hold the samples up.
            scope.spawn(|| {
                let steps = bytes.chunks((2.0 * RATE_HZ * STEP.as_secs_f64()) as usize);
                (1..).zip(steps).try_for_each(|(n, step)| {
                    std::thread::sleep((STEP * n).saturating_sub(started.elapsed()));
                    pipe.write_all(step)
                })
            });
            std::thread::sleep(burst_end);
            while started.elapsed() < burst_end + Duration::from_secs(2) {
                if agent.http.status()?["queue"]["pending"].as_u64() > Some(0) {
                    return Ok(Some(started.elapsed() - burst_end));
                }
                std::thread::sleep(STEP);
            }
            anyhow::Ok(None)
        })?;
        delays.push(delay.with_context(|| format!("the burst gave no packet: {}", agent.log()))?);
    }
    report.figure(
        "Deciding burst to committed packet, median ms",
        percentile_ms(&mut delays, 0.5),
        Target::None,
    );
    report.figure("The same, worst of 10", percentile_ms(&mut delays, 1.0), Target::AtMost(50.0));
    Ok(())
}

fn sweeps(report: &mut Report, folder: &Path) -> Result<()> {
    // All of it lies in a drone band, so that every level is read and learned.
    let write = |name: &str, sweeps| {
        let path = folder.join(name);
        let mut out = BufWriter::new(File::create(&path)?);
        let rise_db = |seconds, megahertz| {
            if seconds > 30.0 && (2450..2456).contains(&megahertz) { 20.0 } else { 0.0 }
        };
        write_sweep_log(&mut out, 2400..2500, (sweeps, 80), rise_db)
            .and_then(|()| out.flush())
            .map(|()| path)
    };
    let (small, large) = (write("small.csv", 5000)?, write("large.csv", 50_000)?);
    ensure!(
        str::from_utf8(&classify(&small)?.output()?.stdout)?.contains("rf_anomaly"),
        "the emitter was not found"
    );
    let usual = time(&on_cores(1, &classify(&small)?)?, None, RUNS)?;
    let ours = time(&on_cores(1, &classify(&large)?)?, None, RUNS)?;
    report.ratio(
        "Peak MiB on a sweep log of 1,000,000 rows",
        ours.peak_mib,
        ("100,000 rows", usual.peak_mib),
        Target::AtMost(1.1),
    );
    let mut peer_s = f64::MAX;
    for _ in 0..RUNS {
        let mut python = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
        let ended = on_cores(1, python.args(["-c", READ_CSV]).arg(&large))?.output()?;
        ensure!(
            ended.status.success(),
            "install pandas, or set PYTHON: {}",
            String::from_utf8_lossy(&ended.stderr)
        );
        peer_s = peer_s.min(str::from_utf8(&ended.stdout)?.trim().parse()?);
    }
    report.ratio(
        "Seconds to classify it",
        ours.wall.as_secs_f64(),
        ("pandas read_csv", peer_s),
        Target::AtMost(0.5),
    );
    Ok(())
}
