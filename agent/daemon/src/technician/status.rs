//! `status`: the node on one screen.

use std::io::{self, Write};
use std::path::Path;

use rooivalk_contracts::link::Queue;
use rooivalk_contracts::units::{Hertz, Size};

use super::doctor::unset_clock;
use super::screen::{Mark, Screen, counted, escape_json, json, roughly};
use super::service::{Answer, Local};
use super::{start_command, tail};
use crate::Fault;
use crate::cli::output::Exit;
use crate::node::Status;
use crate::sensors::{SensorState, SensorStatus};
use crate::store::{self, Now, Reader};
use crate::uplink::LinkState;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print what GET /v1/status returns
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args, config: &Path) -> Result<(), Exit> {
    let (local, mut screen) = (Local::load(config)?, Screen::new());
    let print = |json: String| writeln!(io::stdout(), "{json}").map_err(Exit::from_write);
    let absent = match local.status() {
        Ok(Some(Answer { json, .. })) if args.json => return print(escape_json(json)),
        Ok(Some(Answer { status, .. })) => return running(&status, &local, &mut screen),
        Ok(None) => Fault::new(
            format!("the agent is not running: nothing listens on {}", local.address()),
            format!("start it with `{}`", start_command(config)),
        ),
        Err(fault) => fault,
    };
    let stored = Reader::open(&local.state_dir).and_then(|store| store.status());
    if args.json {
        let (name, queue) = (&local.name, stored.ok());
        let known = serde_json::json!({"site_id": name.site_id, "node_id": name.node_id, "running": false, "queue": queue});
        print(json(&known).map_err(Exit::from_write)?)?;
    } else {
        screen.row(Mark::Fail, "node", format_args!("{}, not reporting", local.name))?;
        match stored {
            Ok(stored) => queue(&stored, &mut screen).and_then(|()| latest(&local, &mut screen))?,
            Err(fault) => screen.row(Mark::Skip, "queue", fault.what)?,
        }
    }
    Err(absent.into())
}

fn running(status: &Status, local: &Local, screen: &mut Screen) -> Result<(), Exit> {
    let Status { name, version, link, downlink, .. } = status;
    let uptime = roughly(status.uptime_s);
    screen.row(
        Mark::Ok,
        "node",
        format_args!("{name}, version {version}, running for {uptime}"),
    )?;
    unset_clock(&Now::read()).map_or(Ok(()), |fault| screen.fault(Mark::Warn, "clock", &fault))?;
    match (link.state, &link.fault) {
        (LinkState::Connected, _) => {
            let delay = link.round_trip_ms.map_or_default(|ms| format!(", round trip {ms} ms"));
            screen.row(Mark::Ok, "link", format_args!("connected to {}{delay}", link.broker))?;
        }
        (_, Some(fault)) => screen.fault(Mark::Fail, "link", &fault.clone().at("offline"))?,
        (_, None) => {
            screen.row(Mark::Warn, "link", format_args!("offline, dialling {}", link.broker))?
        }
    }
    link.warnings.iter().try_for_each(|warning| screen.fault(Mark::Warn, "link", warning))?;
    queue(&status.queue, screen)?;
    if status.sensors.is_empty() {
        screen.row(Mark::Warn, "sensor", "none is configured")?;
    }
    for sensor in &status.sensors {
        let is_down = matches!(sensor.state, SensorState::Deaf | SensorState::Failed);
        let mark = if is_down {
            Mark::Fail
        } else {
            sensor.fault.as_ref().map_or(Mark::Ok, |_| Mark::Warn)
        };
        screen.row(mark, "sensor", describe_sensor(sensor))?;
        if let Some(Fault { what, fix }) = &sensor.fault {
            screen.beneath(what).and_then(|()| screen.beneath(format_args!("fix: {fix}")))?;
        }
    }
    let (wire, policy) = (&downlink.live_wire, &downlink.policy);
    let revision = policy.revision.map_or_default(|revision| format!(", policy {revision}"));
    let facts = format!(
        "{} at seq {}, advisories {}{revision}",
        wire.state, wire.cursor.seq, wire.advisories
    );
    screen.row(Mark::None, "live-wire", facts)?;
    policy.last_refusal.iter().try_for_each(|why| screen.row(Mark::Warn, "policy", why))?;
    latest(local, screen)?;
    let token = if local.api.token.is_some() { " (needs the token in the config)" } else { "" };
    screen.row(Mark::None, "console", format_args!("http://{}/{token}", local.address_for_others()))
}

fn queue(stored: &store::Status, screen: &mut Screen) -> Result<(), Exit> {
    let Queue { pending, delivered, dropped, unconfirmed, set_aside, .. } = stored.queue;
    let mark = if dropped + set_aside > 0 { Mark::Warn } else { Mark::Ok };
    let part = |count, words| if count > 0 { format!(" ({count} {words})") } else { String::new() };
    let (aside, unconfirmed) =
        (part(set_aside, "refused by the broker"), part(unconfirmed, "with no receipt"));
    screen.row(
        mark,
        "queue",
        format_args!(
            "{pending} pending{aside}, {delivered} delivered{unconfirmed}, {dropped} dropped"
        ),
    )?;
    let cap = if stored.max_bytes > 0 {
        format!(" of {:.1}", Size(stored.max_bytes))
    } else {
        String::new()
    };
    screen.beneath(format_args!("the store takes {:.1}{cap}", Size(stored.bytes)))?;
    stored.fault.iter().try_for_each(|fault| screen.fault(Mark::Fail, "store", fault))
}

/// Left out for a user who may ask the API but not read the store.
fn latest(local: &Local, screen: &mut Screen) -> Result<(), Exit> {
    let packets = Reader::open(&local.state_dir).and_then(|store| store.latest_packets(1));
    packets.unwrap_or_default().iter().try_for_each(|stored| {
        screen.row(Mark::None, "latest", tail::headline(stored))?;
        screen.beneath(&stored.record.escalation.packet.summary)
    })
}

/// A sensor's state and figures, less its fault.
pub(super) fn describe_sensor(sensor: &SensorStatus) -> String {
    let SensorStatus { name, kind, state, heard, .. } = sensor;
    let mut facts = vec![format!("{name} ({kind}) {state}"), format!("{heard} heard")];
    let quiet_s = sensor.last_heard_s.filter(|seconds| *seconds >= 5);
    facts.extend(quiet_s.map(|seconds| format!("the last {} ago", roughly(seconds))));
    facts.extend((sensor.refused > 0).then(|| format!("{} refused", sensor.refused)));
    facts.extend((sensor.restarts > 0).then(|| counted(sensor.restarts, "restart")));
    facts.extend(sensor.figures.iter().map(|(name, value)| figure(name, *value)));
    facts.join(", ")
}

fn figure(name: &str, value: f64) -> String {
    let (words, shown) = match name.rsplit_once('_') {
        Some((words, "hz")) => (words, Hertz(value).to_string()),
        Some((words, "db")) => (words, format!("{value} dB")),
        Some((words, "percent")) => (words, format!("{value}%")),
        Some((words, "s")) => (words, format!("{value} s")),
        _ => (name, value.to_string()),
    };
    format!("{} {shown}", words.replace('_', " "))
}
