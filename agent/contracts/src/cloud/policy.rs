//! What the cloud may change on a node, and the signature that lets it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Mute, OwnAircraft};
use crate::text::printable;
use crate::units::Hertz;
use crate::{Confidence, InvalidValue, Name, NodeName};

/// Signed before the policy, so that no other signature by the same key can pass for one.
const CONTEXT: &str = "rooivalk/v1/policy\n";

/// Settings for one node. The thresholds replace its config's, and the lists add to them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The only node that obeys it.
    #[schemars(extend("required" = ["site_id", "node_id"]), with = "BTreeMap<String, Name>")]
    pub node: NodeName,
    /// A node obeys only a higher revision than the last that it obeyed. At least 1.
    pub revision: u64,
    /// The gate's thresholds.
    #[serde(default)]
    pub thresholds: Thresholds,
    /// Fixed emitters that are not reported.
    #[serde(default)]
    pub mutes: Vec<Mute>,
    /// The site's own aircraft.
    #[serde(default)]
    pub own_aircraft: Vec<OwnAircraft>,
}

/// The gate's thresholds. One that is left out keeps the config's value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Thresholds {
    /// A decision is `review` below this confidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_below: Option<Confidence>,
    /// A packet asks for cloud analysis below this confidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub analysis_below: Option<Confidence>,
}

/// Why a node does not obey a policy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    /// The config pins no key.
    #[error("no cloud key is pinned in the config")]
    NoKey,
    /// It is over [`Policy::MAX_BYTES`].
    #[error("it is over 256 KiB")]
    TooLarge,
    /// It is not a policy with a signature.
    #[error("it is not a signed policy")]
    Unsigned,
    /// Another key signed it, or it was changed since.
    #[error("its signature is not by the pinned cloud key")]
    BadSignature,
    /// The signed text is not a policy that this version knows.
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    /// It names another node.
    #[error("it is meant for {0}")]
    OtherNode(NodeName),
    /// Its revision is not above the last that was obeyed.
    #[error("its revision {offered} is not newer than {obeyed}")]
    NotNewer {
        /// The policy's revision.
        offered: u64,
        /// The last that was obeyed.
        obeyed: u64,
    },
    /// A value lies outside the node's [`Bounds`].
    #[error("{value} is outside the node's bound `{bound}`")]
    OutOfBounds {
        /// The value, in words.
        value: String,
        /// The config key that forbids it.
        bound: &'static str,
    },
}

/// The payload of the `policy` topic.
#[derive(Serialize, Deserialize)]
struct Signed<'a> {
    #[serde(borrow)]
    policy: &'a RawValue,
    sig: String,
}

impl Policy {
    /// The most bytes in a signed policy.
    pub const MAX_BYTES: usize = 256 << 10;

    /// The payload for the node's `policy` topic.
    pub fn sign(&self, key: &SigningKey) -> Vec<u8> {
        let policy = serde_json::to_string(self).expect("a policy has no map with odd keys");
        let sig =
            BASE64_STANDARD.encode(key.sign(format!("{CONTEXT}{policy}").as_bytes()).to_bytes());
        format!(r#"{{"policy":{policy},"sig":"{sig}"}}"#).into_bytes()
    }

    /// Reads a payload of the `policy` topic, if `key` signed it for `node`.
    pub fn verify(payload: &[u8], key: &CloudKey, node: &NodeName) -> Result<Self, PolicyError> {
        if payload.len() > Self::MAX_BYTES {
            return Err(PolicyError::TooLarge);
        }
        let Signed { policy, sig } =
            serde_json::from_slice(payload).map_err(|_| PolicyError::Unsigned)?;
        let signature =
            BASE64_STANDARD.decode(sig).ok().and_then(|sig| Signature::from_slice(&sig).ok());
        signature
            .and_then(|signature| {
                key.0.verify_strict(format!("{CONTEXT}{policy}").as_bytes(), &signature).ok()
            })
            .ok_or(PolicyError::BadSignature)?;
        let policy: Self = serde_json::from_str(policy.get())
            .map_err(|error| PolicyError::Unreadable(printable(&error.to_string(), 200)))?;
        if policy.node == *node { Ok(policy) } else { Err(PolicyError::OtherNode(policy.node)) }
    }
}

/// How far a node lets a policy go.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bounds {
    /// The lowest confidence to which a policy may set a threshold.
    pub min_threshold: Confidence,
    /// The highest.
    pub max_threshold: Confidence,
    /// The most mutes in a policy. 0 forbids them.
    pub max_mutes: usize,
    /// The most spectrum that a policy's mutes may cover in all.
    pub max_muted_width: Hertz,
    /// The most own aircraft in a policy. 0 forbids them.
    pub max_own_aircraft: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            min_threshold: Confidence::rounded(0.5),
            max_threshold: Confidence::rounded(0.95),
            max_mutes: 16,
            max_muted_width: Mute::MAX_WIDTH,
            max_own_aircraft: 64,
        }
    }
}

