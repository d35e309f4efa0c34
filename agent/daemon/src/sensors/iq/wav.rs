//! The header of a WAV file that holds I and Q.

use std::io::{self, Read};

use rooivalk_detect::rf::SampleFormat;
use rooivalk_detect::spectrum::naming::Description;

/// Of a chunk before the samples, this much is read and the rest passed over.
const MOST_CHUNK_BYTES: u64 = 1 << 16;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Header {
    pub channels: u16,
    /// It has no format if the samples are of a kind that the agent cannot read.
    pub description: Description,
    /// The samples' length, if other chunks follow them. Otherwise they run to the end, whatever
    /// an interrupted recorder left in the header.
    pub data_bytes: Option<u64>,
}

pub(super) fn is_wav(head: &[u8]) -> bool {
    matches!(head.get(..4), Some(b"RIFF" | b"RF64" | b"BW64")) && head.get(8..12) == Some(b"WAVE")
}

fn number<const N: usize>(bytes: &[u8], at: usize) -> u64 {
    let field = bytes.get(at..at + N).unwrap_or_default();
    field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Header {
    /// Reads up to the first sample. After an error it holds what came before.
    pub fn read(&mut self, input: &mut impl Read) -> io::Result<()> {
        let mut start = [0; 12];
        input.read_exact(&mut start)?;
        let (mut riff_end, mut long_size, mut place) = (number::<4>(&start, 4) + 8, None, 12u64);
        loop {
            let mut head = [0; 8];
            input.read_exact(&mut head)?;
            let size = number::<4>(&head, 4);
            place += 8;
            if head.starts_with(b"data") {
                let size = long_size.unwrap_or(size);
                let followed = size > 0 && riff_end >= place.saturating_add(size).saturating_add(8);
                self.data_bytes = followed.then_some(size);
                return Ok(());
            }
            let (mut chunk, mut body) = (input.take(size + size % 2), Vec::new());
            place += chunk.limit();
            chunk.by_ref().take(MOST_CHUNK_BYTES).read_to_end(&mut body)?;
            io::copy(&mut chunk, &mut io::sink())?;
            match &head[..4] {
                b"ds64" => {
                    (riff_end, long_size) =
                        (number::<8>(&body, 0).saturating_add(8), Some(number::<8>(&body, 8)))
                }
                b"fmt " => self.read_format(&body),
                b"auxi" => self.description.center_hz = center_hz(&body),
                _ => {}
            }
        }
    }

    fn read_format(&mut self, body: &[u8]) {
        const EXTENSIBLE: u64 = 0xfffe;
        let tag = number::<2>(body, if number::<2>(body, 0) == EXTENSIBLE { 24 } else { 0 });
        self.channels = number::<2>(body, 2) as u16;
        self.description.rate_hz = Some(number::<4>(body, 4) as f64);
        self.description.format = match (tag, number::<2>(body, 14)) {
            (1, 8) => Some(SampleFormat::Cu8),
            (1, 16) => Some(SampleFormat::Cs16),
            (3, 32) => Some(SampleFormat::Cf32),
            _ => None,
        };
    }

    /// Whether it is radio and not stereo sound: something gives a centre, or no sound card runs at its rate.
    pub fn is_iq(&self, stem: &str, named: Description) -> bool {
        let rate_hz = self.description.rate_hz.unwrap_or(0.0);
        // A bare `50m` in the name of a sound is a distance.
        let in_name =
            named.center_hz.is_some_and(|hertz| hertz >= 1e6) && stem.to_lowercase().contains("hz");
        let too_fast = rate_hz > 192e3 && ![352.8e3, 384e3].contains(&rate_hz);
        self.channels == 2 && (self.description.center_hz.is_some() || in_name || too_fast)
    }
}

/// Most programs write two 16-byte times and then the centre. SDR Console writes XML, often in UTF-16.
fn center_hz(auxi: &[u8]) -> Option<f64> {
    let text: String =
        auxi.iter().filter(|byte| **byte != 0).map(|&byte| char::from(byte)).collect();
    let hertz = match text.split_once("RadioCenterFreq=\"") {
        Some((_, rest)) => rest.split('"').next()?.parse().ok()?,
        None if text.contains("<?xml") => return None,
        None => number::<4>(auxi, 32) as f64,
    };
    (hertz > 0.0).then_some(hertz)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wav(rate: u32, auxi: &[u8], data_size: u32, tail: u32) -> Vec<u8> {
        let format = [&[1, 0, 2, 0], &rate.to_le_bytes()[..], &[0; 6], &[16, 0]].concat();
        let mut body = b"WAVE".to_vec();
        for (name, chunk) in [(b"JUNK", &[0; 3][..]), (b"fmt ", &format), (b"auxi", auxi)] {
            body.extend(
                [name, &(chunk.len() as u32).to_le_bytes(), chunk, &[0][..chunk.len() % 2]]
                    .concat(),
            );
        }
        body.extend([*b"data", data_size.to_le_bytes()].concat());
        [b"RIFF", &(body.len() as u32 + data_size + tail).to_le_bytes(), &body[..], b"IIQQ"]
            .concat()
    }

    fn header(bytes: &[u8]) -> Header {
        let (mut header, mut rest) = (Header::default(), bytes);
        header.read(&mut rest).unwrap();
        assert_eq!(rest, b"IIQQ");
        header
    }

    #[test]
    fn the_centre_comes_from_either_kind_of_auxi_chunk() {
        let binary = [&[7; 32][..], &2_437_000_000u32.to_le_bytes()].concat();
        let xml: Vec<u8> = "<?xml?><D RadioCenterFreq=\"2437000000\"/>"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for auxi in [binary, xml] {
            assert_eq!(header(&wav(96_000, &auxi, 4, 0)).description.center_hz, Some(2437e6));
        }
    }

    #[test]
    fn the_stated_length_counts_only_if_chunks_follow() {
        let lengths = [(0, 0), (2, 0), (4, 26)]
            .map(|(size, tail)| header(&wav(96_000, &[], size, tail)).data_bytes);
        assert_eq!(lengths, [None, None, Some(4)]);
    }

    #[test]
    fn stereo_sound_is_not_taken_for_radio() {
        for (rate, name, is_iq) in [
            (48_000, "drone_50m", false),
            (192_000, "tone_440Hz", false),
            (192_000, "HDSDR_88800kHz_RF", true),
            (2_400_000, "capture", true),
        ] {
            let named = Description::of_path(name.as_ref());
            assert_eq!(header(&wav(rate, &[], 4, 0)).is_iq(name, named), is_iq, "{name}");
        }
    }

    #[test]
    fn a_damaged_header_never_panics() {
        let mut rng = fastrand::Rng::with_seed(2);
        let read = (0..3000).filter(|_| {
            let mut bytes = wav(96_000, &[1; 40], 4, 9);
            if rng.bool() {
                bytes[12..16].copy_from_slice(b"ds64");
            }
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            Header::default().read(&mut &bytes[..]).is_ok()
        });
        assert!((1..3000).contains(&read.count()));
    }
}
