//! The life of an advisory: opened with its packet, held briefly for evidence, then settled.
//!
//! Rules send what the packet and the site's history say at once, and add the evidence when it has
//! come. A model is asked only then. Whatever becomes of the model, or of the collector that asked
//! it, the advisory falls due again and the rules finish it.

use std::time::Duration;

use rooivalk_contracts::cloud::Turn;
use rooivalk_contracts::link::Digest;
use rooivalk_contracts::live_wire::Outcome;
use rooivalk_contracts::{Telemetry, Timestamp};
use uuid::Uuid;

use super::visit::Visit;
use crate::Arrival;
use crate::advisory::{Briefing, Call};
use crate::arrival::StoredPacket;
use crate::db::{self, FromRow, Row, params};

/// How long an advisory waits for its packet's evidence.
const EVIDENCE_WAIT: Duration = Duration::from_secs(5);

const RULES: &str = "rules";
const MODEL: &str = "model";

/// An advisory that is not settled.
struct Draft {
    event_id: Uuid,
    started_at: Timestamp,
    /// Whether a model has been asked.
    asked: bool,
    text: String,
    awaits: Option<Digest>,
    due_at: Option<Timestamp>,
}

const DRAFTS: &str = "SELECT event_id, started_at, author, text, awaits, due_at FROM advisories";

impl FromRow for Draft {
    fn from_row(row: &mut Row) -> db::Result<Self> {
        let (event_id, started_at) = FromRow::from_row(row)?;
        let asked = row.take::<String>()? == MODEL;
        let (text, awaits, due_at) = FromRow::from_row(row)?;
        Ok(Self { event_id, started_at, asked, text, awaits, due_at })
    }
}

impl Draft {
    fn author(&self) -> &'static str {
        if self.asked { MODEL } else { RULES }
    }
}

impl Visit<'_, '_> {
    pub(super) fn open_advisory(&mut self, arrival: &Arrival) -> db::Result<()> {
        let mut draft = Draft {
            event_id: arrival.packet.event_id,
            started_at: self.now,
            asked: false,
            text: String::new(),
            awaits: None,
            due_at: Some(self.now + EVIDENCE_WAIT),
        };
        self.deliver(self.turn(&draft).open(self.now));
        let (briefing, missing) = self.brief(arrival)?;
        if self.rules.model_time.is_none() {
            self.append(&mut draft, &briefing.assessment());
        }
        self.advance(draft, briefing, missing)
    }

    /// Moves on the advisories that waited for this blob.
    pub(super) fn evidence_came(&mut self, digest: &Digest) -> db::Result<()> {
        let waiting = format!("{DRAFTS} WHERE node = ?1 AND awaits = ?2");
        let drafts = self.db.all(&waiting, &params![self.node.id, digest])?;
        drafts.into_iter().try_for_each(|draft| self.reconsider(draft))
    }

    /// Moves on the advisories that have waited long enough.
    pub(super) fn advance_advisories(&mut self) -> db::Result<()> {
        let due = format!("{DRAFTS} WHERE node = ?1 AND due_at <= ?2 ORDER BY due_at LIMIT 1000");
        let drafts = self.db.all(&due, &params![self.node.id, self.now])?;
        drafts.into_iter().try_for_each(|draft| self.reconsider(draft))?;
        self.node.state.advise_at = self.db.one(
            "SELECT min(due_at) FROM advisories WHERE node = ?1 AND due_at IS NOT NULL",
            &params![self.node.id],
        )?;
        Ok(())
    }

    pub(super) fn take_model_text(&mut self, event_id: Uuid, text: &str) -> db::Result<()> {
        let Some(mut draft) = self.draft(event_id)? else { return Ok(()) };
        self.append(&mut draft, text);
        self.save(&draft)
    }