impl Bounds {
    /// Names the first value of `policy` that goes too far.
    pub fn check(&self, policy: &Policy) -> Result<(), PolicyError> {
        let within = |holds: bool, value: fmt::Arguments<'_>, bound| {
            if holds {
                Ok(())
            } else {
                Err(PolicyError::OutOfBounds { value: value.to_string(), bound })
            }
        };
        let Thresholds { review_below, analysis_below } = policy.thresholds;
        for (name, threshold) in
            [("review_below", review_below), ("analysis_below", analysis_below)]
        {
            let Some(threshold) = threshold else { continue };
            let shown = threshold.get();
            within(
                threshold >= self.min_threshold,
                format_args!("{name} = {shown}"),
                "min_threshold",
            )?;
            within(
                threshold <= self.max_threshold,
                format_args!("{name} = {shown}"),
                "max_threshold",
            )?;
        }
        let (mutes, aircraft) = (policy.mutes.len(), policy.own_aircraft.len());
        let muted = Hertz(policy.mutes.iter().map(|mute| mute.width.0).sum());
        within(mutes <= self.max_mutes, format_args!("a list of {mutes} mutes"), "max_mutes")?;
        within(muted <= self.max_muted_width, format_args!("muting {muted}"), "max_muted_width")?;
        within(
            aircraft <= self.max_own_aircraft,
            format_args!("a list of {aircraft} aircraft"),
            "max_own_aircraft",
        )?;
        match policy.mutes.iter().find(|mute| mute.width > Mute::MAX_WIDTH) {
            Some(wide) => Err(PolicyError::Unreadable(format!(
                "a mute of {} is over {}",
                wide.width,
                Mute::MAX_WIDTH
            ))),
            None => Ok(()),
        }
    }
}

/// The public key whose policies a node obeys, written as 64 hex digits.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct CloudKey(#[schemars(with = "String")] VerifyingKey);

impl From<&SigningKey> for CloudKey {
    fn from(key: &SigningKey) -> Self {
        Self(key.verifying_key())
    }
}

impl FromStr for CloudKey {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let key =
            hex::decode(text.trim()).ok().and_then(|bytes| VerifyingKey::try_from(&bytes[..]).ok());
        key.filter(|key| !key.is_weak()).map(Self).ok_or_else(|| {
            InvalidValue::new(
                text,
                "a cloud key: paste the 64 hex digits that `rooivalk-cloud policy` prints",
            )
        })
    }
}

impl TryFrom<String> for CloudKey {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        text.parse()
    }
}

impl fmt::Display for CloudKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(mut fields: serde_json::Value) -> Policy {
        fields["node"] = json!({"site_id": "depot", "node_id": "mast"});
        fields["revision"] = 3.into();
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn only_the_pinned_keys_unchanged_policy_for_this_node_is_read() {
        let [key, other_key] = [1, 2].map(|seed| SigningKey::from_bytes(&[seed; 32]));
        let pinned = CloudKey::from(&key).to_string().parse().unwrap();
        let policy = policy(
            json!({"mutes": [{"frequency": "5800.25 MHz"}], "own_aircraft": [{"id": "A1"}]}),
        );
        let verify = |payload: &[u8]| Policy::verify(payload, &pinned, &policy.node);
        let signed = String::from_utf8(policy.sign(&key)).unwrap();

        assert_eq!(verify(signed.as_bytes()).as_ref(), Ok(&policy));
        assert_eq!(verify(&policy.sign(&other_key)), Err(PolicyError::BadSignature));
        assert_eq!(verify(signed.replace("A1", "A2").as_bytes()), Err(PolicyError::BadSignature));
        assert_eq!(verify(&serde_json::to_vec(&policy).unwrap()), Err(PolicyError::Unsigned));
        assert_eq!(
            verify((signed.clone() + &" ".repeat(Policy::MAX_BYTES)).as_bytes()),
            Err(PolicyError::TooLarge)
        );
        assert_eq!(
            Policy::verify(signed.as_bytes(), &pinned, &"depot/gate".parse().unwrap()),
            Err(PolicyError::OtherNode(policy.node.clone()))
        );
    }

    #[test]
    fn each_bound_is_named_when_a_policy_passes_it() {
        let mutes = |count, width| json!({"mutes": vec![json!({"frequency": "2437 MHz", "width": width}); count]});
        let aircraft = |count| json!({"own_aircraft": vec![json!({"id": "A1"}); count]});
        let broken = |fields| match Bounds::default().check(&policy(fields)) {
            Err(PolicyError::OutOfBounds { bound, .. }) => Some(bound),
            other => other.map(|()| None).unwrap(),
        };
        assert_eq!(
            broken(json!({"thresholds": {"review_below": 0.5, "analysis_below": 0.95}})),
            None
        );
        assert_eq!(broken(json!({"thresholds": {"review_below": 0.49}})), Some("min_threshold"));
        assert_eq!(broken(json!({"thresholds": {"analysis_below": 0.96}})), Some("max_threshold"));
        assert_eq!(broken(mutes(16, "2.5 MHz")), None);
        assert_eq!(broken(mutes(17, "1 MHz")), Some("max_mutes"));
        assert_eq!(broken(mutes(3, "20 MHz")), Some("max_muted_width"));
        assert_eq!(broken(aircraft(64)), None);
        assert_eq!(broken(aircraft(65)), Some("max_own_aircraft"));
    }

    #[test]
    fn a_key_that_anyone_could_sign_for_cannot_be_pinned() {
        assert!(format!("01{}", "00".repeat(31)).parse::<CloudKey>().is_err());
        assert!("abcd".parse::<CloudKey>().is_err());
    }
}
