//! Small spectrograms, for evidence.

use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

use super::{decibels, quantile};
use crate::{Attachment, Sensitivity};

/// A palette of `shades` from near black through purple and orange to pale yellow, ever brighter.
pub(super) fn palette(shades: usize) -> Vec<u8> {
    const STOPS: [[f32; 3]; 5] =
        [[4., 4., 20.], [80., 20., 110.], [185., 55., 85.], [248., 140., 15.], [252., 252., 170.]];
    let colour = |shade: usize| {
        let place = shade as f32 / (shades - 1) as f32 * 4.0;
        let stop = (place as usize).min(3);
        let (from, to) = (STOPS[stop], STOPS[stop + 1]);
        [0, 1, 2].map(|n| (from[n] + (to[n] - from[n]) * (place - stop as f32)) as u8)
    };
    (0..shades).flat_map(colour).collect()
}

/// The levels that the darkest and the brightest shade stand for.
pub(super) fn range_db(levels_db: &[f32]) -> (f32, f32) {
    let most = quantile(levels_db.iter().copied(), 0.9999).unwrap_or(0.0);
    let least = quantile(levels_db.iter().copied(), 0.1).unwrap_or(0.0).max(most - 60.0);
    (least, most.max(least + 20.0))
}

pub(super) fn shade(level_db: f32, (least, most): (f32, f32), shades: usize) -> u8 {
    ((level_db - least) / (most - least) * shades as f32).clamp(0.0, shades as f32 - 1.0) as u8
}

/// A PNG of `pixels`, which index `palette`. `None` unless they are one or more whole rows.
pub(super) fn encode(pixels: &[u8], width: usize, palette: Vec<u8>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let height = pixels.len().checked_div(width)?;
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette);
    encoder.set_filter(png::Filter::NoFilter);
    let mut writer = encoder.write_header().ok()?;
    writer.write_image_data(pixels).ok()?;
    writer.finish().ok()?;
    Some(bytes)
}

/// A picture of `levels_db`, which holds rows of `width` from the top down, one pixel a value.
/// It scales its own colours, and NaN is dark. `None` unless there are one or more whole rows.
pub fn spectrogram_png(levels_db: &[f32], width: usize) -> Option<Attachment> {
    // Few shades keep noise compressible, as this crosses a metered link.
    const SHADES: usize = 12;
    let range = range_db(levels_db);
    let pixels: Vec<u8> = levels_db.iter().map(|&level| shade(level, range, SHADES)).collect();
    let bytes = encode(&pixels, width, palette(SHADES))?.into();
    Some(Attachment { media_type: "image/png", sensitivity: Sensitivity::Shareable, bytes })
}

/// A spectrogram of IQ samples: frequency rises to the right and time runs down.
pub fn burst_png(samples: &[Complex32]) -> Option<Attachment> {
    const BINS: usize = 64;
    const MOST_ROWS: usize = 96;
    let fft = FftPlanner::new().plan_fft_forward(BINS);
    let window: [f32; BINS] =
        std::array::from_fn(|n| (std::f32::consts::PI * n as f32 / BINS as f32).sin().powi(2));
    let frames: Vec<_> = samples.windows(BINS).step_by(BINS / 2).collect();
    let mut levels_db = Vec::new();
    for row in frames.chunks(frames.len().div_ceil(MOST_ROWS).max(1)) {
        let mut powers = [0.0; BINS];
        for frame in row {
            let mut bins: [Complex32; BINS] = std::array::from_fn(|n| frame[n] * window[n]);
            fft.process(&mut bins);
            powers.iter_mut().zip(bins).for_each(|(sum, bin)| *sum += bin.norm_sqr());
        }
        powers.rotate_left(BINS / 2);
        levels_db.extend(powers.map(|sum| decibels(sum / row.len() as f32)));
    }
    spectrogram_png(&levels_db, BINS)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// The width and the palette indices of a PNG.
    pub fn decode(png: &[u8]) -> (usize, Vec<u8>) {
        let mut reader = png::Decoder::new(std::io::Cursor::new(png)).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        (reader.next_frame(&mut pixels).unwrap().width as usize, pixels)
    }

    #[test]
    fn a_tone_above_the_centre_is_a_bright_line_on_the_right() {
        let tone: Vec<_> = (0..9000).map(|n| Complex32::i().powi(n % 4)).collect();
        let (width, pixels) = decode(&burst_png(&tone).unwrap().bytes);
        assert!(pixels.chunks(width).all(|row| row[48] == 11 && row[16] == 0));
    }

    #[test]
    fn levels_that_are_no_numbers_are_dark_and_nothing_is_no_picture() {
        let picture = spectrogram_png(&[f32::NAN, f32::NEG_INFINITY], 2).unwrap();
        assert_eq!(decode(&picture.bytes), (2, vec![0, 0]));
        assert_eq!(
            [spectrogram_png(&[], 4), spectrogram_png(&[1.0], 0), burst_png(&[])],
            [None, None, None]
        );
    }
}
