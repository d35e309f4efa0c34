//! Scores the radio detector on real recordings and on scenes, and prints the tables of `docs/detection.md`.

mod cases;
mod recordings;
mod tables;

use std::collections::BTreeSet;
use std::io::BufRead;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

use anyhow::{Result, ensure};
use rooivalk_contracts::Timestamp;
use rooivalk_detect::Observation;
use rooivalk_detect::rf::{Analyzer, Event, SampleFormat, Tuning, class_names};

pub use self::cases::Case;
pub use self::recordings::Recording;

/// Scores the radio detector, and prints the tables of docs/detection.md. Exits 1 if a target is missed.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder of real recordings, which holds MANIFEST.tsv. Without it, only scenes are scored.
    #[arg(long)]
    corpus: Option<PathBuf>,
    /// Scenes of each drone class at each SNR, alone and again among traffic.
    #[arg(long, default_value_t = 40)]
    trials: u64,
    /// Minutes of scenes with no drone.
    #[arg(long, default_value_t = 10.0)]
    minutes: f64,
    /// Other seeds give other scenes.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leaves out the scenes below this SNR, in dB.
    #[arg(long, default_value_t = 0)]
    least_snr: i32,
    /// Scores only the scenes whose names hold this text. Each failure is listed by name.
    #[arg(long, default_value = "")]
    only: String,
}

/// What the detector made of one input.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// Its observations, in order.
    pub observations: Vec<Observation>,
    /// Whether stronger traffic left less of the drone than it takes to know it.
    pub was_covered: bool,
}

impl Outcome {
    /// Runs the detector over `samples` with `helpers` more threads.
    pub fn of(
        mut samples: impl BufRead,
        format: SampleFormat,
        tuning: Tuning,
        helpers: usize,
    ) -> Result<Self> {
        let mut observations = Vec::new();
        let mut sink = |event: Event| {
            if let Event::Finding(finding) = event {
                observations.push(finding.observation);
            }
        };
        thread::scope(|scope| {
            let mut analyzer = Analyzer::new("score".into(), format, tuning, Timestamp::EPOCH);
            for helper in (0..helpers).map(|_| analyzer.helper()) {
                scope.spawn(|| helper.run());
            }
            while let count @ 1.. = samples.read(analyzer.spare())? {
                analyzer.advance(count, &mut sink);
            }
            analyzer.finish(&mut sink);
            anyhow::Ok(())
        })?;
        Ok(Self { observations, was_covered: false })
    }

    /// The classes that it reported.
    pub fn classes(&self) -> BTreeSet<&str> {
        self.observations.iter().map(|observation| &*observation.class).collect()
    }

    /// Those of them that are drones.
    pub fn drones(&self) -> BTreeSet<&str> {
        self.observations
            .iter()
            .filter(|it| it.drone)
            .map(|observation| &*observation.class)
            .collect()
    }
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let mut is_met = true;
    let mut cases = Vec::new();
    if let Some(corpus) = &args.corpus {
        let recordings =
            Recording::all(corpus)?.into_iter().filter(|it| it.name.contains(&args.only));
        is_met &= tables::recordings(recordings)?;
        cases.extend(cases::real_bursts(corpus, args.trials, args.seed)?);
    }
    let drone_classes = class_names().filter(|(_, is_drone)| *is_drone).map(|(name, _)| name);
    cases.extend(drone_classes.flat_map(|class| cases::drones(class, args.trials, args.seed)));
    cases.extend(cases::no_drones(args.minutes * 60.0, args.seed));
    cases.retain(|case| case.name.contains(&args.only) && case.snr_db >= args.least_snr);

    let results = on_every_core(&cases)?;
    for (case, outcome) in results.iter().filter(|(case, outcome)| case.is_failed_by(outcome)) {
        eprintln!("failed: {} gave {:?}", case.name, outcome.classes());
    }
    is_met &= tables::scenes(&results);
    ensure!(is_met, "a detection target was missed");
    Ok(())
}

/// The cases in which what was sought came into view, each with its outcome.
fn on_every_core(cases: &[Case]) -> Result<Vec<(&Case, Outcome)>> {
    let waiting = Mutex::new(cases.iter());
    let next = || waiting.lock().ok()?.next();
    let work = || {
        std::iter::from_fn(next)
            .filter_map(|case| Some(case.run()?.map(|outcome| (case, outcome))))
            .collect::<Result<Vec<_>>>()
    };
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism()?.get()).map(|_| scope.spawn(work)).collect();
        let mut results = Vec::new();
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        results.sort_by_key(|(case, _)| &case.name);
        Ok(results)
    })
}
