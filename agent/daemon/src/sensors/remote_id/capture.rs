//! Frames out of pcap and pcapng, from a file or from a pipe that delivers a few bytes at a time.

use std::io::Read;

use pcap_parser::nom::{Err, Needed};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{Block, PcapError, PcapHeader};
use rooivalk_contracts::Timestamp;
use rooivalk_detect::remote_id::{Frame, LinkType};

use crate::Fault;
use crate::sensors::Stream;

/// The longest frame or block. Capture tools cut frames at 256 KiB.
const MAX_RECORD_LEN: usize = 4 << 20;
const MAX_INTERFACES: usize = 4096;
const READ_LEN: usize = 64 << 10;
const PCAPNG_MAGIC: [u8; 4] = [0x0A, 0x0D, 0x0D, 0x0A];
/// With times in microseconds, and in nanoseconds.
const PCAP_MAGICS: [u32; 2] = [0xA1B2_C3D4, 0xA1B2_3C4D];

/// Whether a file that starts with `head` is pcap or pcapng.
pub fn is_capture(head: &[u8]) -> bool {
    head.first_chunk().is_some_and(|magic| {
        let readings = [u32::from_le_bytes(*magic), u32::from_be_bytes(*magic)];
        *magic == PCAPNG_MAGIC || readings.iter().any(|magic| PCAP_MAGICS.contains(magic))
    })
}

