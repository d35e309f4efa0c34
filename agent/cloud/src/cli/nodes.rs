//! `nodes` and `enrol`.

use anyhow::{Result, bail};
use rooivalk_contracts::link::{Heartbeat, Losses, PublicKey};
use rooivalk_contracts::{Name, NodeName};
use serde_json::json;

use super::output::Style;
use crate::db::{Json, params};
use crate::ledger::{self, Enrolment, Node};
use crate::settings::Storage;

/// Which nodes to look at.
#[derive(Debug, clap::Args)]
pub struct Scope {
    /// Only this site
    #[arg(long, value_name = "SITE")]
    pub site: Option<Name>,
    #[command(flatten)]
    pub style: Style,
    #[command(flatten)]
    pub storage: Storage,
}

#[derive(Debug, clap::Args)]
pub struct Enrol {
    /// The node
    #[arg(value_name = "SITE/NODE")]
    node: NodeName,
    /// Its public key, as `rooivalk-agent init` printed it
    #[arg(value_name = "KEY")]
    key: PublicKey,
    /// Replace the key that is pinned, as for a new box
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    storage: Storage,
}

const BRIEF: &[&str] = &[
    "/site_id",
    "/node_id",
    "/state",
    "/last_seen",
    "/records",
    "/queue/pending",
    "/queue/dropped",
    "/deaf_sensors",
    "/policy_revision",
    "/version",
];
const MORE: &[&str] = &["/lost", "/position/lat", "/position/lon", "/public_key"];

pub fn list(args: &Scope) -> Result<()> {
    type Listed = (NodeName, Node, Option<Json<Heartbeat>>, Option<Json<Losses>>);
    let db = args.storage.open()?;
    let mut sheet = args.style.sheet(BRIEF, MORE)?;
    db.each(
        "SELECT site_id, node_id, id, public_key, state, heartbeat, declared
         FROM nodes LEFT JOIN losses ON node = id
         WHERE site_id = coalesce(?1, site_id) ORDER BY site_id, node_id",
        &params![args.site],
        |(name, node, beat, lost): Listed| {
            let beat = beat.as_ref().map(|json| &json.0);
            let health = beat.and_then(|beat| beat.health.as_ref());
            let sensors = health.map_or_default(|health| &health.sensors[..]);
            let deaf =
                sensors.iter().filter(|sensor| ["deaf", "failed"].contains(&sensor.state.as_str()));
            anyhow::Ok(sheet.row(&json!({
                "site_id": name.site_id,
                "node_id": name.node_id,
                "state": state(&node),
                "last_seen": node.state.heard_at,
                "records": node.state.records,
                "queue": beat.and_then(|beat| beat.queue),
                "sensors": sensors,
                "deaf_sensors": deaf.map(|sensor| &sensor.name).collect::<Vec<_>>(),
                "policy_revision": health.and_then(|health| health.policy_revision),
                "version": beat.map(|beat| &beat.version),
                "lost": lost.map(|json| json.0),
                "position": health.and_then(|health| health.position),
                "public_key": node.public_key.map(hex::encode),
            }))?)
        },
    )?;
    Ok(sheet.finish()?)
}

fn state(Node { state, .. }: &Node) -> &'static str {
    match (state.heard_at, state.silent, state.online) {
        (_, true, _) => "silent",
        (None, ..) => "unheard",
        (.., true) => "online",
        (.., false) => "offline",
    }
}

pub fn enrol(Enrol { node, key, replace, storage }: &Enrol) -> Result<()> {
    match ledger::enrol(&storage.create()?, node, key, *replace)? {
        Enrolment::Pinned => super::tell(format_args!("{node} is enrolled.")),
        Enrolment::Unchanged => super::tell(format_args!("{node} already has this key.")),
        Enrolment::Conflict => {
            bail!("{node} has another key\nfix: add --replace if its box was replaced")
        }
    }
    Ok(())
}
