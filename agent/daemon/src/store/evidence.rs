//! Blobs: a row of `evidence` each, and their packed bytes in `parts`, so that none is read whole to send it.

use rooivalk_contracts::RiskLevel;
use rooivalk_contracts::link::Digest;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ToSql};

use super::Evidence;
use super::engine::Engine;
use super::room::Claim;
use super::schema::{Sql, damage};

const PART_BYTES: u32 = 32 << 10;
/// A part's id is its blob's times this, plus its place.
const PARTS_PER_BLOB: i64 = 1024;

/// Where a blob stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlobState {
    Confirmed = 0,
    Sent = 1,
    /// It may not leave the node.
    Private = 2,
    OnRequest = 3,
    Queued = 4,
}

impl ToSql for BlobState {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        (*self as i64).to_sql(place)
    }
}

impl FromSql for BlobState {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let all = [Self::Confirmed, Self::Sent, Self::Private, Self::OnRequest, Self::Queued];
        let number = value.as_i64()?;
        all.into_iter()
            .find(|state| *state as i64 == number)
            .ok_or(FromSqlError::OutOfRange(number))
    }
}

/// A row of `evidence`.
#[derive(Debug, Clone)]
pub struct BlobRow {
    pub id: i64,
    pub digest: Digest,
    pub lane: u8,
    pub state: BlobState,
    /// The packed size, and how much of it the broker has taken.
    pub size: u32,
    pub sent: u32,
    pub media_type: String,
}

impl BlobRow {
    /// Reads a row of `SELECT * FROM evidence`.
    pub fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let (id, digest, lane, state, size, sent, media_type) = row.try_into()?;
        Ok(Self { id, digest: Digest(digest), lane, state, size, sent, media_type })
    }

    pub fn find(db: &Connection, digest: &Digest) -> rusqlite::Result<Option<Self>> {
        Ok(db.all("SELECT * FROM evidence WHERE digest = ?", [digest.0], Self::read)?.pop())
    }

    /// Adds the blob under a new id.
    pub fn insert(&self, db: &Connection, packed: &[u8]) -> rusqlite::Result<()> {
        let values = (self.digest.0, self.lane, self.state, self.size, self.sent, &self.media_type);
        db.run("INSERT INTO evidence VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)?;
        let first = db.last_insert_rowid() * PARTS_PER_BLOB;
        for part in (first..).zip(packed.chunks(PART_BYTES as usize)) {
            db.run("INSERT INTO parts VALUES (?, ?)", part)?;
        }
        Ok(())
    }

    /// The packed bytes from `from` up to `to`.
    pub fn bytes(&self, db: &Connection, from: u32, to: u32) -> rusqlite::Result<Vec<u8>> {
        let part = |offset| self.id.wrapping_mul(PARTS_PER_BLOB) + i64::from(offset / PART_BYTES);
        let sql = "SELECT bytes FROM parts WHERE id BETWEEN ? AND ? ORDER BY id";
        let parts = db.all(sql, [part(from), part(to.saturating_sub(1))], |row| row.get(0))?;
        let mut bytes = <[Vec<u8>]>::concat(&parts);
        let (skip, size) = ((from % PART_BYTES) as usize, to.saturating_sub(from) as usize);
        if bytes.len() < skip + size {
            return Err(damage("a part of a blob is missing"));
        }
        bytes.truncate(skip + size);
        bytes.drain(..skip);
        Ok(bytes)
    }
}

impl Engine {
    /// Stores a blob once. A later packet that names it can raise its lane and have it pushed.
    pub(super) fn write_evidence(
        &mut self,
        evidence: &Evidence,
        lane: RiskLevel,
        push: bool,
    ) -> rusqlite::Result<()> {
        let state = match (evidence.may_leave, push) {
            (false, _) => BlobState::Private,
            (true, false) => BlobState::OnRequest,
            (true, true) => BlobState::Queued,
        };
        if let Some(held) = BlobRow::find(&self.db, &evidence.digest)? {
            let state = match held.state {
                BlobState::Private | BlobState::OnRequest if evidence.may_leave => state,
                other => other,
            };
            let sql = "UPDATE evidence SET lane = max(lane, ?), state = ? WHERE id = ?";
            return self.db.run(sql, (lane as u8, state, held.id)).map(drop);
        }
        match &evidence.packed {
            Some(packed) if self.make_room(evidence.cost(), Claim::Evidence(lane))? => {
                let (digest, media_type) = (evidence.digest, evidence.media_type.clone());
                let (lane, size) = (lane as u8, packed.len() as u32);
                BlobRow { id: 0, digest, lane, state, size, sent: 0, media_type }
                    .insert(&self.db, packed)
            }
            _ => {
                self.ledger.dropped_evidence += 1;
                Ok(())
            }
        }
    }

    /// Returns how many it deleted.
    pub(super) fn delete_oldest_blob(
        &mut self,
        state: BlobState,
        lane: RiskLevel,
    ) -> rusqlite::Result<u64> {
        let sql = "SELECT id FROM evidence WHERE state = ? AND lane = ? ORDER BY id LIMIT 1";
        match self.db.first(sql, (state, lane as u8))? {
            Some((id,)) => self.delete_blob(id).map(|()| 1),
            None => Ok(0),
        }
    }

    pub(super) fn delete_blob(&mut self, id: i64) -> rusqlite::Result<()> {
        self.db.run("DELETE FROM evidence WHERE id = ?", [id])?;
        let first = id.wrapping_mul(PARTS_PER_BLOB);
        let parts = [first, first + PARTS_PER_BLOB - 1];
        self.db.run("DELETE FROM parts WHERE id BETWEEN ? AND ?", parts).map(drop)
    }
}
