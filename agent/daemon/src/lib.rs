//! Receive-only drone monitor for a site's perimeter.

// These macros panic on a closed pipe.
#![cfg_attr(not(test), warn(clippy::print_stdout, clippy::print_stderr))]

pub mod api;
pub mod cli;
pub mod clock;
pub mod config;
pub mod console;
pub mod downlink;
pub mod enrich;
pub mod node;
pub mod outputs;
pub mod pipeline;
pub mod sensors;
pub mod store;
pub mod technician;
pub mod uplink;

mod fault;
mod logging;

pub use fault::Fault;
