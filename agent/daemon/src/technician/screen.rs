//! What the tools print. Text from the air, the cloud or a broker passes through here, and stays text.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use rooivalk_contracts::Timestamp;
use rooivalk_contracts::text::{is_unprintable, printable};
use serde::Serialize;

use crate::Fault;
use crate::cli::output::Exit;

const LONGEST_LINE: usize = 2000;
/// Where a row's text starts.
const INDENT: usize = 17;

/// The verdict in front of a row. It is a word, so that it needs no colour to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    None,
    Ok,
    Warn,
    Fail,
    Skip,
}

/// Standard output, a line at a time.
pub(super) struct Screen {
    is_coloured: bool,
    /// All that was printed, if someone wants it.
    pub(super) transcript: Option<String>,
}

impl Screen {
    pub(super) fn new() -> Self {
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_none_or(|name| name == "dumb");
        Self { is_coloured: io::stdout().is_terminal() && !is_plain, transcript: None }
    }

    pub(super) fn line(&mut self, text: impl Display) -> Result<(), Exit> {
        self.print("", 0, &text.to_string())
    }

    /// A verdict, what it is about, and the facts.
    pub(super) fn row(&mut self, mark: Mark, about: &str, text: impl Display) -> Result<(), Exit> {
        let (word, colour) = match mark {
            Mark::None => ("", 0),
            Mark::Ok => ("ok", 32),
            Mark::Warn => ("warn", 33),
            Mark::Fail => ("FAIL", 31),
            Mark::Skip => ("skip", 2),
        };
        self.print(&format!("{word:<5} "), colour, &format!("{about:<10} {text}"))
    }

    /// A row for `fault`, with its cure beneath.
    pub(super) fn fault(&mut self, mark: Mark, about: &str, fault: &Fault) -> Result<(), Exit> {
        let mut lines = fault.what.lines();
        self.row(mark, about, lines.next().unwrap_or_default())?;
        lines.try_for_each(|line| self.beneath(line))?;
        self.beneath(format_args!("fix: {}", fault.fix))
    }

    /// More about the row above.
    pub(super) fn beneath(&mut self, text: impl Display) -> Result<(), Exit> {
        self.line(format_args!("{:INDENT$}{text}", ""))
    }

    fn print(&mut self, mark: &str, colour: u8, text: &str) -> Result<(), Exit> {
        let text = printable(text.trim_end(), LONGEST_LINE);
        self.transcript.iter_mut().for_each(|all| *all += &format!("{mark}{text}\n"));
        let line = if self.is_coloured && colour != 0 {
            format!("\x1b[1;{colour}m{mark}\x1b[0m{text}\n")
        } else {
            format!("{mark}{text}\n")
        };
        io::stdout().write_all(line.as_bytes()).map_err(Exit::from_write)
    }
}

/// `value` as JSON that is safe on a terminal.
pub(super) fn json(value: &impl Serialize) -> io::Result<String> {
    Ok(escape_json(serde_json::to_string(value)?))
}

/// JSON allows DEL, C1 controls and bidirectional overrides in a string, and a terminal obeys them.
pub(super) fn escape_json(json: String) -> String {
    if json.bytes().fold(0, u8::max) < 0x7f {
        return json;
    }
    json.chars().fold(String::new(), |mut safe, c| {
        if c >= '\x7f' && is_unprintable(c) {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
        safe
    })
}

/// `time` to the second, in UTC.
pub(super) fn to_the_second(time: Timestamp) -> String {
    format!("{:.0}", jiff::Timestamp::from(time))
}

/// A length of time, as roughly as a person would say it.
pub(super) fn roughly(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

/// "1 packet", "2 packets".
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_hides_nothing_that_a_terminal_would_obey_and_reads_back_the_same() {
        let text = "é \0 \x1b[2J \x7f \u{9b}2J \u{202e}";
        let printed = json(&text).unwrap();
        assert!(!printed.contains(is_unprintable), "{printed}");
        assert_eq!(serde_json::from_str::<String>(&printed).unwrap(), text);
    }

    #[test]
    fn times_are_rounded_down_to_a_unit_that_reads_well() {
        assert_eq!([119, 120, 7200, 200_000].map(roughly), ["119 s", "2 min", "2 h", "2 days"]);
    }
}
