//! A microphone, through a command such as `arecord`, or a WAV file.

mod pcm;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use pcm::{Pcm, WavError};
use rooivalk_contracts::Timestamp;
use rooivalk_detect::audio::{Listener, Verdict};
use rooivalk_detect::units::Hertz;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{CommandLine, Feed, Kind, Origin, Recording, Source};
use crate::Fault;
use crate::config::{Check, Section};

/// The kind.
pub const KIND: Kind = Kind::new::<Settings>("audio", replay);

/// A microphone reports about every 2 s.
const LIVE_WINDOWS: usize = 2;
/// A recording is summed up about every 10 s, so that a clip gives one observation.
const RECORDED_WINDOWS: usize = 11;

/// A microphone. Give `file` or `command`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A WAV file, replayed once.
    pub file: Option<PathBuf>,
    /// A program that writes WAV or bare 16-bit samples, such as "arecord -q -f S16_LE -r 16000".
    pub command: Option<CommandLine>,
    /// The rate of bare samples; WAV states its own. Default: "16 kHz".
    pub rate: Option<Hertz>,
    /// The channels of bare samples. Default: 1.
    pub channels: Option<u16>,
}

impl Settings {
    fn bare_rate(&self) -> u32 {
        self.rate.map_or(16_000, |rate| rate.0 as u32)
    }
}

impl Section for Settings {
    fn settle(&mut self, check: &mut Check<'_>) {
        check.exactly_one(&["file", "command"]);
        self.file.iter_mut().for_each(|file| check.readable("file", file));
        self.command.iter_mut().for_each(|command| command.settle(check));
        if !pcm::RATES.contains(&self.bare_rate()) {
            check.fault(
                "rate",
                Fault::new("`rate` is not from 4 to 384 kHz", "write a rate such as \"16 kHz\""),
            );
        }
        if self.channels.is_some_and(|channels| !pcm::CHANNELS.contains(&channels)) {
            check.fault(
                "channels",
                Fault::new("`channels` is not from 1 to 64", "write 1 for mono, or 2 for stereo"),
            );
        }
    }
}

fn replay(recording: &Recording) -> Option<Arc<dyn Source>> {
    let named =
        recording.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wav"));
    let file = Some(recording.path.clone());
    (named || pcm::is_wav(&recording.head))
        .then(|| Arc::new(Settings { file, ..Settings::default() }) as _)
}

impl Source for Settings {
    fn run(&self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        let origin = match self {
            Self { file: Some(path), .. } => Origin::File(path.clone()),
            Self { command: Some(command), .. } => Origin::Command(command.clone()),
            _ => return Ok(()),
        };
        let (mut stream, is_live) = (feed.open(&origin)?, self.file.is_none());
        let pcm = match is_live && !pcm::is_wav(&stream.peek(12)?) {
            true => Ok(Pcm::bare(&mut stream, self.bare_rate(), self.channels.unwrap_or(1))),
            false => Pcm::wav(&mut stream),
        };
        match pcm.and_then(|pcm| listen(pcm, is_live, feed)) {
            Err(error) if !feed.is_stopping() => {
                Err(error.fault(&origin, |error| stream.fault(error)))
            }
            _ => Ok(()),
        }
    }

    fn recording(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn deaf_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(30))
    }
}

fn listen(
    mut pcm: Pcm<impl std::io::Read>,
    is_live: bool,
    feed: &mut Feed<'_>,
) -> Result<(), WavError> {
    let mut listener =
        Listener::new(pcm.rate, if is_live { LIVE_WINDOWS } else { RECORDED_WINDOWS });
    let mut heard_drone = false;
    let mut report = |verdict: Verdict, listener: &Listener, feed: &mut Feed<'_>| {
        let time = if is_live { feed.now() } else { Timestamp::EPOCH + verdict.at };
        let mut seen = verdict.observation(time, feed.name());
        if !std::mem::replace(&mut heard_drone, seen.drone) && seen.drone {
            seen.attachments.extend(listener.spectrogram());
        }
        feed.observe(seen);
    };
    while let Some(mut samples) = pcm.read()? {
        // A muted or unplugged microphone still delivers samples, but they are all the same.
        if !is_live || samples.windows(2).any(|pair| pair[0] != pair[1]) {
            feed.heard(1);
        }
        while let Some(verdict) = listener.next_verdict(&mut samples) {
            report(verdict, &listener, feed);
        }
        if let Some(request) = feed.next_capture() {
            // The tool may have stopped waiting.
            let _ = request.reply.send(listener.spectrogram().into_iter().collect());
        }
    }
    if !feed.is_stopping() {
        listener.finish().into_iter().for_each(|verdict| report(verdict, &listener, feed));
        if pcm.is_cut() && !is_live {
            feed.warn(Fault::new(
                "the WAV file is cut short",
                "all before the cut was read; copy it again",
            ));
        }
    }
    Ok(())
}
