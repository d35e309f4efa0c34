//! Which key speaks for a node.

use rooivalk_contracts::NodeName;
use rooivalk_contracts::link::{Presence, PublicKey, Standing};

use super::alerts::Kind;
use super::visit::Visit;
use super::{Effects, Node, Publication, Reason, Rules, set_aside};
use crate::db::{self, Db, Durability, params};
use crate::inbound::{Content, Inbound, Records};

impl Visit<'_, '_> {
    /// Whether `inbound` may be acted on. If not, it has been held or quarantined.
    pub(super) fn admit(&mut self, inbound: &Inbound) -> db::Result<bool> {
        match (&inbound.content, self.node.public_key) {
            (Content::Heartbeat(heartbeat), None) if !self.rules.enrolled_only => {
                self.node.public_key = Some(heartbeat.public_key.to_bytes());
                self.effects.pinned = true;
                return Ok(true);
            }
            (_, None) => set_aside::hold(self.db, self.rules, self.name, inbound, self.effects)?,
            (Content::Heartbeat(heartbeat), Some(pinned))
                if heartbeat.public_key.to_bytes() != pinned =>
            {
                let (name, key) = (self.name, heartbeat.public_key);
                let text = format!(
                    "It announces a key that is not the pinned one, so its messages are \
                     quarantined. If the box was replaced, compare the key on the box and run \
                     `rooivalk-cloud enrol {name} {key} --replace`."
                );
                self.quarantine(inbound, Reason::ChangedKey, Kind::ChangedKey, text)?;
            }
            (Content::Records(records), Some(pinned)) if !self.is_signed(records, &pinned) => {
                let text = "A packet in its name is not signed by its key, and is quarantined.";
                self.quarantine(inbound, Reason::BadSignature, Kind::BadSignature, text.into())?;
            }
            _ => return Ok(true),
        }
        Ok(false)
    }

    fn is_signed(&self, records: &Records, key: &[u8; 32]) -> bool {
        records.signed_by.as_ref() == Some(key)
            || PublicKey::from_bytes(key)
                .is_ok_and(|key| records.sealed.verify(self.name, &key).is_ok())
    }
}

/// Tells a technician's probe how its key stands, and a running node if its key is not taken.
/// False if `inbound` is no probe.
pub(super) fn tell_standing(
    rules: &Rules,
    name: &NodeName,
    pinned: Option<[u8; 32]>,
    inbound: &Inbound,
    effects: &mut Effects,
) -> bool {
    let (key, probe) = match &inbound.content {
        Content::Probe { key, nonce } => (&**key, Some(nonce)),
        Content::Heartbeat(beat) if beat.state == Presence::Online => (&beat.public_key, None),
        _ => return false,
    };
    let standing = match pinned {
        Some(pinned) if pinned != key.to_bytes() => Standing::Mismatch,
        None if rules.enrolled_only => Standing::Unenrolled,
        _ => Standing::Accepted,
    };
    if probe.is_some() || standing != Standing::Accepted {
        let mut message = standing.to_message(key);
        message.properties.extend(probe.map(|nonce| ("probe".into(), nonce.clone())));
        effects.publications.push(Publication { node: name.clone(), message });
    }
    probe.is_some()
}

/// What [`enrol`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Enrolment {
    /// The key is now pinned.
    Pinned,
    /// It already was.
    Unchanged,
    /// Another key is pinned, and stays.
    Conflict,
}

/// Pins `key` for `name`. What was quarantined for want of it is tried again.
pub fn enrol(db: &Db, name: &NodeName, key: &PublicKey, replace: bool) -> db::Result<Enrolment> {
    db.transaction(Durability::Synced, &[name.site_id.as_str()], || {
        let mut node = Node::find_or_create(db, name)?;
        match node.public_key.replace(key.to_bytes()) {
            Some(old) if old == key.to_bytes() => return Ok(Enrolment::Unchanged),
            Some(_) if !replace => return Ok(Enrolment::Conflict),
            Some(old) => {
                db.execute(
                    "INSERT INTO old_keys (node, last_seal, public_key) VALUES (?1, ?2, ?3)
                     ON CONFLICT DO NOTHING",
                    &params![node.id, node.state.seals, old],
                )?;
            }
            None => {}
        }
        db.execute(
            "UPDATE set_aside SET held = 1
             WHERE held = 0 AND site_id = ?1 AND node_id = ?2 AND reason <> ?3",
            &params![name.site_id, name.node_id, Reason::WrongSite.as_str()],
        )?;
        node.save(db).map(|()| Enrolment::Pinned)
    })
}