/// Passes each frame of a readable link type to `each`, with its number in the file from 1.
/// Returns warnings of what was passed over.
pub fn read<E: From<Fault>>(
    mut stream: Stream,
    mut each: impl FnMut(u64, Frame<'_>) -> Result<(), E>,
) -> Result<Vec<Fault>, E> {
    let origin = stream.origin().to_string();
    let head = stream.peek(4)?;
    if !is_capture(&head) {
        return Err(not_a_capture(&head).at(origin).into());
    }
    let mut parser = Parser::default();
    let (mut buffer, mut filled, mut offset) = (Vec::new(), 0, 0_u64);
    loop {
        buffer.resize(buffer.len().max(filled + READ_LEN), 0);
        match stream.read(&mut buffer[filled..]).map_err(|error| stream.fault(&error))? {
            0 => break,
            count => filled += count,
        }
        let mut rest = &buffer[..filled];
        loop {
            match parser.next(&mut rest) {
                Ok(Some(frame)) => each(parser.frames, frame)?,
                Ok(None) => {}
                Err(Stop::NeedsMore) => break,
                Err(Stop::Unreadable(link)) => return Err(unreadable(link).at(origin).into()),
                Err(Stop::Damaged) => {
                    let byte = offset + (filled - rest.len()) as u64;
                    return Err(damaged(byte, parser.frames).at(origin).into());
                }
            }
        }
        let used = filled - rest.len();
        buffer.copy_within(used..filled, 0);
        (filled, offset) = (filled - used, offset + used as u64);
    }
    let warnings = parser.finish(offset, filled > 0).map_err(|fault| fault.at(&origin))?;
    Ok(warnings.into_iter().map(|warning| warning.at(&origin)).collect())
}

enum Stop {
    NeedsMore,
    Damaged,
    Unreadable(i32),
}

enum Format {
    Pcap(PcapHeader),
    Pcapng { big_endian: bool },
}

struct Interface {
    link: i32,
    ticks_per_second: u128,
    offset_s: i64,
}

#[derive(Default)]
struct Parser {
    format: Option<Format>,
    interfaces: Vec<Interface>,
    frames: u64,
    /// For a block that has no time of its own.
    last_time: Timestamp,
    any_readable: bool,
    /// The link type of the latest frame that was passed over, and how many were.
    skipped: Option<(i32, u64)>,
}

impl Parser {
    /// Takes one record off `input`.
    fn next<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Frame<'a>>, Stop> {
        match &self.format {
            Some(Format::Pcap(header)) => {
                let parse = match header.is_bigendian() {
                    true => pcap_parser::parse_pcap_frame_be,
                    false => pcap_parser::parse_pcap_frame,
                };
                let record = take(input, parse)?;
                let per_second = self.interfaces[0].ticks_per_second as u64;
                let ticks = u64::from(record.ts_sec) * per_second + u64::from(record.ts_usec);
                self.frame(0, Some(ticks), record.data, record.origlen)
            }
            &Some(Format::Pcapng { big_endian }) => self.block(input, big_endian),
            None if input.starts_with(&PCAPNG_MAGIC) => self.block(input, false),
            None => {
                let header = take(input, pcap_parser::parse_pcap_header)?;
                // The upper bits may give the length of a checksum.
                let link = header.network.0 & 0xFFFF;
                LinkType::from_number(link).ok_or(Stop::Unreadable(link))?;
                self.add_interface(link, if header.is_nanosecond_precision() { 9 } else { 6 }, 0)?;
                self.format = Some(Format::Pcap(header));
                Ok(None)
            }
        }
    }

    fn block<'a>(
        &mut self,
        input: &mut &'a [u8],
        big_endian: bool,
    ) -> Result<Option<Frame<'a>>, Stop> {
        let parse =
            if big_endian { pcap_parser::parse_block_be } else { pcap_parser::parse_block_le };
        match take(input, parse)? {
            Block::SectionHeader(section) => {
                self.format = Some(Format::Pcapng { big_endian: section.big_endian() });
                self.interfaces.clear();
            }
            Block::InterfaceDescription(interface) => {
                // The library reads this option as little-endian in either kind of section.
                let offset = interface.if_tsoffset;
                let offset_s = if big_endian { offset.swap_bytes() } else { offset };
                self.add_interface(interface.linktype.0, interface.if_tsresol, offset_s)?;
            }
            Block::EnhancedPacket(packet) => {
                let ticks = u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low);
                let bytes = &packet.data[..packet.packet_data().len()];
                return self.frame(packet.if_id as usize, Some(ticks), bytes, packet.origlen);
            }
            Block::SimplePacket(packet) => {
                return self.frame(
                    0,
                    None,
                    &packet.data[..packet.packet_data().len()],
                    packet.origlen,
                );
            }
            _ => {}
        }
        Ok(None)
    }

    /// `resolution` is pcapng's: a negative power of ten, or of two if its top bit is set.
    fn add_interface(&mut self, link: i32, resolution: u8, offset_s: i64) -> Result<(), Stop> {
        let base: u128 = if resolution & 0x80 == 0 { 10 } else { 2 };
        let ticks = base.checked_pow((resolution & 0x7F).into());
        let ticks_per_second =
            ticks.filter(|_| self.interfaces.len() < MAX_INTERFACES).ok_or(Stop::Damaged)?;
        self.any_readable |= LinkType::from_number(link).is_some();
        self.interfaces.push(Interface { link, ticks_per_second, offset_s });
        Ok(())
    }

    fn frame<'a>(
        &mut self,
        interface: usize,
        ticks: Option<u64>,
        bytes: &'a [u8],
        sent_len: u32,
    ) -> Result<Option<Frame<'a>>, Stop> {
        let interface = self.interfaces.get(interface).ok_or(Stop::Damaged)?;
        self.frames += 1;
        let Some(link) = LinkType::from_number(interface.link) else {
            self.skipped = Some((interface.link, self.skipped.map_or(1, |(_, count)| count + 1)));
            return Ok(None);
        };
        if let Some(ticks) = ticks {
            let micros = match interface.ticks_per_second {
                1_000_000 => ticks.into(),
                per_second => u128::from(ticks) * 1_000_000 / per_second,
            };
            let micros = i64::try_from(micros).unwrap_or(i64::MAX);
            self.last_time = Timestamp::from_micros(
                micros.saturating_add(interface.offset_s.saturating_mul(1_000_000)),
            );
        }
        Ok(Some(Frame {
            time: self.last_time,
            link,
            bytes,
            snapped: bytes.len() < sent_len as usize,
        }))
    }

    fn finish(self, offset: u64, cut: bool) -> Result<Vec<Fault>, Fault> {
        if self.format.is_none() {
            return Err(Fault::new(
                "the capture ends inside its header",
                "copy or record it again",
            ));
        }
        let mut warnings = Vec::new();
        match self.skipped {
            Some((link, _)) if !self.any_readable => return Err(unreadable(link)),
            Some((link, count)) => {
                warnings.push(unreadable(link).at(format_args!("{count} frames were passed over")));
            }
            None => {}
        }
        warnings.extend(cut.then(|| {
            Fault::new(
                format!(
                    "the capture is cut short at byte {offset}, after {} whole frames",
                    self.frames
                ),
                "all before the cut was read; stop a capture tool before copying its file",
            )
        }));
        Ok(warnings)
    }
}

type Parsed<'a, T> = Result<(&'a [u8], T), Err<PcapError<&'a [u8]>>>;

fn take<'a, T>(input: &mut &'a [u8], parse: fn(&'a [u8]) -> Parsed<'a, T>) -> Result<T, Stop> {
    match parse(input) {
        Ok((rest, record)) => {
            *input = rest;
            Ok(record)
        }
        Err(Err::Incomplete(needed)) => {
            let more = if let Needed::Size(bytes) = needed { bytes.get() } else { 1 };
            let fits = input.len().saturating_add(more) <= MAX_RECORD_LEN;
            Err(if fits { Stop::NeedsMore } else { Stop::Damaged })
        }
        Err(_) => Err(Stop::Damaged),
    }
}

fn not_a_capture(head: &[u8]) -> Fault {
    let (what, fix) = match head {
        [] => ("it is empty", "record the capture again"),
        [0x1F, 0x8B, ..] => ("it is compressed", "unpack it with `gunzip`"),
        [b'b', b't', b's', b'n', ..] => {
            ("it is a btsnoop log", "convert it with `editcap -F pcapng IN OUT.pcapng`")
        }
        _ => (
            "its first bytes are not those of pcap or pcapng",
            "give a capture as tcpdump or Wireshark saves it",
        ),
    };
    Fault::new(format_args!("not a capture that can be read: {what}"), fix)
}

