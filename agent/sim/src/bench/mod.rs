//! Benchmarks. Each drives the real programs and prints its figures beside a peer's from the same run.

mod cloud;
mod console;
mod footprint;
mod fusion;
mod link;
mod live_wire;
mod radio;
mod report;
mod sensors;
mod slow_disk;
mod technician;

use anyhow::{Result, ensure};
pub use report::{Cost, Report, Target, percentile_ms, time};

type Benchmark = fn(&mut Report) -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("cloud", cloud::run),
    ("footprint", footprint::run),
    ("fusion", fusion::run),
    ("link", link::run),
    ("live-wire", live_wire::run),
    ("console", console::run),
    ("radio", radio::run),
    ("sensors", sensors::run),
    ("technician", technician::run),
];

/// Measures the agent and the collector beside their peers.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The benchmarks to run. Default: all.
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(BENCHMARKS.iter().map(|(name, _)| name)))]
    names: Vec<String>,
    /// Adds this time to every sync, ours and the peers' alike, as a slower disk would. It needs `cc`.
    #[arg(long, value_name = "MICROSECONDS")]
    sync_delay: Option<u32>,
}

/// Runs the chosen benchmarks. One that cannot run does not stop the rest.
pub fn run(args: Args) -> Result<()> {
    ensure!(
        !cfg!(debug_assertions),
        "benchmarks need a release build: cargo run --release -p rooivalk-sim -- bench"
    );
    if let Some(micros) = args.sync_delay {
        return slow_disk::run_again(micros, &args.names);
    }
    let (mut report, mut failed) = (Report::default(), Vec::new());
    for (name, benchmark) in BENCHMARKS
        .iter()
        .filter(|(name, _)| args.names.is_empty() || args.names.iter().any(|chosen| chosen == name))
    {
        report.heading(name);
        if let Err(error) = benchmark(&mut report) {
            eprintln!("{name}: {error:#}");
            failed.push(*name);
        }
    }
    ensure!(failed.is_empty(), "these did not finish: {}", failed.join(", "));
    Ok(())
}
