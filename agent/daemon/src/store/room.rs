//! Keeps the store under its cap, and gives space back.

use rooivalk_contracts::RiskLevel;
use rooivalk_contracts::link::{LossCause, Ranges};
use uuid::Uuid;

use super::engine::Engine;
use super::evidence::BlobState;
use super::row::{Seq, State};
use super::schema::{self, Sql};

/// Confirmed packets and blobs stay for the console while they are among this many of the latest.
pub const PACKET_HISTORY: u64 = 1000;
const BLOB_HISTORY: u32 = 100;
/// SQLite's shared-memory file, and our small ones.
const SIDE_FILE_BYTES: u64 = 40 << 10;

/// How the cap is shared out.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub cap: u64,
    /// What the database may take. The rest is for the log.
    pub data: u64,
    /// The log is folded into the database at this size.
    pub checkpoint: u64,
    /// The size of a usual transaction, which bounds both the log and the wait of an alarm.
    pub step_bytes: u64,
    pub step_rows: u32,
}

impl Limits {
    pub fn new(cap: u64) -> Self {
        let log = (cap / 8).clamp(80 << 10, 8 << 20);
        Self {
            cap,
            data: cap.saturating_sub(log + SIDE_FILE_BYTES),
            checkpoint: log / 4,
            step_bytes: log / 8,
            step_rows: (log / 8192) as u32,
        }
    }
}

/// Who asks for room, which decides what may be given up for it.
#[derive(Debug, Clone, Copy)]
pub enum Claim {
    Telemetry,
    Evidence(RiskLevel),
    Posted(RiskLevel),
    Sensor(RiskLevel),
}

/// A class of rows to give up, oldest first.
#[derive(Debug, Clone, Copy)]
enum Victim {
    /// The cloud has these.
    DeliveredPackets(State, RiskLevel),
    DeliveredBlobs(BlobState, RiskLevel),
    Telemetry,
    Blobs(BlobState, RiskLevel),
    Packets(State, RiskLevel),
}

/// What `claim` may displace, in order.
fn victims(claim: Claim, collector: bool) -> Vec<Victim> {
    let lanes = || RiskLevel::ALL.iter().copied();
    let mut order = Vec::new();
    let delivered = [(State::Confirmed, BlobState::Confirmed), (State::Sent, BlobState::Sent)];
    for &(packets, blobs) in &delivered[..if collector { 1 } else { 2 }] {
        order.extend(lanes().map(|lane| Victim::DeliveredBlobs(blobs, lane)));
        order.extend(lanes().map(|lane| Victim::DeliveredPackets(packets, lane)));
    }
    order.push(Victim::Telemetry);
    let takes_blobs = |lane: &RiskLevel| match claim {
        Claim::Telemetry => false,
        Claim::Evidence(own) => *lane <= own,
        Claim::Posted(_) | Claim::Sensor(_) => true,
    };
    for lane in lanes().filter(takes_blobs) {
        let states = [BlobState::Sent, BlobState::Private, BlobState::OnRequest, BlobState::Queued];
        order.extend(states.map(|state| Victim::Blobs(state, lane)));
    }
    let takes_packets = |lane: &RiskLevel| match claim {
        Claim::Telemetry | Claim::Evidence(_) => false,
        Claim::Posted(own) => *lane < own,
        Claim::Sensor(own) => *lane <= own,
    };
    for lane in lanes().filter(takes_packets) {
        order.extend([State::Sent, State::Aside, State::Queued].map(|s| Victim::Packets(s, lane)));
    }
    order
}

impl Engine {
    /// Reserves `bytes`, giving up what `claim` outranks. If that is not enough, nothing is given up.
    pub(super) fn make_room(&mut self, bytes: u64, claim: Claim) -> rusqlite::Result<bool> {
        // Until a checkpoint, an outsize transaction is in the log as well as in the database.
        let needed = bytes + bytes.saturating_sub(self.limits.checkpoint);
        let fits = self.has_room(needed) || self.displace(needed, claim)?;
        self.used += if fits { bytes } else { 0 };
        Ok(fits)
    }

    fn has_room(&self, bytes: u64) -> bool {
        self.used + self.ids.reserved_bytes() + bytes <= self.limits.data
    }

