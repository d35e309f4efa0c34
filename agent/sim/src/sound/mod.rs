//! Trains the agent's sound model, and scores it beside an MFCC baseline.

mod augment;
mod fit;
mod mfcc;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use augment::Augmenter;
use fit::{Example, Shape, auc};
use rooivalk_agent::sensors::audio::Pcm;
use rooivalk_detect::audio::{self, Framer, Model, Slice, WINDOW_SLICES};

use crate::rig;

const FOLDS: usize = 5;
/// For each class, shared out among its clips.
const VARIANTS: usize = 3000;
/// One variant in this many also gets a single pitched source, of which the recordings have few.
const TONE_EVERY: usize = 4;
/// The loudest that source may be. It must not drown a drone, or the label would be wrong.
const TONE_OVER_DRONE_DB: f32 = -5.0;
const TONE_OVER_OTHER_DB: f32 = 15.0;

/// Trains and scores the sound model. A folder of clips holds `drone/` and `not-drone/`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Cross-validates, then writes the model that the next build of the agent will hold.
    Train {
        /// The clips to learn from.
        clips: PathBuf,
        /// Default: agent/detect/src/audio/model.json in this checkout.
        #[arg(long)]
        out: Option<PathBuf>,
    },
    /// Runs `rooivalk-agent classify` on clips that it has not learnt from, beside the baseline.
    Score {
        /// The clips to score.
        clips: PathBuf,
        /// The clips that the baseline learns from.
        #[arg(long)]
        train: PathBuf,
    },
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    match args.action {
        Action::Train { clips, out } => {
            let out =
                out.unwrap_or_else(|| rig::workspace().join("agent/detect/src/audio/model.json"));
            train(&clips, &out)
        }
        Action::Score { clips, train } => {
            let Scores {
                auc,
                baseline_auc,
                drones_found: [found, drones],
                false_alarms: [alarms, others],
            } = score(&clips, &train)?;
            println!("AUC {auc:.3}; MFCC and logistic regression {baseline_auc:.3}");
            println!(
                "{found} of {drones} drones found; {alarms} of {others} other clips called a drone"
            );
            Ok(())
        }
    }
}

struct Sound {
    rate: u32,
    samples: Vec<f32>,
}

struct Clip {
    path: PathBuf,
    drone: bool,
    /// Files with neighbouring names tend to share a source, so they share a fold.
    fold: usize,
    sound: Sound,
}

/// A way to describe a window, and a model for it.
#[derive(Clone, Copy)]
struct Method {
    describe: fn(&[Slice]) -> Option<Vec<f32>>,
    shape: Shape,
}

const OURS: Method = Method {
    describe: |window| audio::describe(window).map(Vec::from),
    shape: Shape { logarithmic: true, members: 4, units_each: 16, inaudible_share: 0.1 },
};
const BASELINE: Method = Method {
    describe: |window| Some(mfcc::describe(window)),
    shape: Shape { logarithmic: false, members: 1, units_each: 0, inaudible_share: 0.0 },
};

/// A clip or a variant of it, as features by window.
struct Described<'a> {
    clip: &'a Clip,
    windows: Vec<Vec<f32>>,
}

impl Method {
    fn describe<'a>(self, clip: &'a Clip, sound: &Sound) -> Described<'a> {
        let (mut framer, mut samples) = (Framer::new(sound.rate), &sound.samples[..]);
        let slices: Vec<_> = std::iter::from_fn(|| framer.next_slice(&mut samples)).collect();
        Described {
            clip,
            windows: slices
                .as_chunks::<WINDOW_SLICES>()
                .0
                .iter()
                .filter_map(|it| (self.describe)(it))
                .collect(),
        }
    }

    fn describe_all(self, clips: &[Clip]) -> Vec<Described<'_>> {
        clips.iter().map(|clip| self.describe(clip, &clip.sound)).collect()
    }

    fn fit<'a>(self, from: impl Iterator<Item = &'a Described<'a>>) -> Model {
        let examples =
            from.flat_map(|one| one.windows.iter().map(|window| (&window[..], one.clip.drone)));
        fit::fit(self.shape, &examples.collect::<Vec<Example<'_>>>())
    }

    /// The AUC on each of `sets`, with every fold scored by a model that learnt from the other folds of all.
    fn cross_validate<const N: usize>(self, sets: [&[Described<'_>]; N]) -> [f64; N] {
        let without =
            |fold| self.fit(sets.into_iter().flatten().filter(|one| one.clip.fold != fold));
        let models: Vec<_> = (0..FOLDS).map(without).collect();
        sets.map(|set| {
            auc(&set.iter().map(|one| one.scored(&models[one.clip.fold])).collect::<Vec<_>>())
        })
    }
}

impl Described<'_> {
    /// The mean over its windows, so that a longer clip gains nothing.
    fn scored(&self, model: &Model) -> (f32, bool) {
        let sum: f32 = self.windows.iter().map(|window| model.score(window)).sum();
        (
            if self.windows.is_empty() { f32::MIN } else { sum / self.windows.len() as f32 },
            self.clip.drone,
        )
    }
}

