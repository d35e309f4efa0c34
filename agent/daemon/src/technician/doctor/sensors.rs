//! Each sensor: as the running agent sees it, or tried here for a moment if no agent holds the receivers.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tracing::subscriber::{NoSubscriber, with_default};

use super::{Chart, Verdict};
use crate::Fault;
use crate::config::Sensor;
use crate::node::Status;
use crate::sensors::{Feed, Monitor, SensorState, SensorStatus, iq, play_once};
use crate::technician::status::describe_sensor;

const PAUSE: Duration = Duration::from_millis(20);
const CLIPPED: &str = "clipped_percent";
/// Long enough for a source that starts and then fails to do so.
const SHORTEST_TRIAL: Duration = Duration::from_millis(1500);
pub(super) const LONGEST_TRIAL: Duration = Duration::from_secs(5);
/// For a source to stop its command.
const WINDING_UP: Duration = Duration::from_secs(2);
/// A sensor that is deaf after less than this delivers all the time.
const STREAMING: Duration = Duration::from_secs(60);

pub(super) fn examine(
    sensors: &[Sensor],
    running: Option<&Status>,
    patience: Duration,
    chart: &mut Chart,
) {
    if sensors.is_empty() {
        let fix = "plug a receiver in and run `rooivalk-agent init`, or add a [[sensor]]";
        chart.note("sensor", Ok(Verdict::Warn(Fault::new("none is configured", fix))));
    }
    let statuses = match running {
        Some(status) => Ok(status.sensors.clone()),
        None => try_out(sensors, patience.min(LONGEST_TRIAL)),
    };
    let statuses = statuses.unwrap_or_else(|fault| {
        chart.note("sensor", Err(fault));
        Vec::new()
    });
    for sensor in sensors {
        if let Some(status) = statuses.iter().find(|status| status.name == sensor.name) {
            chart.note("sensor", judge(sensor, status));
        }
    }
}

/// Runs them all at once, until each has been heard or has ended, or `longest` has passed.
fn try_out(sensors: &[Sensor], longest: Duration) -> Result<Vec<SensorStatus>, Fault> {
    let trials = sensors.iter().map(start).collect::<Result<Vec<_>, _>>()?;
    let status =
        |(sensor, (monitor, _)): (&Sensor, &(Arc<Monitor>, _))| monitor.status(sensor.kind);
    let statuses = || sensors.iter().zip(&trials).map(status);
    let started = Instant::now();
    let is_settled = |status: SensorStatus| match status.state {
        SensorState::Starting => false,
        SensorState::Listening if status.kind == iq::KIND.name => {
            status.figures.contains_key(CLIPPED)
        }
        SensorState::Listening => started.elapsed() > SHORTEST_TRIAL,
        _ => true,
    };
    wait(longest, || statuses().all(is_settled));
    let statuses = statuses().collect();
    trials.iter().for_each(|(monitor, _)| monitor.stop());
    wait(WINDING_UP, || trials.iter().all(|(_, thread)| thread.is_finished()));
    Ok(statuses)
}

fn start(sensor: &Sensor) -> Result<(Arc<Monitor>, JoinHandle<()>), Fault> {
    let monitor = Monitor::new(sensor.name.clone(), sensor.deaf_after, None)?;
    let (source, shared) = (sensor.source.clone(), monitor.clone());
    // Its faults reach the report through its status, and need no log as well.
    let play = move || drop(play_once(&*source, &mut Feed::new(shared, &mut drop)));
    let thread = std::thread::Builder::new().spawn(|| with_default(NoSubscriber::new(), play));
    Ok((monitor, thread.map_err(|error| Fault::io("start a thread", &error))?))
}

fn wait(longest: Duration, is_done: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_done() && started.elapsed() < longest {
        std::thread::sleep(PAUSE);
    }
}

fn judge(sensor: &Sensor, status: &SensorStatus) -> Result<Verdict, Fault> {
    let facts = describe_sensor(status);
    let is_clipping = status.figures.get(CLIPPED).is_some_and(|percent| *percent >= 0.5);
    let is_garbled = status.refused > 0 && status.refused >= status.heard;
    let unheard = || {
        Fault::new(
            format!("{facts}: nothing has arrived"),
            "check the receiver's power, cable and antenna",
        )
    };
    match (status.state, status.fault.clone()) {
        (SensorState::Failed | SensorState::Deaf, Some(fault)) => Err(fault.at(&status.name)),
        (_, Some(fault)) if is_clipping || is_garbled => Err(fault.at(&facts)),
        (SensorState::Finished, _) if sensor.source.recording().is_none() => Err(Fault::new(
            format!("{}: its source ended by itself", status.name),
            "run its command by hand, and make it keep going",
        )),
        (_, Some(fault)) => Ok(Verdict::Warn(fault.at(&facts))),
        _ => match sensor.deaf_after.filter(|_| status.heard == 0) {
            Some(limit) if limit < STREAMING => Err(unheard()),
            Some(_) => Ok(Verdict::Warn(unheard())),
            None => Ok(Verdict::Ok(facts)),
        },
    }
}
