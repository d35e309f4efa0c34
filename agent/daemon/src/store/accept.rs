//! Takes submissions in: many to a commit, and into memory when the disk takes none.

use std::collections::{HashSet, VecDeque};

use rooivalk_contracts::link::{LossCause, Message, Ranges, Record};
use rooivalk_contracts::units::Size;
use rooivalk_contracts::{RiskLevel, Telemetry};

use super::engine::{Durability, Engine};
use super::room::Claim;
use super::row::{self, Seq, State};
use super::schema::{self, Sql};
use super::{Entry, Now, Stored, Submission, TELEMETRY};
use crate::Fault;

/// The most packets, and bytes of evidence, that wait in memory for the disk.
const SPILL_PACKETS: usize = 1024;
const SPILL_EVIDENCE_BYTES: u64 = 2 << 20;
const MAX_ADVISORIES: u32 = 1000;

/// Sensors' packets that are numbered, counted and being sent, but not yet on the disk.
#[derive(Default)]
pub struct Spill {
    entries: VecDeque<(Record, Entry)>,
    waiting: bool,
}

impl Spill {
    pub fn is_waiting(&self) -> bool {
        self.waiting
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.entries.iter().map(|(record, _)| record)
    }
}

type Answer = Result<Stored, Fault>;

/// About what a packet adds to the database, with its indexes.
fn cost(entry: &Entry) -> u64 {
    let packet = &entry.escalation.packet;
    let refs: usize = packet.telemetry_refs.iter().map(|text| text.as_str().len()).sum();
    let why = entry.why.as_ref().map_or(0, |why| 400 + why.reason.len());
    (packet.summary.as_str().len() + refs + why) as u64 * 5 / 4 + 240
}

impl Engine {
    /// Commits `first` and what `more` yields in one transaction, and answers each in turn.
    pub fn commit(
        &mut self,
        now: &Now,
        first: Submission,
        mut more: impl FnMut() -> Option<Submission>,
    ) -> Vec<Answer> {
        let packet_bytes = |submission: &Submission| {
            let evidence = |entry: &Entry| entry.evidence.iter().map(|e| e.cost()).sum::<u64>();
            submission.escalations.iter().map(|entry| cost(entry) + evidence(entry)).sum::<u64>()
        };
        let mut bytes = packet_bytes(&first);
        self.prepare_for(bytes);
        let mut group = vec![first];
        let committed = self.transact(Durability::Synced, |engine| {
            engine.ledger.date_boot(now);
            engine.outbox.note_arrival(now, engine.ledger.seq + 1);
            let mut answers = vec![engine.accept(now, &group[0])?];
            while let Some(next) = (bytes < engine.limits.step_bytes).then(&mut more).flatten() {
                bytes += packet_bytes(&next);
                group.push(next);
                answers.push(engine.accept(now, &group[group.len() - 1])?);
            }
            Ok(answers)
        });
        if bytes > self.limits.checkpoint {
            self.checkpoint();
        }
        committed.unwrap_or_else(|fault| {
            self.outbox.note_arrival(now, self.ledger.seq + 1);
            group.into_iter().map(|submission| self.spill(now, submission, &fault)).collect()
        })
    }

    /// Catches up on deferred work that the next commit depends on. A failure here recurs there.
    fn prepare_for(&mut self, bytes: u64) {
        let tight = self.used + 2 * bytes + self.limits.step_bytes > self.limits.data;
        // What is given up first depends on what was delivered.
        while tight && !self.marks.is_empty() && self.save_marks().is_ok() {}
        while self.ids.is_far_behind() && self.is_writable() && self.tend_ids().is_ok() {}
        if bytes > self.limits.checkpoint {
            self.checkpoint();
        }
    }

