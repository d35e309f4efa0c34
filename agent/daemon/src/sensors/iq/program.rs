//! Commands that write samples: which are safe, and how to tune them.

use rooivalk_contracts::text::printable;
use rooivalk_detect::rf::SampleFormat;
use rooivalk_detect::spectrum::naming::Description;
use rooivalk_detect::units::Hertz;

use super::cycle::Reach;
use crate::Fault;
use crate::sensors::CommandLine;

/// A receiver's own program, whose flags the agent knows.
pub(super) struct Tool {
    program: &'static str,
    /// Its flags that take a value.
    valued: &'static str,
    /// The letters that it reads after a frequency. It ignores any others, and so takes `915M` for 915 Hz.
    multipliers: &'static str,
    /// The flag that turns its automatic gain off, if it has one.
    fixed_gain: Option<char>,
    /// What makes it write to its standard output.
    output: &'static [&'static str],
    pub format: SampleFormat,
    pub rate_hz: f64,
    /// The rates that it can keep up, in MS/s.
    pub rates: &'static [(f64, f64)],
    pub reach: Reach,
}

static HACKRF: Tool = Tool {
    program: "hackrf_transfer",
    valued: "rtfiomapsnblgxcdCS",
    multipliers: "",
    fixed_gain: None,
    output: &["-r", "-"],
    format: SampleFormat::Cs8,
    rate_hz: 20e6,
    rates: &[(2.0, 20.0)],
    reach: Reach { name: "a HackRF", megahertz: 1.0..=6000.0 },
};

pub(super) static RTL_SDR: Tool = Tool {
    program: "rtl_sdr",
    valued: "dfgsbnp",
    multipliers: "kKmMgG",
    fixed_gain: Some('g'),
    output: &["-"],
    format: SampleFormat::Cu8,
    rate_hz: 2.4e6,
    rates: &[(0.225_001, 0.3), (0.900_001, 3.2)],
    reach: Reach { name: "an RTL-SDR", megahertz: 24.0..=1766.0 },
};

/// An automatic gain would move the floor, which the baseline would take for interference.
pub(in crate::sensors) const DEFAULT_GAIN_DB: f64 = 30.0;

impl Tool {
    /// A frequency as the program itself reads it.
    fn hertz(&self, letter: char, value: &str) -> Result<f64, Fault> {
        let number = value.trim_suffix(|last| self.multipliers.contains(last));
        match (number.parse::<f64>(), value.parse()) {
            (Ok(_), Ok(Hertz(hertz))) => Ok(hertz),
            _ => Err(Fault::new(
                format!(
                    "{} does not read `-{letter} {}` as a frequency",
                    self.program,
                    printable(value, 40)
                ),
                "write it in hertz, as 915000000 or 915e6",
            )),
        }
    }
}

const TRANSMITTERS: [&str; 9] = [
    "tx_sdr",
    "tx_samples_from_file",
    "tx_waveforms",
    "uhd_siggen",
    "osmocom_siggen",
    "osmocom_siggen_nogui",
    "iio_writedev",
    "rpitx",
    "sendiq",
];
const CENTER: &str = "{center}";
const RATE: &str = "{rate}";

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The flags in `arguments` with their values, read as `getopt` does: `-Rt x` and `-tx` both hold `t`.
fn flags<'a>(tool: &Tool, arguments: impl IntoIterator<Item = &'a str>) -> Vec<(char, &'a str)> {
    let (mut arguments, mut flags) = (arguments.into_iter(), Vec::new());
    while let Some(word) = arguments.next() {
        let letters = word.strip_prefix('-').unwrap_or_default();
        for (at, letter) in letters.char_indices() {
            if tool.valued.contains(letter) {
                let attached = Some(&letters[at + 1..]).filter(|rest| !rest.is_empty());
                flags.push((letter, attached.or_else(|| arguments.next()).unwrap_or_default()));
                break;
            }
            flags.push((letter, ""));
        }
    }
    flags
}

/// Refuses a command that would make a radio transmit, also behind `sudo`, `ssh` or `sh -c`.
pub(in crate::sensors) fn receives_only(command: &CommandLine) -> Result<(), Fault> {
    let line = command.words.join(" ").replace(['"', '\''], "");
    for part in line.split([';', '|', '&', '(', ')', '`', '\n']) {
        let mut words = part.split_whitespace();
        let known = words
            .by_ref()
            .map(program)
            .find(|name| *name == HACKRF.program || TRANSMITTERS.contains(name));
        let culprit = match known {
            Some(name) if name == HACKRF.program => {
                let flag =
                    flags(&HACKRF, words).into_iter().find(|(letter, _)| "tcxR".contains(*letter));
                flag.map(|(letter, _)| format!("{name} -{letter}"))
            }
            other => other.map(str::to_owned),
        };
        if let Some(culprit) = culprit {
            let what = format!("`{culprit}` is for transmitting, and the agent only receives");
            return Err(Fault::new(
                what,
                "use a command that receives, such as `hackrf_transfer -r -`",
            ));
        }
    }
    Ok(())
}

