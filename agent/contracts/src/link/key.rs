//! A node's Ed25519 key, and what it signs.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signer, SigningKey, Verifier, VerifyingKey};

use super::{Digest, Refusal, from_hex, written_as_text};
use crate::{Channel, InvalidValue, NodeName};

/// A node's secret key.
#[derive(Clone)]
pub struct NodeKey(SigningKey);

impl NodeKey {
    /// The key that 32 random bytes give.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// The half that the cloud pins.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub(super) fn sign(&self, node: &NodeName, channel: Channel, hashes: &[Digest]) -> Signature {
        Signature(self.0.sign(&signed_bytes(node, channel, hashes)).to_bytes())
    }
}

impl fmt::Debug for NodeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the secret half of {}", self.public())
    }
}

/// The topic binds a signature to one node and one purpose.
fn signed_bytes(node: &NodeName, channel: Channel, hashes: &[Digest]) -> Vec<u8> {
    let mut bytes = channel.topic(node).into_bytes();
    bytes.push(b'\n');
    hashes.iter().for_each(|hash| bytes.extend_from_slice(&hash.0));
    bytes
}

/// A node's public key, written in 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Refuses what is not a point of the curve, and the weak keys for which anyone can sign.
    pub fn from_bytes(bytes: &[u8; 32]) -> Result<Self, InvalidValue> {
        let key = VerifyingKey::from_bytes(bytes).ok().filter(|key| !key.is_weak());
        key.map(Self).ok_or_else(|| InvalidValue::new(hex::encode(bytes), "an Ed25519 public key"))
    }

    /// The key's 32 bytes.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// Checks that `node` signed the records with these hashes, in this order.
    pub fn verify_records(
        &self,
        node: &NodeName,
        hashes: &[Digest],
        signature: &Signature,
    ) -> Result<(), Refusal> {
        self.verify(node, Channel::Escalations, hashes, signature)
    }

    pub(super) fn verify(
        &self,
        node: &NodeName,
        channel: Channel,
        hashes: &[Digest],
        signature: &Signature,
    ) -> Result<(), Refusal> {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        let checked = self.0.verify(&signed_bytes(node, channel, hashes), &signature);
        checked.map_err(|_| Refusal::BadSignature)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.to_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::from_bytes(&from_hex(text.trim(), "a public key in 64 hex digits")?)
    }
}

written_as_text!(PublicKey);

/// An Ed25519 signature, written in base64.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signature(pub [u8; 64]);

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&BASE64_STANDARD.encode(self.0))
    }
}

impl FromStr for Signature {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let bytes = BASE64_STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or_else(|| InvalidValue::new(text, "a signature: 64 bytes in base64"))
    }
}

written_as_text!(Signature);
