//! Scripted days at a site, each with the truth about what should and should not be reported.
//!
//! Flights become real Remote ID frames and pass through the agent's decoder. Other sensors are
//! scripted as the observations that they would make.

mod days;
mod intruders;
mod own_flights;
mod script;
mod senses;
mod truth;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
pub use days::{flood, quiet_days};
use rooivalk_agent::config::Config;
use rooivalk_contracts::{RiskLevel, Timestamp};
use rooivalk_detect::Observation;
use rooivalk_detect::fusion::{Attention, Fusion, Now, Outcome};
pub use script::{SITE, ZONES};
use serde_json::Value;
pub use truth::{Truth, broken_rules};

use crate::flight::{Flight, Transport, pcap};
use crate::rig::{agent_command, json_lines};

/// The Remote ID sensors, which `classify` names after their files.
const CAPTURES: [&str; 2] = ["wifi.pcap", "bluetooth.pcap"];

/// What happens at a site, and what is true of it.
#[derive(Debug, Clone, Default)]
pub struct Scenario {
    /// What it shows.
    pub name: &'static str,
    /// The tables of the config that fusion reads.
    pub config: String,
    /// Aircraft that broadcast Remote ID.
    pub flights: Vec<Flight>,
    /// What the other sensors observe, in the order of arrival.
    pub signs: Vec<Observation>,
    /// When a sensor goes deaf and when it recovers, in seconds.
    pub deafness: Option<(f64, f64)>,
    /// What must hold of the outcomes.
    pub truths: Vec<Truth>,
}

/// Every scenario but the long [`quiet_days`].
pub fn all() -> Vec<Scenario> {
    [intruders::all(), own_flights::all(), senses::all(), days::swarms()].concat()
}

impl Scenario {
    /// Writes `agent.toml` and the recordings into `folder`, and returns the recordings' paths.
    pub fn write(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        self.write_config(folder)?;
        let mut lines = Vec::new();
        for sign in self.signs.iter().chain([&self.last_word()]) {
            writeln!(lines, "{}", serde_json::to_string(sign)?)?;
        }
        let mut paths = Vec::new();
        let captures = CAPTURES.into_iter().filter_map(|name| {
            let mut frames: Vec<_> = self.flights_in(name).flat_map(Flight::frames).collect();
            frames.sort_by_key(|frame| frame.time);
            (!frames.is_empty()).then(|| (name, pcap(&frames)))
        });
        for (name, bytes) in captures.chain([("signs.jsonl", lines)]) {
            std::fs::write(folder.join(name), bytes)?;
            paths.push(folder.join(name));
        }
        Ok(paths)
    }

    fn flights_in(&self, capture: &str) -> impl Iterator<Item = &Flight> {
        let bluetooth =
            |flight: &Flight| matches!(flight.transport, Transport::Bt4 | Transport::Bt5);
        self.flights
            .iter()
            .filter(move |flight| CAPTURES[usize::from(bluetooth(flight))] == capture)
    }

    fn write_config(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join("agent.toml");
        std::fs::write(folder.join("fence.geojson"), script::fence())?;
        std::fs::write(&path, format!("site_id = \"depot\"\nnode_id = \"mast\"\n{}", self.config))?;
        Ok(path)
    }

    /// Fusion under this scenario's config, read by the agent's own loader.
    pub fn fusion(&self) -> Result<Fusion> {
        let folder = tempfile::tempdir()?;
        let loaded = Config::load_rules(&self.write_config(folder.path())?);
        let (site, rules) = loaded.map_err(|findings| anyhow!("{findings}"))?;
        Ok(Fusion::new(site, rules))
    }

    /// All observations in the order of arrival. A sign stamped earlier than the one before is late.
    pub fn observations(&self) -> Vec<Observation> {
        let heard = CAPTURES.into_iter().flat_map(|name| {
            self.flights_in(name).flat_map(move |flight| flight.observations(name))
        });
        let mut arrival = Timestamp::EPOCH;
        let signs = self.signs.iter().cloned().chain([self.last_word()]).map(|sign| {
            arrival = arrival.max(sign.time);
            (arrival, sign)
        });
        let mut all: Vec<_> = heard.map(|heard| (heard.time, heard)).chain(signs).collect();
        all.sort_by_key(|(arrival, _)| *arrival);
        all.into_iter().map(|(_, observation)| observation).collect()
    }

    /// A harmless sound long after the rest, so that every incident ends by itself.
    fn last_word(&self) -> Observation {
        let landings =
            self.flights.iter().filter_map(|flight| flight.path.last()).map(|last| last.seconds);
        let signs = self.signs.iter().map(|sign| script::seconds(sign.time));
        script::sound("other", 0.9).at(landings.chain(signs).fold(0.0, f64::max) + 300.0)
    }

