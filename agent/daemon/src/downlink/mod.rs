//! What comes down from the cloud: advisories over live-wire, and signed policy.

mod policy;
mod status;

pub use policy::PolicySettings;
pub use status::{LiveWireStatus, PolicyStatus, Status};