    fn displace(&mut self, bytes: u64, claim: Claim) -> rusqlite::Result<bool> {
        if bytes > self.limits.data {
            return Ok(false);
        }
        let (ledger, used) = (self.ledger.clone(), self.used);
        self.db.run("SAVEPOINT room", [])?;
        let mut gone = Vec::new();
        for victim in victims(claim, ledger.collector) {
            while !self.has_room(bytes) && self.give_up(victim, &mut gone)? {
                self.used = schema::used_bytes(&self.db)?;
            }
        }
        let fits = self.has_room(bytes);
        if fits {
            gone.iter().for_each(|id| self.ids.remove(id, &mut self.ledger));
            if self.ledger.dropped > ledger.dropped {
                self.note_full();
            }
        } else {
            self.db.run("ROLLBACK TO room", [])?;
            (self.ledger, self.used) = (ledger, used);
        }
        self.db.run("RELEASE room", [])?;
        Ok(fits)
    }

    /// Deletes a few rows of one class, adds its packets to `gone`, and says whether there were any.
    fn give_up(&mut self, victim: Victim, gone: &mut Vec<Uuid>) -> rusqlite::Result<bool> {
        // What costs nothing goes by the slab. What is lost goes about a page at a time.
        let (slab, page) = (self.limits.step_rows.min(128), 8);
        let rows = match victim {
            Victim::DeliveredPackets(state, lane) => {
                self.delete_packets(state, lane, u64::MAX >> 1, slab, gone)?.count()
            }
            Victim::DeliveredBlobs(state, lane) => self.delete_oldest_blob(state, lane)?,
            Victim::Telemetry => {
                let sql = "DELETE FROM telemetry WHERE id IN (SELECT id FROM telemetry ORDER BY id LIMIT ?)";
                let rows = self.db.run(sql, [page])?;
                self.ledger.dropped_telemetry += rows;
                rows
            }
            Victim::Blobs(state, lane) => {
                let rows = self.delete_oldest_blob(state, lane)?;
                self.ledger.dropped_evidence += rows;
                rows
            }
            Victim::Packets(state, lane) => {
                let seqs = self.delete_packets(state, lane, u64::MAX >> 1, page, gone)?;
                self.ledger.dropped += seqs.count();
                self.ledger.declare(LossCause::Full, &seqs);
                seqs.count()
            }
        };
        Ok(rows > 0)
    }

    fn delete_packets(
        &mut self,
        state: State,
        lane: RiskLevel,
        up_to: u64,
        rows: u32,
        gone: &mut Vec<Uuid>,
    ) -> rusqlite::Result<Ranges> {
        let sql = "SELECT seq, event_id FROM packets WHERE state = ? AND lane = ? AND seq <= ?
                   ORDER BY seq LIMIT ?";
        let read = |row: &rusqlite::Row<'_>| <(Seq, [u8; 16])>::try_from(row);
        let found = self.db.all(sql, (state, lane as u8, Seq(up_to), rows), read)?;
        for (seq, id) in &found {
            self.db.run("DELETE FROM packets WHERE seq = ?", [seq])?;
            gone.push(Uuid::from_bytes(*id));
        }
        self.ledger.shift(found.len() as u64, Some(state), None);
        Ok(found.iter().map(|(seq, _)| seq.0).collect())
    }

    pub(super) fn has_history_to_prune(&self) -> bool {
        self.ledger.held(State::Confirmed) > PACKET_HISTORY + PACKET_HISTORY / 8
    }

    pub(super) fn prune_history(&mut self) -> rusqlite::Result<()> {
        let (up_to, mut gone) = (self.ledger.seq.saturating_sub(PACKET_HISTORY), Vec::new());
        for &lane in RiskLevel::ALL {
            self.delete_packets(
                State::Confirmed,
                lane,
                up_to,
                self.limits.step_rows / 4,
                &mut gone,
            )?;
        }
        if gone.is_empty() {
            return Err(schema::damage("its ledger counts packets that are not there"));
        }
        gone.iter().for_each(|id| self.ids.remove(id, &mut self.ledger));
        Ok(())
    }

    /// Deletes a few of the confirmed blobs that are no longer among the latest.
    pub(super) fn prune_blobs(&mut self) -> rusqlite::Result<()> {
        let sql = "SELECT id FROM evidence WHERE state = ?
                   AND id <= (SELECT max(id) FROM evidence) - ? LIMIT 4";
        let old = self.db.all(sql, (BlobState::Confirmed, BLOB_HISTORY), |row| row.get(0))?;
        old.into_iter().try_for_each(|id| self.delete_blob(id))
    }
}
