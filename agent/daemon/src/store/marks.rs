//! Acknowledgements that are not saved yet. They gather here, so that one transaction saves many and
//! sending goes on when the disk is full.

use std::collections::BTreeMap;

use rooivalk_contracts::link::{Digest, Ranges, RunId, Seqs};
use uuid::Uuid;

use super::engine::{Durability, Engine};
use super::evidence::BlobState;
use super::room::PACKET_HISTORY;
use super::row::{Seq, State};
use super::schema::Sql;
use crate::Fault;

#[derive(Debug, Clone, Default)]
pub struct Marks {
    /// Sent packets that the collector misses.
    pub missing: Ranges,
    /// Whether to try again with the packets that were set aside.
    pub retry_aside: bool,
    pub sent: Ranges,
    pub aside: Ranges,
    pub confirmed: Seqs,
    pub telemetry: Ranges,
    /// Each blob's state, and how much of it was sent.
    pub blobs: BTreeMap<Digest, (BlobState, u32)>,
    /// Whether only the ledger has changed.
    pub ledger: bool,
}

impl Marks {
    pub fn is_empty(&self) -> bool {
        let sets = [&self.missing, &self.sent, &self.aside, &self.telemetry];
        sets.iter().all(|set| set.is_empty())
            && self.confirmed.is_empty()
            && self.blobs.is_empty()
            && !(self.retry_aside || self.ledger)
    }

    /// Whether waiting for more would gain nothing.
    pub fn is_large(&self) -> bool {
        let sets = [&self.missing, &self.sent, &self.telemetry].into_iter();
        let counts = sets.chain(self.confirmed.values()).map(Ranges::count);
        self.retry_aside || counts.fold(0, u64::saturating_add) >= 1024
    }
}

/// Moves the lowest numbers of `set` out of it, up to `budget`, which they use up.
fn take_lowest(set: &mut Ranges, budget: &mut u32) -> Ranges {
    let taken: Ranges = set.iter().take(*budget as usize).collect();
    *set = set.without(&taken);
    *budget -= taken.count() as u32;
    taken
}

impl Engine {
    /// Saves a step's worth of the marks, in the order in which they can follow one another.
    pub(super) fn save_marks(&mut self) -> Result<(), Fault> {
        let (mut rest, mut budget) = (self.marks.clone(), self.limits.step_rows);
        let (queued, blobs) = self.transact(Durability::Lazy, |engine| {
            let mut queued = take_lowest(&mut rest.missing, &mut budget);
            engine.move_packets(&queued, State::Sent, State::Queued)?;
            let sent = take_lowest(&mut rest.sent, &mut budget);
            engine.move_packets(&sent, State::Queued, State::Sent)?;
            let aside = take_lowest(&mut rest.aside, &mut budget);
            engine.move_packets(&aside, State::Queued, State::Aside)?;
            if rest.retry_aside && budget > 0 {
                let sql = "SELECT seq FROM packets WHERE state = ? LIMIT ?";
                let seqs =
                    engine.db.all(sql, (State::Aside, budget), |row| row.get::<_, Seq>(0))?;
                rest.retry_aside = seqs.len() == budget as usize;
                let seqs = seqs.iter().map(|seq| seq.0).collect();
                engine.move_packets(&seqs, State::Aside, State::Queued)?;
                queued.add(&seqs);
            }
            for (&run, seqs) in &mut rest.confirmed {
                engine.confirm(run, seqs, &mut budget)?;
            }
            for &(first, last) in take_lowest(&mut rest.telemetry, &mut budget).spans() {
                let sql = "DELETE FROM telemetry WHERE id BETWEEN ? AND ?";
                engine.db.run(sql, [Seq(first), Seq(last)])?;
            }
            let blobs = std::mem::take(&mut rest.blobs);
            for (digest, &(state, sent)) in &blobs {
                let sql = "UPDATE evidence SET state = ?, sent = ? WHERE digest = ? AND state != ?";
                engine.db.run(sql, (state, sent, digest.0, BlobState::Private))?;
                if state == BlobState::Confirmed {
                    engine.prune_blobs()?;
                }
            }
            Ok((queued, blobs))
        })?;
        rest.confirmed.retain(|_, seqs| !seqs.is_empty());
        self.marks = Marks { ledger: false, ..rest };
        self.outbox.offer_again(&queued);
        self.outbox.has_news |= !queued.is_empty();
        for (digest, _) in blobs.iter().filter(|(_, (state, _))| *state != BlobState::Queued) {
            self.outbox.uploads.remove(digest);
        }
        Ok(())
    }

    fn move_packets(&mut self, seqs: &Ranges, from: State, to: State) -> rusqlite::Result<()> {
        for &(first, last) in seqs.spans() {
            // The `+` keeps SQLite from walking the whole state in the index.
            let sql = "UPDATE packets SET state = ? WHERE seq BETWEEN ? AND ? AND +state = ?";
            let moved = self.db.run(sql, (to, Seq(first), Seq(last), from))?;
            self.ledger.shift(moved, Some(from), Some(to));
        }
        Ok(())
    }

    /// Confirms the lowest of `seqs` and removes them from it. A receipt may name any number of
    /// packets that were never here, so the budget counts rows.
    fn confirm(&mut self, run: RunId, seqs: &mut Ranges, budget: &mut u32) -> rusqlite::Result<()> {
        let mut done_to = 0;
        for &(first, last) in seqs.spans() {
            if *budget == 0 {
                break;
            }
            let sql = "SELECT seq, run, state, event_id FROM packets WHERE seq BETWEEN ? AND ?
                       ORDER BY seq LIMIT ?";
            let read = |row: &rusqlite::Row<'_>| <(Seq, Seq, State, [u8; 16])>::try_from(row);
            let rows = self.db.all(sql, (Seq(first), Seq(last), *budget), read)?;
            *budget -= rows.len() as u32;
            done_to = rows.last().filter(|_| *budget == 0).map_or(last, |row| row.0.0);
            for (seq, made_by, state, id) in rows {
                if made_by.0 != run.0 || state == State::Confirmed {
                    continue;
                }
                if seq.0 + PACKET_HISTORY <= self.ledger.seq {
                    self.db.run("DELETE FROM packets WHERE seq = ?", [seq])?;
                    self.ids.remove(&Uuid::from_bytes(id), &mut self.ledger);
                    self.ledger.shift(1, Some(state), None);
                } else {
                    self.move_packets(&Ranges::span(seq.0, seq.0), state, State::Confirmed)?;
                }
            }
        }
        *seqs = seqs.without(&Ranges::span(0, done_to));
        if *budget > 0 {
            *seqs = Ranges::default();
        }
        Ok(())
    }
}
