//! Who made an aircraft, from its address or its serial number.

use super::Mac;

pub(super) const DJI: &str = "DJI";
pub(super) const PARROT: &str = "Parrot";

/// A block of addresses that the IEEE has assigned to a maker of drones.
#[derive(Debug, PartialEq)]
pub(super) struct Prefix {
    /// The leading hex digits.
    digits: u32,
    bits: u32,
    pub maker: &'static str,
    /// Whether the block is common in cars or other goods, so that it proves nothing alone.
    pub shared: bool,
}

const fn block(digits: u32, bits: u32, maker: &'static str) -> Prefix {
    Prefix { digits, bits, maker, shared: false }
}

/// Each is checked against the IEEE registry as Wireshark 4.0 lists it.
const PREFIXES: &[Prefix] = &[
    block(0x34D262, 24, DJI),
    block(0x481CB9, 24, DJI),
    block(0x58B858, 24, DJI),
    block(0x60601F, 24, DJI),
    block(0xE47A2C, 24, DJI),
    block(0x903AE6, 24, PARROT),
    // Parrot's older blocks date from when it also made car kits, head units and headphones.
    Prefix { shared: true, ..block(0x00121C, 24, PARROT) },
    Prefix { shared: true, ..block(0x00267E, 24, PARROT) },
    Prefix { shared: true, ..block(0x9003B7, 24, PARROT) },
    Prefix { shared: true, ..block(0xA0143D, 24, PARROT) },
    block(0x381D14, 24, "Skydio"),
    block(0xB030C8, 24, "Teal"),
    block(0x848319, 24, "Zero Zero"),
    block(0xC863144, 28, "Zero Zero"),
    block(0xEC5BCDE, 28, "Autel"),
    block(0xE0B6F58, 28, "Yuneec"),
    block(0x98AAFC7, 28, "Hubsan"),
    // These two also make hand-held cameras, and the second makes boats.
    Prefix { shared: true, ..block(0x6CDFFBE, 28, "FIMI") },
    Prefix { shared: true, ..block(0x547D40, 24, "PowerVision") },
];

pub(super) fn by_address(Mac([a, b, c, d, ..]): Mac) -> Option<&'static Prefix> {
    let leading = u32::from_be_bytes([a, b, c, d]);
    PREFIXES.iter().find(|prefix| leading >> (32 - prefix.bits) == prefix.digits)
}

/// A serial number of ANSI/CTA-2063-A starts with its maker's code.
pub fn maker_of_serial(serial: &str) -> Option<&'static str> {
    match serial.get(..4)? {
        "1581" => Some(DJI),
        "1588" => Some(PARROT),
        _ => None,
    }
}
