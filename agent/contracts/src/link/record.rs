//! A packet as the node numbered it.

use std::fmt::{self, Display};
use std::io::Write;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Digest, Properties, Refusal, from_hex, from_json, json, optional, property, required,
    written_as_text,
};
use crate::text::printable;
use crate::{Escalation, InvalidValue, Timestamp};

/// One start of the agent, as 64 random bits. `seq` counts on across runs, but a rescued store or a
/// cloned card repeats numbers, so only the run and `seq` together name a record.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub u64);

impl Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for RunId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        from_hex(text, "a run in 16 hex digits").map(u64::from_be_bytes).map(Self)
    }
}

written_as_text!(RunId);

/// A moment by the one clock that a node can always trust.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uptime {
    /// The kernel's boot id.
    pub boot: Uuid,
    /// Milliseconds since that boot.
    pub ms: u64,
}

impl Uptime {
    /// The true time, given when the boot began.
    pub fn after(self, booted_at: Timestamp) -> Timestamp {
        booted_at + std::time::Duration::from_millis(self.ms)
    }
}

/// A packet with its place in the node's chain. It never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The packet and its context.
    #[serde(flatten)]
    pub escalation: Escalation,
    /// The run that made it.
    pub run: RunId,
    /// Its number, from 1.
    pub seq: u64,
    /// The [hash](Self::hash) of the record numbered one less, or [`Digest::ZERO`].
    pub prev: Digest,
    /// Set when the node's clock was not, so that `observed_at` is wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unset_clock: Option<Uptime>,
}

impl Record {
    /// The highest `seq`, which every JSON reader and database can still hold exactly.
    pub const MAX_SEQ: u64 = (1 << 53) - 1;
    /// The most `telemetry_refs` in one packet.
    pub const MAX_REFS: usize = 64;
    /// The longest `subject`.
    pub const MAX_SUBJECT_CHARS: usize = 128;
    const MAX_PAYLOAD_BYTES: usize = 64 << 10;

    /// Numbers `escalation`. Its subject is cut and cleaned, since a broker hangs up on a property
    /// that holds a control character.
    pub fn new(
        mut escalation: Escalation,
        run: RunId,
        seq: u64,
        prev: Digest,
        unset_clock: Option<Uptime>,
    ) -> Self {
        escalation.subject = escalation.subject.as_deref().map(fit_subject);
        Self { escalation, run, seq, prev, unset_clock }
    }

    /// The packet as JSON.
    pub fn payload(&self) -> Vec<u8> {
        json(&self.escalation.packet)
    }

    /// The SHA-256 of a `name=value` line for each property, an empty line, and the payload.
    pub fn hash(&self) -> Digest {
        let mut bytes = Vec::with_capacity(768);
        // Writing to a vector cannot fail.
        self.each_property(|name, value| drop(writeln!(bytes, "{name}={value}")));
        bytes.push(b'\n');
        drop(serde_json::to_writer(&mut bytes, &self.escalation.packet));
        Digest::of(&bytes)
    }

    /// The user properties, less `sig`.
    pub fn properties(&self) -> Properties {
        let mut properties = Vec::with_capacity(12);
        self.each_property(|name, value| properties.push((name.to_owned(), value.to_string())));
        properties
    }

    fn each_property(&self, mut put: impl FnMut(&str, &dyn Display)) {
        let escalation = &self.escalation;
        put("run", &self.run);
        put("seq", &self.seq);
        put("observed_at", &escalation.observed_at);
        put("incident", &escalation.incident);
        put("state", &escalation.state);
        put("risk", &escalation.risk);
        if let Some(subject) = &escalation.subject {
            put("subject", subject);
        }
        if let Some(position) = &escalation.position {
            put("position", position);
        }
        if escalation.test {
            put("test", &true);
        }
        if let Some(uptime) = &self.unset_clock {
            put("clock", &"unset");
            put("boot", &uptime.boot);
            put("uptime_ms", &uptime.ms);
        }
        put("prev", &self.prev);
    }

    pub(super) fn from_publish(
        payload: &[u8],
        properties: &[(String, String)],
    ) -> Result<Self, Refusal> {
        let escalation = Escalation {
            packet: from_json(payload, Self::MAX_PAYLOAD_BYTES)?,
            observed_at: required(properties, "observed_at")?,
            incident: required(properties, "incident")?,
            state: required(properties, "state")?,
            risk: required(properties, "risk")?,
            subject: optional(properties, "subject")?,
            position: optional(properties, "position")?,
            test: optional(properties, "test")?.unwrap_or(false),
        };
        let unset_clock = match property(properties, "clock") {
            Some("unset") => Some(Uptime {
                boot: required(properties, "boot")?,
                ms: required(properties, "uptime_ms")?,
            }),
            _ => None,
        };
        let (run, seq) = (required(properties, "run")?, required(properties, "seq")?);
        let record =
            Self { escalation, run, seq, prev: required(properties, "prev")?, unset_clock };
        // The hash is worked out from the values, so other spellings of them were never signed.
        if record.payload() != payload {
            return Err(Refusal::malformed("the payload is not spelt as a node writes it"));
        }
        record.checked()
    }

    pub(super) fn checked(self) -> Result<Self, Refusal> {
        let Escalation { packet, subject, .. } = &self.escalation;
        Refusal::unless_within(packet.telemetry_refs.len(), Self::MAX_REFS, "the number of refs")?;
        if !(1..=Self::MAX_SEQ).contains(&self.seq) {
            return Err(InvalidValue::new(self.seq, "a sequence number").into());
        }
        match subject {
            Some(subject) if *subject != fit_subject(subject) => {
                Err(InvalidValue::new(subject, "a subject of at most 128 plain characters").into())
            }
            _ => Ok(self),
        }
    }
}

fn fit_subject(text: &str) -> String {
    let noncharacter = |c| matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe;
    printable(text, Record::MAX_SUBJECT_CHARS).replace(noncharacter, "\u{fffd}")
}
