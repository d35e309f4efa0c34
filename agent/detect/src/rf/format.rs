//! How samples are laid out in bytes.

use multiversion::multiversion;

use super::Complex32;

/// Floats beyond this are damage, not signal, and their squares would overflow.
const LARGEST_FLOAT: f32 = 1e12;

/// The layout of one sample: I then Q, little-endian.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SampleFormat {
    /// Unsigned bytes, as from an RTL-SDR.
    Cu8,
    /// Signed bytes, as from a HackRF.
    Cs8,
    /// Signed 16-bit integers.
    Cs16,
    /// 32-bit floats of any scale.
    Cf32,
}

impl SampleFormat {
    /// The size of I and Q together.
    pub const fn bytes_per_sample(self) -> usize {
        match self {
            Self::Cu8 | Self::Cs8 => 2,
            Self::Cs16 => 4,
            Self::Cf32 => 8,
        }
    }

    /// Fills `samples` from `bytes`, as far as both reach, with full scale at ±1. NaN and infinity become 0.
    pub fn decode(self, bytes: &[u8], samples: &mut [Complex32]) {
        decode(self, bytes, as_floats_mut(samples));
    }

    /// The power of the rounding error. No noise floor lies below it, even where the samples are all zero.
    pub(super) fn rounding_noise(self) -> f32 {
        match self {
            Self::Cu8 | Self::Cs8 => 128f32.powi(-2) / 6.0,
            Self::Cs16 => 32768f32.powi(-2) / 6.0,
            Self::Cf32 => 1e-24,
        }
    }

    /// How many values sit at full scale, and how many are not numbers.
    pub(super) fn count_damage(self, bytes: &[u8]) -> (u32, u32) {
        count_damage(self, bytes)
    }
}

/// The samples as I, Q, I, Q, which is the shape that vectorises.
pub(super) fn as_floats_mut(samples: &mut [Complex32]) -> &mut [f32] {
    bytemuck::cast_slice_mut(samples)
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn decode(format: SampleFormat, bytes: &[u8], values: &mut [f32]) {
    #[inline(always)]
    fn each<const N: usize>(bytes: &[u8], values: &mut [f32], read: impl Fn([u8; N]) -> f32) {
        for (value, raw) in values.iter_mut().zip(bytes.as_chunks().0) {
            *value = read(*raw);
        }
    }
    match format {
        SampleFormat::Cu8 => each(bytes, values, |[raw]| (f32::from(raw) - 127.5) / 128.0),
        SampleFormat::Cs8 => each(bytes, values, |[raw]| f32::from(raw as i8) / 128.0),
        SampleFormat::Cs16 => {
            each(bytes, values, |raw| f32::from(i16::from_le_bytes(raw)) / 32768.0)
        }
        SampleFormat::Cf32 => each(bytes, values, |raw| {
            let value = f32::from_le_bytes(raw);
            if value.abs() <= LARGEST_FLOAT { value } else { 0.0 }
        }),
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn count_damage(format: SampleFormat, bytes: &[u8]) -> (u32, u32) {
    /// Counts in bytes, a vector's width at a time, for as long as a byte cannot overflow.
    #[inline(always)]
    fn count<const N: usize>(bytes: &[u8], test: impl Fn([u8; N]) -> bool) -> u32 {
        let in_run = |run: &[[u8; N]]| run.iter().fold(0u8, |sum, raw| sum + u8::from(test(*raw)));
        let (runs, rest) = bytes.as_chunks().0.as_chunks::<128>();
        runs.iter().map(|run| u32::from(in_run(run))).sum::<u32>() + u32::from(in_run(rest))
    }
    match format {
        SampleFormat::Cu8 => (count(bytes, |[raw]| raw.wrapping_add(1) < 2), 0),
        SampleFormat::Cs8 => (count(bytes, |[raw]| raw.wrapping_sub(127) < 3), 0),
        SampleFormat::Cs16 => {
            // A 12-bit converter fills either the top of the range or only ±2048.
            let size = |raw| i16::from_le_bytes(raw).unsigned_abs();
            let peak = bytes.as_chunks().0.iter().fold(0, |peak, raw| size(*raw).max(peak));
            let rail = if peak <= 2048 { 2047 } else { 32752 };
            (count(bytes, |raw| size(raw) >= rail), 0)
        }
        SampleFormat::Cf32 => {
            // Without the sign, the order of the bits is that of the values, with NaN last.
            let size = |raw| u32::from_le_bytes(raw) & (u32::MAX >> 1);
            (
                count(bytes, |raw| size(raw) == 1f32.to_bits()),
                count(bytes, |raw| size(raw) > LARGEST_FLOAT.to_bits()),
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(format: SampleFormat, bytes: &[u8]) -> Complex32 {
        let mut sample = [Complex32::ZERO];
        format.decode(bytes, &mut sample);
        sample[0]
    }

    #[test]
    fn every_format_has_full_scale_at_one() {
        assert_eq!(first(SampleFormat::Cu8, &[0, 255]), Complex32::new(-127.5, 127.5) / 128.0);
        assert_eq!(first(SampleFormat::Cs8, &[0x80, 64]), Complex32::new(-1.0, 0.5));
        assert_eq!(first(SampleFormat::Cs16, &[0, 0x80, 0, 0x40]), Complex32::new(-1.0, 0.5));
    }

    #[test]
    fn floats_that_are_not_numbers_are_counted_and_read_as_zero() {
        let bytes = [f32::NAN, f32::NEG_INFINITY, -1.0, 0.5].map(f32::to_le_bytes).concat();
        assert_eq!(first(SampleFormat::Cf32, &bytes), Complex32::ZERO);
        assert_eq!(SampleFormat::Cf32.count_damage(&bytes), (1, 2));
    }

    #[test]
    fn both_rails_count_as_clipping() {
        assert_eq!(SampleFormat::Cu8.count_damage(&[0, 1, 128, 254, 255].repeat(200)), (400, 0));
        assert_eq!(SampleFormat::Cs8.count_damage(&[0, 126, 127, 0x80, 0x81, 0x82, 255]), (3, 0));
        let twelve_bits = [2047i16, -2048, 100].map(i16::to_le_bytes).concat();
        assert_eq!(SampleFormat::Cs16.count_damage(&twelve_bits), (2, 0));
    }
}