    fn accept(&mut self, now: &Now, submission: &Submission) -> rusqlite::Result<Answer> {
        let (mut fresh, mut seen) = (Vec::new(), HashSet::new());
        for entry in &submission.escalations {
            let packet = &entry.escalation.packet;
            if packet.telemetry_refs.len() > Record::MAX_REFS {
                let what = format!("packet {} has too many refs", packet.event_id);
                return Ok(Err(Fault::new(what, format!("give at most {}", Record::MAX_REFS))));
            }
            if seen.insert(packet.event_id) && !self.ids.holds(&self.db, &packet.event_id)? {
                fresh.push(entry);
            }
        }
        if submission.posted
            && let Some(lane) = fresh.iter().map(|entry| entry.escalation.risk).min()
            && !self.make_room(fresh.iter().copied().map(cost).sum(), Claim::Posted(lane))?
        {
            return Ok(Err(self.note_full()));
        }
        for entry in &fresh {
            let claim = Claim::Sensor(entry.escalation.risk);
            let fits = submission.posted || self.make_room(cost(entry), claim)?;
            let record = self.number(now, entry);
            if fits {
                self.write_packet(&record, entry)?;
            } else {
                self.ledger.dropped_evidence += entry.evidence.len() as u64;
                self.give_up_unwritten(record.seq);
                self.note_full();
            }
        }
        submission.telemetry.iter().try_for_each(|record| self.write_telemetry(record))?;
        let advisories = self.write_advisories(submission)?;
        submission.notes.iter().try_for_each(|(key, value)| self.write_note(key, value))?;
        Ok(Ok(Stored { packets: fresh.len(), advisories }))
    }

    pub(super) fn note_full(&mut self) -> Fault {
        let cap = Size(self.limits.cap);
        let fault = self.full.get_or_insert_with(|| {
            let fault = Fault::new(
                format!("the store is full: undelivered packets would pass its cap of {cap}"),
                "restore the link so that the queue drains, or raise `store.max_size`",
            );
            tracing::warn!("{fault}");
            fault
        });
        fault.clone()
    }

    fn number(&mut self, now: &Now, entry: &Entry) -> Record {
        let (escalation, ledger) = (entry.escalation.clone(), &mut self.ledger);
        let unset = now.unset_at(escalation.observed_at);
        let record = Record::new(escalation, self.run, ledger.seq + 1, ledger.hash, unset);
        ledger.undated_boot = unset.map(|uptime| uptime.boot).or(ledger.undated_boot);
        (ledger.seq, ledger.hash) = (record.seq, record.hash());
        ledger.accepted += 1;
        ledger.shift(1, None, Some(State::Queued));
        record
    }

    fn give_up_unwritten(&mut self, seq: u64) {
        self.ledger.shift(1, Some(State::Queued), None);
        self.ledger.dropped += 1;
        self.ledger.declare(LossCause::Full, &Ranges::span(seq, seq));
    }

    fn write_packet(&mut self, record: &Record, entry: &Entry) -> rusqlite::Result<()> {
        // Evidence first, so that making room for it cannot be at this packet's cost.
        let escalation = &record.escalation;
        let push = escalation.packet.requires_cloud_analysis || escalation.risk >= RiskLevel::High;
        for evidence in &entry.evidence {
            self.write_evidence(evidence, escalation.risk, push)?;
        }
        let why = entry.why.as_ref().and_then(|why| serde_json::to_vec(why).ok());
        row::insert(&self.db, record, State::Queued, why.as_deref())?;
        self.ids.insert(escalation.packet.event_id, record.seq);
        Ok(())
    }

    fn write_telemetry(&mut self, record: &Telemetry) -> rusqlite::Result<()> {
        let Message { channel, payload, .. } = Message::telemetry(record);
        if !self.make_room(payload.len() as u64 + 80, Claim::Telemetry)? {
            self.ledger.dropped_telemetry += 1;
            return Ok(());
        }
        self.ledger.telemetry += 1;
        let channel = TELEMETRY.iter().position(|known| *known == channel).unwrap_or(0) as u8;
        let values = (Seq(self.ledger.telemetry), channel, record.trace_id().into_bytes(), payload);
        self.db.run("INSERT INTO telemetry VALUES (?, ?, ?, ?)", values).map(drop)
    }

