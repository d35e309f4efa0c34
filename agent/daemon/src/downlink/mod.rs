//! What comes down from the cloud: advisories over live-wire, and policy.
