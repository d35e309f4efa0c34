//! `trace`: all that is known about one packet, in the order in which it happened.

use anyhow::{Context, Result};
use rooivalk_contracts::Channel;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::output::Style;
use crate::arrival::StoredPacket;
use crate::db::{Db, Json, params};
use crate::ledger::SiteIncident;
use crate::settings::Storage;

#[derive(Debug, clap::Args)]
pub struct Trace {
    /// The packet
    event_id: Uuid,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    storage: Storage,
}

#[derive(Serialize)]
struct Step {
    step: &'static str,
    record: Value,
}

pub fn run(args: &Trace) -> Result<()> {
    let (db, event_id) = (args.storage.open()?, args.event_id);
    let packet = StoredPacket::find(&db, event_id)?.with_context(|| {
        format!(
            "no packet has the event_id {event_id}\nfix: look it up with `rooivalk-cloud packets`"
        )
    })?;
    let mut sheet = args.style.sheet(&["/step", "/record"], &[])?;
    steps(&db, &packet)?.iter().try_for_each(|step| sheet.row(step))?;
    Ok(sheet.finish()?)
}

fn steps(db: &Db, stored: &StoredPacket) -> Result<Vec<Step>> {
    let arrival = stored.arrival();
    let event_id = arrival.packet.event_id;
    let mut steps = Vec::new();
    let mut add = |step, record| steps.push(Step { step, record });

    let telemetry: Vec<(Channel, Json<Value>)> = db.all(
        "SELECT channel, body FROM telemetry WHERE trace_id = ?1 AND node = ?2 ORDER BY received_at",
        &params![event_id, stored.node_key],
    )?;
    let kinds = [
        ("decision", Channel::RoutingTelemetry),
        ("tool", Channel::ToolTelemetry),
        ("model", Channel::ModelTelemetry),
    ];
    for (step, channel) in kinds {
        let records = telemetry.iter().filter(|(kind, _)| *kind == channel);
        records.for_each(|(_, body)| add(step, body.0.clone()));
    }

    add("packet", json!(arrival));
    for name in &arrival.packet.telemetry_refs {
        let found: Option<(bool, u64, String)> = match name.content_address() {
            Some((site, digest)) => db.optional(
                "SELECT stored, size, note FROM blobs WHERE site_id = ?1 AND sha256 = ?2",
                &params![site, digest],
            )?,
            None => None,
        };
        add(
            "evidence",
            match found {
                Some((stored, bytes, note)) => {
                    json!({"ref": name, "stored": stored, "bytes": bytes, "shows": note})
                }
                None => json!({"ref": name, "stored": false}),
            },
        );
    }
    if let Some(incident) = SiteIncident::of(db, stored.node_key, arrival.incident)? {
        add("site_incident", json!(incident));
    }
    let advisory: Option<(String, String, Option<i64>)> = db.optional(
        "SELECT author, text, due_at FROM advisories WHERE event_id = ?1",
        &params![event_id],
    )?;
    if let Some((author, text, due_at)) = advisory {
        add("advisory", json!({"author": author, "settled": due_at.is_none(), "text": text}));
    }
    Ok(steps)
}
