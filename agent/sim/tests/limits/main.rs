//! The limits of `docs/limits.md`, each tried at the limit and far above it, on the real programs
//! under caps on memory and processor time.

mod collector;
mod downlink;
mod files;
mod models;
mod requests;
mod secrets;
mod stills;
mod streams;
mod tables;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Nothing listens on the discard port.
const NO_BROKER: &str = "mqtt://127.0.0.1:9";

/// `start`, spaces and `end`, in `len` bytes.
fn padded(start: &str, len: usize, end: &str) -> String {
    [start, &" ".repeat(len - start.len() - end.len()), end].concat()
}

/// `count` items with `separator` between them.
fn joined(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

/// A feed's record, with `value` under a key that is passed over.
fn event_with(value: &str) -> String {
    format!(r#"{{"class":"bird","confidence":0.5,"more":{value}}}"#)
}

/// Lists in lists.
fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// 32-bit numbers, lowest byte first.
fn words(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}
