//! IQ samples from a file or a receiver.

mod cycle;
mod file;
mod listener;
mod live;
mod loss;
mod program;
mod receiver;
mod recorder;
mod sigmf;
mod wav;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cycle::Band;
pub(super) use program::{DEFAULT_GAIN_DB, receives_only};
use program::{Program, RTL_SDR};
use rooivalk_detect::rf::{SampleFormat, Tuning};
use rooivalk_detect::spectrum::naming::{Description, format_named};
use rooivalk_detect::units::{Hertz, Span};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{CommandLine, Feed, Kind, Recording, Source};
use crate::Fault;
use crate::config::{Check, Section};

/// The kind.
pub const KIND: Kind = Kind::new::<Settings>("iq", replay);

const DEAF_AFTER: Duration = Duration::from_secs(10);

/// Raw radio samples, in which drones' links are found by their shape.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// A recording to replay: raw samples, SigMF or WAV.
    file: Option<PathBuf>,
    /// An `rtl_tcp` server, as `host` or `host:port`.
    rtl_tcp: Option<String>,
    /// A program that writes samples to its standard output. The agent tunes `hackrf_transfer` and
    /// `rtl_sdr` itself, and any other through `{center}` and `{rate}` among its arguments.
    command: Option<CommandLine>,
    /// The bands to cycle through. Default: every drone band that the receiver can tune, which leaves out "GNSS".
    bands: Option<Vec<Band>>,
    /// One frequency to stay on, or the one that a file or command is tuned to.
    center: Option<Hertz>,
    /// The sample rate. Default: 20 MS/s for a HackRF, 2.4 MS/s for an RTL-SDR.
    rate: Option<Hertz>,
    /// `cu8`, `cs8`, `cs16` or `cf32`, where a file's name or the command does not say.
    format: Option<String>,
    /// The tuner's gain over `rtl_tcp`, from 0 to 50. Default: 30.
    gain_db: Option<f64>,
    /// The crystal's error over `rtl_tcp`, in parts per million.
    ppm: Option<i16>,
    /// How long to learn the site, in which only drones are reported. Default: 10 min, or a file's first 5 s.
    learn: Option<Span>,
    /// Threads for the analysis. Default: one a core, up to 4.
    threads: Option<NonZero<usize>>,
    #[serde(skip)]
    plot: Option<PathBuf>,
}

/// How a live receiver is run.
#[derive(Debug)]
struct Plan {
    format: SampleFormat,
    rate_hz: f64,
    /// One or more.
    tunings: Vec<Tuning>,
}

fn replay(recording: &Recording) -> Option<Arc<dyn Source>> {
    let Recording { path, center, rate, format, plot, .. } = recording.clone();
    let settings = Settings { file: Some(path), center, rate, format, plot, ..Settings::default() };
    file::recognises(recording).then(|| Arc::new(settings) as _)
}

impl Settings {
    fn given(&self) -> Description {
        Description {
            format: self.format.as_deref().and_then(format_named),
            center_hz: self.center.map(|center| center.0),
            rate_hz: self.rate.map(|rate| rate.0),
        }
    }

    /// What a live receiver's levels depend on.
    fn setup(&self, rate_hz: f64) -> String {
        let command = self.command.as_ref().map(|command| &command.words);
        format!("{command:?} {:?} {:?} {:?} {rate_hz}", self.rtl_tcp, self.center, self.gain_db)
    }

    /// The plan for a live receiver, or the key at fault and why.
    fn plan(&self) -> Result<Plan, (&'static str, Fault)> {
        let program = self.command.as_ref().map(Program::new);
        let (tool, said) = match &program {
            Some(program) => (
                program.tool.map(|(tool, _)| tool),
                program.description().map_err(|fault| ("command", fault))?,
            ),
            None => (
                Some(&RTL_SDR),
                Description { format: Some(RTL_SDR.format), ..Description::default() },
            ),
        };
        let given = self.given();
        let known = said.or(given);
        if known != given.or(said) {
            return Err((
                "command",
                Fault::new(
                    "the receiver and the keys disagree on the centre, rate or format",
                    "remove the key",
                ),
            ));
        }
        let missing = |key, example| {
            (
                key,
                Fault::new(
                    format!("nothing says what `{key}` the command has"),
                    format!("add a line such as `{key} = \"{example}\"`"),
                ),
            )
        };
        let format = known.format.ok_or_else(|| missing("format", "cs16"))?;
        let rate_hz = known
            .rate_hz
            .or(tool.map(|tool| tool.rate_hz))
            .ok_or_else(|| missing("rate", "20 MS/s"))?;
        if let Some(tool) = tool.filter(|tool| {
            !tool.rates.iter().any(|(low, high)| (*low..=*high).contains(&(rate_hz / 1e6)))
        }) {
            let what = format!("{} cannot sample at {} MS/s", tool.reach.name, rate_hz / 1e6);
            return Err(("rate", Fault::new(what, format!("use {} MS/s", tool.rate_hz / 1e6))));
        }
        let tuning = |center_hz| {
            Tuning::new(center_hz, rate_hz)
                .map_err(|error| ("rate", Fault::new(error, "correct `center` or `rate`")))
        };
        // The rate is checked before it divides a band.
        tuning(known.center_hz.unwrap_or(1e9))?;

        let centers = |bands: &[Band]| {
            bands.iter().flat_map(|band| band.centers_hz(rate_hz)).collect::<Vec<_>>()
        };
        let in_reach = |hertz: &f64| tool.is_none_or(|tool| tool.reach.holds(*hertz));
        let (key, centers_hz) = match (known.center_hz, &self.bands) {
            (Some(_), Some(_)) => {
                return Err((
                    "bands",
                    Fault::new(
                        "the receiver is parked, so it cannot cycle through `bands`",
                        "remove `bands`, or `center` and the command's -f",
                    ),
                ));
            }
            (Some(center_hz), None) => ("center", vec![center_hz]),
            _ if program.is_some_and(|program| !program.is_tunable()) => {
                return Err(missing("center", "2437 MHz"));
            }
            (None, Some(bands)) => ("bands", centers(bands)),
            (None, None) => {
                ("bands", centers(&Band::usual(rate_hz)).into_iter().filter(in_reach).collect())
            }
        };
        if let Some((tool, beyond)) = tool.zip(centers_hz.iter().find(|hertz| !in_reach(hertz))) {
            return Err((
                key,
                Fault::new(
                    tool.reach.excludes(*beyond),
                    "leave that out; 2.4 and 5.8 GHz need a receiver such as a HackRF",
                ),
            ));
        }
        if centers_hz.is_empty() {
            return Err((
                key,
                Fault::new("`bands` is empty", "remove it, to listen in every drone band"),
            ));
        }
        Ok(Plan {
            format,
            rate_hz,
            tunings: centers_hz.into_iter().map(tuning).collect::<Result<_, _>>()?,
        })
    }
}

