//! The collector: how fast it takes packets in, whether a fleet's rush loses any, how soon it answers.
//!
//! Its scripted node and its database also serve the collector's tests.

mod advice;
mod fleet;
mod ingest;
mod node;
mod postgres;

pub use self::node::{Publisher, ScriptedNode};
pub use self::postgres::Postgres;
use super::Report;

/// Runs the three benchmarks.
pub fn run(report: &mut Report) -> anyhow::Result<()> {
    ingest::run(report)?;
    advice::run(report)?;
    fleet::run(report)
}
