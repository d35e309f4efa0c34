//! A node's row.

use rooivalk_contracts::link::{Heartbeat, RunId};
use rooivalk_contracts::{NodeName, Timestamp};
use serde::{Deserialize, Serialize};

use crate::db::{self, Db, FromRow, Json, Row, params};

/// What is known of one node. Change it only while its site is locked.
#[derive(Debug)]
pub struct Node {
    pub id: i64,
    pub public_key: Option<[u8; 32]>,
    pub state: State,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// When it last sent something that it had signed.
    pub heard_at: Option<Timestamp>,
    pub online: bool,
    /// Whether an alert for its silence stands.
    pub silent: bool,
    /// Its present run, then the one before.
    pub runs: [Option<Sighting>; 2],
    /// How many rows it has in `seals`.
    pub seals: u64,
    /// How many rows it has in `records`.
    pub records: u64,
    /// When its silence becomes an alert.
    pub silent_at: Option<Timestamp>,
    /// When to answer its last heartbeat.
    pub answer_at: Option<Timestamp>,
    /// When the first of its open advisories waits no longer.
    pub advise_at: Option<Timestamp>,
    /// When to ask it for evidence.
    pub ask_at: Option<Timestamp>,
}

/// The latest heartbeat of a run.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Sighting {
    pub run: RunId,
    pub uptime_ms: Option<u64>,
}

impl Node {
    pub fn find(db: &Db, name: &NodeName) -> db::Result<Option<Self>> {
        db.optional(
            "SELECT id, public_key, state FROM nodes WHERE site_id = ?1 AND node_id = ?2",
            &params![name.site_id, name.node_id],
        )
    }

    pub fn find_or_create(db: &Db, name: &NodeName) -> db::Result<Self> {
        let create =
            "INSERT INTO nodes (site_id, node_id) VALUES (?1, ?2) RETURNING id, public_key, state";
        Self::find(db, name)?
            .map_or_else(|| db.one(create, &params![name.site_id, name.node_id]), Ok)
    }

    pub fn save(&self, db: &Db) -> db::Result<()> {
        let State { silent_at, answer_at, advise_at, ask_at, .. } = self.state;
        let wake_at = [silent_at, answer_at, advise_at, ask_at].into_iter().flatten().min();
        db.execute(
            "UPDATE nodes SET public_key = ?2, state = ?3, wake_at = ?4, silent = ?5 WHERE id = ?1",
            &params![self.id, self.public_key, Json(&self.state), wake_at, self.state.silent],
        )
        .map(drop)
    }

    /// The last heartbeat that said `online`.
    pub fn heartbeat(&self, db: &Db) -> db::Result<Option<Heartbeat>> {
        let stored: Option<Json<_>> =
            db.one("SELECT heartbeat FROM nodes WHERE id = ?1", &params![self.id])?;
        Ok(stored.map(|json| json.0))
    }
}

/// Reads `id, public_key, state`.
impl FromRow for Node {
    fn from_row(row: &mut Row) -> db::Result<Self> {
        Ok(Self { id: row.take()?, public_key: row.take()?, state: row.take::<Json<_>>()?.0 })
    }
}

/// Up to `count` nodes for which something has fallen due.
pub fn nodes_due(db: &Db, now: Timestamp, count: usize) -> db::Result<Vec<NodeName>> {
    db.all(
        "SELECT site_id, node_id FROM nodes WHERE wake_at <= ?1 ORDER BY wake_at LIMIT ?2",
        &params![now, count as u64],
    )
}

/// How many nodes have a key, and how many are silent.
pub fn census(db: &Db) -> db::Result<(i64, i64)> {
    db.one("SELECT count(public_key), count(NULLIF(silent, 0)) FROM nodes", &[])
}