    pub(super) fn take_model_result(&mut self, event_id: Uuid, call: &Call) -> db::Result<()> {
        for record in &call.telemetry {
            self.store_telemetry(record)?;
            if let Telemetry::Model(usage) = record {
                self.effects.model_calls.push(usage.clone());
            }
        }
        match self.draft(event_id)? {
            Some(draft) if call.answered => self.settle(draft),
            Some(draft) => self.reconsider(draft),
            None => Ok(()),
        }
    }

    fn reconsider(&mut self, draft: Draft) -> db::Result<()> {
        let Some(packet) = StoredPacket::find(self.db, draft.event_id)? else {
            return self.settle(draft);
        };
        let (briefing, missing) = self.brief(&packet.arrival())?;
        self.advance(draft, briefing, missing)
    }

    fn advance(
        &mut self,
        mut draft: Draft,
        briefing: Briefing,
        missing: Option<Digest>,
    ) -> db::Result<()> {
        if draft.asked {
            (draft.asked, draft.text) = (false, briefing.instead_of_model());
            self.deliver(self.turn(&draft).replace(self.now, &draft.text));
            return self.settle(draft);
        }
        draft.awaits = missing.filter(|_| draft.due_at > Some(self.now));
        if draft.awaits.is_some() {
            return self.save(&draft);
        }
        if draft.text.is_empty() {
            if let Some(model_time) = self.rules.model_time {
                (draft.asked, draft.due_at) = (true, Some(self.now + model_time));
                self.effects.questions.push((self.name, briefing));
                return self.save(&draft);
            }
            self.append(&mut draft, &briefing.assessment());
        }
        self.append(&mut draft, &briefing.evidence_in_words());
        self.settle(draft)
    }

    fn settle(&mut self, mut draft: Draft) -> db::Result<()> {
        (draft.awaits, draft.due_at) = (None, None);
        self.deliver(self.turn(&draft).settle(self.now, Outcome::Completed));
        self.effects.advisories.push(draft.author());
        self.save(&draft)
    }

    fn append(&mut self, draft: &mut Draft, text: &str) {
        if !text.is_empty() {
            draft.text.push_str(text);
            self.deliver(self.turn(draft).append(self.now, text));
        }
    }

    /// What is known about a packet, and the first of its site's blobs that has not come.
    fn brief(&self, arrival: &Arrival) -> db::Result<(Briefing, Option<Digest>)> {
        let (mut notes, mut missing) = (Vec::new(), Vec::new());
        let addresses =
            arrival.packet.telemetry_refs.iter().filter_map(|name| name.content_address());
        for (site, digest) in addresses.filter(|(site, _)| *site == self.name.site_id) {
            let find = "SELECT note FROM blobs WHERE site_id = ?1 AND sha256 = ?2";
            match self.db.optional(find, &params![site, digest])? {
                Some(note) => notes.push(note),
                None => missing.push(Digest(digest)),
            }
        }
        let briefing = Briefing::new(arrival, self.history(arrival)?, notes, missing.len());
        Ok((briefing, missing.first().copied()))
    }

    fn draft(&self, event_id: Uuid) -> db::Result<Option<Draft>> {
        let open = format!("{DRAFTS} WHERE event_id = ?1 AND due_at IS NOT NULL");
        self.db.optional(&open, &params![event_id])
    }

    fn save(&mut self, draft: &Draft) -> db::Result<()> {
        let Draft { event_id, started_at, text, awaits, due_at, .. } = draft;
        let advise_at = &mut self.node.state.advise_at;
        *advise_at = [*advise_at, *due_at].into_iter().flatten().min();
        self.db.execute(
            "INSERT INTO advisories (event_id, node, started_at, author, text, awaits, due_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT (event_id) DO UPDATE SET author = ?4, text = ?5, awaits = ?6, due_at = ?7",
            &params![event_id, self.node.id, started_at, draft.author(), text, awaits, due_at],
        )?;
        Ok(())
    }

    fn turn(&self, draft: &Draft) -> Turn {
        Turn::new(self.name, draft.event_id, draft.started_at)
    }
}
