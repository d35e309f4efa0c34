//! `doctor`: walks the chain from the config to the collector, and names the first broken link.

mod bundle;
mod host;
mod network;
mod redact;
mod sensors;
mod session;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) use host::unset_clock;
use rooivalk_contracts::RiskLevel;
use rooivalk_contracts::units::Span;

use super::drill::{Drill, no_receipt};
use super::screen::{Mark, Screen, roughly};
use super::service::{Answer, Local};
use super::{check, start_command};
use crate::Fault;
use crate::cli::output::Exit;
use crate::config::Config;
use crate::node::Status;
use crate::sensors::SensorState;
use crate::store::Delivery;
use crate::uplink::LinkState;

/// The links that each need the one before.
const UPLINK: [&str; 6] = ["dns", "tcp", "tls", "login", "publish", "collector"];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also write a support archive, with no secret and no operator data
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "rooivalk-support.tar.gz")]
    bundle: Option<PathBuf>,
    /// How long to wait for each answer
    #[arg(long, value_name = "TIME", default_value = "10s")]
    timeout: Span,
}

/// How a link that is not broken stands.
#[derive(Debug)]
enum Verdict {
    Ok(String),
    Warn(Fault),
}

/// The report, printed as it is made.
struct Chart {
    screen: Screen,
    first_broken: Option<(&'static str, Fault)>,
    warnings: usize,
    /// How many of [`UPLINK`] have been tried.
    uplink_tried: usize,
    /// A report that cannot be printed is still wanted for the archive.
    printed: Result<(), Exit>,
}

impl Chart {
    /// `None` if the link is broken.
    fn note(&mut self, link: &'static str, verdict: Result<Verdict, Fault>) -> Option<()> {
        let (printed, holds) = match verdict {
            Ok(Verdict::Ok(facts)) => (self.screen.row(Mark::Ok, link, facts), Some(())),
            Ok(Verdict::Warn(fault)) => {
                self.warnings += 1;
                (self.screen.fault(Mark::Warn, link, &fault), Some(()))
            }
            Err(fault) => {
                let printed = self.screen.fault(Mark::Fail, link, &fault);
                self.first_broken.get_or_insert((link, fault));
                (printed, None)
            }
        };
        self.printed = std::mem::replace(&mut self.printed, Ok(())).and(printed);
        let place = UPLINK.iter().position(|name| *name == link);
        self.uplink_tried = place.map_or(self.uplink_tried, |place| place + 1);
        holds
    }

    /// Notes a link that hands something to the next.
    fn pass<T>(&mut self, link: &'static str, tried: Result<(T, Verdict), Fault>) -> Option<T> {
        match tried {
            Ok((value, verdict)) => self.note(link, Ok(verdict)).map(|()| value),
            Err(fault) => self.note(link, Err(fault)).and(None),
        }
    }

