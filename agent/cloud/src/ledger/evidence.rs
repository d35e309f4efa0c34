//! Joins chunks into evidence. They wait in the database until the object store has the whole.

use std::time::Duration;

use rooivalk_contracts::link::{Chunk, Digest, Ranges, Wanted, unpack_blob};
use rooivalk_contracts::{NodeName, Timestamp};

use super::visit::Visit;
use super::{Node, Reason, earlier};
use crate::advisory::describe_evidence;
use crate::db::{self, Db, DbError, Durability, Json, params};

/// Room for uploads. The longest untouched give way, and a true node then sends them again.
const MAX_BYTES_PER_NODE: u64 = 32 << 20;
const MAX_BYTES_IN_ALL: u64 = 1 << 30;
const MAX_IDLE: Duration = Duration::from_secs(7 * 24 * 3600);
/// What a chunk's rows are taken to cost beside its data.
const CHUNK_OVERHEAD: u64 = 1024;
/// The most separate pieces of one upload.
const MAX_PIECES: usize = 1024;
/// How many blobs a receipt may name for each of its two reasons.
const BLOBS_PER_RECEIPT: usize = 100;
/// How long one attempt to write a blob has before another is made.
const WRITE_LEASE: Duration = Duration::from_secs(15);

/// Whole, checked evidence for the object store.
pub struct Upload {
    pub node: NodeName,
    pub digest: Digest,
    pub packed: Vec<u8>,
}

impl Visit<'_, '_> {
    pub(super) fn take_chunk(&mut self, chunk: &Chunk) -> db::Result<()> {
        let Chunk { digest, total, offset, data } = chunk;
        if self.is_stored(digest)? {
            self.report_held(digest);
            return Ok(());
        }
        self.took_chunks = true;
        // Another size means that the node has packed the blob afresh.
        self.db.execute(
            "DELETE FROM uploads WHERE node = ?1 AND sha256 = ?2 AND total <> ?3 AND due_at IS NULL",
            &params![self.node.id, digest, total],
        )?;
        let (upload, Json::<Ranges>(mut have), due_at): (i64, _, Option<Timestamp>) = self.db.one(
            "INSERT INTO uploads (node, sha256, total, touched_at) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (node, sha256) DO UPDATE SET touched_at = ?4 RETURNING id, have, due_at",
            &params![self.node.id, digest, total, self.now],
        )?;
        let bytes = Ranges::span((*offset).into(), u64::from(chunk.end()) - 1);
        if due_at.is_some() || bytes.without(&have).is_empty() {
            return Ok(());
        }
        have.add(&bytes);
        if have.spans().len() > MAX_PIECES {
            self.refuse(Reason::TooLarge, format!("{digest} is in over {MAX_PIECES} pieces"));
            return self.drop_upload(digest);
        }
        self.db.execute(
            "INSERT INTO chunks (upload, start, data) VALUES (?1, ?2, ?3)",
            &params![upload, offset, data],
        )?;
        let charge = data.len() as u64 + CHUNK_OVERHEAD;
        self.effects.trimmable_bytes += charge as usize;
        let due_at = (have.count() == u64::from(*total)).then_some(self.now);
        self.db.execute(
            "UPDATE uploads SET have = ?2, charge = charge + ?3, due_at = ?4 WHERE id = ?1",
            &params![upload, Json(have), charge, due_at],
        )?;
        if due_at.is_some() { self.check_upload(upload, chunk) } else { Ok(()) }
    }

    fn check_upload(&mut self, upload: i64, last: &Chunk) -> db::Result<()> {
        match unpack_blob(&join(self.db, upload, last.total)?, &last.digest) {
            Ok(bytes) => {
                self.effects.uploaded = true;
                self.note_blob(&last.digest, &bytes)
            }
            Err(refusal) => {
                self.refuse((&refusal).into(), refusal);
                self.drop_upload(&last.digest)
            }
        }
    }

    /// Notes what checked evidence shows, for the advisories that wait for it.
    pub(super) fn note_blob(&mut self, digest: &Digest, bytes: &[u8]) -> db::Result<()> {
        self.db.execute(
            "INSERT INTO blobs (site_id, sha256, size, note) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO NOTHING",
            &params![self.name.site_id, digest, bytes.len() as u64, describe_evidence(bytes)],
        )?;
        self.evidence_came(digest)
    }

    /// Tells the node that the object store has this blob.
    pub(super) fn confirm_blob(&mut self, digest: &Digest) -> db::Result<()> {
        self.db.execute(
            "UPDATE blobs SET stored = 1 WHERE site_id = ?1 AND sha256 = ?2",
            &params![self.name.site_id, digest],
        )?;
        let forget = "DELETE FROM wants WHERE node = ?1 AND sha256 = ?2";
        self.db.execute(forget, &params![self.node.id, digest])?;
        self.report_held(digest);
        self.drop_upload(digest)
    }

    pub(super) fn answer_about_blobs(&mut self, awaited: &[Digest]) -> db::Result<()> {
        for digest in awaited.iter().take(BLOBS_PER_RECEIPT) {
            if self.is_stored(digest)? { self.report_held(digest) } else { self.ask_for(digest)? }
        }
        Ok(())
    }

    pub(super) fn ask_for_wanted_blobs(&mut self) -> db::Result<()> {
        let wanted: Vec<Digest> = self.db.all(
            "SELECT sha256 FROM wants WHERE node = ?1 AND unavailable = 0 LIMIT ?2",
            &params![self.node.id, BLOBS_PER_RECEIPT as u64],
        )?;
        wanted.iter().try_for_each(|digest| self.ask_for(digest))
    }

