//! One node's part of a transaction.

use std::time::Duration;

use rooivalk_contracts::link::{Digest, Message, Receipt};
use rooivalk_contracts::{Channel, NodeName, Telemetry, Timestamp};

use super::live_wire::Stream;
use super::records::Signed;
use super::{Effects, Ledger, Node, Publication, Reason, Rules, Task, Work, keys, set_aside};
use crate::db::{self, Db, params};
use crate::inbound::{Content, Inbound};

/// How soon a silence that cannot be judged yet is looked at again.
const SILENCE_RECHECK: Duration = Duration::from_secs(5);

/// A node whose site is locked, and what is being gathered for it. Each module beside this one
/// adds the methods for its own job.
pub(super) struct Visit<'v, 't> {
    pub db: &'v Db,
    pub rules: &'v Rules,
    pub now: Timestamp,
    pub name: &'t NodeName,
    pub node: Node,
    pub effects: &'v mut Effects<'t>,
    /// Records whose signature holds. They are stored together.
    pub signed: Vec<Signed<'t>>,
    pub receipt: Receipt,
    /// Whether to send a receipt even if it is empty, to show that a collector listens.
    pub greet: bool,
    pub stream: Stream,
    pub took_chunks: bool,
}

impl<'v, 't> Visit<'v, 't> {
    /// Does `tasks`, which are all for one node, and then whatever has fallen due for it.
    pub fn pay(
        ledger: &'v Ledger,
        tasks: &'t [Task],
        now: Timestamp,
        effects: &'v mut Effects<'t>,
    ) -> db::Result<()> {
        let (Ledger { db, rules }, name) = (ledger, &tasks[0].node);
        let node = match Node::find(db, name)? {
            Some(node) => node,
            None if tasks.iter().any(|task| introduces_node(&task.work, rules)) => {
                Node::find_or_create(db, name)?
            }
            // Strangers get no row, so that they can fill only the table that is trimmed.
            None => {
                return tasks.iter().try_for_each(|task| match &task.work {
                    Work::Message(inbound)
                        if !keys::tell_standing(rules, name, None, inbound, effects) =>
                    {
                        set_aside::hold(db, rules, name, inbound, effects)
                    }
                    _ => Ok(()),
                });
            }
        };
        let (signed, receipt, stream, greet, took_chunks) = Default::default();
        let mut visit = Self {
            db,
            rules,
            now,
            name,
            node,
            effects,
            signed,
            receipt,
            greet,
            stream,
            took_chunks,
        };
        tasks.iter().try_for_each(|task| visit.take(&task.work))?;
        visit.finish()
    }

    fn take(&mut self, work: &'t Work) -> db::Result<()> {
        match work {
            Work::Message(inbound) => self.take_message(inbound),
            Work::ImportedStatus(heartbeat) => self.take_imported_status(heartbeat),
            Work::ImportedRecords(records) => {
                self.signed.push(Signed { records, received_at: self.now });
                Ok(())
            }
            Work::ImportedBlob { digest, bytes } => {
                self.note_blob(digest, bytes)?;
                self.confirm_blob(digest)
            }
            Work::BlobStored(digest) => self.confirm_blob(digest),
            Work::ModelText { event_id, text } => self.take_model_text(*event_id, text),
            Work::ModelDone { event_id, call } => self.take_model_result(*event_id, call),
            Work::Policy { revision, signed } => self.issue_policy(*revision, signed),
            Work::Wake => Ok(()),
        }
    }

    fn take_message(&mut self, inbound: &'t Inbound) -> db::Result<()> {
        if let Some(row) = inbound.held_as {
            self.db.execute("DELETE FROM set_aside WHERE id = ?1", &params![row])?;
        }
        let pinned = self.node.public_key;
        if keys::tell_standing(self.rules, self.name, pinned, inbound, self.effects)
            || !self.admit(inbound)?
        {
            return Ok(());
        }
        match &inbound.content {
            Content::Records(records) => self.take_records(inbound, records),
            Content::Heartbeat(heartbeat) => self.take_heartbeat(inbound, heartbeat),
            Content::Probe { .. } => Ok(()),
            Content::Chunk(chunk) => self.take_chunk(chunk),
            Content::Telemetry(telemetry) => self.store_telemetry(telemetry),
            Content::Resume(resume) => self.resume_stream(resume),
        }
    }

    fn finish(mut self) -> db::Result<()> {
        self.store_records()?;
        self.limit_uploads()?;
        let now = self.now;
        let is_due = |time: &mut Option<Timestamp>| time.take_if(|time| *time <= now).is_some();
        if is_due(&mut self.node.state.answer_at) {
            self.answer_last_heartbeat()?;
        }
        if is_due(&mut self.node.state.ask_at) {
            self.ask_for_wanted_blobs()?;
        }
        if is_due(&mut self.node.state.advise_at) {
            self.advance_advisories()?;
        }
        match is_due(&mut self.node.state.silent_at) {
            true if self.rules.judges_silence => self.raise_silence()?,
            true => self.node.state.silent_at = Some(now + SILENCE_RECHECK),
            false => {}
        }
        self.save_stream()?;
        self.send_receipt();
        if self.greet {
            self.publish(Channel::Receipts, Receipt::default().to_message().payload);
        }
        self.node.save(self.db)
    }

    pub fn store_telemetry(&mut self, telemetry: &Telemetry) -> db::Result<()> {
        let body = serde_json::to_string(telemetry).unwrap_or_default();
        let (trace_id, hash) = (telemetry.trace_id(), Digest::of(body.as_bytes()));
        self.db.execute(
            "INSERT INTO telemetry (trace_id, node, hash, channel, body, received_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING",
            &params![trace_id, self.node.id, hash, telemetry.channel(), body, self.now],
        )?;
        Ok(())
    }

    /// Sends the receipt so far, if there is anything to say, and starts another.
    pub fn send_receipt(&mut self) {
        let receipt = std::mem::take(&mut self.receipt);
        if receipt != Receipt::default() {
            self.greet = false;
            self.publish(Channel::Receipts, receipt.to_message().payload);
        }
    }

    pub fn publish(&mut self, channel: Channel, payload: Vec<u8>) {
        self.effects.publications.push(Publication {
            node: self.name.clone(),
            message: Message::bare(channel, payload),
        });
    }

    pub fn refuse(&mut self, reason: Reason, cause: impl ToString) {
        self.effects.refusals.push((self.name, reason, cause.to_string()));
    }
}

fn introduces_node(work: &Work, rules: &Rules) -> bool {
    match work {
        Work::Message(inbound) => {
            matches!(inbound.content, Content::Heartbeat(_)) && !rules.enrolled_only
        }
        _ => true,
    }
}
