//! Things about a node that a person should know.

use rooivalk_contracts::text::printable;
use rooivalk_contracts::{NodeName, Timestamp, word_enum};
use serde::Serialize;

use super::visit::Visit;
use crate::db::{self, Column, Value, params};

#[derive(Debug, Clone, Serialize)]
pub struct Alert {
    #[serde(flatten)]
    pub node: NodeName,
    pub kind: Kind,
    pub raised_at: Timestamp,
    pub text: String,
}

impl Alert {
    pub fn log(&self) {
        tracing::warn!("alert for {} ({}): {}", self.node, self.kind, self.text);
    }
}

impl Column for Kind {
    fn read(value: Value<'static>) -> Option<Self> {
        String::read(value)?.parse().ok()
    }
}

word_enum!(
    /// What an alert is about.
    Kind {
        /// The node's heartbeat is overdue, or the broker has lost it.
        Silent = "silent",
        /// A silent node has been heard again.
        Back = "back",
        /// A heartbeat names another key.
        ChangedKey = "changed_key",
        /// A packet is not signed by the node's key.
        BadSignature = "bad_signature",
        /// A packet names another site.
        WrongSite = "wrong_site",
        /// A record's `prev` is not the hash of the record before.
        BrokenChain = "broken_chain",
        /// Different records have one number.
        ReusedNumbers = "reused_numbers",
        /// Two boxes take turns under one name and key.
        Cloned = "cloned",
        /// The node declares that it gave up packets.
        Loss = "loss",
        /// The node found its store damaged.
        Rescue = "rescue",
    }
);

impl Visit<'_, '_> {
    /// Raises an alert, unless this `occasion` has already raised one of its kind.
    pub(super) fn alert(
        &mut self,
        kind: Kind,
        occasion: impl ToString,
        text: String,
    ) -> db::Result<()> {
        let text = printable(&text, 500);
        let added = self.db.execute(
            "INSERT INTO alerts (node, kind, occasion, raised_at, text) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO NOTHING",
            &params![self.node.id, kind.as_str(), occasion.to_string(), self.now, text],
        )?;
        if added > 0 {
            let alert = Alert { node: self.name.clone(), kind, raised_at: self.now, text };
            self.effects.alerts.push(alert);
        }
        Ok(())
    }

    /// An occasion for what may happen without end.
    pub(super) fn hour(&self) -> i64 {
        self.now.micros() / 3_600_000_000
    }
}
