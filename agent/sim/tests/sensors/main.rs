//! Remote ID, feeds and sound, through the real agent.

mod captures;
mod feeds;
mod monitor_mode;
mod sound;

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Output;

use anyhow::{Result, ensure};
use rooivalk_contracts::{Position, Timestamp};
use rooivalk_sim::flight::{Flight, Waypoint};
use rooivalk_sim::rig::{self, Agent, agent_command, json_lines};
use serde_json::Value;

/// Runs the agent with `input` as its standard input.
fn run(arguments: &[&str], input: &[u8]) -> Result<Output> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind()?;
    Ok(agent_command()?.args(arguments).stdin(file).output()?)
}

/// What a run prints, which must succeed.
fn printed(arguments: &[&str], input: &[u8]) -> Result<Vec<Value>> {
    let output = run(arguments, input)?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    json_lines(str::from_utf8(&output.stdout)?)
}

fn observations(file: &Path) -> Result<Vec<Value>> {
    printed(&["classify", "--emit", "observations", &file.to_string_lossy()], b"")
}

/// An agent with one sensor, and no broker in reach.
fn agent_with(sensor: &str) -> Result<Agent> {
    let nowhere = format!("mqtt://127.0.0.1:{}", rig::free_port()?);
    Agent::capped(&nowhere, &format!("[[sensor]]\nname = \"roof\"\n{sensor}"))
}

/// That sensor's status, once `holds` is true of it.
fn sensor_when(agent: &Agent, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    Ok(agent.http.wait_for_status(what, |status| holds(&status["sensors"][0]))?["sensors"][0]
        .take())
}

/// Ten beacons.
fn flight() -> Result<Flight> {
    let path = [Waypoint::new(0.0, 0.0, 400.0, 60.0), Waypoint::new(9.0, 0.0, 310.0, 60.0)];
    Ok(Flight::new("SIMF0001", "56,-1".parse::<Position>()?, Timestamp::from_seconds(1.8e9), path))
}
