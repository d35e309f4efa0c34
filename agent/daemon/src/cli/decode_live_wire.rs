//! `rooivalk-agent decode live-wire`.

use std::io::{self, BufRead, BufReader, Read, Write};

use rooivalk_contracts::live_wire::{Frame, FrameError, MAX_FRAME_BYTES, Subscriber, Verdict};
use rooivalk_contracts::text::is_unprintable;
use serde::Serialize;

use super::output::{Exit, Output};
use crate::Fault;

/// The largest frame in hex, with room for a separator after each byte.
const MAX_LINE_BYTES: u64 = 3 * MAX_FRAME_BYTES as u64 + 16;

/// Checks live-wire frames: one per line of standard input, in hex, as from `mosquitto_sub -F %x`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print a subscriber's verdict on each frame instead, starting from this cursor. 0:0 is a new subscriber.
    #[arg(long, value_name = "EPOCH:SEQ", value_parser = subscriber_at)]
    resume: Option<Subscriber>,
}

fn subscriber_at(cursor: &str) -> Result<Subscriber, &'static str> {
    let numbers =
        cursor.split_once(':').and_then(|(epoch, seq)| epoch.parse().ok().zip(seq.parse().ok()));
    let (epoch, seq) =
        numbers.ok_or("write two whole numbers, such as 1:42, or 0:0 for a new subscriber")?;
    Ok(Subscriber { identity: None, epoch, seq })
}

/// Prints one line of JSON for each line of input. Why a frame is refused goes to standard error.
pub fn run(Args { resume: mut subscriber }: Args) -> Result<(), Exit> {
    let mut input = BufReader::with_capacity(64 << 10, io::stdin());
    let (mut output, mut line) = (Output::default(), Vec::new());
    for number in 1_u64.. {
        if memchr::memchr(b'\n', input.buffer()).is_none() {
            output.flush()?;
        }
        if !read_line(&mut input, &mut line)
            .map_err(|error| Fault::io("read standard input", &error))?
        {
            break;
        }
        let frame = decode_line(&line);
        if let Err(error) = &frame {
            // The verdict is on standard output, so a closed standard error is no reason to stop.
            let _ = writeln!(io::stderr(), "line {number}: {error}");
        }
        match (&mut subscriber, &frame) {
            (Some(subscriber), _) => output.json(&Step::taken(subscriber, &frame))?,
            (None, Ok(frame)) => write_frame(output.writer(), frame).map_err(Exit::from_write)?,
            (None, Err(error)) => output
                .line(format_args!(r#"{{"valid":false,"error_class":"{}"}}"#, error.class()))?,
        }
    }
    output.flush()
}

/// False at the end of the input. Of a line over the limit, the rest is skipped.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    let length = input.take(MAX_LINE_BYTES + 1).read_until(b'\n', line)?;
    if length as u64 > MAX_LINE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(length > 0)
}

fn decode_line(line: &[u8]) -> Result<Frame, FrameError> {
    if line.len() as u64 > MAX_LINE_BYTES {
        return Err(FrameError::Malformed("the line is longer than a frame of 2 MiB in hex"));
    }
    let line = line.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
    if line.is_empty() {
        return Err(FrameError::Malformed(
            "the line is empty, which is how an empty message prints",
        ));
    }
    // Packet analysers copy bytes with spaces or colons between them.
    let unseparated = |_| {
        hex::decode(Vec::from_iter(line.iter().copied().filter(|byte| !b" \t:".contains(byte))))
    };
    let bytes = hex::decode(line).or_else(unseparated).map_err(|_| {
        FrameError::Malformed("this is not pairs of hex digits in plain text; print frames with `mosquitto_sub -F %x`")
    })?;
    Frame::decode(&bytes)
}

fn write_frame(out: &mut impl Write, frame: &Frame) -> io::Result<()> {
    out.write_all(br#"{"valid":true,"decoded":{"#)?;
    let ids = [
        ("protocolRevision", &frame.protocol_revision),
        ("streamId", &frame.stream_id),
        ("bindingId", &frame.binding_id),
    ];
    for (key, id) in ids {
        write!(out, r#""{key}":"#)?;
        write_on_one_line(out, &serde_json::to_string(id)?)?;
        out.write_all(b",")?;
    }
    write!(out, r#""epoch":{},"deliveries":["#, frame.epoch)?;
    for (index, delivery) in frame.deliveries.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        write!(
            out,
            r#"{comma}{{"seq":{},"kind":"{}","payload":"#,
            delivery.seq,
            delivery.payload.kind()
        )?;
        write_on_one_line(out, &delivery.payload.json())?;
        out.write_all(b"}")?;
    }
    out.write_all(b"]}}\n")
}

/// Writes the same JSON value with nothing that would break the line or steer a terminal.
fn write_on_one_line(out: &mut impl Write, json: &str) -> io::Result<()> {
    // Without an early exit, this test of every byte is vectorised.
    if json.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) {
        return out.write_all(json.as_bytes());
    }
    let mut written = 0;
    for (at, c) in json.char_indices().filter(|(_, c)| is_unprintable(*c)) {
        out.write_all(&json.as_bytes()[written..at])?;
        written = at + c.len_utf8();
        // Valid JSON has these only as white space between its tokens, and the others only in strings.
        if c >= ' ' {
            write!(out, "\\u{:04x}", u32::from(c))?;
        }
    }
    out.write_all(&json.as_bytes()[written..])
}

/// What one frame did to the subscriber.
#[derive(Serialize)]
struct Step<'f> {
    decode_error: Option<&'static str>,
    accepted: Vec<u64>,
    duplicates: usize,
    reconcile_required: bool,
    reason: Option<&'f str>,
    last_contiguous_seq: u64,
    epoch: u64,
}

impl<'f> Step<'f> {
    fn taken(subscriber: &mut Subscriber, frame: &'f Result<Frame, FrameError>) -> Self {
        let (verdict, reason) = match frame.as_ref().map(|frame| subscriber.accept(frame)) {
            Ok(Ok(verdict)) => (verdict, verdict.reconcile_reason()),
            Ok(Err(refusal)) => (Verdict::default(), Some(refusal.as_str())),
            Err(_) => (Verdict::default(), None),
        };
        Self {
            decode_error: frame.as_ref().err().map(FrameError::class),
            accepted: verdict.accepted.iter().map(|delivery| delivery.seq).collect(),
            duplicates: verdict.duplicates,
            reconcile_required: reason.is_some(),
            reason,
            last_contiguous_seq: subscriber.seq,
            epoch: subscriber.epoch,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_is_printed_as_the_same_value_on_one_safe_line() {
        let mut line = Vec::new();
        write_on_one_line(&mut line, "{\r\n\t\"a\": \"é\u{9b}2J\u{202e}\\n\"\n}").unwrap();
        assert_eq!(str::from_utf8(&line).unwrap(), r#"{"a": "é\u009b2J\u202e\n"}"#);
    }

    #[test]
    fn an_endless_line_is_refused_and_the_next_is_read() {
        let text = io::repeat(b'0').take(2 * MAX_LINE_BYTES).chain(&b"\n0a"[..]);
        let (mut input, mut line) = (BufReader::new(text), Vec::new());
        assert!(read_line(&mut input, &mut line).unwrap());
        assert!(decode_line(&line).unwrap_err().to_string().contains("2 MiB"));
        assert!(read_line(&mut input, &mut line).unwrap());
        assert_eq!(line, b"0a");
        assert!(!read_line(&mut input, &mut line).unwrap());
    }
}
