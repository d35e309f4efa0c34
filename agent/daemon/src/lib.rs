//! Receive-only drone monitor for a site's perimeter.

pub mod cli;
pub mod clock;
pub mod config;
pub mod downlink;
pub mod enrich;
pub mod sensors;
pub mod store;
pub mod uplink;

mod fault;

pub use fault::Fault;
