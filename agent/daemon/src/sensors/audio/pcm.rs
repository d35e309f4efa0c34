//! Samples out of WAV or bare PCM, mixed to one channel.
//!
//! The header is read here because a recorder that writes to a pipe cannot know the lengths in it,
//! and the usual crates refuse such a header.

use std::io::{self, Read};
use std::ops::RangeInclusive;

use crate::Fault;

/// From a telephone's to the highest that sound cards offer.
pub(super) const RATES: RangeInclusive<u32> = 4000..=384_000;
pub(super) const CHANNELS: RangeInclusive<u16> = 1..=64;
const READ_LEN: usize = 16 << 10;
const INTEGER: u16 = 1;
const FLOAT: u16 = 3;
const EXTENSIBLE: u16 = 0xFFFE;

/// Whether a file that starts with `head` is WAV.
pub(super) fn is_wav(head: &[u8]) -> bool {
    matches!(head.get(..4), Some(b"RIFF" | b"RF64")) && head.get(8..12) == Some(b"WAVE")
}

/// A stream of samples.
pub struct Pcm<R> {
    input: R,
    /// Samples a second.
    pub rate: u32,
    channels: usize,
    sample_len: usize,
    is_float: bool,
    /// The bytes of sound still to come, if the header knew.
    left: Option<u64>,
    bytes: Vec<u8>,
    samples: Vec<f32>,
}

/// Why a WAV file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum WavError {
    /// The input failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// What is wrong with the header.
    #[error("{0}")]
    Header(String),
}

impl WavError {
    /// For people. `failed_read` explains a failure of the input itself.
    pub(super) fn fault(
        self,
        place: impl std::fmt::Display,
        failed_read: impl FnOnce(&io::Error) -> Fault,
    ) -> Fault {
        match self {
            Self::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Fault::new("it ends before any sound starts", "copy or record it again").at(place)
            }
            Self::Io(error) => failed_read(&error),
            Self::Header(what) => {
                Fault::new(what, "convert it with `ffmpeg -i IN -ar 16000 -ac 1 OUT.wav`").at(place)
            }
        }
    }
}

impl<R: Read> Pcm<R> {
    /// Signed 16-bit little-endian samples with no header.
    pub(super) fn bare(input: R, rate: u32, channels: u16) -> Self {
        let (bytes, samples) = (Vec::new(), Vec::new());
        Self {
            input,
            rate,
            channels: channels.into(),
            sample_len: 2,
            is_float: false,
            left: None,
            bytes,
            samples,
        }
    }

    /// Reads a WAV header, up to the first sample.
    pub fn wav(mut input: R) -> Result<Self, WavError> {
        if !is_wav(&read_array::<12>(&mut input)?) {
            return Err(WavError::Header("it is not a WAV file".into()));
        }
        let mut format = Vec::new();
        let data_len = loop {
            let (name, len) =
                (read_array(&mut input)?, u32::from_le_bytes(read_array(&mut input)?));
            if &name == b"data" {
                break len;
            }
            let mut chunk = input.by_ref().take(u64::from(len).next_multiple_of(2));
            if &name == b"fmt " {
                format.clear();
                chunk.by_ref().take(40).read_to_end(&mut format)?;
            }
            io::copy(&mut chunk, &mut io::sink())?;
        };
        let word = |at: usize| {
            format.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |two| u16::from_le_bytes(*two))
        };
        let (channels, rate, frame_len) =
            (word(2), u32::from(word(4)) | u32::from(word(6)) << 16, word(12));
        if !RATES.contains(&rate) || !CHANNELS.contains(&channels) {
            let what = format!(
                "it has {channels} channels at {rate} Hz, where 1 to 64 at 4 to 384 kHz can be read"
            );
            return Err(WavError::Header(what));
        }
        let (coding, sample_len) =
            (if word(0) == EXTENSIBLE { word(24) } else { word(0) }, frame_len / channels);
        if !matches!((coding, sample_len), (INTEGER, 1..=4) | (FLOAT, 4 | 8)) {
            return Err(WavError::Header(format!(
                "its samples are not plain integers or floats (format {coding})"
            )));
        }
        // A recorder that cannot go back to its header leaves 0 there, or about 2 or 4 GiB.
        let left = (1..0x7FFF_0000).contains(&data_len).then_some(data_len.into());
        Ok(Self {
            sample_len: sample_len.into(),
            is_float: coding == FLOAT,
            left,
            ..Self::bare(input, rate, channels)
        })
    }

    /// The next samples, from -1 to 1, or `None` at the end.
    pub fn read(&mut self) -> io::Result<Option<&[f32]>> {
        let kept = self.bytes.len();
        self.bytes.resize(kept + self.left.unwrap_or(u64::MAX).min(READ_LEN as u64) as usize, 0);
        let count = self.input.read(&mut self.bytes[kept..])?;
        self.bytes.truncate(kept + count);
        self.left = self.left.map(|left| left - count as u64);

        let frames = self.bytes.chunks_exact(self.sample_len * self.channels);
        let used = self.bytes.len() - frames.remainder().len();
        let (sample_len, is_float, share) =
            (self.sample_len, self.is_float, 1.0 / self.channels as f32);
        self.samples.clear();
        self.samples.extend(frames.map(|frame| {
            frame.chunks_exact(sample_len).map(|bytes| sample(bytes, is_float)).sum::<f32>() * share
        }));
        self.bytes.drain(..used);
        Ok((count > 0).then_some(&self.samples))
    }

    /// Whether the header promised more than there was.
    pub(super) fn is_cut(&self) -> bool {
        self.left.is_some_and(|left| left > 0)
    }
}

