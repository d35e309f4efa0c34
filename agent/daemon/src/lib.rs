//! Receive-only drone monitor for a site's perimeter.

pub mod downlink;
pub mod enrich;
pub mod store;
pub mod uplink;