    /// Runs it through fusion.
    pub fn run(&self) -> Result<Vec<Outcome>> {
        let mut fusion = self.fusion()?;
        let deaf = Attention {
            summary: "Sensor roof: nothing heard for 60 s.".into(),
            risk: RiskLevel::High,
        };
        let changes = self.deafness.map(|(from, until)| [(from, Some(deaf)), (until, None)]);
        let mut changes =
            changes.into_iter().flatten().map(|(at, fault)| (script::time(at), fault)).peekable();
        for observation in self.observations() {
            while let Some((time, fault)) = changes.next_if(|(time, _)| *time <= observation.time) {
                fusion.attention(Now::recorded(time), "sensor roof", fault);
            }
            fusion.observe(Now::recorded(observation.time), &observation);
        }
        fusion.finish();
        Ok(std::iter::from_fn(|| fusion.poll()).collect())
    }

    /// Writes it into `folder`, and returns the `classify` command that replays it.
    pub fn classify_command(&self, folder: &Path) -> Result<Command> {
        let mut command = agent_command()?;
        command
            .arg("classify")
            .args(self.write(folder)?)
            .arg("--config")
            .arg(folder.join("agent.toml"));
        Ok(command)
    }

    /// The packets that `rooivalk-agent classify` prints for it, without their ids.
    pub fn classify(&self) -> Result<Vec<Value>> {
        let folder = tempfile::tempdir()?;
        let output = self.classify_command(folder.path())?.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(json_lines(str::from_utf8(&output.stdout)?)?.into_iter().map(without_id).collect())
    }

    /// Each way in which `outcomes` go against this scenario's truths or the gate's own rules.
    pub fn faults(&self, outcomes: &[Outcome]) -> Vec<String> {
        let unmet = self.truths.iter().filter(|truth| !truth.holds(outcomes));
        unmet.map(|truth| format!("not {truth:?}")).chain(broken_rules(outcomes)).collect()
    }

    /// The longest time from a deciding observation to its packet, in seconds of the scenario.
    pub fn slowest_alarm_s(&self, outcomes: &[Outcome]) -> f64 {
        self.truths.iter().filter_map(|truth| truth.delay_s(outcomes)).fold(0.0, f64::max)
    }
}

fn without_id(mut packet: Value) -> Value {
    packet["event_id"].take();
    packet
}

/// The packets of `outcomes`, as [`Scenario::classify`] gives them.
pub fn printed(outcomes: &[Outcome]) -> Result<Vec<Value>> {
    let packets = outcomes.iter().filter_map(|outcome| outcome.escalation.as_ref());
    packets.map(|sent| Ok(without_id(serde_json::to_value(&sent.packet)?))).collect()
}

/// One line for each outcome.
pub fn transcript(outcomes: &[Outcome]) -> String {
    let line = |outcome: &Outcome| {
        let (decision, seconds) = (&outcome.decision, truth::decided_at(outcome));
        let (state, text) = match &outcome.escalation {
            Some(sent) => (sent.state.as_str(), sent.packet.summary.as_str()),
            None => (decision.recommended_path.as_str(), outcome.reason.as_str()),
        };
        format!(
            "{seconds:7.1} {state:10} {:8} {:6} {}: {text}\n",
            decision.risk_level, decision.policy_status, decision.intent
        )
    };
    outcomes.iter().map(line).collect()
}

/// Plays scripted scenarios through fusion and prints each decision.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only the scenarios whose name holds this.
    #[arg(default_value = "")]
    name: String,
    /// Also write each one's config and recordings under this folder, for `rooivalk-agent classify`.
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
}

/// Fails if a scenario's truth does not hold.
pub fn run(args: Args) -> Result<()> {
    let (mut out, mut failed) = (std::io::stdout().lock(), 0);
    for scenario in all().iter().filter(|scenario| scenario.name.contains(&args.name)) {
        let outcomes = scenario.run()?;
        let faults = scenario.faults(&outcomes);
        write!(out, "\n{}\n{}", scenario.name, transcript(&outcomes))?;
        faults.iter().try_for_each(|fault| writeln!(out, "  WRONG: {fault}"))?;
        failed += usize::from(!faults.is_empty());
        if let Some(root) = &args.write {
            let folder =
                root.join(scenario.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
            std::fs::create_dir_all(&folder)?;
            scenario.write(&folder)?;
        }
    }
    ensure!(failed == 0, "{failed} scenarios went wrong");
    Ok(())
}
