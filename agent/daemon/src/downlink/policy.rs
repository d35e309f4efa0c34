//! Which policy the node obeys.

use std::sync::Arc;

use rooivalk_contracts::NodeName;
use rooivalk_contracts::cloud::{Bounds, CloudKey, Policy, PolicyError};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Fault;
use crate::config::{Check, Section};

/// `[policy]`: whose policies this node obeys, and how far.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySettings {
    /// The cloud's public key, as `rooivalk-cloud policy` prints it. Without one, no policy is obeyed.
    pub cloud_key: Option<CloudKey>,
    /// How far a policy may go.
    pub bounds: Bounds,
}

impl Section for PolicySettings {
    fn settle(&mut self, check: &mut Check<'_>) {
        if self.bounds.min_threshold > self.bounds.max_threshold {
            let what = "`min_threshold` is above `max_threshold`, so no threshold would be allowed";
            check.fault("bounds", Fault::new(what, "lower the first or raise the second"));
        }
    }
}

/// Judges policies, and remembers the last that passed.
pub(super) struct Keeper {
    node: NodeName,
    settings: PolicySettings,
    /// It outranks older revisions even while tighter bounds keep it out of force.
    last: Option<Arc<Policy>>,
}

impl Keeper {
    /// `stored` is the signed policy that was last obeyed. It counts only under the key pinned now.
    pub fn new(node: NodeName, settings: PolicySettings, stored: Option<&[u8]>) -> Self {
        let mut keeper = Self { node, settings, last: None };
        keeper.last = stored.and_then(|payload| keeper.verify(payload).ok()).map(Arc::new);
        keeper
    }

    /// The policy in force, or why the last one no longer is.
    pub fn in_force(&self) -> Result<Option<Arc<Policy>>, PolicyError> {
        self.last.iter().try_for_each(|policy| self.settings.bounds.check(policy))?;
        Ok(self.last.clone())
    }

    /// Whether reading the `policy` topic again could bring `revision`, where 0 stands for any.
    pub fn lacks(&self, revision: u64) -> bool {
        self.settings.cloud_key.is_some() && (revision == 0 || revision > self.last_revision())
    }

    /// The policy to store and then obey. `None` if the broker only repeated the one in force.
    pub fn judge(&self, payload: &[u8]) -> Result<Option<Policy>, PolicyError> {
        let policy = self.verify(payload)?;
        self.settings.bounds.check(&policy)?;
        if self.last.as_deref() == Some(&policy) {
            Ok(None)
        } else if policy.revision > self.last_revision() {
            Ok(Some(policy))
        } else {
            Err(PolicyError::NotNewer { offered: policy.revision, obeyed: self.last_revision() })
        }
    }

    pub fn obey(&mut self, policy: Arc<Policy>) {
        self.last = Some(policy);
    }

    fn verify(&self, payload: &[u8]) -> Result<Policy, PolicyError> {
        Policy::verify(
            payload,
            self.settings.cloud_key.as_ref().ok_or(PolicyError::NoKey)?,
            &self.node,
        )
    }

    fn last_revision(&self) -> u64 {
        self.last.as_ref().map_or(0, |policy| policy.revision)
    }
}

/// What a technician can do about a refusal.
pub(super) fn cure(refusal: &PolicyError) -> &'static str {
    match refusal {
        PolicyError::NoKey | PolicyError::BadSignature => {
            "if it is your cloud's, set `cloud_key` under [policy] to the key that `rooivalk-cloud policy` prints"
        }
        PolicyError::OutOfBounds { .. } => {
            "publish a policy within the bounds, or widen them under [policy.bounds]"
        }
        PolicyError::NotNewer { .. } => "publish it again with a higher revision",
        PolicyError::TooLarge
        | PolicyError::Unsigned
        | PolicyError::Unreadable(_)
        | PolicyError::OtherNode(_) => {
            "publish this node's policy with `rooivalk-cloud policy` of the same version"
        }
    }
}
