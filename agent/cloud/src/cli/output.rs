//! Prints results as a table, JSON lines or CSV. Text from outside stays text in each.

use std::io::{self, Write};

use rooivalk_contracts::text::is_unprintable;
use serde::Serialize;

/// JSON in which even the controls that JSON allows are escaped, since it may reach a terminal.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().fold(true, |plain, byte| plain & (byte < 0x7f)) {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match is_unprintable(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }
}

pub fn write_json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
    out.write_all(b"\n")
}

/// `value` on one line, for a log or a table.
pub fn json(value: &impl Serialize) -> String {
    let mut line = Vec::new();
    // Writing to a vector cannot fail.
    let _ = write_json_line(&mut line, value);
    String::from_utf8_lossy(line.trim_ascii_end()).into_owned()
}
