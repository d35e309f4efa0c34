//! The collector's word on a node's key.

use super::{Message, PublicKey, Receipt, property};
use crate::word_enum;

word_enum!(
    /// Whether the collector takes what a key has signed.
    Standing {
        /// It does.
        Accepted = "accepted",
        /// It takes only enrolled nodes, and this is none.
        Unenrolled = "unenrolled",
        /// Another key is pinned under the node's name.
        Mismatch = "mismatch",
    }
);

impl Standing {
    /// An empty receipt that says this of `key`.
    pub fn to_message(self, key: &PublicKey) -> Message {
        let properties =
            vec![("key".into(), self.to_string()), ("public_key".into(), key.to_string())];
        Message { properties, ..Receipt::default().to_message() }
    }

    /// What a receipt's properties say of `key`. Two boxes under one name read each other's receipts.
    pub fn of(key: &PublicKey, properties: &[(String, String)]) -> Option<Self> {
        let named = property(properties, "public_key");
        named.is_none_or(|named| named == key.to_string()).then_some(())?;
        property(properties, "key")?.parse().ok()
    }
}
