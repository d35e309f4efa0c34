//! Messages that wait for their node's key (held) or failed a check (quarantined).

use rooivalk_contracts::link::Message;
use rooivalk_contracts::{Channel, NodeName, Timestamp};

use super::alerts::Kind;
use super::visit::Visit;
use super::{Effects, Reason, Rules, Task, Work};
use crate::db::{self, Db, Json, params};
use crate::inbound::{Content, Inbound, message_bytes};

/// The room for held messages, and again for quarantined ones. The oldest give way, and since they
/// got no receipt, a true node sends them again.
const MAX_BYTES: u64 = 32 << 20;
/// How much memory one call of [`released`] may fill.
const RELEASE_BYTES: usize = 4 << 20;

pub(super) fn hold<'t>(
    db: &Db,
    rules: &Rules,
    name: &'t NodeName,
    inbound: &Inbound,
    effects: &mut Effects<'t>,
) -> db::Result<()> {
    let (reason, cause) = match &inbound.content {
        Content::Heartbeat(heartbeat) => {
            let key = heartbeat.public_key;
            (Reason::NotEnrolled, format!("held until `rooivalk-cloud enrol {name} {key}`"))
        }
        _ if rules.enrolled_only => (Reason::NotEnrolled, "held until it is enrolled".into()),
        _ => (Reason::AwaitingKey, "held until its heartbeat brings its key".into()),
    };
    effects.refusals.push((name, reason, cause));
    insert(db, name, inbound, reason, effects)
}

impl Visit<'_, '_> {
    /// Keeps the message for people to look at, and raises at most one such alert an hour.
    pub(super) fn quarantine(
        &mut self,
        inbound: &Inbound,
        reason: Reason,
        kind: Kind,
        text: String,
    ) -> db::Result<()> {
        self.refuse(reason, "quarantined");
        self.alert(kind, self.hour(), text)?;
        insert(self.db, self.name, inbound, reason, self.effects)
    }
}

fn insert(
    db: &Db,
    name: &NodeName,
    inbound: &Inbound,
    reason: Reason,
    effects: &mut Effects,
) -> db::Result<()> {
    let Message { channel, payload, properties } = &inbound.message;
    let held = matches!(reason, Reason::AwaitingKey | Reason::NotEnrolled);
    let charge = message_bytes(payload, properties);
    effects.trimmable_bytes += charge;
    db.execute(
        "INSERT INTO set_aside
             (site_id, node_id, held, reason, received_at, charge, channel, properties, payload)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
        &params![
            name.site_id,
            name.node_id,
            held,
            reason.as_str(),
            inbound.received_at,
            charge as u64,
            channel,
            Json(properties),
            payload
        ],
    )?;
    Ok(())
}

/// The oldest held messages whose node now has a key. Committing them removes their rows.
pub fn released(db: &Db) -> db::Result<Vec<Task>> {
    let rows: Vec<i64> = db.all(
        "SELECT set_aside.id FROM set_aside JOIN nodes USING (site_id, node_id)
         WHERE held = 1 AND public_key IS NOT NULL ORDER BY set_aside.id LIMIT 1000",
        &[],
    )?;
    let (mut tasks, mut weight) = (Vec::new(), 0);
    for id in rows {
        let row: Option<(NodeName, Timestamp, Channel, _, _)> = db.optional(
            "SELECT site_id, node_id, received_at, channel, properties, payload
             FROM set_aside WHERE id = ?1",
            &params![id],
        )?;
        let Some((node, received_at, channel, Json(properties), payload)) = row else { continue };
        let message = Message { channel, payload, properties };
        let Ok(inbound) = Inbound::read(&node, message, received_at) else {
            db.execute("DELETE FROM set_aside WHERE id = ?1", &params![id])?;
            continue;
        };
        weight += inbound.weight();
        let inbound = Inbound { delayed: true, held_as: Some(id), ..inbound };
        tasks.push(Task { node, work: Work::Message(inbound.into()) });
        if weight > RELEASE_BYTES {
            break;
        }
    }
    Ok(tasks)
}

/// Removes the oldest messages that are past the limit.
pub fn trim_set_aside(db: &Db) -> db::Result<()> {
    db.execute(
        "DELETE FROM set_aside WHERE id IN (SELECT id FROM (
             SELECT id, CAST(sum(charge) OVER (PARTITION BY held ORDER BY id DESC) AS BIGINT) AS newer
             FROM set_aside) AS sums WHERE newer > ?1)",
        &params![MAX_BYTES],
    )
    .map(drop)
}