    pub(super) fn note_unavailable_blobs(&mut self, digests: &[Digest]) -> db::Result<()> {
        self.db.execute_each(
            "UPDATE wants SET unavailable = 1 WHERE node = ?1 AND sha256 = ?2",
            digests.iter().map(|digest| params![self.node.id, *digest]),
        )?;
        Ok(())
    }

    pub(super) fn limit_uploads(&mut self) -> db::Result<()> {
        if self.took_chunks {
            let dropped = self.db.execute(
                "DELETE FROM uploads WHERE id IN (SELECT id FROM (
                     SELECT id,
                         CAST(sum(charge) OVER (ORDER BY touched_at DESC, id DESC) AS BIGINT) AS newer
                     FROM uploads WHERE node = ?1) AS sums WHERE newer > ?2)",
                &params![self.node.id, MAX_BYTES_PER_NODE],
            )?;
            (0..dropped)
                .for_each(|_| self.refuse(Reason::Unfinished, "its uploads are over 32 MiB"));
        }
        Ok(())
    }

    /// Asks for a blob from its first missing byte, unless it only waits for the object store.
    fn ask_for(&mut self, digest: &Digest) -> db::Result<()> {
        let upload: Option<(Json<Ranges>, Option<Timestamp>)> = self.db.optional(
            "SELECT have, due_at FROM uploads WHERE node = ?1 AND sha256 = ?2",
            &params![self.node.id, digest],
        )?;
        let offset = match upload.as_ref().map(|(have, due_at)| (have.0.spans(), due_at)) {
            Some((_, Some(_))) => return Ok(()),
            Some(([(0, last), ..], None)) => *last as u32 + 1,
            _ => 0,
        };
        let wanted = Wanted { sha256: *digest, offset };
        if !self.receipt.wanted_blobs.contains(&wanted) {
            self.receipt.wanted_blobs.push(wanted);
        }
        Ok(())
    }

    fn report_held(&mut self, digest: &Digest) {
        if self.receipt.held_blobs.len() >= BLOBS_PER_RECEIPT {
            self.send_receipt();
        }
        if !self.receipt.held_blobs.contains(digest) {
            self.receipt.held_blobs.push(*digest);
        }
    }

    fn is_stored(&self, digest: &Digest) -> db::Result<bool> {
        let stored = self.db.optional(
            "SELECT stored FROM blobs WHERE site_id = ?1 AND sha256 = ?2",
            &params![self.name.site_id, digest],
        )?;
        Ok(stored.unwrap_or(false))
    }

    fn drop_upload(&self, digest: &Digest) -> db::Result<()> {
        let forget = "DELETE FROM uploads WHERE node = ?1 AND sha256 = ?2";
        self.db.execute(forget, &params![self.node.id, digest]).map(drop)
    }
}

fn join(db: &Db, upload: i64, total: u32) -> db::Result<Vec<u8>> {
    let mut packed = vec![0; total as usize];
    db.each(
        "SELECT start, data FROM chunks WHERE upload = ?1 ORDER BY start, length(data)",
        &params![upload],
        |(start, data): (u32, Vec<u8>)| {
            if let Some(place) = packed.get_mut(start as usize..start as usize + data.len()) {
                place.copy_from_slice(&data);
            }
            Ok::<_, DbError>(())
        },
    )?;
    Ok(packed)
}

/// Takes up to `count` uploads to write. One that is not confirmed in time is offered again.
pub fn claim_uploads(db: &Db, now: Timestamp, count: usize) -> db::Result<Vec<Upload>> {
    let due: Vec<(i64, NodeName, Digest, u32)> = db.all(
        "SELECT uploads.id, site_id, node_id, sha256, total FROM uploads
         JOIN nodes ON nodes.id = node WHERE due_at <= ?1 ORDER BY due_at LIMIT ?2",
        &params![now, count as u64],
    )?;
    let mut claimed = Vec::new();
    for (id, node, digest, total) in due {
        db.transaction(Durability::Lazy, &[], || {
            let lease = "UPDATE uploads SET due_at = ?3 WHERE id = ?1 AND due_at <= ?2";
            if db.execute(lease, &params![id, now, now + WRITE_LEASE])? > 0 {
                claimed.push(Upload { node, digest, packed: join(db, id, total)? });
            }
            Ok::<_, DbError>(())
        })?;
    }
    Ok(claimed)
}

/// Removes uploads that are stale or past the limit for all nodes, and returns how many.
pub fn trim_uploads(db: &Db, now: Timestamp) -> db::Result<u64> {
    db.execute(
        "DELETE FROM uploads WHERE id IN (SELECT id FROM (
             SELECT id, touched_at,
                 CAST(sum(charge) OVER (ORDER BY touched_at DESC, id DESC) AS BIGINT) AS newer
             FROM uploads) AS sums WHERE newer > ?1 OR touched_at < ?2)",
        &params![MAX_BYTES_IN_ALL, earlier(now, MAX_IDLE)],
    )
}

/// Has a running collector ask `name` for a blob, until it comes or is said to be unavailable.
pub fn want_blob(db: &Db, name: &NodeName, digest: &Digest) -> db::Result<()> {
    db.transaction(Durability::Synced, &[name.site_id.as_str()], || {
        let mut node = Node::find_or_create(db, name)?;
        db.execute(
            "INSERT INTO wants (node, sha256) VALUES (?1, ?2)
             ON CONFLICT (node, sha256) DO UPDATE SET unavailable = 0",
            &params![node.id, digest],
        )?;
        node.state.ask_at = Some(Timestamp::EPOCH);
        node.save(db)
    })
}
