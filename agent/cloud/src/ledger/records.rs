//! Stores signed records, and each `event_id` once.

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::link::{Digest, Record};

use super::Reason;
use super::alerts::Kind;
use super::chain::{Chain, Fit};
use super::visit::Visit;
use crate::Arrival;
use crate::db::{self, Param, Value, params};
use crate::inbound::{Inbound, Records};

/// So many records, however scattered, fit in one receipt.
const RECORDS_PER_RECEIPT: usize = 1000;

const INSERT: &str = "INSERT INTO records (event_id, node, seal, hash, received_at, label, packet,
        observed_at, incident, state, risk, subject, position, test, run, seq, prev, boot, uptime_ms)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19)
    ON CONFLICT (event_id) DO NOTHING";

/// The records of a message whose signature holds.
pub(super) struct Signed<'t> {
    pub records: &'t Records,
    pub received_at: Timestamp,
}

/// A record that its node's chain lacks.
struct NewRecord<'t> {
    record: &'t Record,
    hash: &'t Digest,
    packet: &'t str,
    seal: u64,
    received_at: Timestamp,
}

impl<'t> Visit<'_, 't> {
    pub(super) fn take_records(
        &mut self,
        inbound: &Inbound,
        records: &'t Records,
    ) -> db::Result<()> {
        if let Some(foreign) = records.sealed.records.iter().find(|record| !self.is_ours(record)) {
            let site = &foreign.escalation.packet.site_id;
            let text = format!("It sent a packet for the site {site}, which is quarantined.");
            self.quarantine(inbound, Reason::WrongSite, Kind::WrongSite, text)?;
        }
        self.node.state.heard_at = self.node.state.heard_at.max(Some(inbound.received_at));
        self.signed.push(Signed { records, received_at: inbound.received_at });
        Ok(())
    }

    /// Stores all that was taken, confirms it, and follows up each packet that is new.
    pub(super) fn store_records(&mut self) -> db::Result<()> {
        if self.signed.is_empty() {
            return Ok(());
        }
        let signed = std::mem::take(&mut self.signed);
        let new = self.link_and_seal(&signed)?;
        self.node.state.records += new.len() as u64;

        let (ours, mut unnamed): (Vec<_>, Vec<_>) =
            new.iter().partition(|new| self.is_ours(new.record));
        let node = self.node.id;
        let added = self.db.execute_each(INSERT, ours.iter().map(|new| new.row(&node, true)))?;
        for (new, added) in ours.into_iter().zip(added) {
            if added {
                self.follow_up(new)?;
            } else {
                self.effects.repeats += 1;
                unnamed.push(new);
            }
        }
        // These are not packets, but the chain would have holes without them.
        self.db.execute_each(INSERT, unnamed.iter().map(|new| new.row(&node, false)))?;

        let records = signed.iter().flat_map(|signed| &signed.records.sealed.records);
        for (count, record) in (1..).zip(records) {
            self.receipt.hold(record.run, record.seq);
            if count % RECORDS_PER_RECEIPT == 0 {
                self.send_receipt();
            }
        }
        Ok(())
    }

    /// Checks each record against the chain, and stores the signatures of those that are new.
    fn link_and_seal(&mut self, signed: &[Signed<'t>]) -> db::Result<Vec<NewRecord<'t>>> {
        let all = signed.iter().flat_map(|signed| &signed.records.sealed.records);
        let mut chain = Chain::around(self.db, self.node.id, all.map(|record| record.seq))?;
        let (mut new, mut seals, mut reported) = (Vec::new(), Vec::new(), Fit::default());
        for &Signed { records: Records { sealed, packets, .. }, received_at } in signed {
            let (seal, before) = (self.node.state.seals + 1, new.len());
            for ((record, hash), packet) in sealed.records.iter().zip(&sealed.hashes).zip(packets) {
                let fit = chain.add(record, *hash);
                if fit.known {
                    self.effects.repeats += 1;
                } else {
                    self.report_misfit(record, &fit, &mut reported)?;
                    new.push(NewRecord { record, hash, packet, seal, received_at });
                }
            }
            if new.len() > before {
                self.node.state.seals = seal;
                let hashes: Vec<u8> = sealed.hashes.iter().flat_map(|hash| hash.0).collect();
                seals.push((seal, &sealed.signature.0, hashes));
            }
        }
        let node = &self.node.id;
        self.db.execute_each(
            "INSERT INTO seals (node, seal, signature, hashes) VALUES (?1, ?2, ?3, ?4)",
            seals
                .iter()
                .map(|(seal, signature, hashes)| params![*node, *seal, *signature, *hashes]),
        )?;
        Ok(new)
    }

    /// A record that does not fit is still its node's word, so it is kept, and reported.
    fn report_misfit(&mut self, record: &Record, fit: &Fit, reported: &mut Fit) -> db::Result<()> {
        let Record { run, seq, .. } = record;
        if fit.broken && !std::mem::replace(&mut reported.broken, true) {
            let text = format!("Record {seq} of run {run} is not linked to its neighbour.");
            self.alert(Kind::BrokenChain, run, text)?;
        }
        if fit.reused && !std::mem::replace(&mut reported.reused, true) {
            let text = format!(
                "Run {run} uses the number {seq} again: its store was lost, the box was replaced, \
                 or its card was cloned. All packets are kept."
            );
            self.alert(Kind::ReusedNumbers, run, text)?;
        }
        Ok(())
    }

    fn follow_up(&mut self, new: &NewRecord<'t>) -> db::Result<()> {
        let booted_at = match &new.record.unset_clock {
            Some(uptime) => self.db.optional(
                "SELECT started_at FROM boots WHERE node = ?1 AND boot = ?2",
                &params![self.node.id, uptime.boot],
            )?,
            None => None,
        };
        let arrival = Arrival::new(&self.name.node_id, new.record, new.received_at, booted_at);
        self.track_incident(&arrival)?;
        if arrival.packet.requires_cloud_analysis {
            self.open_advisory(&arrival)?;
        }
        self.effects.arrivals.push(arrival);
        Ok(())
    }

    fn is_ours(&self, record: &Record) -> bool {
        record.escalation.packet.site_id == self.name.site_id
    }
}

impl NewRecord<'_> {
    fn row<'a>(&'a self, node: &'a i64, is_packet: bool) -> [Value<'a>; 19] {
        let Record { escalation, run, seq, prev, unset_clock } = self.record;
        let packet = &escalation.packet;
        [
            if is_packet { packet.event_id.value() } else { Value::Null },
            node.value(),
            self.seal.value(),
            self.hash.value(),
            self.received_at.value(),
            packet.event_label.value(),
            self.packet.value(),
            escalation.observed_at.value(),
            escalation.incident.value(),
            escalation.state.value(),
            escalation.risk.value(),
            escalation.subject.value(),
            escalation.position.value(),
            escalation.test.value(),
            run.value(),
            seq.value(),
            prev.value(),
            unset_clock.as_ref().map_or(Value::Null, |uptime| uptime.boot.value()),
            unset_clock.as_ref().map_or(Value::Null, |uptime| uptime.ms.value()),
        ]
    }
}
