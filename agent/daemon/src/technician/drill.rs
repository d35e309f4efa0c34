//! `drill`: one packet, marked as a test, followed through the whole chain.

use std::path::Path;
use std::time::{Duration, Instant};

use rooivalk_contracts::RiskLevel;
use rooivalk_contracts::units::Span;
use uuid::Uuid;

use super::screen::{Mark, Screen};
use super::service::Local;
use super::start_command;
use crate::Fault;
use crate::cli::output::Exit;
use crate::store::{Delivery, Reader};

const PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The packet's risk: low, medium, high or critical
    #[arg(long, default_value = "medium")]
    risk: RiskLevel,
    /// How long to wait for the answer
    #[arg(long, value_name = "TIME", default_value = "60s")]
    timeout: Span,
}

/// A test packet on its way.
pub(super) struct Drill {
    event_id: Uuid,
    store: Reader,
    started: Instant,
    patience: Duration,
}

impl Drill {
    pub(super) fn send(
        local: &Local,
        risk: RiskLevel,
        wants_advisory: bool,
        patience: Duration,
    ) -> Result<Self, Fault> {
        let (store, event_id) = (Reader::open(&local.state_dir)?, Uuid::now_v7());
        let started = Instant::now();
        local.post_escalation(&serde_json::json!({
            "event_id": event_id,
            "event_label": "drill",
            "summary": format!("This is a drill from {}, and nothing was detected.", local.name.node_id),
            "confidence": 1.0,
            "risk_level": risk,
            "requires_cloud_analysis": wants_advisory,
            "test": true,
        }))?;
        Ok(Self { event_id, store, started, patience })
    }

    /// Waits for the broker to take the packet, or gives the agent's own word on why it has not.
    pub(super) fn await_broker(&self, local: &Local) -> Result<(), Fault> {
        if self.reaches(Delivery::Sent)? {
            return Ok(());
        }
        let link = local.status()?.map_or_default(|answer| answer.status.link);
        Err(link.fault.into_iter().chain(link.warnings).next().unwrap_or_else(|| {
            let fix =
                "look at the queue with `rooivalk-agent status`; on a slow link, raise --timeout";
            Fault::new("the broker has not taken the test packet", fix)
        }))
    }

    /// Whether the packet gets as far as `wanted` in time.
    pub(super) fn reaches(&self, wanted: Delivery) -> Result<bool, Fault> {
        let reached = self.wait(|| {
            Ok(self.store.packet(self.event_id)?.filter(|stored| stored.delivery >= wanted))
        });
        Ok(reached?.is_some())
    }

    fn wait<T>(&self, probe: impl Fn() -> Result<Option<T>, Fault>) -> Result<Option<T>, Fault> {
        loop {
            let found = probe()?;
            if found.is_some() || self.started.elapsed() > self.patience {
                return Ok(found);
            }
            std::thread::sleep(PAUSE);
        }
    }

    pub(super) fn elapsed(&self) -> String {
        format!("after {} ms", self.started.elapsed().as_millis())
    }
}

/// A broker took a packet, and nobody confirmed it.
pub(super) fn no_receipt(local: &Local) -> Fault {
    let said = local.status().ok().flatten().and_then(|answer| answer.status.link.rejection);
    said.unwrap_or_else(|| {
        Fault::new(
            "the broker passed the message on, but no collector answered",
            format!(
                "have the cloud team check that rooivalk-cloud runs, that {} is enrolled with its present key, \
                 and that the broker lets the node read its `receipts` topic",
                local.name
            ),
        )
    })
}

pub(super) fn run(args: Args, config: &Path) -> Result<(), Exit> {
    let (local, mut screen) = (Local::load(config)?, Screen::new());
    if local.status()?.is_none() {
        let fix = format!("start it with `{}`", start_command(config));
        return Err(Fault::new("the agent is not running, and a drill goes through it", fix).into());
    }
    let drill = Drill::send(&local, args.risk, true, args.timeout.0)?;
    screen.row(Mark::Ok, "stored", format_args!("test packet {}", drill.event_id))?;
    let mut step = |about, passed: Result<String, Fault>| match passed {
        Ok(text) => screen.row(Mark::Ok, about, format_args!("{text} {}", drill.elapsed())),
        Err(fault) => screen.fault(Mark::Fail, about, &fault).and(Err(Exit::Reported)),
    };

    let sent = drill.await_broker(&local).map(|()| "the broker took it".to_owned());
    step("sent", sent.map_err(|fault| fault.at("the packet stays queued")))?;
    let held = drill.reaches(Delivery::Confirmed)?.then(|| "the collector holds it".to_owned());
    step("receipt", held.ok_or_else(|| no_receipt(&local)))?;

    let advisory = drill.wait(|| drill.store.advisory(drill.event_id))?;
    let silence = Fault::new(
        "the collector holds the packet, but no advisory came",
        "have the cloud team check the collector's log, and that the broker lets the node read `live-wire`",
    );
    step("advisory", advisory.as_ref().map(|_| "the cloud answered".to_owned()).ok_or(silence))?;
    advisory
        .iter()
        .flat_map(|advisory| advisory.text.lines())
        .try_for_each(|line| screen.beneath(line))
}