/// A command, and what its words say.
pub(super) struct Program<'a> {
    command: &'a CommandLine,
    /// The tool and its place among the words, as `nice` or `ssh` may come first.
    pub tool: Option<(&'static Tool, usize)>,
    flags: Vec<(char, &'a str)>,
}

impl<'a> Program<'a> {
    pub fn new(command: &'a CommandLine) -> Self {
        let place = |tool: &'static Tool| {
            Some((tool, command.words.iter().position(|word| program(word) == tool.program)?))
        };
        let tool = place(&HACKRF).or_else(|| place(&RTL_SDR));
        let flags =
            tool.map(|(tool, at)| flags(tool, command.words[at + 1..].iter().map(String::as_str)));
        Self { command, tool, flags: flags.unwrap_or_default() }
    }

    fn flag(&self, wanted: char) -> Option<&'a str> {
        self.flags.iter().rfind(|(letter, _)| *letter == wanted).map(|(_, value)| *value)
    }

    /// What the command itself settles.
    pub fn description(&self) -> Result<Description, Fault> {
        let hertz = |letter| {
            let value = self.flag(letter).filter(|value| ![CENTER, RATE].contains(value));
            self.tool.zip(value).map(|((tool, _), value)| tool.hertz(letter, value)).transpose()
        };
        if self.tool.is_some_and(|(tool, _)| tool.program == HACKRF.program)
            && self.flag('r').is_some_and(|to| !["-", "/dev/stdout"].contains(&to))
        {
            return Err(Fault::new("the command writes its samples to a file", "use `-r -`"));
        }
        Ok(Description {
            format: self.tool.map(|(tool, _)| tool.format),
            center_hz: hertz('f')?,
            rate_hz: hertz('s')?,
        })
    }

    /// Whether the agent can choose its frequency.
    pub fn is_tunable(&self) -> bool {
        self.command.words.iter().any(|word| word.contains(CENTER))
            || (self.tool.is_some() && self.flag('f').is_none())
    }

    /// The command for one tuning.
    pub fn tuned(&self, center_hz: f64, rate_hz: f64) -> CommandLine {
        let (center, rate) = (format!("{center_hz:.0}"), format!("{rate_hz:.0}"));
        let mut command = self.command.clone();
        command
            .words
            .iter_mut()
            .for_each(|word| *word = word.replace(CENTER, &center).replace(RATE, &rate));
        if let Some((tool, at)) = self.tool {
            let gain = tool.fixed_gain.map(|letter| (letter, DEFAULT_GAIN_DB.to_string()));
            let missing = [('f', center), ('s', rate)]
                .into_iter()
                .chain(gain)
                .filter(|(letter, _)| self.flag(*letter).is_none());
            let added = missing.flat_map(|(letter, value)| [format!("-{letter}"), value]);
            command.words.splice(at + 1..at + 1, added);
            if self.flag('r').is_none()
                && !command.words.iter().any(|word| ["-", "/dev/stdout"].contains(&word.as_str()))
            {
                command.words.extend(tool.output.iter().map(|word| (*word).to_owned()));
            }
        }
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> CommandLine {
        serde_json::from_value(line.into()).unwrap()
    }

    #[test]
    fn a_command_that_would_transmit_is_refused() {
        for line in [
            "hackrf_transfer -t burst.cs8",
            "/usr/bin/hackrf_transfer -r - -x47",
            "sudo hackrf_transfer -Bc 127",
            "sh -c 'true; hackrf_transfer \"-t\" -'",
            "tx_sdr -",
        ] {
            assert!(receives_only(&command(line)).is_err(), "{line}");
        }
        for line in [
            "hackrf_transfer -r - -d 00c1 -l 32",
            "ssh -t pi sh -c 'hackrf_transfer -r -|head -c 9'",
            "rtl_power -c 0.2",
        ] {
            assert_eq!(receives_only(&command(line)), Ok(()), "{line}");
        }
    }

    #[test]
    fn the_agent_adds_only_what_the_command_lacks() {
        for (line, tunable, tuned) in [
            ("hackrf_transfer", true, "hackrf_transfer -f 915000000 -s 2000000 -r -"),
            ("nice rtl_sdr -g 30 -s 2M -", true, "nice rtl_sdr -f 915000000 -g 30 -s 2M -"),
            ("rtl_sdr -f915M -", false, "rtl_sdr -s 2000000 -g 30 -f915M -"),
            ("rx_sdr -f {center} -s {rate} -", true, "rx_sdr -f 915000000 -s 2000000 -"),
        ] {
            let command = command(line);
            let program = Program::new(&command);
            assert_eq!(
                (program.is_tunable(), &*program.tuned(915e6, 2e6).words.join(" ")),
                (tunable, tuned)
            );
        }
    }
}
