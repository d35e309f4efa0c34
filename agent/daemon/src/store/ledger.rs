//! The one row that says where the store stands, so that nothing is counted at start.

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::link::{Boot, Digest, LossCause, Losses, Queue, Ranges, Rescue};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Now;
use super::row::State;
use super::schema::{Sql, damage};

const MAX_LOSS_RANGES: usize = 16;
const MAX_BOOTS: usize = 4;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// The highest `seq`, and that record's hash.
    pub seq: u64,
    pub hash: Digest,
    pub accepted: u64,
    pub dropped: u64,
    pub dropped_evidence: u64,
    pub dropped_telemetry: u64,
    /// The packets held, in the order of [`State`].
    pub held: [u64; 4],
    /// The highest id of `telemetry`.
    pub telemetry: u64,
    /// `ids` has every packet up to this one, and about `stale_ids` that are gone.
    pub indexed_to: u64,
    pub stale_ids: u64,
    /// Whether a collector sends receipts. If none does, a PUBACK is all the proof there will be.
    pub collector: bool,
    /// The day's number since 1970, and the bytes sent in it.
    pub spent: (i64, u64),
    pub lost: Losses,
    pub rescue: Option<Rescue>,
    /// A boot that made records before its clock was set, and is not in `boots` yet.
    pub undated_boot: Option<Uuid>,
    pub boots: Vec<Boot>,
}

impl Ledger {
    pub fn load(db: &Connection) -> rusqlite::Result<Self> {
        match db.first::<(Vec<u8>,)>("SELECT body FROM ledger", [])? {
            Some((body,)) => serde_json::from_slice(&body).map_err(damage),
            None if db.first::<(i64,)>("SELECT seq FROM packets", [])?.is_some() => {
                Err(damage("its ledger is missing"))
            }
            None => Ok(Self::default()),
        }
    }

    /// Returns the bytes saved.
    pub fn save(&self, db: &Connection) -> rusqlite::Result<Vec<u8>> {
        let body = serde_json::to_vec(self).map_err(damage)?;
        db.run("INSERT INTO ledger VALUES (1, ?1) ON CONFLICT DO UPDATE SET body = ?1", [&body])?;
        Ok(body)
    }

    pub fn held(&self, state: State) -> u64 {
        self.held[state as usize - State::Confirmed as usize]
    }

    /// Counts `packets` as moved. `None` is outside the store.
    pub fn shift(&mut self, packets: u64, from: Option<State>, to: Option<State>) {
        let index = |state| state as usize - State::Confirmed as usize;
        if let Some(from) = from.map(index) {
            self.held[from] = self.held[from].saturating_sub(packets);
        }
        if let Some(to) = to.map(index) {
            self.held[to] += packets;
        }
    }

    /// The packets that the node still answers for.
    pub fn owed(&self) -> u64 {
        let unconfirmed = if self.collector { self.held(State::Sent) } else { 0 };
        self.held(State::Queued) + self.held(State::Aside) + unconfirmed
    }

    pub fn declare(&mut self, cause: LossCause, seqs: &Ranges) {
        if !seqs.is_empty() {
            let lost = self.lost.entry(cause).or_default();
            lost.add(seqs);
            lost.coarsen(MAX_LOSS_RANGES);
        }
    }

    /// Notes when this boot began, once the clock is set and if any record needs it.
    pub fn date_boot(&mut self, now: &Now) {
        if let Some(time) = now.time()
            && let Some(id) = self.undated_boot.take_if(|boot| *boot == now.uptime.boot)
        {
            let at = Timestamp::from_micros(time.micros() - now.uptime.ms.cast_signed() * 1000);
            self.boots.insert(0, Boot { id, at });
            self.boots.truncate(MAX_BOOTS);
        }
    }

    pub fn queue(&self) -> Queue {
        let pending = self.held(State::Queued) + self.held(State::Aside);
        Queue {
            accepted: self.accepted,
            delivered: self.accepted.saturating_sub(pending + self.dropped),
            pending,
            dropped: self.dropped,
            unconfirmed: self.held(State::Sent),
            set_aside: self.held(State::Aside),
            dropped_evidence: self.dropped_evidence,
            dropped_telemetry: self.dropped_telemetry,
        }
    }
}
