//! `classify`: recordings through the daemon's own pipeline, with no store or broker.

use std::path::{Path, PathBuf};

use rooivalk_contracts::Name;
use rooivalk_contracts::text::printable;
use rooivalk_contracts::units::Hertz;
use rooivalk_detect::fusion::{Fusion, Now, Rules};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::output::{Exit, Output};
use crate::Fault;
use crate::config::{self, Config};
use crate::pipeline::{Replay, play_together, timelines};
use crate::sensors::{KINDS, Monitor, Origin, Recording, Report, Stream};

/// Runs recordings through the daemon's own pipeline and prints the packets as JSON lines.
///
/// It reads pcap and pcapng; IQ as .cu8, .cs8, .cs16, .cf32, SigMF or WAV; sweep logs; sound as WAV; and the
/// output of other receivers and cameras. Files that say when they were made are fused with each other.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recordings. `-` is standard input.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to print.
    #[arg(long, value_enum, default_value_t = Emit::Packets)]
    emit: Emit,
    /// The centre frequency of IQ whose name does not say, such as 2437M.
    #[arg(long, alias = "centre", value_name = "FREQUENCY")]
    center: Option<Hertz>,
    /// The sample rate of IQ whose name does not say, such as 20M.
    #[arg(long)]
    rate: Option<Hertz>,
    /// The sample format of IQ whose name does not say: cu8, cs8, cs16 or cf32.
    #[arg(long)]
    format: Option<String>,
    /// Draws the waterfall of one IQ recording or sweep log, with labelled boxes.
    #[arg(long, value_name = "FILE.png")]
    plot: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    Packets,
    Observations,
    Decisions,
}

/// Classifies every file. One that cannot be read does not stop the rest.
pub fn run(args: Args, config: Option<&Path>) -> Result<(), Exit> {
    if args.plot.is_some() && args.files.len() > 1 {
        return Err(Exit::Usage(Fault::new("--plot draws one recording", "name one file")));
    }
    let (site, rules) = site_rules(config)?;
    // Every file is open at once, so that pipes can be told apart and dated files merged.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let mut has_failed = false;
    let mut report = |fault: Fault| {
        super::complain(&fault);
        has_failed = true;
    };
    let replays =
        args.files.iter().filter_map(|file| open(file, &args).map_err(&mut report).ok()).collect();
    let mut output = Output::default();
    for timeline in timelines(replays) {
        let fusion = Fusion::new(site.clone(), rules.clone());
        classify(timeline, fusion, args.emit, &mut output)?.into_iter().for_each(&mut report);
    }
    if has_failed { Err(Exit::Reported) } else { Ok(()) }
}

/// The rules of the config that was named, or else of the box's own if it has one that works.
fn site_rules(config: Option<&Path>) -> Result<(Name, Rules), Exit> {
    let default = Path::new(config::DEFAULT_PATH);
    match Config::load_rules(config.unwrap_or(default)) {
        Ok(site) => Ok(site),
        Err(findings) if config.is_some() => Err(findings.into()),
        Err(_) => {
            if default.exists() {
                tracing::warn!(
                    "no zones apply, as {} cannot be used; `rooivalk-agent check` says why",
                    default.display()
                );
            }
            Ok((
                "local".parse().map_err(|error| Fault::new(error, "report this"))?,
                Rules::default(),
            ))
        }
    }
}

fn open(file: &Path, args: &Args) -> Result<Replay, Fault> {
    let prefixed = file.to_str().filter(|_| !file.exists()).and_then(|name| name.split_once(':'));
    let (format, path) = match prefixed.filter(|(_, path)| *path == "-" || Path::new(path).exists())
    {
        Some((format, path)) => (Some(format), Path::new(path)),
        None => (args.format.as_deref(), file),
    };
    let name = path
        .file_name()
        .filter(|name| *name != "-")
        .map_or("stdin".into(), |name| name.to_string_lossy());
    let monitor = Monitor::new(printable(&name, 255).into(), None, None)?;
    let origin = Origin::File(path.to_owned());
    let mut stream = Stream::open(&origin, monitor.clone())?;
    let (head, format) = (stream.peek(64)?, format.map(str::to_lowercase));
    let recording = Recording {
        path: path.to_owned(),
        head,
        center: args.center,
        rate: args.rate,
        format,
        plot: args.plot.clone(),
    };
    let source = KINDS.iter().find_map(|kind| (kind.replay)(&recording)).ok_or_else(|| {
        let state = if recording.head.is_empty() { "is empty" } else { "is no kind of recording that classify knows" };
        let fix = "give pcap, pcapng, SigMF, WAV, a sweep log or JSON lines; for raw IQ add --format, --center and --rate";
        Fault::new(format!("{origin} {state}"), fix)
    })?;
    stream.show_progress();
    Ok(Replay { source, monitor, stream: Some(stream), memory: None })
}

/// Prints what one timeline gives, and returns the faults of its recordings.
fn classify(
    timeline: Vec<Replay>,
    mut fusion: Fusion,
    emit: Emit,
    output: &mut Output,
) -> Result<Vec<Fault>, Exit> {
    let monitors: Vec<_> = timeline.iter().map(|replay| replay.monitor.clone()).collect();
    let is_pipe = timeline
        .iter()
        .any(|replay| replay.stream.as_ref().is_some_and(|stream| stream.size().is_none()));
    let mut printed = Ok(());
    let has_spare_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let faults = play_together(timeline, has_spare_core, &mut |_, report| {
        let observation = match &*report {
            Report::Observation(observation) if printed.is_ok() => observation,
            Report::NodePosition(position) => return fusion.set_node_position(*position),
            _ => return,
        };
        printed = if emit == Emit::Observations {
            output.json(observation)
        } else {
            fusion.observe(Now::recorded(observation.time), observation);
            print_outcomes(&mut fusion, emit, output)
        };
        if is_pipe && printed.is_ok() {
            printed = output.flush();
        }
        if printed.is_err() {
            monitors.iter().for_each(|monitor| monitor.stop());
        }
    });
    printed?;
    fusion.finish();
    print_outcomes(&mut fusion, emit, output)?;
    output.flush().map(|()| faults)
}

fn print_outcomes(fusion: &mut Fusion, emit: Emit, output: &mut Output) -> Result<(), Exit> {
    while let Some(outcome) = fusion.poll() {
        match (emit, outcome.escalation) {
            (Emit::Decisions, _) => output.json(&outcome.decision)?,
            (_, Some(escalation)) => output.json(&escalation.packet)?,
            (_, None) => {}
        }
    }
    Ok(())
}