impl Section for Settings {
    fn settle(&mut self, check: &mut Check<'_>) {
        check.exactly_one(&["file", "rtl_tcp", "command"]);
        if self.format.is_some() && self.given().format.is_none() {
            return check.fault(
                "format",
                Fault::new("`format` is not a sample format", "write cu8, cs8, cs16 or cf32"),
            );
        }
        for (key, set) in [("gain_db", self.gain_db.is_some()), ("ppm", self.ppm.is_some())] {
            if set && self.rtl_tcp.is_none() {
                check.fault(
                    key,
                    Fault::new(
                        format!("`{key}` is only for `rtl_tcp`"),
                        "remove it; a command takes its own flags",
                    ),
                );
            }
        }
        if self.gain_db.is_some_and(|gain| !(0.0..=50.0).contains(&gain)) {
            check.fault("gain_db", Fault::new("`gain_db` is out of range", "write 0 to 50"));
        }
        if let Some(file) = &mut self.file {
            if self.bands.is_some() {
                check.fault("bands", Fault::new("a file cannot be retuned", "remove `bands`"));
            }
            return check.readable("file", file);
        }
        if let Some(command) = &mut self.command {
            command.settle(check);
            if let Err(fault) = receives_only(command) {
                return check.fault("command", fault);
            }
        }
        if let Err((key, fault)) = self.plan() {
            check.fault(key, fault);
        }
    }
}

impl Source for Settings {
    fn run(&self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        match &self.file {
            Some(path) => file::replay(self, path, feed),
            None => live::run(self, self.plan().map_err(|(_, fault)| fault)?, feed),
        }
    }

    fn recording(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn is_dated(&self) -> bool {
        self.file.as_deref().is_some_and(file::is_dated)
    }

    fn deaf_after(&self) -> Option<Duration> {
        self.file.is_none().then_some(DEAF_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(keys: &str) -> Result<Plan, (&'static str, Fault)> {
        toml::from_str::<Settings>(keys).unwrap().plan()
    }

    #[test]
    fn a_receiver_cycles_through_all_the_drone_bands_that_it_can_tune() {
        let covers = |plan: &Plan, megahertz: f64| {
            plan.tunings
                .iter()
                .any(|tuning| (tuning.center_hz() - megahertz * 1e6).abs() <= 0.375 * plan.rate_hz)
        };
        let (hackrf, rtl) =
            (plan("command = 'hackrf_transfer -r -'").unwrap(), plan("rtl_tcp = 'pi'").unwrap());
        for megahertz in [433.1, 863.3, 869.6, 903.5, 927.9, 1280.0, 2400.4, 2479.4, 5658.0, 5917.0]
        {
            assert_eq!(
                (covers(&hackrf, megahertz), covers(&rtl, megahertz)),
                (true, megahertz < 1000.0),
                "{megahertz}"
            );
        }
        assert_eq!((hackrf.tunings.len(), rtl.tunings.len()), (37, 20));
    }

    #[test]
    fn a_frequency_in_the_command_parks_the_receiver() {
        let plan = plan("command = 'hackrf_transfer -r - -f 2437000000 -s 10e6'").unwrap();
        assert_eq!(plan.tunings, [Tuning::new(2437e6, 10e6).unwrap()]);
    }

    #[test]
    fn what_the_receiver_cannot_do_is_blamed_on_its_key() {
        for (keys, key, words) in [
            ("rtl_tcp = 'pi'\nbands = ['915 MHz', '2.4 GHz']", "bands", "24 to 1766 MHz"),
            ("command = 'rtl_sdr -f 2437M -'", "center", "24 to 1766 MHz"),
            ("rtl_tcp = 'pi'\nrate = '20 MS/s'", "rate", "cannot sample at 20 MS/s"),
            ("command = 'rtl_sdr -f 915M -'\ncenter = '868 MHz'", "command", "disagree"),
            ("command = 'cat'\nformat = 'cs8'\nrate = '2M'", "center", "nothing says"),
            ("command = 'hackrf_transfer -r x.cs8'", "command", "to a file"),
            ("command = 'hackrf_transfer -f 2437M'", "command", "does not read `-f 2437M`"),
            ("command = 'rtl_sdr -f 915MHz -'", "command", "does not read `-f 915MHz`"),
            ("command = 'rtl_sdr -s 900k -'", "rate", "cannot sample at 0.9 MS/s"),
        ] {
            let (blamed, fault) = plan(keys).unwrap_err();
            assert!(blamed == key && fault.what.contains(words), "{keys}: {blamed} {fault}");
        }
    }
}
