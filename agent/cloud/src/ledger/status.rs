//! Heartbeats: whether a node lives, what it has lost, and what it waits for.

use std::time::Duration;

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::link::{Heartbeat, Losses, Presence, Receipt};

use super::alerts::Kind;
use super::chain;
use super::node::Sighting;
use super::visit::Visit;
use crate::db::{self, Json, params};
use crate::inbound::Inbound;

/// Stands in when a heartbeat states no interval.
const USUAL_INTERVAL_S: u32 = 300;
/// The most ranges of lost records that are kept apart, for each cause.
const MAX_LOSS_SPANS: usize = 1000;

/// Every collector reads every heartbeat, each at its own pace, so one may come twice or late.
#[derive(PartialEq)]
enum Age {
    NewRun,
    Newer,
    Same,
    Older,
}

impl Visit<'_, '_> {
    pub(super) fn take_heartbeat(&mut self, inbound: &Inbound, beat: &Heartbeat) -> db::Result<()> {
        if beat.state == Presence::Offline {
            self.take_last_will(beat);
            return Ok(());
        }
        let age = self.sight(beat)?;
        if age == Age::Older {
            return Ok(());
        }
        let returns = age == Age::NewRun || !self.node.state.online;
        match (age, inbound.delayed) {
            // Another collector has answered it.
            (Age::Same, false) => return self.mark_alive(beat, inbound.received_at),
            // The broker kept it, and it was read before, so it is no sign of life.
            (Age::Same, true) => {}
            (_, delayed) => {
                self.mark_alive(beat, inbound.received_at)?;
                self.db.execute(
                    "UPDATE nodes SET heartbeat = ?2 WHERE id = ?1",
                    &params![self.node.id, Json(beat)],
                )?;
                self.note_history(beat, (!delayed).then_some(inbound.received_at))?;
                self.note_unavailable_blobs(&beat.unavailable_blobs)?;
            }
        }
        let health = beat.health.as_ref();
        if let Some(cursor) = health.and_then(|health| health.live_wire.as_ref()) {
            self.acknowledge_stream(cursor)?;
        }
        if returns {
            self.repeat_policy(health.and_then(|health| health.policy_revision))?;
        }

        self.greet |= returns || inbound.delayed;
        let awaits = !beat.awaiting.is_empty() || !beat.awaiting_blobs.is_empty();
        if awaits && !self.rules.answer_delay.is_zero() {
            self.node.state.answer_at.get_or_insert(self.now + self.rules.answer_delay);
            Ok(())
        } else {
            self.answer(beat)
        }
    }

    /// A bundle says nothing of whether its node is alive now.
    pub(super) fn take_imported_status(&mut self, beat: &Heartbeat) -> db::Result<()> {
        self.db.execute(
            "UPDATE nodes SET heartbeat = ?2 WHERE id = ?1 AND heartbeat IS NULL",
            &params![self.node.id, Json(beat)],
        )?;
        self.note_history(beat, None)
    }

    fn take_last_will(&mut self, will: &Heartbeat) {
        let state = &mut self.node.state;
        let superseded = state.runs[1].is_some_and(|before| before.run == will.run);
        if !superseded && !state.silent {
            let limit = self.now + self.rules.silence_grace;
            state.silent_at = Some(state.silent_at.map_or(limit, |time| time.min(limit)));
            state.online = false;
        }
    }

    fn sight(&mut self, beat: &Heartbeat) -> db::Result<Age> {
        let seen = Sighting { run: beat.run, uptime_ms: beat.uptime.map(|uptime| uptime.ms) };
        let [present, before] = self.node.state.runs;
        if let Some(present) = present.filter(|present| present.run == seen.run) {
            if seen.uptime_ms < present.uptime_ms {
                return Ok(Age::Older);
            }
            if seen.uptime_ms == present.uptime_ms
                && self.node.heartbeat(self.db)?.as_ref() == Some(beat)
            {
                return Ok(Age::Same);
            }
            self.node.state.runs[0] = Some(seen);
            return Ok(Age::Newer);
        }
        if let Some(before) = before.filter(|before| before.run == seen.run) {
            if seen.uptime_ms <= before.uptime_ms {
                return Ok(Age::Older);
            }
            let text = "Two boxes take turns under this name and key, as when a card is cloned. \
                        Packets of both are kept. Give one its own node_id and key.";
            self.alert(Kind::Cloned, self.hour(), text.into())?;
        }
        self.node.state.runs = [Some(seen), present];
        Ok(Age::NewRun)
    }

