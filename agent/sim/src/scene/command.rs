//! `rooivalk-sim scene`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use rooivalk_detect::units::{Hertz, Span};

use super::{Encoding, MODES, Mode, Radio, RealBursts, Scene};

/// Writes a file of IQ test samples, and prints what is in it as JSON lines.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Signals to put in, from --list; or real/dji_droneid, real/ocusync_uplink or real/wifi
    signals: Vec<String>,
    /// List the signals and stop
    #[arg(long)]
    list: bool,
    /// The receiver to imitate
    #[arg(long, value_enum, default_value = "hackrf")]
    radio: Radio,
    /// Where it is tuned [default: where it hears the first signal]
    #[arg(long)]
    center: Option<Hertz>,
    /// Its sample rate [default: the radio's]
    #[arg(long)]
    rate: Option<Hertz>,
    /// Its sample format [default: the radio's]
    #[arg(long, value_enum)]
    format: Option<Encoding>,
    /// The scene's length
    #[arg(long, default_value = "1s")]
    length: Span,
    /// Each signal's power over the noise in its own band, in dB
    #[arg(long, default_value_t = 15.0, allow_negative_numbers = true)]
    snr: f64,
    /// How many of the band's usual transmitters to add
    #[arg(long, default_value_t = 0)]
    traffic: usize,
    /// The same seed gives the same scene
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The folder that holds iq/, for real signals
    #[arg(long)]
    corpus: Option<PathBuf>,
    /// The folder to write to
    #[arg(long, default_value = ".")]
    out: PathBuf,
}

/// Runs the command.
pub fn run(args: Args) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    if args.list {
        return Ok(MODES.iter().try_for_each(|mode| writeln!(out, "{}", mode.name))?);
    }
    let seconds = args.length.0.as_secs_f64();
    let center_hz = match (args.center, args.signals.first().and_then(|name| Mode::named(name))) {
        (Some(center), _) => center.0,
        (None, Some(mode)) => {
            let scene = Scene::of(mode, args.radio, args.snr, seconds, args.seed);
            scene
                .with_context(|| format!("this radio cannot tune to {}", mode.name))?
                .receiver
                .center_hz
        }
        (None, None) if args.radio == Radio::Hackrf => 2437e6,
        (None, None) => 915e6,
    };
    let mut receiver = args.radio.at(center_hz, args.seed);
    receiver.rate_hz = args.rate.map_or(receiver.rate_hz, |rate| rate.0);
    receiver.encoding = args.format.unwrap_or(receiver.encoding);
    ensure!((100e3..=100e6).contains(&receiver.rate_hz), "--rate must be 100 kS/s to 100 MS/s");

    let mut scene = Scene::new(receiver, seconds, args.seed);
    for name in &args.signals {
        let corpus = || args.corpus.as_deref().context("real signals need --corpus");
        match name.as_str() {
            "real/dji_droneid" => {
                scene.lay(&RealBursts::droneid(corpus()?)?, &[center_hz + 2e6], 0.6, args.snr)
            }
            "real/ocusync_uplink" => {
                let channels = [-6e6, 3e6, -2e6, 7e6, 5e6].map(|offset_hz| center_hz + offset_hz);
                scene.lay(&RealBursts::uplink(corpus()?)?, &channels, 7e-3, args.snr)
            }
            "real/wifi" => scene.lay(&RealBursts::wifi(corpus()?)?, &[center_hz], 11e-3, args.snr),
            _ => scene.add(
                Mode::named(name)
                    .with_context(|| format!("no signal is called {name}; see --list"))?,
                args.snr,
            ),
        };
    }
    scene.add_traffic(args.traffic);
    for truth in scene.truth() {
        writeln!(out, "{}", serde_json::to_string(truth)?)?;
    }
    eprintln!("wrote {}", scene.save(&args.out, "scene")?.display());
    Ok(())
}
