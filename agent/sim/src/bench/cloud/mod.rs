//! The collector: how fast it takes packets in, whether a fleet's rush loses any, how soon it answers.

mod advice;
mod fleet;
mod ingest;

use super::Report;

/// Runs the three benchmarks.
pub fn run(report: &mut Report) -> anyhow::Result<()> {
    ingest::run(report)?;
    advice::run(report)?;
    fleet::run(report)
}