fn unreadable(link: i32) -> Fault {
    Fault::new(
        format_args!("link type {link} ({}) is not supported", pcap_parser::Linktype(link)),
        "capture Wi-Fi in monitor mode (link type 127, radiotap), or Bluetooth as link type 201, 256 or 272",
    )
}

fn damaged(byte: u64, frames: u64) -> Fault {
    Fault::new(
        format_args!("the record at byte {byte}, after {frames} frames, is damaged or over 4 MiB"),
        "all before it was read; copy the file again, or repair it with `pcapfix`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sensors::{Monitor, Origin};

    type Ending = Result<Vec<Fault>, Fault>;

    /// The number and the time in microseconds of each frame, and the warnings or the failure.
    fn read_bytes(bytes: &[u8]) -> (Vec<(u64, i64)>, Ending) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let monitor = Monitor::new("test".into(), None, None).unwrap();
        let stream = Stream::open(&Origin::File(file.path().into()), monitor).unwrap();
        let mut frames = Vec::new();
        let ending = read(stream, |number, frame| {
            frames.push((number, frame.time.micros()));
            Ok(())
        });
        (frames, ending)
    }

    fn pcap(order: fn(u32) -> [u8; 4], magic: u32, link: u32) -> Vec<u8> {
        let words = [magic, 0x0002_0002, 0, 0, 65535, link, 7, 5000, 4, 4, 0, 8, 0, 4, 4, 0];
        words.map(order).concat()
    }

    /// Ethernet on interface 0, and on interface 1 `link` with times in 1/1024 s.
    fn pcapng(link: u32) -> Vec<u8> {
        let block = |kind: u32, body: &[u32]| {
            let len = 12 + 4 * body.len() as u32;
            [&[kind, len], body, &[len]].concat()
        };
        let blocks = [
            block(0x0A0D_0D0A, &[0x1A2B_3C4D, 1, u32::MAX, u32::MAX]),
            block(1, &[1, 0]),
            block(1, &[link, 0, 0x0001_0009, 0x8A, 0]),
            block(6, &[0, 0, 1, 4, 4, 0]),
            block(4, &[0]),
            block(6, &[1, 0, 1536, 4, 4, 0]),
        ];
        blocks.concat().into_iter().flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn times_are_read_in_each_unit_and_byte_order() {
        let (micro, nano) = (PCAP_MAGICS[0], PCAP_MAGICS[1]);
        assert_eq!(
            read_bytes(&pcap(u32::to_le_bytes, micro, 127)).0,
            [(1, 7_005_000), (2, 8_000_000)]
        );
        assert_eq!(
            read_bytes(&pcap(u32::to_be_bytes, nano, 127)).0,
            [(1, 7_000_005), (2, 8_000_000)]
        );
        assert_eq!(read_bytes(&pcapng(256)).0, [(2, 1_500_000)]);
    }

    #[test]
    fn a_cut_capture_gives_all_before_the_cut_and_a_warning() {
        let whole = pcap(u32::to_le_bytes, PCAP_MAGICS[0], 127);
        assert_eq!(read_bytes(&whole).1, Ok(vec![]));
        for len in 45..whole.len() {
            let (frames, ending) = read_bytes(&whole[..len]);
            assert_eq!(frames.len(), 1);
            assert!(ending.unwrap()[0].what.contains("cut short at byte 44"));
        }
    }

    #[test]
    fn another_link_type_fails_only_when_there_is_nothing_else() {
        for bytes in [pcap(u32::to_le_bytes, PCAP_MAGICS[0], 1), pcapng(1)] {
            assert!(read_bytes(&bytes).1.unwrap_err().what.contains("link type 1 (ETHERNET)"));
        }
        assert!(read_bytes(&pcapng(127)).1.unwrap()[0].what.contains("1 frames were passed over"));
    }

    #[test]
    fn a_record_over_the_limit_is_refused_with_its_place() {
        let mut bytes = pcap(u32::to_le_bytes, PCAP_MAGICS[0], 127);
        bytes[52..56].copy_from_slice(&(MAX_RECORD_LEN as u32).to_le_bytes());
        let (frames, ending) = read_bytes(&bytes);
        assert_eq!(frames.len(), 1);
        assert!(ending.unwrap_err().what.contains("byte 44, after 1 frames"));
    }

    #[test]
    fn no_damage_to_a_capture_causes_a_panic() {
        let mut random = fastrand::Rng::with_seed(2);
        for good in [pcap(u32::to_le_bytes, PCAP_MAGICS[1], 127), pcapng(272)] {
            for _ in 0..1000 {
                let mut bytes = good.clone();
                for _ in 0..3 {
                    bytes[random.usize(..good.len())] = random.u8(..) >> random.u8(..8);
                }
                assert!(read_bytes(&bytes).0.len() <= 3);
            }
        }
    }
}
