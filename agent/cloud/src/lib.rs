//! The collector: verifies, stores and answers what rooivalk nodes send. `docs/cloud.md` is its manual.
//!
//! A message passes three threads. `broker` takes it from MQTT, `inbound` reads it and checks its
//! signature, and the `ledger` commits it. The `collector` wires these together, and only after
//! the commit prints the packet, sends the receipt and acknowledges the message.

// These macros panic on a closed pipe.
#![cfg_attr(not(test), warn(clippy::print_stdout, clippy::print_stderr))]

pub mod cli;

mod advisory;
mod arrival;
mod audit;
mod blobs;
mod broker;
mod collector;
mod db;
mod files;
mod inbound;
mod ledger;
mod metrics;
mod net;
mod settings;
mod webhook;

pub use arrival::{Arrival, Clock};
pub use collector::Collector;
pub use settings::Settings;
