//! Reads the store without changing it, whether or not the agent runs.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rooivalk_contracts::cloud::Advisory;
use rooivalk_contracts::link::{
    BundleWriter, Digest, Heartbeat, MAX_BATCH_BYTES, NodeKey, Presence, Record, RunId, unpack_blob,
};
use rooivalk_contracts::{BlobRef, NodeName, word_enum};
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;
use uuid::Uuid;

use super::evidence::{BlobRow, BlobState};
use super::home::DATABASE;
use super::ledger::Ledger;
use super::row::{self, Seq, State};
use super::schema::{self, Sql, damage};
use super::{Now, Status, Why};
use crate::Fault;

word_enum!(
    /// How far a packet has got.
    Delivery {
        /// It waits to be sent.
        Queued = "queued",
        /// The broker will not take it. It is tried again each hour.
        SetAside = "set_aside",
        /// The broker took it.
        Sent = "sent",
        /// The collector has committed it.
        Confirmed = "confirmed",
    }
);

/// A packet in the store.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct StoredPacket {
    /// The packet, its context and its number.
    #[serde(flatten)]
    pub record: Record,
    /// How far it has got.
    pub delivery: Delivery,
    /// Why it was sent. A posted packet has none.
    pub why: Option<Why>,
}

impl StoredPacket {
    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let delivery = match row.get(1)? {
            State::Queued => Delivery::Queued,
            State::Aside => Delivery::SetAside,
            State::Sent => Delivery::Sent,
            State::Confirmed => Delivery::Confirmed,
        };
        let why = row.get::<_, Option<Vec<u8>>>(2)?;
        let why = why.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Ok(Self { record: row::read(row)?.0, delivery, why })
    }
}

/// Evidence in the store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    /// Its bytes, checked against its name.
    pub bytes: Vec<u8>,
    /// Such as `image/png`.
    pub media_type: String,
    /// False if the privacy settings keep it on the node.
    pub may_leave: bool,
}

/// A read-only view. Opening one is cheap, and one that is kept open does not see a rescued store.
/// No call holds a transaction after it returns, so a slow reader never makes the log grow.
pub struct Reader {
    db: Connection,
    path: PathBuf,
}

impl Reader {
    /// Opens the store in `state_dir`.
    pub fn open(state_dir: &Path) -> Result<Self, Fault> {
        let path = state_dir.join(DATABASE);
        let not_started = || {
            let what = format!("{} holds no store that is ready", state_dir.display());
            Fault::new(what, "start the agent once, or check `state_dir` in the config")
        };
        // Not by opening it: closing any descriptor drops this process's locks on the file.
        match rustix::fs::access(&path, rustix::fs::Access::READ_OK) {
            Err(rustix::io::Errno::NOENT) => return Err(not_started()),
            Err(error) => {
                return Err(Fault::io(format_args!("read {}", path.display()), &error.into()));
            }
            // SQLite would delete the log of an empty one, before the agent can rescue it.
            Ok(()) if path.metadata().is_ok_and(|file| file.len() == 0) => {
                return Err(not_started());
            }
            Ok(()) => {}
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&path, flags).map_err(|e| schema::fault(&path, &e))?;
        match schema::version(&db).map_err(|error| error.fault(&path))? {
            schema::VERSION => Ok(Self { db, path }),
            _ => Err(not_started()),
        }
    }