    fn conclude(mut self) -> Result<(), Exit> {
        self.printed?;
        if let Some(untried) = UPLINK.get(self.uplink_tried..).filter(|rest| !rest.is_empty()) {
            self.screen.row(Mark::Skip, "not tried", untried.join(", "))?;
        }
        self.screen.line("")?;
        let Some((link, Fault { what, fix })) = self.first_broken else {
            let but = if self.warnings > 0 { ", but read the warnings above" } else { "" };
            return self.screen.line(format_args!("The whole chain works{but}."));
        };
        let what = what.lines().next().unwrap_or_default();
        self.screen.line(format_args!("The first broken link is {link}: {what}"))?;
        self.screen.line(format_args!("fix: {fix}")).and(Err(Exit::Reported))
    }
}

pub(super) fn run(args: Args, path: &Path) -> Result<(), Exit> {
    let mut screen = Screen::new();
    screen.transcript = Some(String::new());
    let mut chart =
        Chart { screen, first_broken: None, warnings: 0, uplink_tried: 0, printed: Ok(()) };
    let patience = args.timeout.0.clamp(Duration::from_millis(100), Duration::from_secs(3600));
    let answer = match Config::load(path) {
        Ok(config) => examine(&config, path, patience, &mut chart),
        Err(findings) => {
            findings.0.into_iter().for_each(|fault| _ = chart.note("config", Err(fault)));
            Local::load(path).ok().and_then(|local| local.status().ok()?)
        }
    };
    let report = chart.screen.transcript.take().unwrap_or_default();
    let concluded = chart.conclude();
    if let Some(archive) = &args.bundle {
        bundle::write(archive, path, &report, answer.as_ref().map(|answer| answer.json.as_str()))?;
        let _ = Screen::new().line(format_args!("Wrote the support archive {}", archive.display()));
    }
    concluded
}

/// Returns the running agent's status, if there is one.
fn examine(config: &Config, path: &Path, patience: Duration, chart: &mut Chart) -> Option<Answer> {
    let (local, state_dir) = (Local::of(config), &config.state_dir);
    for warning in &config.warnings.0 {
        chart.note("config", Err(warning.clone()));
    }
    if config.warnings.0.is_empty() {
        let facts = format!("{}: {}", path.display(), check::describe(config));
        chart.note("config", check::as_service_user(path, config).map(|()| Verdict::Ok(facts)));
    }
    let answer = settled_status(&local, config, patience);
    let status = answer.as_ref().ok().and_then(|answer| Some(&answer.as_ref()?.status));
    if chart.note("disk", host::disk(state_dir, config.store.max_size)).is_some() {
        chart.note("key", host::key(state_dir));
        chart.note("store", host::store(state_dir, status.map(|status| &status.queue)));
    }
    chart.note("clock", host::clock(state_dir));
    chart.note(
        "service",
        answer.as_ref().map_err(Fault::clone).and_then(|_| service(status, config, path)),
    );
    // An agent that cannot be asked may still hold the receivers and the session.
    if answer.is_ok() {
        sensors::examine(&config.sensors, status, patience, chart);
    }
    let broker = config.uplink.broker();
    if network::examine(&broker, patience, chart).is_some() && answer.is_ok() {
        let fresh = local.status().ok().flatten().map(|answer| answer.status.link);
        match fresh.filter(|link| link.broker == broker.url.to_string()) {
            Some(link) if link.state == LinkState::Connected => {
                through_agent(&local, patience, chart)
            }
            link => session::examine(config, patience, chart)
                .and(link)
                .and_then(|_| still_offline(&local, chart)),
        };
    }
    answer.ok().flatten()
}

/// An agent that has only just started is given a moment to dial and to hear its receivers.
fn settled_status(
    local: &Local,
    config: &Config,
    patience: Duration,
) -> Result<Option<Answer>, Fault> {
    let is_starting = |Answer { status, .. }: &Answer| {
        let mut sensors = status.sensors.iter().zip(&config.sensors);
        let is_dialling = status.link.state == LinkState::Offline && status.link.fault.is_none();
        let is_unheard = sensors.any(|(sensor, wanted)| {
            sensor.state == SensorState::Starting && wanted.deaf_after.is_some()
        });
        (is_dialling || is_unheard)
            && status.uptime_s < patience.min(sensors::LONGEST_TRIAL).as_secs()
    };
    loop {
        match local.status() {
            Ok(Some(answer)) if is_starting(&answer) => {
                std::thread::sleep(Duration::from_millis(100))
            }
            settled => return settled,
        }
    }
}

fn service(status: Option<&Status>, config: &Config, path: &Path) -> Result<Verdict, Fault> {
    let Some(status) = status else {
        let fix = format!("start it with `{}`", start_command(path));
        return Ok(Verdict::Warn(Fault::new(
            "the agent is not running, so nothing is watched",
            fix,
        )));
    };
    let running = status.sensors.iter().map(|sensor| &sensor.name);
    if status.link.broker != config.uplink.url.to_string()
        || !running.eq(config.sensors.iter().map(|sensor| &sensor.name))
    {
        let what = "the agent runs with an older config, whose broker or sensors differ";
        return Err(Fault::new(
            what,
            "run `sudo systemctl reload rooivalk-agent`, or send it SIGHUP",
        ));
    }
    Ok(Verdict::Ok(format!("version {}, running for {}", status.version, roughly(status.uptime_s))))
}

/// Some brokers allow one session for each account and end the older, so the agent's own is used.
fn through_agent(local: &Local, patience: Duration, chart: &mut Chart) -> Option<()> {
    chart.note("login", Ok(Verdict::Ok("the agent is logged in".into())));
    let sent = Drill::send(local, RiskLevel::Medium, false, patience).and_then(|drill| {
        drill.await_broker(local)?;
        Ok((drill, Verdict::Ok("the broker took a test packet".into())))
    });
    let drill = chart.pass("publish", sent)?;
    let held = |is_held: bool| match is_held {
        true => Ok(Verdict::Ok(format!("its receipt came {}", drill.elapsed()))),
        false => Err(no_receipt(local)),
    };
    chart.note("collector", drill.reaches(Delivery::Confirmed).and_then(held))
}

/// All works for doctor, so what keeps the agent off is its own.
fn still_offline(local: &Local, chart: &mut Chart) -> Option<()> {
    let link = local.status().ok()??.status.link;
    let Fault { what, fix } = link.fault.filter(|_| link.state == LinkState::Offline)?;
    let fix = format!("if that is mended, restart the agent or wait for its next try; else {fix}");
    chart.note("agent", Err(Fault::new(format!("the agent itself is still offline: {what}"), fix)))
}