fn train(folder: &Path, out: &Path) -> Result<()> {
    let clips = read_clips(folder)?;
    let originals = OURS.describe_all(&clips);
    let variants = vary(&originals);
    let [recorded, varied] = OURS.cross_validate([&originals, &variants]);
    let [baseline] = BASELINE.cross_validate([&BASELINE.describe_all(&clips)]);
    println!(
        "AUC over {FOLDS} folds of {} clips: {recorded:.3}, and {varied:.3} on their variants",
        clips.len()
    );
    println!("MFCC and logistic regression: {baseline:.3}");

    let mut model = OURS.fit(originals.iter().chain(&variants));
    fit::all_parameters(&mut model).for_each(|weight| *weight = (*weight * 1e4).round() / 1e4);
    let text = serde_json::to_string(&model)?.replace("{\"weights", "\n{\"weights") + "\n";
    std::fs::write(out, text).with_context(|| format!("cannot write {}", out.display()))?;
    println!("wrote {} units to {}", model.units.len(), out.display());
    Ok(())
}

fn vary<'a>(originals: &[Described<'a>]) -> Vec<Described<'a>> {
    // Backgrounds are the half of the other sounds with the least comb in them.
    let comb = |one: &Described<'_>| one.windows.iter().map(|window| window[0]).fold(0.0, f32::max);
    let mut others: Vec<_> = originals.iter().filter(|one| !one.clip.drone).collect();
    others.sort_by(|a, b| comb(a).total_cmp(&comb(b)));
    let backgrounds: Vec<_> =
        others[..others.len() / 2].iter().map(|one| &one.clip.sound).collect();

    let (mut augmenter, mut variants) = (Augmenter::new(1), Vec::new());
    for (drone, tone_db) in [(true, TONE_OVER_DRONE_DB), (false, TONE_OVER_OTHER_DB)] {
        let class: Vec<_> =
            originals.iter().map(|one| one.clip).filter(|clip| clip.drone == drone).collect();
        for round in 0..VARIANTS.div_ceil(class.len()) {
            let tone_db = (round % TONE_EVERY == 0).then_some(tone_db);
            variants.extend(class.iter().map(|clip| {
                OURS.describe(clip, &augmenter.vary(&clip.sound, &backgrounds, tone_db))
            }));
        }
    }
    variants
}

/// How the agent and the baseline did on a folder of clips.
#[derive(Debug)]
pub struct Scores {
    /// The agent's area under the ROC curve.
    pub auc: f64,
    /// The baseline's.
    pub baseline_auc: f64,
    /// The drone clips that the agent called a drone, and all of them.
    pub drones_found: [usize; 2],
    /// The other clips that it called a drone, and all of them.
    pub false_alarms: [usize; 2],
}

/// Scores the agent's binary on `folder`, and a baseline that learns from `training`.
pub fn score(folder: &Path, training: &Path) -> Result<Scores> {
    let clips = read_clips(folder)?;
    let ours = clips
        .iter()
        .map(|clip| Ok((classify(&clip.path)?, clip.drone)))
        .collect::<Result<Vec<_>>>()?;
    let baseline = BASELINE.fit(BASELINE.describe_all(&read_clips(training)?).iter());
    let theirs: Vec<_> =
        BASELINE.describe_all(&clips).iter().map(|one| one.scored(&baseline)).collect();
    let called = |class: bool| {
        let chances = || ours.iter().filter(|(_, drone)| *drone == class);
        [chances().filter(|(chance, _)| *chance > 0.5).count(), chances().count()]
    };
    Ok(Scores {
        auc: auc(&ours),
        baseline_auc: auc(&theirs),
        drones_found: called(true),
        false_alarms: called(false),
    })
}

/// The highest chance of a drone that the agent sees in a clip.
fn classify(clip: &Path) -> Result<f32> {
    let output =
        rig::agent_command()?.args(["classify", "--emit", "observations"]).arg(clip).output()?;
    let chance = |seen: &serde_json::Value| {
        let confidence = seen["confidence"].as_f64()? as f32;
        Some(if seen["drone"] == true { confidence } else { 1.0 - confidence })
    };
    let seen = rig::json_lines(&String::from_utf8_lossy(&output.stdout))?;
    let highest = seen.iter().filter_map(chance).reduce(f32::max);
    highest.with_context(|| {
        format!("no verdict on {}: {}", clip.display(), String::from_utf8_lossy(&output.stderr))
    })
}

fn read_clips(folder: &Path) -> Result<Vec<Clip>> {
    let mut clips = Vec::new();
    for (name, drone) in [("drone", true), ("not-drone", false)] {
        let folder = folder.join(name);
        let entries =
            folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.retain(|path| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wav"))
        });
        paths.sort();
        let count = paths.len();
        ensure!(
            count >= FOLDS,
            "{} holds {count} WAV files, and at least {FOLDS} are needed",
            folder.display()
        );
        for (index, path) in paths.into_iter().enumerate() {
            let sound =
                read_sound(&path).with_context(|| format!("cannot read {}", path.display()))?;
            clips.push(Clip { path, drone, fold: index * FOLDS / count, sound });
        }
    }
    Ok(clips)
}

fn read_sound(path: &Path) -> Result<Sound> {
    let (mut pcm, mut samples) = (Pcm::wav(File::open(path)?)?, Vec::new());
    while let Some(more) = pcm.read()? {
        samples.extend(more);
    }
    Ok(Sound { rate: pcm.rate, samples })
}
