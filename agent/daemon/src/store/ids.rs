//! Finds a packet by its `event_id`.
//!
//! Ids may be random, so an index that each commit kept up would cost a page for each packet. The
//! latest ids stay in memory instead, are read back from their rows at start, and go to the `ids`
//! table thousands at a time, in order. Entries of packets that are gone are swept the same way.

use std::collections::BTreeMap;

use rusqlite::Connection;
use uuid::Uuid;

use super::engine::{Durability, Engine};
use super::ledger::Ledger;
use super::row::Seq;
use super::schema::Sql;
use crate::Fault;

const GENERATION: u64 = 8192;

#[derive(Default)]
pub struct Ids {
    recent: BTreeMap<Uuid, u64>,
    /// The generation on its way to the table, and its last `seq`.
    leaving: BTreeMap<Uuid, u64>,
    leaving_to: Option<u64>,
    swept_to: [u8; 16],
}

impl Ids {
    pub fn load(db: &Connection, ledger: &Ledger) -> rusqlite::Result<Self> {
        let read =
            |row: &rusqlite::Row<'_>| Ok((Uuid::from_bytes(row.get(0)?), row.get::<_, Seq>(1)?.0));
        let sql = "SELECT event_id, seq FROM packets WHERE seq > ?";
        let recent = db.all(sql, [Seq(ledger.indexed_to)], read)?.into_iter().collect();
        Ok(Self { recent, ..Self::default() })
    }

    pub fn insert(&mut self, id: Uuid, seq: u64) {
        self.recent.insert(id, seq);
    }

    /// Forgets a packet that is gone. If the deletion is rolled back, a repeat is stored twice.
    pub fn remove(&mut self, id: &Uuid, ledger: &mut Ledger) {
        if self.recent.remove(id).or_else(|| self.leaving.remove(id)).is_none() {
            ledger.stale_ids += 1;
        }
    }

    /// Whether the packet `id` is in the table. An entry proves nothing until its row is found.
    pub fn holds(&self, db: &Connection, id: &Uuid) -> rusqlite::Result<bool> {
        let seq = match self.recent.get(id).or_else(|| self.leaving.get(id)) {
            Some(&seq) => Some((Seq(seq),)),
            None => db.first("SELECT seq FROM ids WHERE event_id = ?", [id.as_bytes()])?,
        };
        let Some((seq,)) = seq else { return Ok(false) };
        let sql = "SELECT 1 FROM packets WHERE seq = ? AND event_id = ?";
        Ok(db.first::<(i64,)>(sql, (seq, id.as_bytes()))?.is_some())
    }

    /// The room that the ids in memory will take.
    pub fn reserved_bytes(&self) -> u64 {
        (self.recent.len() + self.leaving.len()) as u64 * 32
    }

    pub fn has_chores(&self, ledger: &Ledger) -> bool {
        self.is_behind(ledger) || ledger.stale_ids > ledger.held.iter().sum::<u64>() / 2 + 256
    }

    /// Whether a generation is due in the table.
    pub fn is_behind(&self, ledger: &Ledger) -> bool {
        ledger.seq.saturating_sub(ledger.indexed_to) >= GENERATION
    }

    /// Whether accepting more must wait for the table, so that memory stays flat.
    pub fn is_far_behind(&self) -> bool {
        self.recent.len() as u64 >= GENERATION * 2
    }
}

impl Engine {
    /// One step of indexing or sweeping.
    pub(super) fn tend_ids(&mut self) -> Result<(), Fault> {
        if self.ids.is_behind(&self.ledger) { self.index_ids() } else { self.sweep_ids() }
    }

    fn index_ids(&mut self) -> Result<(), Fault> {
        let ids = &mut self.ids;
        let last_seq = *ids.leaving_to.get_or_insert_with(|| {
            ids.leaving = std::mem::take(&mut ids.recent);
            self.ledger.seq
        });
        let step = self.limits.step_rows as usize;
        let rest = self.transact(Durability::Lazy, |engine| {
            for (id, &seq) in engine.ids.leaving.iter().take(step) {
                engine
                    .db
                    .run("INSERT OR REPLACE INTO ids VALUES (?, ?)", (id.as_bytes(), Seq(seq)))?;
            }
            let rest = engine.ids.leaving.keys().nth(step).copied();
            if rest.is_none() {
                engine.ledger.indexed_to = last_seq;
            }
            Ok(rest)
        })?;
        self.ids.leaving = rest.map_or_default(|id| self.ids.leaving.split_off(&id));
        self.ids.leaving_to = rest.and(self.ids.leaving_to);
        Ok(())
    }

    fn sweep_ids(&mut self) -> Result<(), Fault> {
        self.ids.swept_to = self.transact(Durability::Lazy, |engine| {
            let from = engine.ids.swept_to;
            let sql = "SELECT event_id FROM ids WHERE event_id >= ? LIMIT 1 OFFSET ?";
            let to = engine.db.first::<([u8; 16],)>(sql, (from, engine.limits.step_rows * 2))?;
            engine.db.run(
                "DELETE FROM ids WHERE event_id BETWEEN ? AND ?
                 AND NOT EXISTS (SELECT 1 FROM packets WHERE seq = ids.seq)",
                (from, to.map_or([0xff; 16], |row| row.0)),
            )?;
            if to.is_none() {
                engine.ledger.stale_ids = 0;
            }
            Ok(to.map_or([0; 16], |row| row.0))
        })?;
        Ok(())
    }
}
