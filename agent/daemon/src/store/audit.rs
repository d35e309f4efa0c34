//! The store's part of a heartbeat: its counts, its losses, and what it awaits a receipt for.

use rooivalk_contracts::RiskLevel;
use rooivalk_contracts::link::{Digest, Heartbeat, Ranges, RunId};

use super::Now;
use super::engine::Engine;
use super::evidence::BlobState;
use super::ledger::Ledger;
use super::row::{Seq, State};
use super::schema::{Sql, damage};

/// What one heartbeat asks about. With no collector the same is asked for ever, so it is kept small.
const PACKETS_PER_LANE: u32 = 8192;
const RANGES: usize = 24;
const RANGES_FOR_COLLECTOR: usize = 900;
const RUNS: usize = 8;
const BLOBS: usize = 16;

impl Ledger {
    pub fn describe(&self, heartbeat: &mut Heartbeat) {
        heartbeat.seq = Some(self.seq);
        heartbeat.queue = Some(self.queue());
        heartbeat.lost.clone_from(&self.lost);
        heartbeat.rescue.clone_from(&self.rescue);
        heartbeat.boots.clone_from(&self.boots);
    }
}

impl Engine {
    /// Fills in `heartbeat`, with about `bytes` of ranges, and says whether more is awaited than it lists.
    pub(super) fn audit(&mut self, now: &Now, heartbeat: &mut Heartbeat, bytes: usize) -> bool {
        let undated = self.ledger.undated_boot;
        self.ledger.date_boot(now);
        self.marks.ledger |= undated != self.ledger.undated_boot;
        for _ in 0..4 {
            if self.marks.is_empty() || !self.is_writable() || self.save_marks().is_err() {
                break;
            }
        }
        self.ledger.describe(heartbeat);
        heartbeat.queue = Some(self.status().queue);
        heartbeat.unavailable_blobs = std::mem::take(&mut self.outbox.unavailable);
        // A broker whose queue overflows loses packets here and there, which makes many ranges.
        let most = if self.ledger.collector { RANGES_FOR_COLLECTOR } else { RANGES };
        self.list_awaited(heartbeat, (bytes / 16).clamp(RANGES, most)).unwrap_or_else(|error| {
            self.fail(&error);
            false
        })
    }

    fn list_awaited(&self, heartbeat: &mut Heartbeat, ranges: usize) -> rusqlite::Result<bool> {
        let mut seqs = Vec::new();
        for &lane in RiskLevel::ALL {
            let sql = "SELECT seq FROM packets WHERE state = ? AND lane = ? ORDER BY seq LIMIT ?";
            let params = (State::Sent, lane as u8, PACKETS_PER_LANE);
            seqs.append(&mut self.db.all(sql, params, |row| Ok(row.get::<_, Seq>(0)?.0))?);
        }
        seqs.sort_unstable();
        let mut awaited = Ranges::from_iter(seqs).without(&self.marks.missing);
        awaited.truncate(ranges);
        for &(mut first, last) in awaited.spans() {
            while first <= last && heartbeat.awaiting.len() < RUNS {
                let (run, end) = self.run_from(first, last)?;
                heartbeat.awaiting.entry(run).or_default().insert(first, end);
                first = end + 1;
            }
        }
        let blobs = if self.ledger.collector { BLOBS } else { 1 };
        let sql = "SELECT digest FROM evidence WHERE state = ? LIMIT ?";
        let read = |row: &rusqlite::Row<'_>| row.get(0).map(Digest);
        heartbeat.awaiting_blobs = self.db.all(sql, (BlobState::Sent, blobs as u32), read)?;
        let listed: u64 = heartbeat.awaiting.values().map(Ranges::count).sum();
        let unlisted = self.ledger.held(State::Sent) > listed || !self.marks.sent.is_empty();
        Ok(unlisted || heartbeat.awaiting_blobs.len() == blobs)
    }

    /// The run of packet `first`, and its last packet up to `last`. All between must be held.
    fn run_from(&self, first: u64, last: u64) -> rusqlite::Result<(RunId, u64)> {
        let run_of = |seq| {
            let row =
                self.db.first::<(Seq,)>("SELECT run FROM packets WHERE seq = ?", [Seq(seq)])?;
            row.map(|row| RunId(row.0.0)).ok_or_else(|| damage("its index names a missing packet"))
        };
        let (run, mut inside, mut beyond) = (run_of(first)?, first, last + 1);
        while inside + 1 < beyond {
            let middle = inside.midpoint(beyond);
            if run_of(middle)? == run { inside = middle } else { beyond = middle }
        }
        Ok((run, inside))
    }
}
