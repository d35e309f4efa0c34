//! The simulator's command line.

use std::io::Write;

use clap::Parser;
use rooivalk_sim::bench;

/// Demo, generators and benchmarks for rooivalk.
#[derive(Parser)]
#[command(version)]
enum Command {
    Demo(rooivalk_sim::demo::Args),
    Bench(bench::Args),
    /// Prints docs/config.md.
    ConfigReference,
    Manuals(rooivalk_sim::manuals::Args),
    Scenarios(rooivalk_sim::scenario::Args),
    Scene(rooivalk_sim::scene::Args),
    Score(rooivalk_sim::rf_score::Args),
    Soak(rooivalk_sim::soak::Args),
    Sound(rooivalk_sim::sound::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Demo(args) => rooivalk_sim::demo::run(args),
        Command::Bench(args) => bench::run(args),
        Command::ConfigReference => {
            Ok(std::io::stdout().write_all(rooivalk_agent::config::reference().as_bytes())?)
        }
        Command::Manuals(args) => rooivalk_sim::manuals::run(args),
        Command::Score(args) => rooivalk_sim::rf_score::run(args),
        Command::Soak(args) => rooivalk_sim::soak::run(args),
        Command::Sound(args) => rooivalk_sim::sound::run(args),
        Command::Scenarios(args) => rooivalk_sim::scenario::run(args),
        Command::Scene(args) => rooivalk_sim::scene::run(args),
    }
}
