//! What a transaction leaves to be done once it is committed.

use rooivalk_contracts::link::{Message, Refusal};
use rooivalk_contracts::{ModelUsageEvent, NodeName, word_enum};

use super::{Alert, SiteIncident};
use crate::Arrival;
use crate::advisory::Briefing;

#[derive(Default)]
#[must_use]
pub struct Effects<'t> {
    /// Packets to print.
    pub arrivals: Vec<Arrival<'t>>,
    /// Their row in `unprinted`, to be removed once they are.
    pub unprinted: Option<i64>,
    /// Receipts, frames and policies to publish.
    pub publications: Vec<Publication>,
    /// Advisories for the model to write.
    pub questions: Vec<(&'t NodeName, Briefing)>,
    /// Calls of the model that have ended.
    pub model_calls: Vec<ModelUsageEvent>,
    pub alerts: Vec<Alert>,
    /// Site incidents that are new, or have a new node or decision.
    pub site_incidents: Vec<SiteIncident>,
    /// Messages that were not taken.
    pub refusals: Vec<(&'t NodeName, Reason, String)>,
    /// Records that were already there.
    pub repeats: u64,
    /// The author of each advisory that was settled.
    pub advisories: Vec<&'static str>,
    /// Bytes added to the tables that are trimmed to a limit.
    pub trimmable_bytes: usize,
    /// Whether a key was pinned, so that held messages can go on.
    pub pinned: bool,
    /// Whether evidence became ready for the object store.
    pub uploaded: bool,
}

/// A message for a node.
#[derive(Debug)]
pub struct Publication {
    pub node: NodeName,
    pub message: Message,
}

word_enum!(
    /// Why a message was not taken.
    Reason {
        /// Its topic is not a node's.
        BadTopic = "bad_topic",
        /// It cannot be read.
        Malformed = "malformed",
        /// It is past a limit.
        TooLarge = "too_large",
        /// The node's key did not sign it.
        BadSignature = "bad_signature",
        /// It names a key other than the pinned one.
        ChangedKey = "changed_key",
        /// Its node has no key yet. It is held.
        AwaitingKey = "awaiting_key",
        /// Its node has no key, and none is pinned at first contact. It is held.
        NotEnrolled = "not_enrolled",
        /// Its `site_id` is not its topic's.
        WrongSite = "wrong_site",
        /// Evidence does not have the hash that names it.
        WrongHash = "wrong_hash",
        /// Evidence was given up before it was whole and stored.
        Unfinished = "unfinished",
    }
);

impl From<&Refusal> for Reason {
    fn from(refusal: &Refusal) -> Self {
        match refusal {
            Refusal::Malformed(_) => Self::Malformed,
            Refusal::TooLarge { .. } => Self::TooLarge,
            Refusal::BadSignature => Self::BadSignature,
            Refusal::WrongHash => Self::WrongHash,
        }
    }
}