    fn ask<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        query(&self.db).map_err(|error| schema::fault(&self.path, &error))
    }

    /// The counts as last saved.
    pub fn status(&self) -> Result<Status, Fault> {
        let (ledger, bytes) = (self.ask(Ledger::load)?, self.ask(schema::used_bytes)?);
        let (queue, seq) = (ledger.queue(), ledger.seq);
        Ok(Status { queue, seq, bytes, max_bytes: 0, fault: None, rescue: ledger.rescue })
    }

    /// The latest packets, newest first.
    pub fn latest_packets(&self, limit: u32) -> Result<Vec<StoredPacket>, Fault> {
        let sql = "SELECT record, state, why FROM packets ORDER BY seq DESC LIMIT ?";
        self.ask(|db| db.all(sql, [limit], StoredPacket::read))
    }

    /// The packets after number `seq`, oldest first. Page through the store with it.
    pub fn packets_after(&self, seq: u64, limit: u32) -> Result<Vec<StoredPacket>, Fault> {
        let sql = "SELECT record, state, why FROM packets WHERE seq > ? ORDER BY seq LIMIT ?";
        self.ask(|db| db.all(sql, (Seq(seq), limit), StoredPacket::read))
    }

    /// The packet with this id.
    pub fn packet(&self, event_id: Uuid) -> Result<Option<StoredPacket>, Fault> {
        let sql = "SELECT record, state, why FROM packets WHERE event_id = ?1
                   AND seq = (SELECT seq FROM ids WHERE event_id = ?1)
                   UNION ALL SELECT record, state, why FROM packets WHERE event_id = ?1 AND seq > ?2
                   LIMIT 1";
        let indexed_to = Seq(self.ask(Ledger::load)?.indexed_to);
        Ok(self.ask(|db| db.all(sql, (event_id.as_bytes(), indexed_to), StoredPacket::read))?.pop())
    }

    /// The evidence that `reference` names, if it is here.
    pub fn blob(&self, reference: &BlobRef) -> Result<Option<Blob>, Fault> {
        let Some((row, packed)) = self.packed(reference)? else { return Ok(None) };
        let bytes = self.ask(|_| unpack_blob(&packed, &row.digest).map_err(damage))?;
        let may_leave = row.state != BlobState::Private;
        Ok(Some(Blob { bytes, media_type: row.media_type, may_leave }))
    }

    /// The media type of the evidence that `reference` names, if it is here. It reads no bytes.
    pub fn media_type(&self, reference: &BlobRef) -> Result<Option<String>, Fault> {
        let Some((_, digest)) = reference.content_address() else { return Ok(None) };
        Ok(self.ask(|db| BlobRow::find(db, &Digest(digest)))?.map(|row| row.media_type))
    }

    fn packed(&self, reference: &BlobRef) -> Result<Option<(BlobRow, Vec<u8>)>, Fault> {
        let Some((_, digest)) = reference.content_address() else { return Ok(None) };
        self.ask(|db| {
            let snapshot = db.unchecked_transaction()?;
            let row = BlobRow::find(&snapshot, &Digest(digest))?;
            row.map(|row| row.bytes(&snapshot, 0, row.size).map(|packed| (row, packed))).transpose()
        })
    }

    /// The advisory for a packet.
    pub fn advisory(&self, event_id: Uuid) -> Result<Option<Advisory>, Fault> {
        let sql = "SELECT id, body FROM advisories WHERE event_id = ?";
        Ok(self.ask(|db| db.all(sql, [event_id.as_bytes()], advisory))?.pop().map(|row| row.1))
    }

    /// The advisories after number `after` with their numbers, oldest first. A store keeps 1,000.
    pub fn advisories_after(&self, after: u64) -> Result<Vec<(u64, Advisory)>, Fault> {
        let sql = "SELECT id, body FROM advisories WHERE id > ? ORDER BY id";
        self.ask(|db| db.all(sql, [Seq(after)], advisory))
    }

    /// The note last saved under `key`.
    pub fn note(&self, key: &str) -> Result<Option<Vec<u8>>, Fault> {
        let sql = "SELECT value FROM notes WHERE key = ?";
        Ok(self.ask(|db| db.first::<(Vec<u8>,)>(sql, [key]))?.map(|row| row.0))
    }

    /// Streams a signed bundle of every packet here, and of its evidence that may leave the node.
    /// Returns how many packets and blobs it holds. A fault of the store comes as the error's source.
    pub fn write_bundle(
        &self,
        node: &NodeName,
        key: &NodeKey,
        out: impl Write,
    ) -> io::Result<(u64, u64)> {
        let ledger = self.ask(Ledger::load).map_err(io::Error::other)?;
        let now = Now::read();
        let mut heartbeat = Heartbeat::new(Presence::Offline, key.public(), RunId::default());
        (heartbeat.time, heartbeat.uptime) = (now.time(), Some(now.uptime));
        ledger.describe(&mut heartbeat);
        let mut bundle = BundleWriter::new(out, node, key, &heartbeat)?;
        let (mut after, mut packets, mut blobs) = (0, 0, 0);
        loop {
            let records = self.ask(|db| batch(db, after, ledger.seq)).map_err(io::Error::other)?;
            let Some(last) = records.last() else {
                return bundle.finish().map(|_| (packets, blobs));
            };
            (after, packets) = (last.seq, packets + records.len() as u64);
            bundle.records(&records)?;
            let refs = records.iter().flat_map(|record| &record.escalation.packet.telemetry_refs);
            for reference in refs.collect::<std::collections::BTreeSet<_>>() {
                let blob = self.packed(reference).map_err(io::Error::other)?;
                if let Some((row, packed)) = blob.filter(|(row, _)| row.state != BlobState::Private)
                {
                    bundle.blob(&row.digest, &packed)?;
                    blobs += 1;
                }
            }
        }
    }
}

fn advisory(row: &rusqlite::Row<'_>) -> rusqlite::Result<(u64, Advisory)> {
    let (Seq(id), body): (_, Vec<u8>) = row.try_into()?;
    Ok((id, serde_json::from_slice(&body).map_err(damage)?))
}

/// As many records as fit one batch.
fn batch(db: &Connection, after: u64, last: u64) -> rusqlite::Result<Vec<Record>> {
    let sql = "SELECT record FROM packets WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT 1000";
    let (mut query, mut bytes, mut records) = (db.prepare_cached(sql)?, 0, Vec::new());
    for row in query.query_map([Seq(after), Seq(last)], row::read)? {
        let (record, size) = row?;
        records.push(record);
        bytes += size;
        if bytes >= MAX_BATCH_BYTES / 4 {
            break;
        }
    }
    Ok(records)
}
