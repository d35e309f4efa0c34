//! What must still be told after a crash: packets to print, and posts for the webhook.
//!
//! Both are queued in the transaction that causes them, and removed once they are done.

use std::time::Duration;

use rooivalk_contracts::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::{Alert, Effects, Ledger, SiteIncident, earlier};
use crate::arrival::StoredPacket;
use crate::db::{self, Db, Durability, params};
use crate::{Arrival, net};

/// How long a collector has to print or post what it took on, before another does so.
const LEASE: Duration = Duration::from_secs(30);
/// How long a post is tried for.
const POST_LIFE: Duration = Duration::from_secs(3 * 24 * 3600);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Notice<'a> {
    Alert(&'a Alert),
    Packet(&'a Arrival<'a>),
    /// A type of its own, so that a drill pages nobody.
    Drill(&'a Arrival<'a>),
    SiteIncident(&'a SiteIncident),
}

/// A post that this collector has taken on.
pub struct Post {
    pub id: i64,
    pub attempts: u64,
    pub body: String,
}

pub(super) fn queue(ledger: &Ledger, effects: &mut Effects, now: Timestamp) -> db::Result<()> {
    let Ledger { db, rules } = ledger;
    if !effects.arrivals.is_empty() {
        let ids = effects.arrivals.iter().flat_map(|arrival| arrival.packet.event_id.into_bytes());
        effects.unprinted = Some(db.one(
            "INSERT INTO unprinted (due_at, event_ids) VALUES (?1, ?2) RETURNING id",
            &params![now + LEASE, ids.collect::<Vec<_>>()],
        )?);
    }
    if rules.webhook {
        let notices = (effects.alerts.iter().map(Notice::Alert))
            .chain(
                effects
                    .arrivals
                    .iter()
                    .map(|it| if it.test { Notice::Drill(it) } else { Notice::Packet(it) }),
            )
            .chain(effects.site_incidents.iter().map(Notice::SiteIncident));
        let bodies: Vec<_> =
            notices.filter_map(|notice| serde_json::to_string(&notice).ok()).collect();
        db.execute_each(
            "INSERT INTO webhooks (created_at, due_at, body) VALUES (?1, ?1, ?2)",
            bodies.iter().map(|body| params![now, *body]),
        )?;
    }
    Ok(())
}

/// Ends every lease. Only a collector that has the store to itself may do this.
pub fn end_leases(db: &Db) -> db::Result<()> {
    db.transaction(Durability::Lazy, &[], || {
        db.execute("UPDATE unprinted SET due_at = 0", &[])?;
        db.execute("UPDATE webhooks SET due_at = created_at", &[])?;
        db.execute("UPDATE uploads SET due_at = 0 WHERE due_at IS NOT NULL", &[]).map(drop)
    })
}

/// Takes on one group of packets whose lease has ended.
pub fn claim_unprinted(db: &Db, now: Timestamp) -> db::Result<Option<(i64, Vec<StoredPacket>)>> {
    let oldest = "SELECT min(id) FROM unprinted WHERE due_at <= ?1";
    let Some(id): Option<i64> = db.one(oldest, &params![now])? else { return Ok(None) };
    let claimed: Option<Vec<u8>> = db.optional(
        "UPDATE unprinted SET due_at = ?3 WHERE id = ?1 AND due_at <= ?2 RETURNING event_ids",
        &params![id, now, now + LEASE],
    )?;
    let Some(ids) = claimed else { return Ok(None) };
    let ids = ids.as_chunks().0.iter().copied().map(Uuid::from_bytes);
    let packets = ids.filter_map(|id| StoredPacket::find(db, id).transpose());
    Ok(Some((id, packets.collect::<db::Result<_>>()?)))
}

pub fn mark_printed(db: &Db, id: i64) -> db::Result<()> {
    db.transaction(Durability::Lazy, &[], || {
        db.execute("DELETE FROM unprinted WHERE id = ?1", &params![id]).map(drop)
    })
}

/// Takes on up to `count` posts that are due.
pub fn claim_posts(db: &Db, now: Timestamp, count: usize) -> db::Result<Vec<Post>> {
    let claimed = db.transaction(Durability::Lazy, &["/webhooks"], || {
        db.all(
            "UPDATE webhooks SET due_at = ?3 WHERE id IN (
                 SELECT id FROM webhooks WHERE due_at <= ?1 ORDER BY due_at, id LIMIT ?2)
             RETURNING id, attempts, body",
            &params![now, count as u64, now + LEASE],
        )
    })?;
    Ok(claimed.into_iter().map(|(id, attempts, body)| Post { id, attempts, body }).collect())
}

/// Removes a post that was delivered, or sets the time of its next attempt.
pub fn finish_post(db: &Db, post: &Post, delivered: bool, now: Timestamp) -> db::Result<()> {
    let retry_at = now + net::backoff(post.attempts, FIRST_RETRY, LONGEST_RETRY);
    db.transaction(Durability::Lazy, &[], || match delivered {
        true => db.execute("DELETE FROM webhooks WHERE id = ?1", &params![post.id]),
        false => db.execute(
            "UPDATE webhooks SET attempts = attempts + 1, due_at = ?2 WHERE id = ?1",
            &params![post.id, retry_at],
        ),
    })
    .map(drop)
}

/// Gives up the posts that are too old, and returns how many.
pub fn expire_posts(db: &Db, now: Timestamp) -> db::Result<u64> {
    db.execute("DELETE FROM webhooks WHERE created_at < ?1", &params![earlier(now, POST_LIFE)])
}