    fn write_advisories(&mut self, submission: &Submission) -> rusqlite::Result<Vec<uuid::Uuid>> {
        let mut new = Vec::new();
        for advisory in &submission.advisories {
            let body = serde_json::to_vec(advisory).map_err(schema::damage)?;
            self.make_room(body.len() as u64 + 80, Claim::Evidence(RiskLevel::Low))?;
            let sql = "INSERT OR IGNORE INTO advisories (event_id, body) VALUES (?, ?)";
            if self.db.run(sql, (advisory.event_id.as_bytes(), body))? > 0 {
                new.push(advisory.event_id);
                let kept = (self.limits.data / (32 << 10)).clamp(4, MAX_ADVISORIES.into());
                let sql = "DELETE FROM advisories WHERE id <= last_insert_rowid() - ?";
                self.db.run(sql, [Seq(kept)])?;
            }
        }
        Ok(new)
    }

    /// A note replaces the one before, so it is written even when there is no room.
    fn write_note(&mut self, key: &str, value: &[u8]) -> rusqlite::Result<()> {
        if value.is_empty() {
            return self.db.run("DELETE FROM notes WHERE key = ?", [key]).map(drop);
        }
        let held =
            self.db.first::<(u32,)>("SELECT length(value) FROM notes WHERE key = ?", [key])?;
        let growth = (value.len() as u64).saturating_sub(held.map_or(0, |row| row.0.into()));
        self.make_room(growth, Claim::Evidence(RiskLevel::Low))?;
        let sql = "INSERT INTO notes VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2";
        self.db.run(sql, (key, value)).map(drop)
    }

    /// Keeps a sensor's packets in memory after a commit failed. All else is refused.
    fn spill(&mut self, now: &Now, submission: Submission, fault: &Fault) -> Answer {
        if submission.posted || submission.escalations.is_empty() {
            return Err(fault.clone());
        }
        self.spill.waiting = true;
        self.ledger.dropped_telemetry += submission.telemetry.len() as u64;
        let packets = submission.escalations.len();
        for mut entry in submission.escalations {
            let held = self.spill.entries.iter().map(|(_, entry)| entry);
            let evidence = held.chain([&entry]).flat_map(|entry| &entry.evidence);
            if evidence.map(|evidence| evidence.cost()).sum::<u64>() > SPILL_EVIDENCE_BYTES {
                self.ledger.dropped_evidence += entry.evidence.drain(..).len() as u64;
            }
            let record = self.number(now, &entry);
            self.spill.entries.push_back((record, entry));
            if self.spill.entries.len() > SPILL_PACKETS.min(self.limits.step_rows as usize * 4) {
                self.shed_spill();
            }
        }
        Ok(Stored { packets, advisories: Vec::new() })
    }

    /// Gives up a packet that has been sent or, failing that, the oldest of the lowest lane.
    fn shed_spill(&mut self) {
        let is_sent = |record: &Record| self.marks.sent.contains(record.seq);
        let worth = |(_, record): &(usize, &Record)| (!is_sent(record), record.escalation.risk);
        let least = self.spill.records().enumerate().min_by_key(worth).map(|(index, _)| index);
        let Some((record, entry)) = least.and_then(|at| self.spill.entries.remove(at)) else {
            return;
        };
        self.ledger.dropped_evidence += entry.evidence.len() as u64;
        let sent = is_sent(&record);
        self.marks.sent = self.marks.sent.without(&Ranges::span(record.seq, record.seq));
        let confirmed = self.marks.confirmed.get(&record.run);
        if confirmed.is_some_and(|seqs| seqs.contains(record.seq)) || sent && !self.ledger.collector
        {
            self.ledger.shift(1, Some(State::Queued), None);
        } else {
            self.give_up_unwritten(record.seq);
        }
    }

    pub(super) fn write_spill(&mut self) -> rusqlite::Result<()> {
        let entries = std::mem::take(&mut self.spill.entries);
        let written =
            entries.iter().try_for_each(|(record, entry)| self.write_packet(record, entry));
        self.spill.entries = entries;
        written
    }
}