    fn mark_alive(&mut self, beat: &Heartbeat, heard_at: Timestamp) -> db::Result<()> {
        let interval = Duration::from_secs(beat.interval_s.unwrap_or(USUAL_INTERVAL_S).into());
        let state = &mut self.node.state;
        state.online = true;
        state.heard_at = state.heard_at.max(Some(heard_at));
        // One heartbeat may be lost.
        state.silent_at = Some(self.now + 2 * interval + self.rules.silence_grace);
        if std::mem::take(&mut state.silent) {
            self.alert(Kind::Back, self.now, "It is heard again.".into())?;
        }
        Ok(())
    }

    pub(super) fn raise_silence(&mut self) -> db::Result<()> {
        let state = &mut self.node.state;
        let how = if state.online { "Its heartbeat is overdue" } else { "It has left the broker" };
        let heard = state.heard_at.map(|time| format!("; it was last heard at {time}"));
        (state.silent, state.online) = (true, false);
        let text = format!("{how}{}. Check its power and its cable.", heard.unwrap_or_default());
        self.alert(Kind::Silent, self.now, text)
    }

    /// Notes when boots began, what was lost, and any damage.
    fn note_history(&mut self, beat: &Heartbeat, received_at: Option<Timestamp>) -> db::Result<()> {
        for boot in beat.boot_times(received_at) {
            let estimated = beat.time.is_none() && !beat.boots.contains(&boot);
            // Delay on the way only makes an estimate later, so the earliest is the best.
            self.db.execute(
                "INSERT INTO boots (node, boot, started_at, estimated) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (node, boot) DO UPDATE SET started_at = ?3, estimated = ?4
                 WHERE boots.estimated = 1 AND (excluded.estimated = 0 OR ?3 < boots.started_at)",
                &params![self.node.id, boot.id, boot.at, estimated],
            )?;
        }
        if let Some(rescue) = &beat.rescue {
            let text = format!(
                "Its store was damaged: {} packets were rescued and at least {} lost. Cause: {}",
                rescue.rescued, rescue.lost, rescue.cause
            );
            self.alert(Kind::Rescue, rescue.at, text)?;
        }
        if beat.lost.is_empty() { Ok(()) } else { self.note_losses(&beat.lost) }
    }

    fn note_losses(&mut self, lost: &Losses) -> db::Result<()> {
        let stored: Option<Json<Losses>> = self
            .db
            .optional("SELECT declared FROM losses WHERE node = ?1", &params![self.node.id])?;
        let mut declared = stored.map_or_default(|json| json.0);
        for (cause, seqs) in lost {
            let known = declared.entry(*cause).or_default();
            let new = seqs.without(known);
            known.add(seqs);
            known.coarsen(MAX_LOSS_SPANS);
            if !new.is_empty() {
                let text = format!("Its store was {cause}, and it gave up records among {new}.");
                self.alert(Kind::Loss, format!("{cause} {}", self.hour()), text)?;
            }
        }
        self.db.execute(
            "INSERT INTO losses (node, declared) VALUES (?1, ?2)
             ON CONFLICT (node) DO UPDATE SET declared = ?2",
            &params![self.node.id, Json(declared)],
        )?;
        Ok(())
    }

    pub(super) fn answer_last_heartbeat(&mut self) -> db::Result<()> {
        self.node.heartbeat(self.db)?.map_or(Ok(()), |beat| self.answer(&beat))
    }

    fn answer(&mut self, beat: &Heartbeat) -> db::Result<()> {
        self.store_records()?;
        self.send_receipt();
        let (db, node) = (self.db, self.node.id);
        self.receipt = Receipt::answering(beat, |run, seqs| chain::held(db, node, run, seqs))?;
        self.answer_about_blobs(&beat.awaiting_blobs)?;
        self.ask_for_wanted_blobs()?;
        self.send_receipt();
        Ok(())
    }
}
