//! `decode remote-id`: every field of every Remote ID frame, as it was sent.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use rooivalk_detect::remote_id::{Broadcast, Checksum, Heard, Messages, Receiver, decode};
use serde::Serialize;

use super::output::{Exit, Output};
use crate::Fault;
use crate::sensors::remote_id::capture;
use crate::sensors::{Monitor, Origin, Stream};

/// A full pack is 456 digits, and may have separators and padding.
const MAX_HEX_LINE_LEN: usize = 64 << 10;

/// Prints one JSON line for each Remote ID frame of a capture.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A pcap or pcapng file; `-` is standard input.
    #[arg(required_unless_present = "hex")]
    file: Option<PathBuf>,
    /// Read one message or pack a line, in hex, from standard input.
    #[arg(long)]
    hex: bool,
}

#[derive(Serialize)]
struct FrameLine<'a> {
    frame: u64,
    time: f64,
    #[serde(flatten)]
    broadcast: Broadcast<'a>,
    ok: bool,
    decodes: bool,
    messages: Messages<'a>,
}

#[derive(Serialize)]
struct HexLine<'a> {
    ok: bool,
    messages: Messages<'a>,
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Exit> {
    let origin = Origin::File(args.file.unwrap_or_else(|| "-".into()));
    let stream = Stream::open(&origin, Monitor::new("decode".into(), None, None)?)?;
    let mut output = Output::default();
    let ending =
        if args.hex { print_hex(stream, &mut output) } else { print_frames(stream, &mut output) };
    output.flush().and(ending)
}

fn print_frames(stream: Stream, output: &mut Output) -> Result<(), Exit> {
    let (mut receiver, is_pipe) = (Receiver::default(), stream.size().is_none());
    let warnings = capture::read(stream, |number, frame| {
        let mut printed = Ok(());
        receiver.receive(&frame, |heard| {
            let (Heard::RemoteId(broadcast), Ok(())) = (heard, &printed) else { return };
            let decoded = decode(broadcast.payload);
            let trusted = decoded.filter(|_| broadcast.checksum != Checksum::Bad);
            printed = output.json(&FrameLine {
                frame: number,
                time: frame.time.seconds(),
                broadcast,
                ok: trusted.is_some(),
                decodes: decoded.is_some(),
                messages: trusted.unwrap_or_default(),
            });
        });
        printed.and_then(|()| if is_pipe { output.flush() } else { Ok(()) })
    })?;
    warnings.iter().for_each(warn);
    Ok(())
}

/// Prints a line for each line read, even an empty one, so that the two can be laid side by side.
fn print_hex(stream: Stream, output: &mut Output) -> Result<(), Exit> {
    let (mut input, mut line) = (BufReader::new(stream), Vec::new());
    for number in 1_u64.. {
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
        let read = input.by_ref().take(MAX_HEX_LINE_LEN as u64).read_until(b'\n', &mut line);
        let too_long = line.len() == MAX_HEX_LINE_LEN && !line.ends_with(b"\n");
        let read = read
            .and_then(|len| if too_long { input.skip_until(b'\n').map(|_| len) } else { Ok(len) });
        if read.map_err(|error| input.get_ref().fault(&error))? == 0 {
            break;
        }
        let bytes = parse_hex(&String::from_utf8_lossy(&line)).filter(|_| !too_long);
        if bytes.is_none() {
            let what = format!("line {number} is not pairs of hex digits, or is over 64 KiB");
            warn(&Fault::new(what, "give one message or pack a line, without its counter"));
        }
        let messages = bytes.as_deref().and_then(decode);
        output.json(&HexLine { ok: messages.is_some(), messages: messages.unwrap_or_default() })?;
    }
    Ok(())
}

/// Takes hex as Wireshark and other tools print it.
fn parse_hex(line: &str) -> Option<Vec<u8>> {
    let words =
        line.split(|c: char| c.is_whitespace() || matches!(c, ':' | ',' | '-' | '\u{feff}'));
    hex::decode(words.map(|word| word.trim_prefix("0x")).collect::<String>()).ok()
}

fn warn(fault: &Fault) {
    tracing::warn!(fix = %fault.fix, "{}", fault.what);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_reads_alike_however_it_is_spaced() {
        for line in ["02ab", "\u{feff}02AB\r\n", "02:ab", " 0x02, 0xab"] {
            assert_eq!(parse_hex(line), Some(vec![2, 0xAB]), "{line}");
        }
        assert_eq!(parse_hex("02a"), None);
    }
}