fn sample(bytes: &[u8], is_float: bool) -> f32 {
    let top_aligned = match *bytes {
        [a, b, c, d] if is_float => return f32::from_le_bytes([a, b, c, d]),
        [a, b, c, d, e, f, g, h] => return f64::from_le_bytes([a, b, c, d, e, f, g, h]) as f32,
        // Only these are unsigned.
        [a] => [0, 0, 0, a ^ 0x80],
        [a, b] => [0, 0, a, b],
        [.., a, b, c] => [0, a, b, c],
        [] => [0; 4],
    };
    i32::from_le_bytes(top_aligned) as f32 / -(i32::MIN as f32)
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a chunk of odd length before the sound, and another after it.
    fn wav(coding: u16, channels: u16, sample_len: u16, data: &[u8]) -> Vec<u8> {
        let format = [
            EXTENSIBLE,
            channels,
            16_000,
            0,
            0,
            0,
            channels * sample_len,
            8 * sample_len,
            22,
            0,
            0,
            0,
            coding,
        ];
        let format = format.map(u16::to_le_bytes).concat();
        let len = (data.len() as u32).to_le_bytes();
        [
            &b"RIFF\0\0\0\0WAVEfmt \x1a\0\0\0"[..],
            &format,
            b"LIST\x01\0\0\0x\0data",
            &len,
            data,
            b"id3 \0\0\0\0",
        ]
        .concat()
    }

    fn samples(bytes: &[u8]) -> Result<(Vec<f32>, bool), WavError> {
        let (mut pcm, mut all) = (Pcm::wav(bytes)?, Vec::new());
        while let Some(samples) = pcm.read()? {
            all.extend(samples);
        }
        Ok((all, pcm.is_cut()))
    }

    #[test]
    fn every_depth_and_channel_count_gives_the_same_sample() {
        for (coding, channels, data) in [
            (INTEGER, 1, &[0x40][..]),
            (INTEGER, 1, &[0, 0xC0]),
            (INTEGER, 1, &[0, 0, 0xC0]),
            (INTEGER, 1, &[0, 0, 0, 0xC0]),
            (INTEGER, 2, &[0, 0, 0, 0x80]),
            (FLOAT, 1, &(-0.5_f32).to_le_bytes()),
            (FLOAT, 1, &(-0.5_f64).to_le_bytes()),
        ] {
            let file = wav(coding, channels, data.len() as u16 / channels, &data.repeat(9000));
            assert_eq!(samples(&file).unwrap(), (vec![-0.5; 9000], false));
        }
    }

    #[test]
    fn a_header_from_a_pipe_is_read_to_the_end_and_a_cut_file_is_noticed() {
        let mut file = wav(INTEGER, 1, 2, &[0; 100]);
        file.truncate(64 + 51);
        assert_eq!(samples(&file).unwrap(), (vec![0.0; 25], true));
        for unknown in [0, 0x8000_0000, u32::MAX] {
            file[60..64].copy_from_slice(&unknown.to_le_bytes());
            assert_eq!(samples(&file).unwrap(), (vec![0.0; 25], false));
        }
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        assert!(samples(&wav(7, 1, 1, &[0])).unwrap_err().to_string().contains("format 7"));
        assert!(
            samples(&wav(INTEGER, 65, 1, &[0])).unwrap_err().to_string().contains("65 channels")
        );
    }

    #[test]
    fn no_damage_to_a_header_causes_a_panic() {
        let (mut random, good) = (fastrand::Rng::with_seed(5), wav(INTEGER, 2, 3, &[1; 60]));
        for _ in 0..5000 {
            let mut bytes = good.clone();
            bytes[random.usize(..64)] = random.u8(..) >> random.u8(..8);
            assert!(samples(&bytes).map_or(0, |(all, _)| all.len()) < good.len());
        }
    }
}
