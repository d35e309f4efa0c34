//! What the sweeping programs need to be told, and how long they keep quiet.

use std::time::Duration;

use crate::sensors::CommandLine;
use crate::sensors::iq::DEFAULT_GAIN_DB;

/// Where `program`'s arguments start, as `nice` or `ssh` may come first.
fn arguments_of(program: &str, command: &CommandLine) -> Option<usize> {
    Some(command.words.iter().position(|word| word.rsplit('/').next() == Some(program))? + 1)
}

/// `command` with a fixed gain for `rtl_power`, and no end for `soapy_power`, unless it says otherwise.
pub(super) fn completed(command: &CommandLine) -> CommandLine {
    let (mut command, gain) = (command.clone(), format!("-g{DEFAULT_GAIN_DB}"));
    for (program, settled_by, flag) in [
        ("rtl_power", &["-g"][..], gain.as_str()),
        ("soapy_power", &["-c", "-u", "-e", "--continue", "--runs", "--elapsed"], "-c"),
    ] {
        let Some(at) = arguments_of(program, &command) else { continue };
        let settles = |word: &String| settled_by.iter().any(|flag| word.starts_with(flag));
        if !command.words[at..].iter().any(settles) {
            command.words.insert(at, flag.to_owned());
        }
    }
    command
}

/// `rtl_power` says nothing until its interval and its sweep are over, and its whole range takes two minutes.
pub(super) fn deaf_after(command: &CommandLine) -> Duration {
    let is_slow = command.words.iter().any(|word| word.contains("_power"));
    let interval_s = || {
        let line = command.words[arguments_of("rtl_power", command)?..].join(" ");
        let text =
            format!(" {line}").split_once(" -i")?.1.split_whitespace().next()?.to_lowercase();
        let units = [("h", 3600.0), ("m", 60.0), ("s", 1.0), ("", 1.0)];
        units.iter().find_map(|(unit, seconds)| {
            Some(text.strip_suffix(unit)?.parse::<f32>().ok()? * seconds)
        })
    };
    Duration::from_secs(if is_slow {
        300 + u64::from(interval_s().unwrap_or(0.0) as u32)
    } else {
        30
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> CommandLine {
        let (program, arguments) = line.split_once(' ').unwrap();
        CommandLine::new(program, arguments.split(' ').map(String::from))
    }

    #[test]
    fn only_what_a_command_leaves_open_is_added() {
        for (typed, run, deaf_s) in [
            ("nice /bin/rtl_power -i 15m", "nice /bin/rtl_power -g30 -i 15m", 1200),
            ("rtl_power -g 40 -i10", "rtl_power -g 40 -i10", 310),
            ("soapy_power -f 88M:98M -n 1600", "soapy_power -c -f 88M:98M -n 1600", 300),
            ("soapy_power --runs 5", "soapy_power --runs 5", 300),
            ("hackrf_sweep -f 2400:2500", "hackrf_sweep -f 2400:2500", 30),
        ] {
            assert_eq!(completed(&command(typed)), command(run));
            assert_eq!(deaf_after(&command(typed)).as_secs(), deaf_s);
        }
    }
}
