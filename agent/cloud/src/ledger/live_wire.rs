//! Keeps each node's live-wire publisher in the database, so that any collector can write to it.

use std::ops::RangeInclusive;
use std::time::Instant;

use rooivalk_contracts::Channel;
use rooivalk_contracts::cloud::{Batch, Cursor, Output, Publisher, Resume, Retained, goal_changed};
use rooivalk_contracts::live_wire::Payload;

use super::visit::Visit;
use crate::db::{self, Db, Json, params};

/// A node's stream, for the length of one visit.
#[derive(Default)]
pub(super) struct Stream {
    publisher: Option<Publisher>,
    batch: Batch,
    ready: Vec<Payload>,
}

impl Visit<'_, '_> {
    /// Queues a delivery. Those of one visit share frames.
    pub(super) fn deliver(&mut self, payload: Payload) {
        if self.stream.batch.push(Instant::now(), payload) {
            self.stream.ready.extend(self.stream.batch.take());
        }
    }

    pub(super) fn resume_stream(&mut self, resume: &Resume) -> db::Result<()> {
        let (db, node) = (self.db, self.node.id);
        self.drive(|publisher| publisher.resume(resume, |positions| read(db, node, positions)))
    }

    pub(super) fn acknowledge_stream(&mut self, cursor: &Cursor) -> db::Result<()> {
        let (db, node) = (self.db, self.node.id);
        self.drive(|publisher| publisher.acknowledge(cursor, |positions| read(db, node, positions)))
    }

    pub(super) fn issue_policy(&mut self, revision: u64, signed: &[u8]) -> db::Result<()> {
        self.db.execute(
            "INSERT INTO policies (node, revision, signed) VALUES (?1, ?2, ?3)
             ON CONFLICT (node) DO UPDATE SET revision = ?2, signed = ?3",
            &params![self.node.id, revision, signed],
        )?;
        self.publish(Channel::Policy, signed.to_vec());
        self.deliver(goal_changed(self.name, revision));
        Ok(())
    }

    /// A broker that has lost its state has lost the retained policy too.
    pub(super) fn repeat_policy(&mut self, in_force: Option<u64>) -> db::Result<()> {
        let newer = self.db.optional(
            "SELECT signed FROM policies WHERE node = ?1 AND revision > ?2",
            &params![self.node.id, in_force.unwrap_or(0)],
        )?;
        if let Some(signed) = newer {
            self.publish(Channel::Policy, signed);
        }
        Ok(())
    }

    /// Numbers what is queued, and stores the publisher if it was used.
    pub(super) fn save_stream(&mut self) -> db::Result<()> {
        let mut payloads = std::mem::take(&mut self.stream.ready);
        payloads.extend(self.stream.batch.take());
        if !payloads.is_empty() {
            self.drive(|publisher| Ok(publisher.publish(payloads)))?;
        }
        if let Some(publisher) = &self.stream.publisher {
            self.db.execute(
                "INSERT INTO streams (node, publisher) VALUES (?1, ?2)
                 ON CONFLICT (node) DO UPDATE SET publisher = ?2 WHERE streams.publisher <> ?2",
                &params![self.node.id, Json(publisher)],
            )?;
        }
        Ok(())
    }

    fn drive(&mut self, step: impl FnOnce(&mut Publisher) -> db::Result<Output>) -> db::Result<()> {
        let (db, node) = (self.db, self.node.id);
        let mut publisher = match self.stream.publisher.take() {
            Some(publisher) => publisher,
            None => db
                .optional("SELECT publisher FROM streams WHERE node = ?1", &params![node])?
                .map_or_else(|| Publisher::new(self.name), |Json(publisher)| publisher),
        };
        let Output { retain, forget_through, frames } = step(&mut publisher)?;
        self.stream.publisher = Some(publisher);

        db.execute_each(
            "INSERT INTO deliveries (node, position, kind, payload) VALUES (?1, ?2, ?3, ?4)",
            retain.iter().map(|row| params![node, row.position, row.kind, row.payload]),
        )?;
        if let Some(position) = forget_through {
            db.execute(
                "DELETE FROM deliveries WHERE node = ?1 AND position <= ?2",
                &params![node, position],
            )?;
        }
        frames.into_iter().for_each(|frame| self.publish(Channel::LiveWire, frame));
        Ok(())
    }
}

fn read(db: &Db, node: i64, positions: RangeInclusive<u64>) -> db::Result<Vec<Retained>> {
    let rows = db.all(
        "SELECT position, kind, payload FROM deliveries
         WHERE node = ?1 AND position BETWEEN ?2 AND ?3 ORDER BY position",
        &params![node, positions.start(), positions.end()],
    )?;
    Ok(rows
        .into_iter()
        .map(|(position, kind, payload)| Retained { position, kind, payload })
        .collect())
}
